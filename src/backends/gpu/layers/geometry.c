// Describes tensors and windows in the terms of layer_arguments.h.
#include "backends/gpu/layers/layers.h"

bool has_fours_along(const tensor *t, int axis) {
  if (!t || step_along(t, axis) != 1) return false;
  for (int other = 0; other < t->rank; other++)
    if (other != axis && step_along(t, other) % 4) return false;
  return true;
}

places places_of(const tensor *t, axis_set axes, const int *order) {
  places p = {0};
  if (!tensor_count(t)) return p;
  int64_t length = 1;
  for (int place = t->rank - 1; place >= 0; place--) {
    int axis = order ? order[place] : place;
    if (!axis_in(axis, axes) || t->shape[axis] == 1) continue;
    if (length > 1 && t->strides[axis] != length * p.outer_stride) {
      p.lengths[p.inner_count] = (int)length;
      p.strides[p.inner_count++] = p.outer_stride;
      length = 1;
    }
    if (length == 1) p.outer_stride = (int)t->strides[axis];
    length *= t->shape[axis];
  }
  return p;
}

picture_strides picture_strides_of(const tensor *t) {
  picture_strides s = {step_along(t, 0), step_along(t, 1)};
  for (int axis = 2; axis < t->rank; axis++) s.axes[axis + 3 - t->rank] = step_along(t, axis);
  return s;
}

ingot_status window_steps_of(const window *w, window_steps *steps) {
  for (int i = 0; i < 3; i++) {
    int64_t travel = mul_saturating(min_i64(w->input[i], w->output[i]) + 1, w->stride[i]);
    int64_t reach = add_saturating(mul_saturating(w->kernel[i], w->dilation[i]),
                                   w->input[i] + w->output[i] + 2 * max_i64(w->pad_begin[i], 0));
    if (add_saturating(add_saturating(travel, reach), max_i64(w->pad_end[i], 0)) > INT32_MAX)
      return fail(INGOT_UNSUPPORTED,
                  "its window reaches over more places than an accelerator can count; run this "
                  "model on the CPU");
    steps->outputs[i] = divisor_of(w->output[i]);
    steps->taps[i] = divisor_of(w->kernel[i]);
    steps->strides[i] = divisor_of(w->stride[i]);
    steps->inputs[i] = (int)w->input[i];
    steps->dilations[i] = (int)w->dilation[i];
    steps->pads[i] = (int)w->pad_begin[i];
  }
  return INGOT_OK;
}

epilogue_terms epilogue_terms_of(const node *n) {
  activation a = fused_activation(n);
  epilogue_terms e = {node_input(n, FUSED_BIAS) != NULL, node_input(n, FUSED_RESIDUAL) != NULL,
                      fused_residual_comes_first(n), a.alpha, a.beta};
  _Static_assert(sizeof e.numbers == sizeof a.formula->numbers, "a kernel has room for them all");
  for (int i = 0; a.formula && i < FORMULA_NUMBERS; i++) e.numbers[i] = a.formula->numbers[i];
  return e;
}
