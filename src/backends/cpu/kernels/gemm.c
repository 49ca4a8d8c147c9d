#include "backends/cpu/kernels/gemm_tile.h"

INLINE void multiply_tile(int m, int vectors, const gemm_args *g, int64_t column,
                          prefetcher next_b) {
  const int64_t width = (int64_t)vectors * LANES;
  vec sums[MR * TILE_VECTORS];
  prefetch_targets(m, vectors, g, column);
  UNROLL
  for (int j = 0; j < vectors; j++) {
    vec start = bias_at(g, column + (int64_t)j * LANES);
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

  finish_product(m, vectors, g, column, sums);
}

// The rows that a later tile will read. Of a filter's taps, the last is the one that meets new
// pixels.
static void prefetch_later_rows(const gemm_args *g) {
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

EACH_TILE(DEFINE_TILE)
static tile_fn *const tiles[TILE_VECTORS][MR] = {EACH_TILE(LIST_TILE)};

void isa_gemm(const gemm_args *g) {
  assert(g->m >= 1 && g->m <= MR && g->n >= 1 && g->k >= 0 && g->taps >= 1);
  if (g->a_ahead) prefetch_later_rows(g);
  prefetcher next_b = first_prefetcher(g);
  for (int64_t column = 0; column < g->n; column += NR, to_next_panel(g, &next_b))
    tiles[vectors_from(g, column) - 1][g->m - 1](g, column, next_b);
}
