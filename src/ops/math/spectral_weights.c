// Weights for spectra: the three windows and the mel filter bank.
#include "ops/arguments.h"
#include "ops/elements.h"
#include "ops/emit.h"

static ingot_dtype weights_dtype(const node *n, const fact *in, int output) {
  return dtype_attribute(n, "output_datatype", INGOT_FLOAT32);
}

static ingot_status window_infer(const node *n, const fact *in, tensor_type *out) {
  PASS(check_result_dtype(out, NUMBER_TYPES, "output_datatype"));
  PASS(check_scalar(in, "size"));
  out->rank = 1;
  out->dims[0] = length_of_scalar(n, in);
  return INGOT_OK;
}

// A window is terms[0] - terms[1] cos(t) + terms[2] cos(2t).
static ingot_status window_reference(const node *n, const tensor *in, tensor *out) {
  const double *terms = n->op->detail;
  double alpha = attr_find(n, "alpha") ? attr_float(n, "alpha", 0) : terms[0];
  double beta = attr_find(n, "beta") ? attr_float(n, "beta", 0) : terms[1];
  int64_t period = out->shape[0] - !attr_int(n, "periodic", 1);
  for (int64_t i = 0; i < out->shape[0]; i++) {
    double angle = period ? 2 * M_PI * (double)i / (double)period : M_PI;
    tensor_set(out, i, alpha - beta * cos(angle) + terms[2] * cos(2 * angle));
  }
  return INGOT_OK;
}

// Opset 29 brought the attributes, with other defaults than the terms that were fixed till then.
static ingot_status hamming_import(node *n, int opset, patch *p) {
  if (opset < 29) {
    REQUIRE(!attr_find(n, "alpha") && !attr_find(n, "beta"), "'alpha' and 'beta' need opset 29");
  } else {
    patch_set_attribute(p, FLOAT_ATTR("alpha", attr_float(n, "alpha", 0.54F)));
    patch_set_attribute(p, FLOAT_ATTR("beta", attr_float(n, "beta", 0.46F)));
  }
  return INGOT_OK;
}

#define WINDOW(more_attributes, ...)                                                          \
  .since = 17, .notes = "A symmetric window of one element holds the peak.", .min_inputs = 1, \
  .max_inputs = 1, .attributes = "output_datatype:i periodic:i" more_attributes,              \
  .types = INDEX_TYPES, .shape_inputs = INPUT_BIT(0), .result_dtype = weights_dtype,          \
  .infer = window_infer, .reference = window_reference, .detail = ((const double[3]){__VA_ARGS__})

const op op_hann_window = {"HannWindow", WINDOW("", 0.5, 0.5)};
const op op_blackman_window = {"BlackmanWindow", WINDOW("", 0.42, 0.5, 0.08)};
const op op_hamming_window = {"HammingWindow", WINDOW(" alpha:f beta:f", 25.0 / 46, 21.0 / 46),
                              .import = hamming_import};

enum { BANDS, DFT_LENGTH, SAMPLE_RATE, LOWER_EDGE, UPPER_EDGE, MEL_INPUTS };

static ingot_status mel_infer(const node *n, const fact *in, tensor_type *out) {
  static const char *const names[] = {"num_mel_bins", "dft_length", "sample_rate",
                                      "lower_edge_hertz", "upper_edge_hertz"};
  PASS(check_result_dtype(out, NUMBER_TYPES, "output_datatype"));
  for (int i = 0; i < MEL_INPUTS; i++) {
    PASS(check_dtype(&in[i], i < LOWER_EDGE ? INDEX_TYPES : FLOAT_TYPES, names[i]));
    PASS(check_scalar(&in[i], names[i]));
  }
  dim length = length_of_scalar(n, &in[DFT_LENGTH]);
  REQUIRE(!dim_is_known(length) || dim_value(length) >= 0, "'dft_length' is negative");
  out->rank = 2;
  out->dims[0] = dim_add(dim_floor_div(length, dim_of(2)), dim_of(1));
  out->dims[1] = length_of_scalar(n, &in[BANDS]);
  return INGOT_OK;
}

static double triangle(double at, double left, double peak, double right) {
  if (at == peak) return 1;
  if (at <= left || at >= right) return 0;
  return at < peak ? (at - left) / (peak - left) : (right - at) / (right - peak);
}

static ingot_status mel_reference(const node *n, const tensor *in, tensor *out) {
  double rate = tensor_get(&in[SAMPLE_RATE], 0), length = tensor_get(&in[DFT_LENGTH], 0);
  double lower = tensor_get(&in[LOWER_EDGE], 0), upper = tensor_get(&in[UPPER_EDGE], 0);
  if (!(rate > 0 && lower >= 0 && lower <= upper && isfinite(upper)))
    return fail(INGOT_INVALID_ARGUMENT,
                "there are no bands from %g to %g Hz at %g samples a second", lower, upper, rate);
  // The mel scale's constant factor cancels out.
  int64_t bands = out->shape[1];
  double first = log1p(lower / 700), step = (log1p(upper / 700) - first) / (double)(bands + 2);
  for (int64_t band = 0; band < bands; band++) {
    double corners[3];
    for (int i = 0; i < 3; i++) {
      double hertz = band + i ? 700 * expm1(first + (double)(band + i) * step) : lower;
      corners[i] = floor((length + 1) * hertz / rate);
    }
    for (int64_t bin = 0; bin < out->shape[0]; bin++)
      tensor_set(out, bin * bands + band,
                 triangle((double)bin, corners[0], corners[1], corners[2]));
  }
  return INGOT_OK;
}

const op op_mel_weight_matrix = {
    "MelWeightMatrix",
    .since = 17,
    .notes = "Bands are cut off at half the sample rate.",
    .min_inputs = MEL_INPUTS,
    .max_inputs = MEL_INPUTS,
    .attributes = "output_datatype:i",
    .types = INDEX_TYPES,
    .shape_inputs = INPUT_BIT(BANDS) | INPUT_BIT(DFT_LENGTH),
    .result_dtype = weights_dtype,
    .infer = mel_infer,
    .reference = mel_reference,
};
