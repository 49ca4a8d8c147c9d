// Rules that make FusedAttention, OverlapAdd and Silu.
#include "ops/emit.h"
#include "passes/match.h"
#include "passes/passes.h"

static bool recognise_silu(node *n, patch *p) {
  for (int side = 0; side < 2; side++) {
    value *x = n->in[side];
    const node *gate = sole_producer_if(n->in[1 - side], &op_sigmoid);
    if (!gate || gate->in[0] != x || !is_float32(x)) continue;
    patch_replace(p, n->out[0], patch_node(p, &op_silu, VALUES(x), NO_ATTRS));
    return true;
  }
  return false;
}

// The Softmax under Where(IsNaN(s), 0, s), which is how PyTorch exports fully masked rows.
static const node *guarded_softmax(const value *weights) {
  const node *where = sole_producer_if(weights, &op_where);
  const node *test = where ? sole_producer_if(where->in[0], &op_is_nan) : NULL;
  double zero;
  if (!test || test->in[0] != where->in[2] || !value_scalar(where->in[1], &zero) || zero != 0 ||
      type_of(where->in[1])->rank > type_of(test->in[0])->rank)
    return NULL;
  FOR_EACH_USE (u, test->in[0]) {
    if (u->node != where && u->node != test) return NULL;
  }
  return producer_if(test->in[0], &op_softmax);
}

static bool has_matrices(const node *matmul) {
  return matmul && type_of(matmul->in[0])->rank >= 2 && type_of(matmul->in[1])->rank >= 2;
}

// The MatMul of queries and keys behind `scores`, if only numbers multiply its result.
static const node *scaled_product(value *scores, double *scale) {
  *scale = 1;
  const node *matmul = sole_producer_if(without_scale(scores, scale), &op_matmul);
  return has_matrices(matmul) && !matmul->in[1]->constant ? matmul : NULL;
}

static bool recognise_attention(node *n, patch *p) {
  const node *guarded = guarded_softmax(n->in[0]);
  const node *softmax = guarded ? guarded : sole_producer_if(n->in[0], &op_softmax);
  if (!softmax || !has_matrices(n) || !is_float32(n->out[0])) return false;
  int64_t axis = attr_int(softmax, "axis", -1);
  if (axis != -1 && axis != type_of(softmax->in[0])->rank - 1) return false;

  double scale;
  value *mask = NULL;
  const node *scores = scaled_product(softmax->in[0], &scale);
  const node *masking = sole_producer_if(softmax->in[0], &op_add);
  for (int side = 0; masking && !scores && side < 2; side++) {
    scores = scaled_product(masking->in[side], &scale);
    mask = masking->in[1 - side];
  }
  if (!scores) return false;
  value *q = without_scale(scores->in[0], &scale), *k = without_scale(scores->in[1], &scale);
  patch_replace(p, n->out[0],
                patch_node(p, &op_fused_attention, VALUES(q, k, n->in[1], mask),
                           ATTRS(FLOAT_ATTR("scale", (float)scale),
                                 INT_ATTR("zero_nan_rows", guarded != NULL))));
  return true;
}

// A pointwise convolution works out every tap, so the arithmetic runs on a tuned kernel.
static bool split_conv_transpose(node *n, patch *p) {
  const tensor *w = n->in[1]->constant ? &n->in[1]->constant->tensor : NULL;
  if (!w || !tensor_count(w) || !is_float32(n->out[0]) || rank_of(n->out[0]) == UNKNOWN_RANK)
    return false;
  int64_t groups = attr_int(n, "group", 1), depth = w->shape[0] / groups;
  int64_t pointwise[] = {-1, depth, 1, 1, 1};
  value *weights = EMIT(p, reshape, n->in[1], INTS(p, groups, depth, w->shape[1], -1));
  weights = EMIT(p, reshape, TRANSPOSE(p, weights, 0, 3, 2, 1), patch_ints(p, pointwise, w->rank));
  value *taps =
      patch_node(p, &op_conv, VALUES(n->in[0], weights), ATTRS(INT_ATTR("group", groups)));
  value *filters = INTS(p, groups * w->shape[1]);
  value *bias = node_input(n, 2) ? EMIT(p, reshape, n->in[2], filters)
                                 : EMIT(p, expand, patch_scalar(p, INGOT_FLOAT32, 0), filters);
  patch_replace(p, n->out[0],
                patch_node_like(p, &op_overlap_add, n, VALUES(taps, bias),
                                ATTRS(INTS_ATTR("kernel_shape", w->shape + 2, w->rank - 2))));
  return true;
}

const rule composite_rules[] = {
    RULE(&op_conv_transpose, split_conv_transpose, "transposed convolutions split in two"),
    RULE(&op_mul, recognise_silu, "SiLUs recognised"),
    RULE(&op_matmul, recognise_attention, "attention blocks recognised"),
    {0},
};
