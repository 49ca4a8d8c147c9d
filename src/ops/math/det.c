// Det: the determinant of each matrix.
#include "ops/arguments.h"
#include "ops/elements.h"
#include "ops/ops.h"

static ingot_status det_infer(const node *n, const fact *in, tensor_type *out) {
  const tensor_type *x = &in->type;
  REQUIRE(x->rank >= 2 && !dim_differs(x->dims[x->rank - 1], x->dims[x->rank - 2]),
          "it needs square matrices, but the input has shape %s", SHAPE(x));
  *out = *x;
  out->rank -= 2;
  return INGOT_OK;
}

static size_t det_scratch(const node *n, const tensor *in, const tensor *out) {
  return (size_t)tensor_span(in, out->rank, in->rank) * sizeof(double);
}

// Brings the largest element of column `k`, from row `k` down, to that row. True if it had to move.
static bool choose_pivot(double *m, int64_t side, int64_t k) {
  int64_t best = k;
  for (int64_t i = k + 1; i < side; i++)
    if (fabs(m[i * side + k]) > fabs(m[best * side + k]) || isnan(m[i * side + k])) best = i;
  for (int64_t j = k; best != k && j < side; j++) {
    double held = m[k * side + j];
    m[k * side + j] = m[best * side + j];
    m[best * side + j] = held;
  }
  return best != k;
}

// By Gaussian elimination. The exponent is kept apart, so that only the result can overflow.
static double determinant(double *m, int64_t side) {
  double fraction = 1;
  int64_t exponent = 0;
  for (int64_t k = 0; k < side; k++) {
    if (choose_pivot(m, side, k)) fraction = -fraction;
    const double *row = m + k * side;
    int shift = 0;
    fraction = frexp(fraction * row[k], &shift);
    exponent += shift;
    for (int64_t i = k + 1; row[k] != 0 && i < side; i++) {
      double factor = m[i * side + k] / row[k];
      for (int64_t j = k + 1; j < side; j++) m[i * side + j] -= factor * row[j];
    }
  }
  return ldexp(fraction, (int)clamp_i64(exponent, INT16_MIN, INT16_MAX));
}

static ingot_status det_reference(const node *n, const tensor *in, tensor *out, void *scratch) {
  int64_t side = in->shape[in->rank - 1];
  for (int64_t i = 0, count = tensor_count(out); i < count; i++) {
    tensor_load(in, i * side * side, 1, side * side, scratch);
    tensor_set(out, i, determinant(scratch, side));
  }
  return INGOT_OK;
}

const op op_det = {
    "Det",
    .since = 11,
    .min_inputs = 1,
    .max_inputs = 1,
    .types = FLOAT_TYPES,
    .traits = OP_HEAVY,
    .infer = det_infer,
    .scratch_bytes = det_scratch,
    .reference_in_scratch = det_reference,
};
