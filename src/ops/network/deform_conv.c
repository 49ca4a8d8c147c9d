// Convolution whose taps are moved, and weighted, anew at each place.
#include "ops/arguments.h"
#include "ops/network/conv.h"
#include "ops/ops.h"
#include "ops/sampling.h"
#include "ops/window.h"

enum { WEIGHTS = 1, OFFSETS, BIAS, MASK };

static ingot_status deform_conv_infer(const node *n, const fact *in, tensor_type *out) {
  const tensor_type *x = &in[0].type, *weights = &in[WEIGHTS].type;
  int64_t offset_groups;
  PASS(convolution_infer(n, x, weights, OPTIONAL_INPUT(n, in, BIAS), out));
  PASS(count_attribute(n, "offset_group", 1, &offset_groups));
  REQUIRE(!dim_is_known(x->dims[1]) || dim_value(x->dims[1]) % offset_groups == 0,
          "the channels of shape %s do not fit offset_group=%" PRId64, SHAPE(x), offset_groups);
  tensor_type each_tap = *out;
  each_tap.dims[1] = dim_mul(type_span(weights, 2, x->rank), dim_of(offset_groups));
  PASS(check_shape(OPTIONAL_INPUT(n, in, MASK), (dim_list){each_tap.dims, x->rank}, "mask"));
  each_tap.dims[1] = dim_mul(each_tap.dims[1], dim_of(x->rank - 2));
  return check_shape(&in[OFFSETS], (dim_list){each_tap.dims, x->rank}, "offset");
}

// The weights, then what one window sees.
static size_t deform_conv_scratch(const node *n, const tensor *in, const tensor *out) {
  if (!tensor_count(out)) return 0;
  int64_t seen = tensor_span(&in[WEIGHTS], 1, in->rank) * attr_int(n, "group", 1);
  return (size_t)(tensor_count(&in[WEIGHTS]) + seen) * sizeof(double);
}

// Fills seen[tap][channel].
static void sample_window(const node *n, const tensor *in, const window *w, int64_t image,
                          int64_t place, double *seen) {
  int64_t groups = attr_int(n, "offset_group", 1), channels = in->shape[1] / groups;
  int64_t taps = tensor_span(&in[WEIGHTS], 2, in->rank), corner[MAX_SPATIAL];
  int64_t plane = tensor_span(&in[OFFSETS], 2, in->rank);
  window_origin(w, place, corner);
  for (int64_t index = 0; channels && index < groups * taps; index++) {
    int64_t group = index / taps, tap = index % taps, row = image * groups * taps + index;
    double *values = seen + (tap * groups + group) * channels;
    axis_taps around[MAX_SPATIAL];
    for (int i = w->rank - 1; i >= 0; tap /= w->kernel[i--]) {
      double moved = tensor_get(&in[OFFSETS], (row * w->rank + i) * plane + place);
      moved += (double)(corner[i] + tap % w->kernel[i] * w->dilation[i]);
      around[i] = taps_at((sampler){SAMPLE_LINEAR, OUTSIDE_ZERO}, moved, w->input[i]);
    }
    sample_channels(in, (image * groups + group) * channels, channels, around, values);
    double factor = node_input(n, MASK) ? tensor_get(&in[MASK], row * plane + place) : 1;
    for (int64_t c = 0; c < channels; c++) values[c] *= factor;
  }
}

static ingot_status deform_conv_reference(const node *n, const tensor *in, tensor *out,
                                          void *scratch) {
  const tensor *weights = &in[WEIGHTS];
  window w = window_of(n, in, weights, out);
  int64_t filters = out->shape[1], group_filters = filters / attr_int(n, "group", 1);
  int64_t depth = weights->shape[1], taps = depth ? tensor_span(weights, 2, weights->rank) : 0;
  int64_t plane = tensor_span(out, 2, out->rank);
  double *factors = scratch, *seen = factors + tensor_count(weights);  // [filter][tap][channel]
  for (int64_t row = 0; row < filters * taps; row++)
    tensor_load(weights, row / taps * depth * taps + row % taps, taps, depth,
                factors + row * depth);
  for (int64_t point = 0; point < out->shape[0] * plane; point++) {
    sample_window(n, in, &w, point / plane, point % plane, seen);
    for (int64_t f = 0; f < filters; f++) {
      double sum = node_input(n, BIAS) ? tensor_get(&in[BIAS], f) : 0;
      for (int64_t tap = 0; tap < taps; tap++) {
        const double *values = seen + tap * in->shape[1] + f / group_filters * depth;
        for (int64_t c = 0; c < depth; c++)
          sum += factors[(f * taps + tap) * depth + c] * values[c];
      }
      tensor_set(out, (point / plane * filters + f) * plane + point % plane, sum);
    }
  }
  return INGOT_OK;
}

static double deform_conv_flops(const node *n, const tensor *in, const tensor *out) {
  return op_conv.flops(n, in, out);
}

const op op_deform_conv = {
    "DeformConv",
    .since = 19,
    .notes = WINDOW_NOTES,
    .min_inputs = 3,
    .max_inputs = 5,
    .attributes = "dilations:I group:i kernel_shape:I offset_group:i pads:I strides:I",
    .types = FLOAT_TYPES,
    .same_type_inputs = ALL_INPUTS,
    .import = window_import,
    .infer = deform_conv_infer,
    .scratch_bytes = deform_conv_scratch,
    .reference_in_scratch = deform_conv_reference,
    .mixes_axis = mixes_all_but_batch,
    .flops = deform_conv_flops,
};
