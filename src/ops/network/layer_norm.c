// Layer normalisation.
#include "ops/arguments.h"
#include "ops/elements.h"
#include "ops/ops.h"

enum { SCALE = 1, BIAS };

static ingot_dtype layer_norm_dtype(const node *n, const fact *in, int output) {
  if (!output) return in[0].type.dtype;
  return (ingot_dtype)clamp_i64(attr_int(n, "stash_type", INGOT_FLOAT32), 0, INT32_MAX);
}

static ingot_status layer_norm_infer(const node *n, const fact *in, tensor_type *out) {
  const tensor_type *x = &in[0].type;
  PASS(check_axis(attr_int(n, "axis", -1), x));
  PASS(check_stretches_to(&in[SCALE], x, "Scale"));
  PASS(check_stretches_to(OPTIONAL_INPUT(n, in, BIAS), x, "B"));
  for (int i = 0; i < n->out_count; i++) {
    REQUIRE(is_float(out[i].dtype), "'stash_type' cannot be %s", ingot_dtype_name(out[i].dtype));
    PASS(infer_same_shape(n, in, &out[i]));
    for (int axis = axis_attribute(n, -1, x->rank); i && axis < x->rank; axis++)
      out[i].dims[axis] = dim_of(1);
  }
  return INGOT_OK;
}

static void normalise_row(const node *n, const tensor *in, const tensor *out, int64_t row,
                          int64_t length) {
  int64_t start = row * length, end = start + length;
  double sum = 0, squares = 0;
  for (int64_t at = start; at < end; at++) sum += tensor_get(in, at);
  double mean = sum / (double)length;
  for (int64_t at = start; at < end; at++) {
    double deviation = tensor_get(in, at) - mean;
    squares += deviation * deviation;
  }
  double factor = 1 / sqrt(squares / (double)length + attr_float(n, "epsilon", 1e-5F));
  chunk x, scale, bias;
  bool has_bias = node_input(n, BIAS);
  for (int64_t first = start; first < end; first += CHUNK) {
    int64_t count = min_i64(CHUNK, end - first);
    tensor_load(in, first, 1, count, x.real);
    chunk_load(&in[SCALE], out, first, count, false, &scale);
    if (has_bias) chunk_load(&in[BIAS], out, first, count, false, &bias);
    for (int64_t i = 0; i < count; i++)
      x.real[i] = (x.real[i] - mean) * factor * scale.real[i] + (has_bias ? bias.real[i] : 0);
    tensor_store(out, first, 1, count, x.real);
  }
  if (has_output(n, out, 1)) tensor_set(&out[1], row, mean);
  if (has_output(n, out, 2)) tensor_set(&out[2], row, factor);
}

static ingot_status layer_norm_reference(const node *n, const tensor *in, tensor *out) {
  int axis = axis_attribute(n, -1, in->rank);
  for (int64_t row = 0, rows = tensor_span(in, 0, axis); row < rows; row++)
    normalise_row(n, in, out, row, tensor_span(in, axis, in->rank));
  return INGOT_OK;
}

static bool layer_norm_mixes_axis(const node *n, int axis) {
  int rank = n->in[0]->fact.type.rank;
  return rank == UNKNOWN_RANK || axis >= axis_attribute(n, -1, rank);
}

const op op_layer_normalization = {
    "LayerNormalization",
    .since = 17,
    .min_inputs = 2,
    .max_inputs = 3,
    .max_outputs = 3,
    .attributes = "axis:i epsilon:f stash_type:i",
    .types = FLOAT_TYPES,
    .same_type_inputs = ALL_INPUTS,
    .result_dtype = layer_norm_dtype,
    .infer = layer_norm_infer,
    .reference = layer_norm_reference,
    .mixes_axis = layer_norm_mixes_axis,
};
