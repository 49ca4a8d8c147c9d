// What Resize's shape rule and its kernel share.
#pragma once

#include "graph/graph.h"

enum { RESIZE_ROI = 1, RESIZE_SCALES, RESIZE_SIZES, RESIZE_INPUTS };

// Each is in the order of its attribute's names in resize.c.
typedef enum { NEAREST, LINEAR, CUBIC } resize_filter;
typedef enum {
  HALF_PIXEL,
  HALF_PIXEL_SYMMETRIC,
  PYTORCH_HALF_PIXEL,
  ALIGN_CORNERS,
  ASYMMETRIC,
  CROP
} resize_mapping;
typedef enum { PREFER_FLOOR, PREFER_CEIL, ROUND_DOWN, ROUND_UP } resize_rounding;

// A ratio of lengths stays a fraction, so that a place halfway between two elements is exact.
typedef struct {
  double numerator, denominator;
} resize_scale;

typedef struct {
  resize_filter filter;
  resize_mapping mapping;
  resize_rounding rounding;
  resize_scale scales[MAX_RANK];
  int listed_at[MAX_RANK], listed;  // Each axis's place in roi, scales and sizes, or -1.
} resize_plan;

// For a node that has passed inference. Reads only the contents of scales or sizes.
resize_plan resize_plan_of(const node *n, const tensor *in, const tensor *y);
ingot_status resize_reference(const node *n, const tensor *in, tensor *out);
double resize_steps(const node *n, const tensor *in, const tensor *out);
