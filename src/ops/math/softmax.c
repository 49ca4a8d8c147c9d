// Softmax, its logarithm, and Hardmax.
#include "graph/patch.h"
#include "ops/arguments.h"
#include "ops/elements.h"
#include "ops/ops.h"

// Before opset 13 the axis, 1 by default, was taken together with all the later ones.
static ingot_status softmax_import(node *n, int opset, patch *p) {
  if (opset >= 13) return INGOT_OK;
  PASS(check_before_replacing(n));
  value *x = n->in[0];
  const tensor_type *type = &x->fact.type;
  int64_t axis = attr_int(n, "axis", 1);
  bool alone = axis == -1;
  if (type->rank != UNKNOWN_RANK) {
    PASS(check_axis(axis, type));
    alone = dim_is(type_span(type, axis_from_front(axis, type->rank) + 1, type->rank), 1);
  }
  if (alone) {
    patch_set_attribute(p, INT_ATTR("axis", axis));
    return INGOT_OK;
  }
  value *shape = patch_node(p, &op_shape, VALUES(x), NO_ATTRS);
  value *rows = patch_node(p, &op_flatten, VALUES(x), ATTRS(INT_ATTR("axis", axis)));
  rows = patch_node(p, n->op, VALUES(rows), NO_ATTRS);
  patch_replace(p, n->out[0],
                patch_node(p, &op_reshape, VALUES(rows, shape), ATTRS(INT_ATTR("allowzero", 1))));
  return INGOT_OK;
}

static ingot_status softmax_infer(const node *n, const fact *in, tensor_type *out) {
  PASS(check_axis(attr_int(n, "axis", -1), &in->type));
  return infer_same_shape(n, in, out);
}

static ingot_status softmax_reference(const node *n, const tensor *in, tensor *out) {
  int axis = axis_attribute(n, -1, in->rank);
  for (int64_t index = 0, lanes = lane_count(in, axis); index < lanes; index++) {
    lane l = lane_at(in, axis, index);
    double peak = -INFINITY, rest = 0;  // Subtracting the peak keeps exp() from overflowing.
    for (int64_t i = 0; i < l.length; i++) peak = real_max(peak, tensor_get(in, lane_place(l, i)));
    // The peak's own 1 stays out of the sum, so that a small rest survives in the logarithm.
    bool peak_seen = false;
    for (int64_t i = 0; i < l.length; i++) {
      double shifted = tensor_get(in, lane_place(l, i)) - peak;
      if (shifted != 0 || peak_seen) rest += exp(shifted);
      peak_seen |= shifted == 0;
    }
    double sum = 1 + rest, log_sum = log1p(rest);
    for (int64_t i = 0; i < l.length; i++) {
      double shifted = tensor_get(in, lane_place(l, i)) - peak;
      tensor_set(out, lane_place(l, i),
                 n->op == &op_log_softmax ? shifted - log_sum : exp(shifted) / sum);
    }
  }
  return INGOT_OK;
}

static ingot_status hardmax_reference(const node *n, const tensor *in, tensor *out) {
  int axis = axis_attribute(n, -1, in->rank);
  memset(out->data, 0, tensor_bytes(out));
  for (int64_t index = 0, lanes = lane_count(in, axis); index < lanes; index++) {
    lane l = lane_at(in, axis, index);
    int64_t best = l.start;
    for (int64_t i = 1; i < l.length && !isnan(tensor_get(in, best)); i++)
      if (!(tensor_get(in, lane_place(l, i)) <= tensor_get(in, best))) best = lane_place(l, i);
    tensor_set(out, best, 1);
  }
  return INGOT_OK;
}

static bool softmax_mixes_axis(const node *n, int axis) {
  return names_axis(n, attr_int(n, "axis", -1), axis);
}

#define ALONG_AXIS(kernel)                                                        \
  .min_inputs = 1, .max_inputs = 1, .attributes = "axis:i", .types = FLOAT_TYPES, \
  .import = softmax_import, .infer = softmax_infer, .reference = (kernel),        \
  .mixes_axis = softmax_mixes_axis

const op op_softmax = {"Softmax", .since = 1, ALONG_AXIS(softmax_reference)};
const op op_log_softmax = {"LogSoftmax", .since = 1, ALONG_AXIS(softmax_reference)};
const op op_hardmax = {"Hardmax", .since = 1, .notes = "NaN beats every number.",
                       ALONG_AXIS(hardmax_reference)};
