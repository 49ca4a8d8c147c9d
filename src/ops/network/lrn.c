// Local response normalisation, over neighbouring channels.
#include "ops/arguments.h"
#include "ops/elements.h"

static ingot_status lrn_infer(const node *n, const fact *in, tensor_type *out) {
  int64_t size;
  PASS(count_attribute(n, "size", 0, &size));
  REQUIRE(in->type.rank >= 2, "the input has shape %s, which lacks channels", SHAPE(&in->type));
  return infer_same_shape(n, in, out);
}

// Normalises `count` elements of one channel, starting at `at`.
static void normalise_chunk(const node *n, const tensor *x, const tensor *y, int64_t at,
                            int64_t count) {
  int64_t size = attr_int(n, "size", 0), plane = tensor_span(x, 2, x->rank),
          channel = at / plane % x->shape[1];
  double alpha = attr_float(n, "alpha", 1e-4F) / (double)size, beta = attr_float(n, "beta", 0.75F);
  double bias = attr_float(n, "bias", 1), values[CHUNK], squares[CHUNK] = {0};
  int64_t last = min_i64(size / 2, x->shape[1] - 1 - channel);
  for (int64_t step = -min_i64((size - 1) / 2, channel); step <= last; step++) {
    tensor_load(x, at + step * plane, 1, count, values);
    for (int64_t i = 0; i < count; i++) squares[i] += values[i] * values[i];
  }
  tensor_load(x, at, 1, count, values);
  for (int64_t i = 0; i < count; i++) {
    double base = bias + alpha * squares[i];
    // Nearly every model has this exponent, and two roots are far quicker than pow().
    values[i] /= beta == 0.75 ? sqrt(base * sqrt(base)) : pow(base, beta);
  }
  tensor_store(y, at, 1, count, values);
}

static ingot_status lrn_reference(const node *n, const tensor *in, tensor *out) {
  int64_t plane = tensor_span(in, 2, in->rank);
  for (int64_t start = 0, total = tensor_count(in); start < total; start += plane)
    for (int64_t done = 0; done < plane; done += CHUNK)
      normalise_chunk(n, in, out, start + done, min_i64(CHUNK, plane - done));
  return INGOT_OK;
}

static bool lrn_mixes_axis(const node *n, int axis) { return axis == 1; }

const op op_lrn = {
    "LRN",
    .since = 1,
    .min_inputs = 1,
    .max_inputs = 1,
    .attributes = "alpha:f beta:f bias:f size:i",
    .types = FLOAT_TYPES,
    .traits = OP_HEAVY,
    .infer = lrn_infer,
    .reference = lrn_reference,
    .mixes_axis = lrn_mixes_axis,
};
