#include "backends/cpu/kernels/epilogue.h"

// Output pixels at a time: with seven weights and an input they fill 16 registers.
#define SPAN 7
#define MAX_KERNEL 7

// Loads each input once for all the outputs that it feeds. `x` is the input column under the first.
INLINE void slide_row(int kernel_width, int stride, bool near_edge, const depthwise_args *a,
                      const float *row, int64_t x, const float *filter, vec *sums) {
  vec w[MAX_KERNEL];
  UNROLL
  for (int tap = 0; tap < kernel_width; tap++) w[tap] = vec_load(filter + (int64_t)tap * LANES);
  const int64_t pitch = a->in_pitch;
  int64_t at = x * pitch;
  UNROLL
  for (int i = 0; i < (SPAN - 1) * stride + kernel_width; i++, at += pitch) {
    OPAQUE(at);
    if (near_edge && (uint64_t)(x + i) >= (uint64_t)a->in_width) continue;
    vec input = vec_load(row + at);
    UNROLL
    for (int out = 0; out < SPAN; out++) {
      int tap = i - out * stride;
      if (tap >= 0 && tap < kernel_width) sums[out] = vec_accumulate(sums[out], input, w[tap]);
    }
  }
}

static const float *first_filter_row(const depthwise_args *a, int64_t channel) {
  return a->filters + (channel * a->kernel_height + a->first_tap_row * LANES) * a->kernel_width;
}

static epilogue epilogue_from(const depthwise_args *a, int64_t out_x) {
  epilogue e = a->epilogue;
  if (e.residual) e.residual += out_x * e.residual_pitch;
  return e;
}

// One span of outputs, for all whole vectors of channels.
INLINE void slide_span(int kernel_width, int stride, bool near_edge, const depthwise_args *a,
                       int64_t out_x) {
  const epilogue e = epilogue_from(a, out_x);
  const int count = (int)min_i64(SPAN, a->out_width - out_x);
  float *out = a->out + out_x * a->out_pitch;
  for (int64_t channel = 0; channel + LANES <= a->channels; channel += LANES) {
    vec sums[SPAN], bias = e.bias ? vec_load(e.bias + channel) : vec_zero();
    UNROLL
    for (int i = 0; i < SPAN; i++) sums[i] = bias;
    const float *filter = first_filter_row(a, channel);
    for (int64_t y = 0; y < a->tap_rows; y++, filter += (int64_t)kernel_width * LANES)
      slide_row(kernel_width, stride, near_edge, a, a->in + y * a->in_row_step + channel,
                out_x * stride - a->pad_left, filter, sums);
    if (!near_edge || count == SPAN) {
      finish_tile(&e, &(tile_target){SPAN, 1, NULL, channel, LANES, out, a->out_pitch}, sums);
      continue;
    }
    vec spilled[SPAN];
    UNROLL
    for (int i = 0; i < SPAN; i++) spilled[i] = sums[i];
    isa_finish_ragged_tile(&e, &(tile_target){count, 1, NULL, channel, LANES, out, a->out_pitch},
                           spilled);
  }
}

INLINE void slide(int kernel_width, int stride, const depthwise_args *shared) {
  const depthwise_args a = *shared;  // A copy cannot be changed by the stores.
  for (int64_t out_x = 0; out_x < a.out_width; out_x += SPAN) {
    int64_t first = out_x * stride - a.pad_left,
            end = first + (int64_t)(SPAN - 1) * stride + kernel_width;
    if (first >= 0 && end <= a.in_width && out_x + SPAN <= a.out_width)
      slide_span(kernel_width, stride, false, &a, out_x);
    else
      slide_span(kernel_width, stride, true, &a, out_x);
  }
}

// Any filter, stride and dilation, and a last vector that is not full.
static void convolve_span(const depthwise_args *a, int64_t out_x, int64_t channel) {
  const epilogue e = epilogue_from(a, out_x);
  const int64_t width = a->channels - channel;
  const int count = (int)min_i64(SPAN, a->out_width - out_x);
  vec sums[SPAN], spilled[SPAN], bias = e.bias ? vec_load(e.bias + channel) : vec_zero();
  UNROLL
  for (int i = 0; i < SPAN; i++) sums[i] = bias;
  const float *filter = first_filter_row(a, channel);
  for (int64_t y = 0; y < a->tap_rows; y++) {
    const float *row = a->in + y * a->in_row_step + channel;
    for (int64_t tap = 0; tap < a->kernel_width; tap++, filter += LANES) {
      vec w = vec_load(filter);
      UNROLL
      for (int i = 0; i < SPAN; i++) {
        int64_t x = (out_x + i) * a->stride + tap * a->dilation - a->pad_left;
        if ((uint64_t)x < (uint64_t)a->in_width)
          sums[i] = vec_fma(vec_load_upto(row + x * a->in_pitch, width), w, sums[i]);
      }
    }
  }
  UNROLL
  for (int i = 0; i < SPAN; i++) spilled[i] = sums[i];
  const tile_target target = {count,       1, NULL, channel, width, a->out + out_x * a->out_pitch,
                              a->out_pitch};
  isa_finish_ragged_tile(&e, &target, spilled);
}

static void slide_3_by_1(const depthwise_args *a) { slide(3, 1, a); }
static void slide_3_by_2(const depthwise_args *a) { slide(3, 2, a); }
static void slide_5_by_1(const depthwise_args *a) { slide(5, 1, a); }
static void slide_5_by_2(const depthwise_args *a) { slide(5, 2, a); }
static void slide_7_by_1(const depthwise_args *a) { slide(7, 1, a); }

void isa_depthwise(const depthwise_args *a) {
  static void (*const sliders[MAX_KERNEL + 1][3])(const depthwise_args *) = {
      [3] = {NULL, slide_3_by_1, slide_3_by_2},
      [5] = {NULL, slide_5_by_1, slide_5_by_2},
      [7] = {NULL, slide_7_by_1}};
  int64_t done = 0;
  if (a->dilation == 1 && a->kernel_width <= MAX_KERNEL && a->stride <= 2 &&
      sliders[a->kernel_width][a->stride]) {
    sliders[a->kernel_width][a->stride](a);
    done = a->channels / LANES * LANES;
  }
  for (int64_t out_x = 0; done < a->channels && out_x < a->out_width; out_x += SPAN)
    for (int64_t channel = done; channel < a->channels; channel += LANES)
      convolve_span(a, out_x, channel);
}
