// Where RoiAlign samples its input, shared with the back ends.
//
// Output [region, channel, i, j] comes from rows.samples x columns.samples points, each a blend of
// four elements with the products of a row's and a column's weights. Mode "avg" divides the sum of
// the blends by their number; mode "max" takes the largest weighted element. No points give 0.
#pragma once

#include "graph/graph.h"

// A region along one axis.
typedef struct {
  double start, bin;  // Where it begins, and the extent of one output place.
  int64_t samples;    // In each bin. It may be 0.
  int64_t length;     // Of the input; at least 1.
} roi_axis;

typedef struct {
  int64_t image;
  roi_axis rows, columns;
} roi_geometry;

// rows.samples * columns.samples is at most this, and so is each of them.
#define MAX_ROI_SAMPLES ((int64_t)1 << 22)

// For a node that has passed inference. It reads the shape of in[0], and the contents of in[1] and
// in[2] at any strides. It fails on an image that is not there, and on too many samples.
ingot_status roi_geometry_of(const node *n, const tensor *in, int64_t region, roi_geometry *g);

// The two elements around a point. Both weights are 0 if the point lies outside.
typedef struct {
  int64_t index[2];
  double weight[2];
} roi_sample;

static inline roi_sample roi_sample_at(const roi_axis *a, int64_t bin, int64_t sample) {
  double place = a->start + ((double)bin + ((double)sample + 0.5) / (double)a->samples) * a->bin;
  if (!(place >= -1 && place <= (double)a->length)) return (roi_sample){0};
  int64_t low = place > 0 ? (int64_t)place : 0, last = a->length - 1;
  if (low >= last) return (roi_sample){{last, last}, {1, 0}};
  double fraction = place > 0 ? place - (double)low : 0;
  return (roi_sample){{low, low + 1}, {1 - fraction, fraction}};
}
