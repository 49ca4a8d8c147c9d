// Rules that fold a neighbour into a layer's constant weights. They build the arithmetic as nodes,
// which constant folding then takes. Each removes a node. Float32 only: in 16 bits, rounding the
// new weights would cost accuracy.
#include "ops/ops.h"
#include "ops/window.h"
#include "passes/match.h"
#include "passes/passes.h"

// x * scale + shift. Either may be NULL; each has one element, or one for each channel.
typedef struct {
  value *scale, *shift;
} affine;

static value *binary(patch *p, const op *o, value *a, value *b) {
  return a && b ? patch_node(p, o, VALUES(a, b), NO_ATTRS) : a ? a : b;
}

// `v` as [count,1,1,...] with `rank` axes.
static value *as_column(patch *p, value *v, int rank) {
  static const int64_t shape[MAX_RANK] = {-1, 1, 1, 1, 1, 1, 1, 1};
  return v ? patch_node(p, &op_reshape, VALUES(v, patch_ints(p, shape, rank)), NO_ATTRS) : NULL;
}

// Conv and LayerNormalization both take (x, weights, bias?), and weights' first axis is the
// channel.
static bool takes_affine(const node *layer) {
  if (!layer || layer->out_count != 1 || !is_float32(layer->out[0]) || !layer->in[1]->constant ||
      !is_absent_or_constant(node_input(layer, 2)) || type_of(layer->out[0])->rank < 1)
    return false;
  if (layer->op == &op_conv) return true;
  const tensor_type *x = type_of(layer->out[0]), *scale = type_of(layer->in[1]);
  return scale->rank == 1 && dim_same(scale->dims[0], x->dims[x->rank - 1]) &&
         (!node_input(layer, 2) || type_of(layer->in[2])->rank == 1);
}

static value *with_affine(patch *p, const node *layer, affine a) {
  value *weights = layer->in[1], *bias = node_input(layer, 2);
  const tensor *shape = &weights->constant->tensor;
  if (bias) bias = binary(p, &op_mul, bias, as_column(p, a.scale, 1));
  bias = binary(p, &op_add, bias, as_column(p, a.shift, 1));
  if (bias)
    bias = patch_node(p, &op_expand, VALUES(bias, patch_ints(p, shape->shape, 1)), NO_ATTRS);
  weights = binary(p, &op_mul, weights, as_column(p, a.scale, shape->rank));
  return patch_node_like(p, layer->op, layer, VALUES(layer->in[0], weights, bias), NO_ATTRS);
}

static bool has_constant_statistics(const node *norm) {
  for (int i = 0; i < norm->in_count; i++)
    if (!is_float32(norm->in[i]) || (i && !norm->in[i]->constant)) return false;
  return norm->out_count == 1 && type_of(norm->in[0])->rank >= 2;
}

static affine batch_norm_affine(patch *p, const node *norm) {
  value *epsilon = patch_scalar(p, INGOT_FLOAT32, attr_float(norm, "epsilon", 1e-5F));
  value *deviation =
      patch_node(p, &op_sqrt, VALUES(binary(p, &op_add, norm->in[4], epsilon)), NO_ATTRS);
  value *scale = binary(p, &op_div, norm->in[1], deviation);
  return (affine){scale, binary(p, &op_sub, norm->in[2], binary(p, &op_mul, norm->in[3], scale))};
}

static bool fold_batch_norm(node *n, patch *p) {
  const node *conv = sole_producer_if(n->in[0], &op_conv);
  if (!takes_affine(conv) || !has_constant_statistics(n)) return false;
  patch_replace(p, n->out[0], with_affine(p, conv, batch_norm_affine(p, n)));
  return true;
}

static bool expand_batch_norm(node *n, patch *p) {
  if (!has_constant_statistics(n)) return false;
  affine a = batch_norm_affine(p, n);
  int rank = type_of(n->in[0])->rank - 1;
  value *scaled = binary(p, &op_mul, n->in[0], as_column(p, a.scale, rank));
  patch_replace(p, n->out[0], binary(p, &op_add, scaled, as_column(p, a.shift, rank)));
  return true;
}

static bool fold_scale_or_shift(node *n, patch *p) {
  for (int side = 0; side < 2; side++) {
    value *x = n->in[side], *c = n->in[1 - side];
    const node *conv = sole_producer_if(x, &op_conv);
    const node *layer = conv ? conv : sole_producer_if(x, &op_layer_normalization);
    if (!takes_affine(layer) || !is_constant_along(c, x, conv ? 1 : type_of(x)->rank - 1)) continue;
    patch_replace(
        p, n->out[0],
        with_affine(p, layer, n->op == &op_mul ? (affine){.scale = c} : (affine){.shift = c}));
    return true;
  }
  return false;
}

// Conv(Pad(x)) -> Conv(x) with more padding, as exports from TensorFlow need.
static bool fold_pad(node *conv, patch *p) {
  const node *pad = sole_producer_if(conv->in[0], &op_pad);
  int rank = type_of(conv->in[0])->rank, spatial = rank - 2;
  double filler = 0;
  if (!pad || spatial < 1 || !pad->in[1]->fact.data || node_input(pad, 3) ||
      !attr_string_is(pad, "mode", "constant", "constant") ||
      (node_input(pad, 2) && !value_scalar(pad->in[2], &filler)) || filler != 0)
    return false;
  bool is_explicit = attr_string_is(conv, "auto_pad", "NOTSET", "NOTSET");
  if (!is_explicit && !attr_string_is(conv, "auto_pad", "", "VALID")) return false;
  const int64_t *own;
  bool has_own = attr_ints(conv, "pads", &own) && is_explicit;
  int64_t pads[2 * MAX_SPATIAL];
  for (int i = 0; i < 2 * rank; i++) {
    int64_t added = dim_value(fact_element(&pad->in[1]->fact, i));
    int axis = i % rank - 2, at = i / rank * spatial + axis;
    if (added < 0 || added > INT16_MAX || (axis < 0 && added)) return false;
    if (axis >= 0) pads[at] = added + (has_own ? own[at] : 0);
  }
  patch_replace(
      p, conv->out[0],
      patch_node_like(
          p, &op_conv, conv, VALUES(pad->in[0], conv->in[1], node_input(conv, 2)),
          ATTRS(INTS_ATTR("pads", pads, 2 * spatial), STRING_ATTR("auto_pad", "NOTSET"))));
  return true;
}

const rule weight_rules[] = {
    RULE(&op_batch_normalization, fold_batch_norm, "BatchNorms folded into convolutions"),
    RULE(&op_batch_normalization, expand_batch_norm, "BatchNorms reduced to a scale and a shift"),
    RULE(&op_mul, fold_scale_or_shift, "scales and shifts folded into weights"),
    RULE(&op_add, fold_scale_or_shift, "scales and shifts folded into weights"),
    RULE(&op_conv, fold_pad, "Pads folded into convolutions"),
    {0},
};
