// Pad's geometry, shared with the back ends.
#pragma once

#include "graph/graph.h"

enum { PAD_FILLER = 2 };

typedef enum { PAD_CONSTANT, PAD_EDGE, PAD_REFLECT, PAD_WRAP } pad_mode;

// A negative amount crops. The other modes repeat only what cropping leaves.
typedef struct {
  pad_mode mode;
  dim before[MAX_RANK], after[MAX_RANK];
} padding;

// It reads the shape of in[0], and the contents of the pads and axes.
ingot_status padding_of(const node *n, const tensor *in, padding *plan);
// The input's place that place `index` of the output copies; negative for the constant.
int64_t pad_source(const padding *plan, int axis, int64_t length, int64_t index);
