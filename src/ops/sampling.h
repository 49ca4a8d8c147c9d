// Reading a picture between its elements, for the operators that are told where to look.
#pragma once

#include "graph/graph.h"

// The elements that one point blends along one axis. Those outside the picture are left out.
typedef struct {
  int count;
  int64_t index[4];
  double weight[4];
} axis_taps;

typedef enum { SAMPLE_LINEAR, SAMPLE_NEAREST, SAMPLE_CUBIC } sample_filter;
typedef enum { OUTSIDE_ZERO, OUTSIDE_BORDER, OUTSIDE_MIRROR } sample_padding;

typedef struct {
  sample_filter filter;
  sample_padding padding;
  bool aligns_corners;  // The picture ends at its outermost elements' centres, not at their edges.
} sampler;

// `place` may be any number. `length` is positive unless the padding is OUTSIDE_ZERO.
axis_taps taps_at(sampler s, double place, int64_t length);
// Samples `count` channels of the dense `x`, from number `first_plane` on, counting
// over the batch too. `taps` has an entry for each spatial axis.
void sample_channels(const tensor *x, int64_t first_plane, int64_t count, const axis_taps *taps,
                     double *results);
// Keys's cubic convolution kernel with parameter `a`.
double cubic_weight(double a, double distance);

// For a GridSample that has passed inference: its rule, and the taps of one point of its dense
// grid, counting over the batch too. Only the shape of in[0] is read.
sampler grid_sampler_of(const node *n);
void grid_taps(sampler s, const tensor *in, int64_t point, axis_taps *taps);
