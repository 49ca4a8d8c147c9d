#include "backends/cpu/kernels/epilogue.h"

enum { LINE_BYTES = 64, LINE_FLOATS = 16, K_UNROLL = 4 };

// Spreads the prefetching of the next weights evenly over a tile's work.
typedef struct {
  uintptr_t at;
  int64_t step;
} prefetcher;

INLINE void multiply_step(int m, int vectors, const float *const *a, int64_t k, const float *b,
                          vec *sums) {
  vec row[TILE_VECTORS];
  UNROLL
  for (int j = 0; j < vectors; j++) row[j] = vec_load(b + (int64_t)j * LANES);
  UNROLL
  for (int i = 0; i < m; i++) {
    const float x = a[i][k];
    UNROLL
    for (int j = 0; j < vectors; j++)
      sums[i * vectors + j] = vec_accumulate_scaled(sums[i * vectors + j], x, row[j]);
  }
}

// Returns where the next tap's weights begin.
INLINE const float *multiply_tap(int m, int vectors, const float *const *rows, int64_t k,
                                 int64_t k_end, const float *b, prefetcher *next_b, vec *sums) {
  const int64_t width = (int64_t)vectors * LANES;
  const float *a[MR];
  UNROLL
  for (int i = 0; i < m; i++) a[i] = rows[i];
  for (k_end -= K_UNROLL; k <= k_end; k += K_UNROLL, b += K_UNROLL * width) {
    OPAQUE(k);
    OPAQUE(b);
    UNROLL
    for (int u = 0; u < K_UNROLL; u++) {
      // A row of a wide panel is several lines, so it needs a prefetch at every step.
      if (u == 0 || NR > LINE_FLOATS) {
        prefetch_far(next_b->at);
        next_b->at += (uintptr_t)next_b->step;
        OPAQUE(next_b->at);
      }
      multiply_step(m, vectors, a, k + u, b + u * width, sums);
    }
  }
  for (k_end += K_UNROLL; k < k_end; k++, b += width) {
    OPAQUE(k);
    OPAQUE(b);
    multiply_step(m, vectors, a, k, b, sums);
  }
  return b;
}

INLINE void prefetch_tile(int m, int vectors, const float *first, int64_t pitch) {
  uintptr_t row = (uintptr_t)first;
  UNROLL
  for (int i = 0; i < m; i++, row += (uintptr_t)pitch * sizeof(float)) {
    OPAQUE(row);
    UNROLL
    for (size_t j = 0; j < vectors * sizeof(vec); j += LINE_BYTES) prefetch_to_write(row + j);
  }
}

static void finish_narrow_tile(const gemm_args *g, int vectors, int64_t column, vec *sums) {
  const tile_target t = {g->m, vectors, NULL, column, g->n - column, g->c, g->c_pitch};
  if (g->accumulate)
    isa_finish_ragged_tile(&(epilogue){.residual = g->c, .residual_pitch = g->c_pitch}, &t, sums);
  if (g->finish || !g->accumulate)
    isa_finish_ragged_tile(g->finish ? &g->epilogue : &(epilogue){0}, &t, sums);
}

INLINE void multiply_tile(int m, int vectors, const gemm_args *g, int64_t column,
                          prefetcher next_b) {
  const int64_t width = (int64_t)vectors * LANES;
  vec sums[MR * TILE_VECTORS];
  prefetch_tile(m, vectors, g->c + column, g->c_pitch);
  if (g->epilogue.residual && g->finish)
    prefetch_tile(m, vectors, g->epilogue.residual + column, g->epilogue.residual_pitch);
  const float *bias = g->accumulate ? NULL : g->epilogue.bias;
  UNROLL
  for (int j = 0; j < vectors; j++) {
    vec start = bias ? vec_load(bias + column + (int64_t)j * LANES) : vec_zero();
    UNROLL
    for (int i = 0; i < m; i++) sums[i * vectors + j] = start;
  }

  const float *b = g->b + column * g->b_depth + g->b_start * width;
  int64_t tap = 0;
  do {
    OPAQUE(g);
    b = multiply_tap(m, vectors, g->rows + tap * MR, g->a_start, g->a_start + g->k, b, &next_b,
                     sums);
    OPAQUE(tap);
  } while (++tap < g->taps);

  if (g->n - column < width) {
    vec spilled[MR * TILE_VECTORS];
    UNROLL
    for (int i = 0; i < m * vectors; i++) spilled[i] = sums[i];
    finish_narrow_tile(g, vectors, column, spilled);
    return;
  }
  const tile_target whole = {m, vectors, NULL, column, width, g->c, g->c_pitch};
  // What C holds is added last: its lines have arrived by now, and the sum is more accurate.
  if (g->accumulate) add_tile(g->c, g->c_pitch, &whole, sums);
  if (g->finish) apply_epilogue(&g->epilogue, &whole, sums);
  store_tile(&whole, sums);
}

// The rows that a later tile will read. Of a filter's taps, the last is the one that meets new
// pixels.
static void prefetch_rows(const gemm_args *g) {
  for (int i = 0; i < g->m; i++) {
    uintptr_t line =
        (uintptr_t)(g->rows[(g->taps - 1) * MR + i] + g->a_start) + (uintptr_t)g->a_ahead;
    for (int64_t k = 0; k < g->k; k += LINE_FLOATS, line += LINE_BYTES) prefetch_far(line);
  }
}

typedef void tile_fn(const gemm_args *g, int64_t column, prefetcher next_b);

// One function for each size of tile, so that each keeps its sums in registers.
#define DEFINE_TILE(m, vectors)                                                             \
  static void tile_##m##x##vectors(const gemm_args *g, int64_t column, prefetcher next_b) { \
    multiply_tile(m, vectors, g, column, next_b);                                           \
  }
#define LIST_TILE(m, vectors) [(vectors)-1][(m)-1] = tile_##m##x##vectors,

EACH_TILE(DEFINE_TILE)
static tile_fn *const tiles[TILE_VECTORS][MR] = {EACH_TILE(LIST_TILE)};

void isa_gemm(const gemm_args *g) {
  assert(g->m >= 1 && g->m <= MR && g->n >= 1 && g->k >= 0 && g->taps >= 1);
  if (g->a_ahead) prefetch_rows(g);
  prefetcher next_b = {(uintptr_t)g->rows};  // With nothing to fetch, it stays on a warm line.
  if (g->next_b_bytes) {
    float chances = (float)(g->taps * (NR > LINE_FLOATS ? g->k : g->k / K_UNROLL) + 1);
    next_b = (prefetcher){g->next_b,
                          min_i64((int64_t)((float)g->next_b_bytes / chances) + 1, LINE_BYTES)};
  }
  for (int64_t column = 0; column < g->n; column += NR) {
    int64_t vectors = g->n - column >= NR ? TILE_VECTORS : (g->n - column + LANES - 1) / LANES;
    tiles[vectors - 1][g->m - 1](g, column, next_b);
    if (g->next_b_bytes) next_b.at += (uintptr_t)(g->b_depth * NR) * sizeof(float);
  }
}
