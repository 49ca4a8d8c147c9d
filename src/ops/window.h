// The sliding window of a convolution or a pooling.
#pragma once

#include "graph/graph.h"

#define MAX_SPATIAL (MAX_RANK - 2)

// One entry for each spatial axis, with auto_pad resolved. `pad_end` is the declared padding; with
// ceil_mode the last window may reach past it.
typedef struct {
  int rank;
  int64_t input[MAX_SPATIAL], output[MAX_SPATIAL];
  int64_t kernel[MAX_SPATIAL], stride[MAX_SPATIAL], dilation[MAX_SPATIAL];
  int64_t pad_begin[MAX_SPATIAL], pad_end[MAX_SPATIAL];
} window;

// For a node that has passed inference. Only shapes are read; `weights` is NULL for a pooling.
window window_of(const node *n, const tensor *x, const tensor *weights, const tensor *y);

// The same for ConvTranspose: tap t of input place i adds to output place
// i * stride + t * dilation - pad_begin, if there is one. `pad_end` is what is cut from the far end
// of that, and is negative where the output is longer; places that no tap reaches hold the bias.
// The weights are [input channels, filters / group, kernel...].
window transposed_window_of(const node *n, const tensor *x, const tensor *weights, const tensor *y);

// The attributes that describe a window, for an operator's row.
#define WINDOW_ATTRIBUTES "auto_pad:s dilations:I kernel_shape:I pads:I strides:I"
#define WINDOW_NOTES \
  "One to three spatial axes. Kernel lengths, strides, dilations and pads up to 2^24."
// No kernel length, stride, dilation or declared pad is larger.
#define MAX_WINDOW_STEP ((int64_t)1 << 24)

// Checks the window, which has one to three axes, and gives `y` its rank, batch and spatial
// lengths.
ingot_status window_infer(const node *n, const tensor_type *x, const tensor_type *weights,
                          tensor_type *y);
ingot_status transposed_window_infer(const node *n, const tensor_type *x,
                                     const tensor_type *weights, tensor_type *y);
// An `import` hook: states the ranks of the input and the weights, if the other or the kernel
// tells.
ingot_status window_import(node *n, int opset, patch *p);
// For a transposed window in 3-D: adds `factor` times each input place to where `tap` sends it.
void window_spread_tap(const window *w, int64_t tap, double factor, const double *from, double *to);
// The same window with axes of length 1 put in front, so that it has three.
window window_in_3d(const window *w);
// Where the window of output place `index`, counted row-major, starts along each axis.
void window_origin(const window *w, int64_t index, int64_t *corner);

// The taps of one window, along one axis, that fall inside the input.
typedef struct {
  int64_t count;
  int64_t first_input;   // Under the first of them; 0 if there is none.
  int64_t padded_count;  // With the taps that fall on declared padding.
} window_reach;

static inline window_reach window_reach_at(const window *w, int axis, int64_t output_index) {
  int64_t start = output_index * w->stride[axis] - w->pad_begin[axis], gap = w->dilation[axis];
  int64_t room = w->input[axis] - start, taps = w->kernel[axis];
  if (start >= 0 && room > (taps - 1) * gap) return (window_reach){taps, start, taps};
  int64_t first = start < 0 ? min_i64(ceil_div(-start, gap), taps) : 0;
  int64_t count = max_i64(0, min_i64(taps, ceil_div(max_i64(room, 0), gap)) - first);
  return (window_reach){count, count ? start + first * gap : 0,
                        min_i64(taps, ceil_div(max_i64(room + w->pad_end[axis], 0), gap))};
}
