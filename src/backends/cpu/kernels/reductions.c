// Pooling, sums, softmax and layer normalisation.
#include "backends/cpu/kernels/vec_math.h"

// Independent sums at a time, to hide the latency of an addition.
#define CHAINS 4
#define STRIDE ((int64_t)CHAINS * LANES)

INLINE void pool_channels(bool is_max, int vectors, const pool_args *a, int64_t channel,
                          int64_t width) {
  vec total[CHAINS];
  UNROLL
  for (int j = 0; j < vectors; j++) total[j] = vec_set(is_max ? -INFINITY : 0);
  for (int64_t y = 0; y < a->rows; y++) {
    const float *row = a->in + y * a->row_step + channel;
    for (int64_t x = 0; x < a->columns; x++) {
      UNROLL
      for (int j = 0; j < vectors; j++) {
        vec v = vec_load_upto(row + x * a->column_step + (int64_t)j * LANES, width);
        total[j] = is_max ? vec_max(v, total[j]) : total[j] + v;
      }
    }
  }
  UNROLL
  for (int j = 0; j < vectors; j++)
    vec_store_upto(a->out + channel + (int64_t)j * LANES, is_max ? total[j] : total[j] * a->scale,
                   width);
}

INLINE void pool_as(bool is_max, pool_args a) {
  int64_t channel = 0;
  for (; channel + STRIDE <= a.channels; channel += STRIDE)
    pool_channels(is_max, CHAINS, &a, channel, LANES);
  for (; channel < a.channels; channel += LANES)
    pool_channels(is_max, 1, &a, channel, a.channels - channel);
}

void isa_pool(const pool_args *a) {
  if (a->is_max)
    pool_as(true, *a);
  else
    pool_as(false, *a);
}

INLINE void blend_stretch(int vectors, const blend_args *a, int64_t start, int64_t width) {
  vec total[CHAINS];
  UNROLL
  for (int j = 0; j < vectors; j++)
    total[j] =
        a->accumulate ? vec_load_upto(a->out + start + (int64_t)j * LANES, width) : vec_zero();
  for (int t = 0; t < a->terms; t++) {
    vec weight = vec_set(a->weights[t]);
    UNROLL
    for (int j = 0; j < vectors; j++)
      total[j] =
          vec_fma(weight, vec_load_upto(a->in[t] + start + (int64_t)j * LANES, width), total[j]);
  }
  UNROLL
  for (int j = 0; j < vectors; j++)
    vec_store_upto(a->out + start + (int64_t)j * LANES, total[j], width);
}

void isa_blend(const blend_args *shared) {
  const blend_args a = *shared;
  int64_t i = 0;
  for (; i + STRIDE <= a.length; i += STRIDE) blend_stretch(CHAINS, &a, i, LANES);
  for (; i < a.length; i += LANES) blend_stretch(1, &a, i, a.length - i);
}

// `x` in the first `count` lanes, and `filler` in the rest.
INLINE vec first_or(vec x, int64_t count, float filler) {
  static const float places[MAX_LANES] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  if (count >= LANES) return x;
  return vec_if_less(vec_load(places), vec_set((float)count), x, vec_set(filler));
}

INLINE vec score(const softmax_args *a, int64_t i, int64_t count) {
  vec x = vec_load_upto(a->in + i, count) * a->scale;
  if (a->mask) x += vec_load_upto(a->mask + i, count);
  return first_or(x, count, -INFINITY);
}

// Unlike vec_exp2(), it gives no subnormal weight, which would slow the product that follows.
INLINE vec exp_below(vec x, float peak) {
  return vec_exp_in_range(vec_max(vec_set(-88), x - peak));
}

void isa_softmax(const softmax_args *shared) {
  const softmax_args a = *shared;
  const int64_t whole = a.length / LANES * LANES, rest = a.length - whole;
  // The last, partial vector stays in a register throughout.
  vec last = rest ? score(&a, whole, rest) : vec_set(-INFINITY), peaks = last;
  for (int64_t i = 0; i < whole; i += LANES) {
    vec x = score(&a, i, LANES);
    vec_store(a.out + i, x);
    peaks = vec_max(x, peaks);
  }
  float peak = vec_peak(peaks);
  vec sums = last = exp_below(last, peak);
  for (int64_t i = 0; i < whole; i += LANES) {
    vec x = exp_below(vec_load(a.out + i), peak);
    vec_store(a.out + i, x);
    sums += x;
  }
  float share = 1 / vec_sum(sums);
  if (a.zero_nan_rows && isnan(share)) {
    memset(a.out, 0, (size_t)a.length * sizeof(float));
    return;
  }
  for (int64_t i = 0; i < whole; i += LANES) vec_store(a.out + i, vec_load(a.out + i) * share);
  if (rest) vec_store_part(a.out + whole, last * share, (int)rest);
}

// The sum of (x - centre), or of its square.
INLINE float moment(bool squared, const float *in, int64_t length, float centre) {
  vec sums[CHAINS] = {0};
  int64_t i = 0;
  for (; i + STRIDE <= length; i += STRIDE) {
    UNROLL
    for (int j = 0; j < CHAINS; j++) {
      vec x = vec_load(in + i + (int64_t)j * LANES) - centre;
      sums[j] = squared ? vec_fma(x, x, sums[j]) : sums[j] + x;
    }
  }
  for (; i < length; i += LANES) {
    vec x = first_or(vec_load_upto(in + i, length - i) - centre, length - i, 0);
    sums[0] = squared ? vec_fma(x, x, sums[0]) : sums[0] + x;
  }
  return vec_sum(sums[0] + sums[1] + (sums[2] + sums[3]));
}

float isa_sum(const float *in, int64_t length) {
  enum { STRETCH = 1 << 12 };  // A float's sum of more would lose its last digits.
  double total = 0;
  for (int64_t i = 0; i < length; i += STRETCH)
    total += moment(false, in + i, min_i64(STRETCH, length - i), 0);
  return (float)total;
}

void isa_layer_norm(const layer_norm_args *shared) {
  const layer_norm_args a = *shared;
  float mean = moment(false, a.in, a.length, 0) / (float)a.length;
  float inverse_deviation =
      1 / sqrtf(moment(true, a.in, a.length, mean) / (float)a.length + a.epsilon);
  for (int64_t i = 0; i < a.length; i += LANES) {
    int64_t count = a.length - i;
    vec x = (vec_load_upto(a.in + i, count) - mean) * inverse_deviation;
    vec shift = a.shift ? vec_load_upto(a.shift + i, count) : vec_zero();
    vec_store_upto(a.out + i, vec_fma(x, vec_load_upto(a.scale + i, count), shift), count);
  }
}
