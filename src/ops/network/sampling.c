#include "ops/sampling.h"

#include "ops/elements.h"

double cubic_weight(double a, double distance) {
  double d = fabs(distance);
  if (d == 1 || d >= 2) return 0;
  return d < 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : a * (((d - 5) * d + 8) * d - 4);
}

// The element that stands at `index`, or -1.
static int64_t padded_index(sampler s, int64_t index, int64_t length) {
  if (index >= 0 && index < length) return index;
  if (s.padding == OUTSIDE_ZERO) return -1;
  if (s.padding == OUTSIDE_BORDER || length == 1) return clamp_i64(index, 0, length - 1);
  int64_t period = 2 * (length - s.aligns_corners), at = (index % period + period) % period;
  return at < length ? at : period - at - !s.aligns_corners;
}

axis_taps taps_at(sampler s, double place, int64_t length) {
  if (!(fabs(place) < 0x1p50)) place = place > 0 ? 0x1p50 : -0x1p50;  // NaN is far outside too.
  int64_t below = (int64_t)place - ((double)(int64_t)place > place);
  int count = s.filter == SAMPLE_NEAREST ? 1 : s.filter == SAMPLE_LINEAR ? 2 : 4;
  int64_t first = count == 1 ? (int64_t)rint(place) : below + 1 - count / 2;
  axis_taps taps = {0};
  for (int64_t i = first; i < first + count; i++) {
    double distance = fabs((double)i - place);
    taps.index[taps.count] = padded_index(s, i, length);
    taps.weight[taps.count] = count == 1   ? 1
                              : count == 2 ? 1 - distance
                                           : cubic_weight(-0.75, distance);
    taps.count += taps.index[taps.count] >= 0;
  }
  return taps;
}

typedef struct {
  const tensor *x;
  const axis_taps *taps;
  int64_t count, plane;
  double *results;
} blend;

static void add_taps(const blend *b, int axis, int64_t at, double weight) {
  if (axis == b->x->rank) {
    for (int64_t c = 0; c < b->count; c++)
      b->results[c] += weight * tensor_get(b->x, at + c * b->plane);
    return;
  }
  const axis_taps *taps = &b->taps[axis - 2];
  for (int i = 0; i < taps->count; i++)
    add_taps(b, axis + 1, at * b->x->shape[axis] + taps->index[i], weight * taps->weight[i]);
}

void sample_channels(const tensor *x, int64_t first_plane, int64_t count, const axis_taps *taps,
                     double *results) {
  memset(results, 0, (size_t)count * sizeof *results);
  add_taps(&(blend){x, taps, count, tensor_span(x, 2, x->rank), results}, 2, first_plane, 1);
}
