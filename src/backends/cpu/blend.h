// Collects the terms of a weighted sum of runs of floats, any number of them, for the microkernel.
#pragma once

#include "backends/cpu/cpu.h"

enum { BLEND_TERMS = 16 };

typedef struct {
  const microkernels *kernels;
  blend_args args;
  const float *in[BLEND_TERMS];
  float weights[BLEND_TERMS];
} blender;

static inline void blend_begin(blender *b, const microkernels *kernels, float *out,
                               int64_t length) {
  b->kernels = kernels;
  b->args = (blend_args){0, false, length, b->in, b->weights, out};
}

// With no terms at all, the sum is zero.
static inline void blend_finish(blender *b) {
  b->kernels->blend(&b->args);
  b->args.terms = 0;
  b->args.accumulate = true;
}

static inline void blend_add(blender *b, const float *in, float weight) {
  if (b->args.terms == BLEND_TERMS) blend_finish(b);
  b->in[b->args.terms] = in;
  b->weights[b->args.terms++] = weight;
}
