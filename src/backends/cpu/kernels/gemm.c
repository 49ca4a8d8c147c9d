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
    vec x = vec_set(a[i][k]);
    UNROLL
    for (int j = 0; j < vectors; j++)
      sums[i * vectors + j] = vec_accumulate(sums[i * vectors + j], x, row[j]);
  }
}

INLINE void multiply_tap(int m, int vectors, const float *const *rows, int64_t k, int64_t k_end,
                         const float *b, int64_t a_ahead, prefetcher *next_b, vec *sums) {
  const int64_t width = (int64_t)vectors * LANES;
  const float *a[MR];
  UNROLL
  for (int i = 0; i < m; i++) a[i] = rows[i];
  if (a_ahead) {
    for (int64_t line = k; line < k_end; line += LINE_FLOATS) {
      UNROLL
      for (int i = 0; i < m; i++) prefetch_far((uintptr_t)(a[i] + line) + (uintptr_t)a_ahead);
    }
  }
  for (; k + K_UNROLL <= k_end; k += K_UNROLL, b += K_UNROLL * width) {
    UNROLL
    for (int u = 0; u < K_UNROLL; u++) {
      // A row of a wide panel is several lines, so it needs a prefetch at every step.
      if (u == 0 || NR > LINE_FLOATS) {
        prefetch_far(next_b->at);
        next_b->at += (uintptr_t)next_b->step;
      }
      multiply_step(m, vectors, a, k + u, b + u * width, sums);
    }
  }
  for (; k < k_end; k++, b += width) multiply_step(m, vectors, a, k, b, sums);
}

INLINE void prefetch_tile(int m, int vectors, const float *first, int64_t pitch) {
  UNROLL
  for (int i = 0; i < m; i++) {
    UNROLL
    for (int j = 0; j < vectors * LANES; j += LINE_FLOATS)
      prefetch_to_write((uintptr_t)(first + i * pitch + j));
  }
}

INLINE void multiply_tile(int m, int vectors, const gemm_args *g, int64_t column,
                          prefetcher next_b) {
  const epilogue *e = &g->epilogue;
  const int64_t width = (int64_t)vectors * LANES, left = g->n - column;
  vec sums[MR * TILE_VECTORS];
  prefetch_tile(m, vectors, g->c + column, g->c_pitch);
  if (g->finish && e->residual) prefetch_tile(m, vectors, e->residual + column, e->residual_pitch);
  UNROLL
  for (int j = 0; j < vectors; j++) {
    vec bias =
        e->bias && !g->accumulate ? vec_load(e->bias + column + (int64_t)j * LANES) : vec_zero();
    UNROLL
    for (int i = 0; i < m; i++) sums[i * vectors + j] = bias;
  }

  const float *b = g->b + column * g->b_depth + g->b_start * width;
  for (int tap = 0; tap < g->taps; tap++, b += g->k * width)
    multiply_tap(m, vectors, g->rows + (int64_t)tap * MR, g->a_start, g->a_start + g->k, b,
                 column ? 0 : g->a_ahead, &next_b, sums);

  // What C holds is added last: its lines have arrived by now, and the sum is more accurate.
  const epilogue earlier = {.residual = g->c, .residual_pitch = g->c_pitch};
  if (m == MR && left >= width) {
    const tile_target whole = {MR, vectors, NULL, column, width, g->c, g->c_pitch};
    if (g->accumulate) add_residual(&earlier, &whole, sums);
    if (g->finish)
      finish_tile(e, &whole, sums);
    else
      store_tile(&whole, sums);
    return;
  }
  vec spilled[MR * TILE_VECTORS];
  UNROLL
  for (int i = 0; i < m * vectors; i++) spilled[i] = sums[i];
  const tile_target ragged = {m, vectors, NULL, column, left, g->c, g->c_pitch};
  if (g->accumulate) isa_finish_ragged_tile(&earlier, &ragged, spilled);
  if (g->finish || !g->accumulate)
    isa_finish_ragged_tile(g->finish ? e : &(epilogue){0}, &ragged, spilled);
}

typedef void tile_fn(const gemm_args *g, int64_t column, prefetcher next_b);

// One function for each size of tile, so that each keeps its sums in registers.
#define DEFINE_TILE(m, vectors)                                                             \
  static void tile_##m##x##vectors(const gemm_args *g, int64_t column, prefetcher next_b) { \
    multiply_tile(m, vectors, g, column, next_b);                                           \
  }
#define LIST_TILE(m, vectors) [(vectors)-1][(m)-1] = tile_##m##x##vectors,
#define EACH_HEIGHT(DO, vectors) \
  DO(1, vectors) DO(2, vectors) DO(3, vectors) DO(4, vectors) DO(5, vectors) DO(6, vectors)
#if TILE_VECTORS == 4
#define EACH_TILE(DO) EACH_HEIGHT(DO, 1) EACH_HEIGHT(DO, 2) EACH_HEIGHT(DO, 3) EACH_HEIGHT(DO, 4)
#else
#define EACH_TILE(DO) EACH_HEIGHT(DO, 1) EACH_HEIGHT(DO, 2)
#endif

EACH_TILE(DEFINE_TILE)
static tile_fn *const tiles[TILE_VECTORS][MR] = {EACH_TILE(LIST_TILE)};

void isa_gemm(const gemm_args *g) {
  assert(g->m >= 1 && g->m <= MR && g->n >= 1 && g->k >= 0 && g->taps >= 1);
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
