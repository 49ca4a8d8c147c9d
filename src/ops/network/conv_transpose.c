// Transposed convolution over one to three spatial axes.
#include "ops/arguments.h"
#include "ops/ops.h"
#include "ops/window.h"

static ingot_status conv_transpose_infer(const node *n, const fact *in, tensor_type *out) {
  const tensor_type *x = &in[0].type, *weights = &in[1].type;
  const fact *bias = OPTIONAL_INPUT(n, in, 2);
  PASS(transposed_window_infer(n, x, weights, out));
  int64_t groups = attr_int(n, "group", 1);
  REQUIRE(groups >= 1 && groups <= MAX_ELEMENTS, "'group' cannot be %" PRId64, groups);
  dim channels = weights->dims[0];
  REQUIRE(!dim_differs(x->dims[1], channels) &&
              (!dim_is_known(channels) || dim_value(channels) % groups == 0),
          "weights of shape %s do not fit an input of shape %s with group=%" PRId64, SHAPE(weights),
          SHAPE(x), groups);
  out->dims[1] = dim_mul(weights->dims[1], dim_of(groups));
  return check_shape(bias, DIMS(out->dims[1]), "B");
}

static int64_t input_plane(const tensor *x) {
  return tensor_count(x) ? tensor_span(x, 2, x->rank) : 0;
}

static size_t conv_transpose_scratch(const node *n, const tensor *in, const tensor *out) {
  if (!tensor_count(out)) return 0;
  return (size_t)(input_plane(in) + tensor_span(out, 2, out->rank)) * sizeof(double);
}

static ingot_status conv_transpose_reference(const node *n, const tensor *in, tensor *out,
                                             void *scratch) {
  const tensor *x = &in[0], *weights = &in[1], *bias = OPTIONAL_INPUT(n, in, 2);
  window declared = transposed_window_of(n, x, weights, out), w = window_in_3d(&declared);
  int64_t from_plane = input_plane(x), to_plane = tensor_span(out, 2, out->rank);
  int64_t taps = tensor_span(weights, 2, weights->rank), group_filters = weights->shape[1];
  int64_t group_channels = from_plane ? x->shape[1] / attr_int(n, "group", 1) : 0;
  double *values = scratch, *sums = values + from_plane;
  for (int64_t index = 0, planes = tensor_span(out, 0, 2); index < planes; index++) {
    int64_t image = index / out->shape[1], filter = index % out->shape[1];
    double start = bias ? tensor_get(bias, filter) : 0;
    for (int64_t i = 0; i < to_plane; i++) sums[i] = start;
    for (int64_t i = 0; i < group_channels; i++) {
      int64_t channel = filter / group_filters * group_channels + i;
      int64_t first_tap = (channel * group_filters + filter % group_filters) * taps;
      tensor_load(x, (image * x->shape[1] + channel) * from_plane, 1, from_plane, values);
      for (int64_t tap = 0; tap < taps; tap++)
        window_spread_tap(&w, tap, tensor_get(weights, first_tap + tap), values, sums);
    }
    tensor_store(out, index * to_plane, 1, to_plane, sums);
  }
  return INGOT_OK;
}

static double conv_transpose_flops(const node *n, const tensor *in, const tensor *out) {
  return 2 * (double)tensor_count(in) * (double)tensor_span(&in[1], 1, in[1].rank);
}

const op op_conv_transpose = {
    "ConvTranspose",
    .since = 1,
    .notes = WINDOW_NOTES
    " In every opset, an odd amount of automatic padding is cut as opset 11 says. Where "
    "`output_shape` or `auto_pad` asks for more than the taps reach, the far end is lengthened.",
    .min_inputs = 2,
    .max_inputs = 3,
    .attributes = WINDOW_ATTRIBUTES " group:i output_padding:I output_shape:I",
    .types = FLOAT_TYPES,
    .same_type_inputs = ALL_INPUTS,
    .import = window_import,
    .infer = conv_transpose_infer,
    .scratch_bytes = conv_transpose_scratch,
    .reference_in_scratch = conv_transpose_reference,
    .mixes_axis = mixes_all_but_batch,
    .flops = conv_transpose_flops,
};
