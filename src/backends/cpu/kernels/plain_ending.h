// The commonest endings, which a tile of sums can take while it is in registers.
#pragma once

#include "backends/cpu/kernels/vec_narrow.h"

INLINE vec load_row(ingot_dtype dtype, const narrow_rows *r, const char *at, int64_t count) {
  if (dtype == INGOT_FLOAT32) return vec_load_upto((const float *)at, count);
  return ivec_to_floats(ivec_load_codes_upto((const uint8_t *)at, count) - r->zero) * r->scale;
}

// NaN becomes the lowest code.
INLINE ivec steps_to_codes(vec steps, float low, float high, int zero) {
  return ivec_round(vec_min(vec_max(steps, vec_set(low)), vec_set(high))) + zero;
}

// The same for a row of a tile, which it stores.
INLINE void store_steps(uint8_t *to, const vec *steps, float low, float high, int zero) {
  ivec codes[TILE_VECTORS];
#ifdef ISA_AVX512
  // Narrowing saturates, and NaN converts to the lowest integer: so most is done on fewer vectors.
  UNROLL
  for (int j = 0; j < TILE_VECTORS; j++) codes[j] = ivec_round(vec_min(vec_set(high), steps[j]));
  const __m512i zeros = _mm512_set1_epi16((short)zero);
  const __m512i bytes = _mm512_packus_epi16(
      _mm512_adds_epi16(_mm512_packs_epi32((__m512i)codes[0], (__m512i)codes[1]), zeros),
      _mm512_adds_epi16(_mm512_packs_epi32((__m512i)codes[2], (__m512i)codes[3]), zeros));
  const ivec order = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
  _mm512_storeu_si512(to, _mm512_max_epu8(_mm512_permutexvar_epi32((__m512i)order, bytes),
                                          _mm512_set1_epi8((char)((int)low + zero))));
#else
  UNROLL
  for (int j = 0; j < TILE_VECTORS; j++) codes[j] = steps_to_codes(steps[j], low, high, zero);
  ivec_store_code_row(to, codes);
#endif
}

// What is worked out once for an ending. A last clamp is merged into that of the codes.
typedef struct {
  narrow_rows residual, out;
  activation activation;
  bool adds_first, adds_last;
  float reciprocal, low, high;
} settled_ending;

INLINE settled_ending settle(const ending *e) {
  bool adds = e->residual.data;
  settled_ending s = {e->residual, e->out, e->activation, adds && e->residual_first,
                      adds && !e->residual_first};
  if (s.out.dtype != INGOT_UINT8) return s;
  s.reciprocal = 1 / s.out.scale;
  s.low = (float)-s.out.zero;
  s.high = s.low + UINT8_MAX;
  const activation *a = &s.activation;
  if (a->kind == ACTIVATION_CLAMP && !s.adds_last && a->alpha == 0 && a->beta == INFINITY) {
    s.low = 0;
    s.activation.kind = ACTIVATION_NONE;
  }
  return s;
}

// Most layers of a convolutional network end so: from codes to codes, with at most a ReLU.
INLINE bool is_plain(const ending *e, const settled_ending *s) {
  return e->scales && !e->row_scales && !e->factors && s->out.dtype == INGOT_UINT8 &&
         s->activation.kind == ACTIVATION_NONE &&
         (!s->residual.data || s->residual.dtype == INGOT_UINT8);
}

// The arithmetic of finish_column(), a row of a whole tile at a time, which takes one store.
INLINE void finish_plain_rows(const ending *e, const settled_ending *s, const ivec *sums,
                              int64_t row, int m, int64_t column, bool adds) {
  vec scales[TILE_VECTORS], bias[TILE_VECTORS];
  UNROLL
  for (int64_t j = 0; j < TILE_VECTORS; j++) {
    scales[j] = vec_load(e->scales + column + j * LANES) * e->scale;
    bias[j] = vec_load(e->bias + column + j * LANES);
  }
  const narrow_rows residual = s->residual;
  const uint8_t *added =
      adds ? (const uint8_t *)residual.data + row * residual.pitch + column : NULL;
  uint8_t *out = (uint8_t *)s->out.data + row * s->out.pitch + column;
  const int64_t pitch = s->out.pitch;
  const float reciprocal = s->reciprocal, low = s->low, high = s->high;
  const int zero = s->out.zero;
  UNROLL
  for (int i = 0; i < MR; i++) {
    if (i == m) break;
    vec steps[TILE_VECTORS];
    UNROLL
    for (int64_t j = 0; j < TILE_VECTORS; j++) {
      vec x = ivec_to_floats(sums[(int64_t)i * TILE_VECTORS + j]) * scales[j] + bias[j];
      if (adds)
        x += load_row(INGOT_UINT8, &residual, (const char *)added + i * residual.pitch + j * LANES,
                      LANES);
      steps[j] = x * reciprocal;
    }
    store_steps(out + i * pitch, steps, low, high, zero);
  }
}

// And most layers of a transformer so: in floats, with at most a residual.
INLINE bool is_plain_in_floats(const ending *e) {
  return e->scales && e->out.dtype == INGOT_FLOAT32 && e->activation.kind == ACTIVATION_NONE &&
         (!e->residual.data || e->residual.dtype == INGOT_FLOAT32);
}

// The arithmetic of finish_column() again, for a whole tile.
INLINE void finish_in_floats(const ending *e, const ivec *sums, int64_t row, int64_t column) {
  vec scales[TILE_VECTORS];
  UNROLL
  for (int64_t j = 0; j < TILE_VECTORS; j++)
    scales[j] = vec_load(e->scales + column + j * LANES) * e->scale;
  const narrow_rows out = e->out, residual = e->residual;
  const float *const bias = e->bias + column, *const row_scales = e->row_scales;
  UNROLL
  for (int64_t i = 0; i < MR; i++) {
    const float row_scale = row_scales ? row_scales[row + i] : 1;
    UNROLL
    for (int64_t j = 0; j < TILE_VECTORS; j++) {
      const int64_t at = column + j * LANES;
      vec x = ivec_to_floats(sums[i * TILE_VECTORS + j]) * scales[j] * row_scale +
              vec_load(bias + j * LANES);
      if (residual.data)
        x += vec_load((const float *)((const char *)residual.data + (row + i) * residual.pitch) +
                      at);
      vec_store((float *)((char *)out.data + (row + i) * out.pitch) + at, x);
    }
  }
}
