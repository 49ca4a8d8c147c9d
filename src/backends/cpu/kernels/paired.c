// Paired products: see microkernels.h.
#include <float.h>

#include "backends/cpu/kernels/gemm_tile.h"

#if LANES == 16

// The power of two that is nearest to x > 0, for x well inside the range.
INLINE vec nearest_power(vec x) { return (vec)((vec_bits)(x * 1.41421356F) & 0x7f800000U); }

// Weights are weighed without those that are infinite or NaN.
INLINE vec finite_size(vec x) {
  return vec_if_less(vec_abs(x), vec_set(INFINITY), vec_abs(x), vec_zero());
}

static const float least_scale = 0x1p-120F, greatest_scale = 0x1p120F;

static void weigh_panel(const float *panel, int64_t depth, int64_t width, float *sizes) {
  vec shares[TILE_VECTORS] = {0};
  const int vectors = (int)(width / LANES);
  for (int64_t k = 0; k < depth; k++) {
    UNROLL
    for (int j = 0; j < TILE_VECTORS; j++)
      if (j < vectors) shares[j] += finite_size(vec_load(panel + k * width + (int64_t)j * LANES));
  }
  UNROLL
  for (int j = 0; j < TILE_VECTORS; j++) shares[j] = 1 / vec_max(shares[j], vec_set(least_scale));
  for (int64_t k = 0; k < depth; k++, panel += width) {
    vec size = vec_zero();
    UNROLL
    for (int j = 0; j < TILE_VECTORS; j++)
      if (j < vectors)
        size = vec_fma(finite_size(vec_load(panel + (int64_t)j * LANES)), shares[j], size);
    sizes[k] += vec_sum(size);
  }
}

// The root of the mean square, for a vector of columns. Squares alone could leave the range.
static vec column_scales(const float *columns, int64_t depth, int64_t width, const float *factors) {
  vec peaks[K_UNROLL] = {0}, squares[K_UNROLL] = {0};
  for (int64_t k = 0; k < depth; k += K_UNROLL) {
    UNROLL
    for (int u = 0; u < K_UNROLL; u++)
      peaks[u] =
          vec_max(finite_size(vec_load(columns + (k + u) * width) * factors[k + u]), peaks[u]);
  }
  const vec peak = vec_max(vec_max(peaks[0], peaks[1]), vec_max(peaks[2], peaks[3]));
  const vec share = 1 / vec_max(peak, vec_set(least_scale));
  for (int64_t k = 0; k < depth; k += K_UNROLL) {
    UNROLL
    for (int u = 0; u < K_UNROLL; u++) {
      vec x = finite_size(vec_load(columns + (k + u) * width) * factors[k + u]) * share;
      squares[u] = vec_fma(x, x, squares[u]);
    }
  }
  vec mean = (squares[0] + squares[1] + (squares[2] + squares[3])) / (float)depth;
  vec scales = nearest_power(vec_clamp(vec_sqrt(mean) * peak, least_scale, greatest_scale));
  return vec_if_less(vec_zero(), peak, scales, vec_set(least_scale));
}

INLINE vec count_below(vec x, float limit) {
  return vec_if_less(vec_abs(x), vec_set(limit), vec_set(1), vec_zero());
}

// Whole numbers may be indices or counts, whose plain sums are exact.
static bool has_only_whole_numbers(const float *weights, int64_t count) {
  for (int64_t i = 0; i < count; i++)
    if (weights[i] != rintf(weights[i])) return false;
  return true;
}

static void pair_panel(float *panel, int64_t depth, int64_t width, const float *factors,
                       paired_panel *to) {
  const float tiny = 0x1p-8F, most_tiny = 0.25F;
  float dead_rows = 0;
  for (int64_t k = 0; k < depth; k++) dead_rows += fabsf(factors[k]) >= LARGEST_ROW_FACTOR ? 1 : 0;
  const float allowed = dead_rows + ((float)depth - dead_rows) * most_tiny;
  to->can_pair = !has_only_whole_numbers(panel, depth * width);
  for (int64_t j = 0; j < width; j += LANES) {
    const vec scales = column_scales(panel + j, depth, width, factors), shares = 1 / scales;
    vec terms = vec_zero(), tiny_count = vec_zero(), zero_count = vec_zero();
    for (int64_t k = 0; k < depth; k += K_UNROLL) {
      vec b[K_UNROLL], found = vec_zero();
      UNROLL
      for (int u = 0; u < K_UNROLL; u++) {
        float *row = panel + (k + u) * width + j;
        vec_store(row, b[u] = vec_load(row) * factors[k + u] * shares);
        found += count_below(b[u], tiny);
        if (fabsf(factors[k + u]) < LARGEST_ROW_FACTOR) zero_count += count_below(b[u], FLT_MIN);
      }
      tiny_count += found;
      terms = vec_fma(b[0], b[1], terms);
    }
    vec_store(to->scales + j, scales);
    vec_store(to->terms + j, terms);
    // A column of next to nothing has errors of next to nothing.
    const vec excess = vec_if_less(vec_set(least_scale), scales,
                                   vec_max(tiny_count - allowed, zero_count), vec_zero());
    to->can_pair &= vec_is_finite(terms) && vec_peak(excess) <= 0;
  }
}

static bool is_all_zero(const float *row, int64_t length) {
  vec sum = vec_zero();
  for (int64_t i = 0; i < length; i += LANES) sum += vec_abs(vec_load_upto(row + i, length - i));
  return vec_sum(sum) == 0;
}

// Each even lane gets the lane after it.
INLINE vec next_lanes(vec x) {
  typedef uint64_t lane_pairs __attribute__((vector_size(sizeof(vec))));
  return (vec)((lane_pairs)x >> 32);
}

INLINE void gather_rows(const float *const *rows, int64_t k, int64_t count, const float *factors,
                        float *to, int64_t pitch, int64_t ahead, vec *squares, vec *terms) {
  const vec factor = vec_load_upto(factors, count);
  UNROLL
  for (int i = 0; i < MR; i++) {
    prefetch_far((uintptr_t)(rows[i] + k) + (uintptr_t)ahead);
    vec x = vec_load_upto(rows[i] + k, count) * factor;
    vec_store_upto(to + i * pitch, x, count);
    squares[i] = vec_fma(x, x, squares[i]);
    terms[i] = vec_fma(x, next_lanes(x), terms[i]);
  }
}

static void pair_rows(const gemm_args *g, const float *factors, paired_rows *to) {
  assert(g->m >= 1 && g->m <= MR && g->k > 0 && g->k % K_UNROLL == 0 && g->taps >= 1);
  static const float firsts[MAX_LANES] = {1, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0};
  const int64_t length = g->k, depth = g->taps * length, pitch = odd_lines(depth),
                ahead = g->a_ahead;
  vec squares[MR] = {0}, terms[MR] = {0};
  for (int64_t tap = 0; tap < g->taps; tap++) {
    const float *rows[MR];
    UNROLL
    for (int i = 0; i < MR; i++) rows[i] = g->rows[tap * MR + (i < g->m ? i : 0)] + g->a_start;
    int64_t k = 0, at = tap * length;
    for (; k + LANES <= length; k += LANES, at += LANES)
      gather_rows(rows, k, LANES, factors + at, to->data + at, pitch, ahead, squares, terms);
    if (k < length)
      gather_rows(rows, k, length - k, factors + at, to->data + at, pitch, ahead, squares, terms);
  }
  _Alignas(vec) float means[LANES] = {0}, products[LANES] = {0}, shares[LANES];
  UNROLL
  for (int i = 0; i < MR; i++) {
    means[i] = vec_sum(squares[i]);
    products[i] = vec_sum(terms[i] * vec_load(firsts));
  }
  to->can_pair = true;
  for (int i = 0; i < g->m; i++) {
    float *row = to->data + i * pitch;
    const float mean = means[i] / (float)depth;
    if (!(mean > 0x1p-100F && mean < 0x1p100F)) {
      const bool is_zero = is_all_zero(row, depth);
      // The weights have been brought near 1, so the sums of a huge row need room to grow.
      const float headroom = mean > 1 ? 0x1p12F : 1;
      for (int64_t k = 0; k < depth && mean > 1; k++) row[k] /= headroom;
      to->scales[i] = is_zero ? 0 : headroom;
      to->terms[i] = 0;
      to->can_pair &= is_zero;
      continue;
    }
    // Halving the exponent gives the root, to within a factor of 1.5.
    uint32_t bits;
    memcpy(&bits, &mean, sizeof bits);
    const uint32_t root = ((bits >> 24) + 64) << 23, inverse = (254U << 23) - root;
    memcpy(&to->scales[i], &root, sizeof root);
    memcpy(&shares[i], &inverse, sizeof inverse);
    const float share = shares[i];
    to->terms[i] = products[i] * share * share;
    for (int64_t k = 0; k < depth; k += LANES)
      vec_store_upto(row + k, vec_load_upto(row + k, depth - k) * share, depth - k);
  }
}

// Steps k and k + 1, for `count` vectors from `first` on: the registers hold no more than two.
INLINE void multiply_pair(int m, int vectors, int first, int count, const float *const *a,
                          int64_t k, const float *b, vec *sums) {
  vec b0[2], b1[2];
  UNROLL
  for (int j = 0; j < count; j++) {
    b0[j] = vec_load(b + (int64_t)(first + j) * LANES);
    b1[j] = vec_load(b + (int64_t)(vectors + first + j) * LANES);
  }
  UNROLL
  for (int i = 0; i < m; i++) {
    vec a0 = vec_set(a[i][k]), a1 = vec_set(a[i][k + 1]);
    UNROLL
    for (int j = 0; j < count; j++) {
      vec *sum = &sums[i * vectors + first + j];
      *sum = vec_accumulate(*sum, a0 + b1[j], a1 + b0[j]);
    }
  }
}

// Pairs and plain steps take turns, to keep both the adders and the multipliers busy.
INLINE void multiply_pairs(int m, int vectors, const float *const *a, int64_t depth, const float *b,
                           prefetcher *next_b, vec *sums) {
  const int64_t width = (int64_t)vectors * LANES;
  for (int64_t k = 0; k < depth; k += K_UNROLL, b += K_UNROLL * width) {
    UNROLL
    for (int half = 0; half < 2; half++) {
      OPAQUE(k);
      OPAQUE(b);
      const int count = half ? vectors - 2 : vectors < 2 ? vectors : 2;
      prefetch_weights(m, vectors, b + half * width, next_b);
      if (count > 0) multiply_pair(m, vectors, 2 * half, count, a, k, b, sums);
      prefetch_weights(m, vectors, b + (2 + half) * width, next_b);
      multiply_step(m, vectors, a, k + 2 + half, b + (2 + half) * width, sums);
    }
  }
}

INLINE void multiply_tile(int m, int vectors, const gemm_args *g, const paired_rows *a,
                          const paired_panel *panel, int64_t column, prefetcher next_b) {
  const int64_t width = (int64_t)vectors * LANES, depth = g->taps * g->k;
  const float *b = g->b + column * g->b_depth + g->b_start * width, *rows[MR];
  vec sums[MR * TILE_VECTORS] = {0};
  prefetch_targets(m, vectors, g, column);
  UNROLL
  for (int i = 0; i < m; i++) {
    rows[i] = a->data + i * odd_lines(depth);
    OPAQUE(rows[i]);
  }
  if (a->can_pair && panel->can_pair) {
    UNROLL
    for (int i = 0; i < m * vectors; i++)
      sums[i] = -a->terms[i / vectors] - vec_load(panel->terms + (int64_t)(i % vectors) * LANES);
    multiply_pairs(m, vectors, rows, depth, b, &next_b, sums);
  } else {
    multiply_tap(m, vectors, rows, 0, depth, b, &next_b, sums);
  }
  OPAQUE(g);
  OPAQUE(a);
  UNROLL
  for (int j = 0; j < vectors; j++) {
    const vec scales = vec_load(panel->scales + (int64_t)j * LANES),
              bias = bias_at(g, column + (int64_t)j * LANES);
    UNROLL
    for (int i = 0; i < m; i++)
      sums[i * vectors + j] = vec_fma(sums[i * vectors + j] * scales, vec_set(a->scales[i]), bias);
  }
  finish_product(m, vectors, g, column, sums);
}

typedef void tile_fn(const gemm_args *g, const paired_rows *a, const paired_panel *panel,
                     int64_t column, prefetcher next_b);

#define DEFINE_TILE(m, vectors)                                                                    \
  static void tile_##m##x##vectors(const gemm_args *g, const paired_rows *a,                       \
                                   const paired_panel *panel, int64_t column, prefetcher next_b) { \
    multiply_tile(m, vectors, g, a, panel, column, next_b);                                        \
  }

EACH_TILE(DEFINE_TILE)
static tile_fn *const tiles[TILE_VECTORS][MR] = {EACH_TILE(LIST_TILE)};

static void paired_gemm(const gemm_args *g, const paired_rows *a, const paired_panel *panels) {
  assert(g->m >= 1 && g->m <= MR && g->n >= 1 && g->k % K_UNROLL == 0 && g->taps >= 1);
  prefetcher next_b = first_prefetcher(g);
  for (int64_t column = 0; column < g->n; column += NR, to_next_panel(g, &next_b))
    tiles[vectors_from(g, column) - 1][g->m - 1](g, a, panels++, column, next_b);
}

const paired_kernels isa_paired = {weigh_panel, pair_panel, pair_rows, paired_gemm};

#endif
