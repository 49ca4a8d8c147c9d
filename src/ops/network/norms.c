// Operators that take a norm or divide by one, written in terms of reductions.
#include "ops/network/norms.h"

#include "ops/arguments.h"
#include "ops/emit.h"

value *emit_rms_norm(patch *p, value *x, value *scale, int axis, double epsilon, value **inverse) {
  x = emit_widened(p, x);
  value *mean = EMIT(p, reduce_mean, EMIT(p, mul, x, x), emit_axes(p, axis, 0));
  value *root = EMIT(p, sqrt, EMIT(p, add, mean, emit_number(p, x, epsilon)));
  value *factor = EMIT(p, div, emit_number(p, x, 1), root);
  if (inverse) *inverse = factor;
  return EMIT(p, mul, emit_cast(p, EMIT(p, mul, x, factor), dtype_of(scale)), scale);
}

static ingot_status rms_norm_import(node *n, int opset, patch *p) {
  PASS(check_float_inputs(n));
  value *x = n->in[0], *inverse = NULL;
  int64_t axis = attr_int(n, "axis", -1);
  if (axis >= 0 || axis < -MAX_RANK) PASS(require_rank(x));
  if (rank_of(x) != UNKNOWN_RANK) {
    PASS(check_axis(axis, &x->fact.type));
    PASS(check_stretches_to(input_fact(n, 1), &x->fact.type, "scale"));
  }
  PASS(check_dtype(input_fact(n, 1), FLOAT_TYPES, "scale"));
  value *y = emit_rms_norm(p, x, n->in[1], (int)(axis < 0 ? axis : axis - rank_of(x)),
                           attr_float(n, "epsilon", 1e-5F), &inverse);
  replace_output(p, 1, inverse, inverse);
  patch_replace(p, n->out[0], y);
  return INGOT_OK;
}

#define RMS_NORM                                                                   \
  .min_inputs = 2, .max_inputs = 2, .attributes = "axis:i epsilon:f stash_type:i", \
  .types = FLOAT_TYPES, .import = rms_norm_import

const op op_rms_normalization = {"RMSNormalization", .since = 23, .max_outputs = 1, RMS_NORM};
const op op_simplified_layer_normalization = {
    "SimplifiedLayerNormalization", .since = 1,
    .notes = "ONNX Runtime's name for `RMSNormalization`.", .max_outputs = 2, RMS_NORM};

static value *emit_lp_norm(patch *p, value *x, value *axes, int64_t power) {
  if (power == 2) return EMIT(p, reduce_l2, x, axes);
  if (power == 1) return EMIT(p, reduce_sum, EMIT(p, abs, x), axes);
  value *powers = EMIT(p, pow, EMIT(p, abs, x), emit_number(p, x, (double)power));
  return EMIT(p, pow, EMIT(p, reduce_sum, powers, axes), emit_number(p, x, 1 / (double)power));
}

static ingot_status lp_norm_import(node *n, int opset, patch *p) {
  int64_t power;
  PASS(check_float_inputs(n));
  PASS(count_attribute(n, "p", 2, &power));
  value *x = emit_widened(p, n->in[0]);
  value *norm = emit_lp_norm(p, x, INTS(p, attr_int(n, "axis", -1)), power);
  value *is_zero = EMIT(p, equal, norm, emit_number(p, x, 0));
  replace_output(p, 0, EMIT(p, div, x, EMIT(p, where, is_zero, emit_number(p, x, 1), norm)),
                 n->in[0]);
  return INGOT_OK;
}

#define ONE_FLOAT_INPUT .min_inputs = 1, .max_inputs = 1, .types = FLOAT_TYPES

const op op_lp_normalization = {"LpNormalization",
                                .since = 1,
                                .notes = "Zeroes stay zero.",
                                ONE_FLOAT_INPUT,
                                .attributes = "axis:i p:i",
                                .import = lp_norm_import};

static ingot_status global_lp_pool_import(node *n, int opset, patch *p) {
  int64_t power;
  PASS(check_float_inputs(n));
  PASS(count_attribute(n, "p", 2, &power));
  value *x = n->in[0];
  PASS(require_rank(x));
  REQUIRE(rank_of(x) >= 3, "the input has shape %s, which lacks a spatial axis",
          SHAPE(&x->fact.type));
  replace_output(p, 0, emit_lp_norm(p, emit_widened(p, x), emit_axes(p, 2, rank_of(x)), power), x);
  return INGOT_OK;
}

const op op_global_lp_pool = {"GlobalLpPool", .since = 2, ONE_FLOAT_INPUT, .attributes = "p:i",
                              .import = global_lp_pool_import};

static ingot_status mean_variance_import(node *n, int opset, patch *p) {
  PASS(check_float_inputs(n));
  const attribute *given = attr_find(n, "axes");
  value *axes = given ? patch_ints(p, given->ints, given->count) : INTS(p, 0, 2, 3);
  value *x = emit_widened(p, n->in[0]);
  value *centred = EMIT(p, sub, x, EMIT(p, reduce_mean, x, axes));
  value *deviation = EMIT(p, sqrt, EMIT(p, reduce_mean, EMIT(p, mul, centred, centred), axes));
  value *epsilon = emit_number(p, x, attr_float(n, "epsilon", 1e-9F));
  replace_output(p, 0, EMIT(p, div, centred, EMIT(p, add, deviation, epsilon)), n->in[0]);
  return INGOT_OK;
}

const op op_mean_variance_normalization = {"MeanVarianceNormalization", .since = 9, ONE_FLOAT_INPUT,
                                           .attributes = "axes:I epsilon:f",
                                           .import = mean_variance_import};
