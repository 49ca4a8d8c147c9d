// Resize's kernel: where each output place lies in the input, and what is found there.
#include "ops/network/resampling.h"

#include "ops/arguments.h"
#include "ops/elements.h"
#include "ops/resize.h"
#include "ops/sampling.h"

typedef struct {
  resize_plan plan;
  const tensor *x, *roi, *y;
  bool antialias, exclude_outside;
  double cubic_a, outside_value;
  double places[MAX_RANK];  // Of the output element in hand, in the input's coordinates.
} resampler;

// NaN if the place lies outside the input.
static double cropped_place(const resampler *r, int axis, double index) {
  int listed = r->plan.listed_at[axis];
  if (listed < 0) return index;
  double start = tensor_get(r->roi, listed), end = tensor_get(r->roi, r->plan.listed + listed);
  double last = (double)(r->x->shape[axis] - 1), steps = (double)(r->y->shape[axis] - 1);
  double place =
      start * last + (steps > 0 ? index * (end - start) * last / steps : (end - start) * last / 2);
  return place >= 0 && place <= last ? place : NAN;
}

static double unscale(const resampler *r, int axis, double distance) {
  resize_scale s = r->plan.scales[axis];
  double exact = distance * s.denominator / s.numerator;
  // A float32 scale is itself rounded: 3 / 0.6F is meant to be element 5, not just short of it.
  return r->plan.filter == NEAREST && s.denominator == 1 && exact < 0x1p16 ? (float)exact : exact;
}

static double source_place(const resampler *r, int axis, int64_t at) {
  double index = (double)at, from = (double)r->x->shape[axis], to = (double)r->y->shape[axis];
  switch (r->plan.mapping) {
    case HALF_PIXEL_SYMMETRIC:
      return (from - unscale(r, axis, to)) / 2 + unscale(r, axis, index + 0.5) - 0.5;
    case PYTORCH_HALF_PIXEL: return to > 1 ? unscale(r, axis, index + 0.5) - 0.5 : 0;
    case ALIGN_CORNERS: return to > 1 ? index * (from - 1) / (to - 1) : 0;
    case ASYMMETRIC: return unscale(r, axis, index);
    case CROP: return cropped_place(r, axis, index);
    default: return unscale(r, axis, index + 0.5) - 0.5;
  }
}

static int64_t nearest_index(const resampler *r, int axis, double place) {
  switch (r->plan.rounding) {
    case PREFER_FLOOR: place = ceil(place - 0.5); break;
    case PREFER_CEIL: place = floor(place + 0.5); break;
    case ROUND_DOWN: place = floor(place); break;
    default: place = ceil(place);
  }
  return (int64_t)fmax(fmin(place, (double)(r->x->shape[axis] - 1)), 0);
}

void resize_nearest_sources(const node *n, const tensor *in, const tensor *y, int axis,
                            int64_t *sources) {
  resampler r = {resize_plan_of(n, in, y), .x = in, .y = y};
  for (int64_t i = 0; i < y->shape[axis]; i++)
    sources[i] = nearest_index(&r, axis, source_place(&r, axis, i));
}

static double filter_weight(const resampler *r, double distance) {
  return r->plan.filter == LINEAR ? fmax(1 - fabs(distance), 0)
                                  : cubic_weight(r->cubic_a, distance);
}

// Filters along `axis` what the later axes give.
static double interpolate(const resampler *r, int axis, int64_t offset) {
  const tensor *x = r->x;
  if (axis == x->rank) return tensor_get(x, offset);
  resize_scale s = r->plan.scales[axis];
  double shrink = r->antialias && s.numerator < s.denominator ? s.numerator / s.denominator : 1;
  double place = r->places[axis], radius = (r->plan.filter == LINEAR ? 1 : 2) / shrink;
  double sum = 0, weights = 0;
  for (int64_t i = (int64_t)floor(place - radius) + 1; (double)i < place + radius; i++) {
    int64_t inside = clamp_i64(i, 0, x->shape[axis] - 1);
    double weight = filter_weight(r, ((double)i - place) * shrink);
    if (weight == 0 || (r->exclude_outside && inside != i)) continue;
    sum += weight * interpolate(r, axis + 1, offset + inside * x->strides[axis]);
    weights += weight;
  }
  return sum / weights;
}

// Fills the block of the output that starts at `to` and spans the axes from `axis` on. `nearest` is
// the input's block that lies closest to it.
static void resample(resampler *r, int axis, int64_t to, int64_t nearest, bool outside) {
  const tensor *x = r->x, *y = r->y;
  if (axis < y->rank) {
    for (int64_t i = 0; i < y->shape[axis]; i++) {
      double place = r->places[axis] = source_place(r, axis, i);
      resample(r, axis + 1, to + i * y->strides[axis],
               nearest + nearest_index(r, axis, place) * x->strides[axis], outside || isnan(place));
    }
  } else if (outside) {
    tensor_set(y, to, r->outside_value);
  } else if (r->plan.filter == NEAREST) {
    copy_element(element_address(y, to), element_address(x, nearest),
                 (int64_t)ingot_dtype_size(y->dtype));
  } else {
    double blend = interpolate(r, 0, 0);
    tensor_set(y, to, is_float(y->dtype) ? blend : rint(blend));
  }
}

static resampler resampler_of(const node *n, const tensor *in, const tensor *out) {
  return (resampler){
      .plan = resize_plan_of(n, in, out),
      .x = in,
      .roi = &in[RESIZE_ROI],
      .y = out,
      .antialias = attr_int(n, "antialias", 0),
      .exclude_outside = attr_int(n, "exclude_outside", 0),
      .cubic_a = attr_float(n, "cubic_coeff_a", -0.75F),
      .outside_value = attr_float(n, "extrapolation_value", 0),
  };
}

void resize_filter_taps(const node *n, const tensor *in, const tensor *y, int axis,
                        resize_taps *list) {
  resampler r = resampler_of(n, in, y);
  int radius = r.plan.filter == LINEAR ? 1 : 2;
  for (int64_t at = 0; at < y->shape[axis]; at++) {
    resize_taps *taps = &list[at];
    double place = source_place(&r, axis, at), total = 0;
    taps->count = 0;
    for (int64_t i = (int64_t)floor(place) - radius + 1, end = i + 2L * radius; i < end; i++) {
      int64_t inside = clamp_i64(i, 0, in->shape[axis] - 1);
      double weight = filter_weight(&r, (double)i - place);
      if (weight == 0 || (r.exclude_outside && inside != i)) continue;
      taps->index[taps->count] = inside;
      taps->weight[taps->count++] = (float)weight;
      total += weight;
    }
    for (int i = 0; i < taps->count; i++) taps->weight[i] = (float)(taps->weight[i] / total);
  }
}

ingot_status resize_reference(const node *n, const tensor *in, tensor *out) {
  resampler r = resampler_of(n, in, out);
  resample(&r, 0, 0, 0, false);
  return INGOT_OK;
}

double resize_steps(const node *n, const tensor *in, const tensor *out) {
  resampler r = resampler_of(n, in, out);
  double steps = (double)tensor_count(out);
  for (int axis = 0; r.plan.filter != NEAREST && axis < out->rank; axis++) {
    resize_scale s = r.plan.scales[axis];
    bool is_cropped = r.plan.mapping == CROP && r.plan.listed_at[axis] >= 0;
    if (s.numerator == s.denominator && !is_cropped) continue;
    steps *= r.plan.filter == LINEAR ? 2 : 4;
    if (r.antialias && s.numerator < s.denominator) steps *= s.denominator / s.numerator;
  }
  return steps;
}
