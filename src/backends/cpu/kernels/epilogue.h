// Finishes a tile of sums, to which the bias is already added, and writes it out.
#pragma once

#include "backends/cpu/kernels/vec_math.h"

// Sum (i, j) is sums[i * vectors + j]. It belongs at pixel i, in the output and in the residual, at
// columns column + j * LANES onwards; `width` columns are left from `column` on.
typedef struct {
  int rows, vectors;
  int64_t column, width;
  float *out;
  int64_t out_pitch;
  // Unless this is 0, the pixels are a patch of a picture: `span` of each line, of `line_pixels`.
  int span;
  int64_t line_pixels;
} tile_target;

// The offset of row i, given that of the row before it.
INLINE int64_t next_row(const tile_target *t, int64_t pitch, int i, int64_t previous) {
  int64_t offset = !i                            ? t->column
                   : t->span && i % t->span == 0 ? previous + (t->line_pixels - t->span + 1) * pitch
                                                 : previous + pitch;
  OPAQUE(offset);
  return offset;
}

INLINE int64_t tile_width(const tile_target *t, int j) {
  return j < t->vectors - 1 ? LANES : t->width - (int64_t)j * LANES;
}

// The inline functions take only whole vectors.
INLINE void add_tile(const float *from, int64_t pitch, const tile_target *t, vec *sums) {
  int64_t row = 0;
  UNROLL
  for (int i = 0; i < t->rows; i++) {
    row = next_row(t, pitch, i, row);
    UNROLL
    for (int j = 0; j < t->vectors; j++)
      sums[i * t->vectors + j] += vec_load(from + row + (int64_t)j * LANES);
  }
}

INLINE void store_tile(const tile_target *t, const vec *sums) {
  int64_t row = 0;
  UNROLL
  for (int i = 0; i < t->rows; i++) {
    row = next_row(t, t->out_pitch, i, row);
    UNROLL
    for (int j = 0; j < t->vectors; j++)
      vec_store(t->out + row + (int64_t)j * LANES, sums[i * t->vectors + j]);
  }
}

// Whether the activation is two lines, and they hold for these sums. Their total tests them all
// at once; if it overflows, the formula's steps serve as well.
INLINE bool follows_lines(const activation *a, int count, const vec *sums) {
  if (__builtin_expect(a->kind != ACTIVATION_FORMULA, 1) || !a->formula->lines.are_known)
    return false;
  vec taints[2] = {sums[0], sums[count - 1]};
  UNROLL
  for (int i = 1; i < count - 1; i++) taints[i % 2] += sums[i];
  return vec_is_finite(taints[0] + taints[1]);
}

INLINE void apply_lines(formula_lines l, int count, vec *sums) {
  struct {
    vec bend, slopes[2], offsets[2];
  } v = {vec_set(l.bend),
         {vec_set(l.slopes[0]), vec_set(l.slopes[1])},
         {vec_set(l.offsets[0]), vec_set(l.offsets[1])}};
  UNROLL
  for (int i = 0; i < count; i++) {
#ifdef ISA_AVX512
    // Otherwise GCC broadcasts them again, under a mask, for every vector.
    if (!i) __asm__("" : "+v"(v.slopes[1]), "+v"(v.offsets[1]));
#else
    // In registers they would push a sum out, whatever the activation.
    __asm__("" : "+m"(v));
#endif
    const vec x = sums[i];
    sums[i] = vec_fma(x, vec_if_less(v.bend, x, v.slopes[1], v.slopes[0]),
                      vec_if_less(v.bend, x, v.offsets[1], v.offsets[0]));
#ifdef ISA_AVX2
    __asm__ volatile("" : "+v"(sums[i]));
#endif
  }
}

// With constant sizes the sums stay in registers, except for a long activation.
INLINE void apply_epilogue(const epilogue *e, const tile_target *t, vec *sums) {
  const int count = t->rows * t->vectors;
  if (e->residual && e->residual_first) add_tile(e->residual, e->residual_pitch, t, sums);
  if (e->activation.kind == ACTIVATION_CLAMP) {
    const vec low = vec_set(e->activation.alpha), high = vec_set(e->activation.beta);
    UNROLL
    for (int i = 0; i < count; i++) sums[i] = vec_max(low, sums[i]);
    if (e->activation.beta != INFINITY) {
      UNROLL
      for (int i = 0; i < count; i++) sums[i] = vec_min(high, sums[i]);
    }
#ifdef ISA_AVX512
  } else if (e->activation.kind == ACTIVATION_SILU &&
             count >= 12) {  // There are registers to spare.
    UNROLL
    for (int i = 0; i < count; i++) sums[i] = vec_gated(sums[i], sums[i]);
#endif
  } else if (follows_lines(&e->activation, count, sums)) {
    apply_lines(e->activation.formula->lines, count, sums);
  } else if (e->activation.kind != ACTIVATION_NONE) {
    enum { MAX_SUMS = MR * TILE_VECTORS > 16 ? MR * TILE_VECTORS : 16 };
    _Alignas(vec) float spilled[MAX_SUMS * (size_t)LANES];
    UNROLL
    for (int i = 0; i < count; i++) vec_store(spilled + (int64_t)i * LANES, sums[i]);
    isa_activate(&e->activation, spilled, spilled, (int64_t)count * LANES);
    UNROLL
    for (int i = 0; i < count; i++) sums[i] = vec_load(spilled + (int64_t)i * LANES);
  }
  if (e->residual && !e->residual_first) add_tile(e->residual, e->residual_pitch, t, sums);
}

INLINE void finish_tile(const epilogue *e, const tile_target *t, vec *sums) {
  apply_epilogue(e, t, sums);
  store_tile(t, sums);
}

// The same for sizes known only at run time, and a last vector that need not be whole.
void isa_finish_ragged_tile(const epilogue *e, const tile_target *t, vec *sums);
