// The parts of a GEMM tile that plain and paired products share.
#pragma once

#include "backends/cpu/kernels/epilogue.h"

enum { LINE_BYTES = 64, LINE_FLOATS = 16, K_UNROLL = 4 };

// Spreads the prefetching of the next weights evenly over a tile's work.
typedef struct {
  uintptr_t at;
  int64_t step;
} prefetcher;

// Takes one step of k, whose weights are at `b`. A single row is bound by memory, and does best
// with all of its own weights asked for a little ahead.
INLINE void prefetch_weights(int m, int vectors, const float *b, prefetcher *p) {
  enum { STREAM_AHEAD = 4 << 10 };
  if (m == 1 && NR > LINE_FLOATS) {
    UNROLL
    for (size_t at = 0; at < vectors * sizeof(vec); at += LINE_BYTES)
      prefetch_far((uintptr_t)b + STREAM_AHEAD + at);
    return;
  }
  prefetch_far(p->at);
  p->at += (uintptr_t)p->step;
  OPAQUE(p->at);
}

INLINE void multiply_step(int m, int vectors, const float *const *a, int64_t k, const float *b,
                          vec *sums) {
  vec row[TILE_VECTORS];
  UNROLL
  for (int j = 0; j < vectors; j++) row[j] = vec_load(b + (int64_t)j * LANES);
  UNROLL
  for (int i = 0; i < m; i++) {
#ifdef ISA_AVX512
    if (vectors == 1) {  // The instruction can broadcast a number that only it needs.
      __asm__ volatile("vfmadd231ps %2%{1to16%}, %1, %0"
                       : "+v"(sums[i])
                       : "v"(row[0]), "m"(a[i][k]));
      continue;
    }
#endif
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
      if (u == 0 || NR > LINE_FLOATS) prefetch_weights(m, vectors, b + u * width, next_b);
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

INLINE void prefetch_targets(int m, int vectors, const gemm_args *g, int64_t column) {
  prefetch_tile(m, vectors, g->c + column, g->c_pitch);
  if (g->epilogue.residual && g->finish)
    prefetch_tile(m, vectors, g->epilogue.residual + column, g->epilogue.residual_pitch);
}

INLINE vec bias_at(const gemm_args *g, int64_t column) {
  return g->epilogue.bias && !g->accumulate ? vec_load(g->epilogue.bias + column) : vec_zero();
}

static __attribute__((noinline, unused)) void finish_narrow_tile(const gemm_args *g, int vectors,
                                                                 int64_t column, vec *sums) {
  const tile_target t = {g->m, vectors, column, g->n - column, g->c, g->c_pitch};
  if (g->accumulate)
    isa_finish_ragged_tile(&(epilogue){.residual = g->c, .residual_pitch = g->c_pitch}, &t, sums);
  if (g->finish || !g->accumulate)
    isa_finish_ragged_tile(g->finish ? &g->epilogue : &(epilogue){0}, &t, sums);
}

// The sums include the bias.
INLINE void finish_product(int m, int vectors, const gemm_args *g, int64_t column, vec *sums) {
  const int64_t width = (int64_t)vectors * LANES;
  if (g->n - column < width) {
    vec spilled[MR * TILE_VECTORS];
    UNROLL
    for (int i = 0; i < m * vectors; i++) spilled[i] = sums[i];
    finish_narrow_tile(g, vectors, column, spilled);
    return;
  }
  const tile_target whole = {m, vectors, column, width, g->c, g->c_pitch};
  // What C holds is added last: its lines have arrived by now, and the sum is more accurate.
  if (g->accumulate) add_tile(g->c, g->c_pitch, &whole, sums);
  if (g->finish) apply_epilogue(&g->epilogue, &whole, sums);
  store_tile(&whole, sums);
}

// With nothing to fetch, it stays on a warm line.
INLINE prefetcher first_prefetcher(const gemm_args *g) {
  if (!g->next_b_bytes) return (prefetcher){(uintptr_t)g->rows};
  float chances = (float)(g->taps * (NR > LINE_FLOATS ? g->k : g->k / K_UNROLL) + 1);
  return (prefetcher){g->next_b,
                      min_i64((int64_t)((float)g->next_b_bytes / chances) + 1, LINE_BYTES)};
}

INLINE void to_next_panel(const gemm_args *g, prefetcher *next_b) {
  if (g->next_b_bytes) next_b->at += (uintptr_t)(g->b_depth * NR) * sizeof(float);
}

INLINE int64_t vectors_from(const gemm_args *g, int64_t column) {
  return g->n - column >= NR ? TILE_VECTORS : (g->n - column + LANES - 1) / LANES;
}

#define LIST_TILE(m, vectors) [(vectors)-1][(m)-1] = tile_##m##x##vectors,
