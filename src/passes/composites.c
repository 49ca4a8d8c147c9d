// Rules that make FusedAttention and Silu from the nodes that spell them out.
#include "ops/ops.h"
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

const rule composite_rules[] = {
    RULE(&op_mul, recognise_silu, "SiLUs recognised"),
    RULE(&op_matmul, recognise_attention, "attention blocks recognised"),
    {0},
};
