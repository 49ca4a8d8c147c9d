#include "ops/fused.h"
#include "ops/ops.h"

static ingot_status overlap_infer(const node *n, const fact *in, tensor_type *out) {
  PASS(transposed_window_infer(n, &in[0].type, NULL, out));
  out->dims[1] = in[1].type.dims[0];
  return INGOT_OK;
}

window overlap_window(const node *n, const tensor *in, const tensor *out) {
  const int64_t *kernel;
  tensor weights = {.rank = 2 + attr_ints(n, "kernel_shape", &kernel)};
  for (int axis = 2; axis < weights.rank; axis++) weights.shape[axis] = kernel[axis - 2];
  window w = transposed_window_of(n, in, &weights, out);
  return window_in_3d(&w);
}

static ingot_status overlap_reference(const node *n, const tensor *in, tensor *out) {
  const window w = overlap_window(n, in, out);
  const int64_t taps = w.kernel[0] * w.kernel[1] * w.kernel[2],
                plane = tensor_span(out, 2, out->rank);
  const int64_t filters = out->shape[1] / attr_int(n, "group", 1);
  for (int64_t i = 0; i < tensor_count(out); i++) {
    int64_t channel = i / plane % out->shape[1], sample = i / plane / out->shape[1];
    double sum = tensor_get(&in[1], channel);
    for (int64_t tap = 0; tap < taps; tap++) {
      int64_t from =
          sample * in->shape[1] + (channel / filters * taps + tap) * filters + channel % filters;
      for (int64_t axis = 0, places = plane, tap_span = taps; axis < 3 && from >= 0; axis++) {
        places /= w.output[axis];
        tap_span /= w.kernel[axis];
        int64_t place = overlap_source(&w, (int)axis, i / places % w.output[axis],
                                       tap / tap_span % w.kernel[axis]);
        from = place < 0 ? -1 : from * w.input[axis] + place;
      }
      if (from >= 0) sum += tensor_get(in, from);
    }
    tensor_set(out, i, sum);
  }
  return INGOT_OK;
}

const op op_overlap_add = {
    "OverlapAdd",
    .domain = FUSED_DOMAIN,
    .min_inputs = 2,
    .max_inputs = 2,
    .types = DTYPE_BIT(INGOT_FLOAT32),
    .same_type_inputs = ALL_INPUTS,
    .traits = OP_HEAVY,
    .infer = overlap_infer,
    .reference = overlap_reference,
};
