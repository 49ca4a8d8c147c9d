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
