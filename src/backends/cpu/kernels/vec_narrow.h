// Vectors of integers, and the ways from them to codes and to bfloat16 and back.
#pragma once

#include "backends/cpu/kernels/vec.h"

typedef int32_t ivec __attribute__((vector_size(sizeof(vec))));
typedef uint32_t uvec __attribute__((vector_size(sizeof(vec))));
typedef int16_t short_vec __attribute__((vector_size(sizeof(vec))));
typedef uint16_t ushort_vec __attribute__((vector_size(sizeof(vec))));
typedef uint16_t lane_shorts __attribute__((vector_size(LANES * sizeof(uint16_t))));
typedef uint8_t lane_bytes __attribute__((vector_size(LANES)));

INLINE ivec ivec_set(int32_t x) { return x - (ivec){0}; }
INLINE vec ivec_to_floats(ivec x) { return __builtin_convertvector(x, vec); }

INLINE ivec ivec_load(const void *p) {
  ivec x;
  memcpy(&x, p, sizeof x);
  return x;
}

// ivec_round() rounds ties to even, and takes magnitudes below 2^22. ivec_load_codes() and
// ivec_store_codes() have a byte for each lane, and ivec_store_code_row() stores TILE_VECTORS of
// them, but for AVX-512. ivec_pair_products() multiplies the 16-bit halves of the lanes and adds
// each pair.
#if defined(ISA_AVX512)

INLINE ivec ivec_round(vec x) { return (ivec)_mm512_cvtps_epi32(x); }
INLINE ivec ivec_load_codes(const uint8_t *p) {
  return (ivec)_mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i *)p));
}
INLINE void ivec_store_codes(uint8_t *p, ivec x) {
  _mm_storeu_si128((__m128i *)p, _mm512_cvtepi32_epi8((__m512i)x));
}
INLINE ivec ivec_pair_products(ivec a, ivec b) {
  return (ivec)_mm512_madd_epi16((__m512i)a, (__m512i)b);
}

#elif defined(ISA_AVX2)

INLINE ivec ivec_round(vec x) { return (ivec)_mm256_cvtps_epi32(x); }
INLINE ivec ivec_load_codes(const uint8_t *p) {
  return (ivec)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)p));
}
INLINE void ivec_store_codes(uint8_t *p, ivec x) {
  __m128i shorts =
      _mm_packs_epi32(_mm256_castsi256_si128((__m256i)x), _mm256_extracti128_si256((__m256i)x, 1));
  _mm_storel_epi64((__m128i *)p, _mm_packus_epi16(shorts, shorts));
}
INLINE void ivec_store_code_row(uint8_t *p, const ivec *x) {
  __m256i shorts = _mm256_packs_epi32((__m256i)x[0], (__m256i)x[1]);
  __m128i bytes =
      _mm_packus_epi16(_mm256_castsi256_si128(shorts), _mm256_extracti128_si256(shorts, 1));
  _mm_storeu_si128((__m128i *)p, _mm_shuffle_epi32(bytes, _MM_SHUFFLE(3, 1, 2, 0)));
}
INLINE ivec ivec_pair_products(ivec a, ivec b) {
  return (ivec)_mm256_madd_epi16((__m256i)a, (__m256i)b);
}

#elif defined(ISA_NEON)

INLINE ivec ivec_round(vec x) { return vcvtnq_s32_f32(x); }
INLINE ivec ivec_load_codes(const uint8_t *p) { return widen_four_bytes(p); }
INLINE void ivec_store_codes(uint8_t *p, ivec x) { narrow_to_four_bytes(p, x); }
INLINE void ivec_store_code_row(uint8_t *p, const ivec *x) {
  uint16x8_t low = vqmovun_high_s32(vqmovun_s32(x[0]), x[1]);
  uint16x8_t high = vqmovun_high_s32(vqmovun_s32(x[2]), x[3]);
  vst1q_u8(p, vqmovn_high_u16(vqmovn_u16(low), high));
}

#else

// Floats near 1.5 * 2^23 are 1 apart.
INLINE ivec ivec_round(vec x) { return (ivec)(x + 0x1.8p23F) - 0x4b400000; }
INLINE ivec ivec_load_codes(const uint8_t *p) {
  lane_bytes codes;
  memcpy(&codes, p, sizeof codes);
  return __builtin_convertvector(codes, ivec);
}
INLINE void ivec_store_codes(uint8_t *p, ivec x) {
  lane_bytes codes = __builtin_convertvector(x, lane_bytes);
  memcpy(p, &codes, sizeof codes);
}
INLINE void ivec_store_code_row(uint8_t *p, const ivec *x) {
  UNROLL
  for (int64_t j = 0; j < TILE_VECTORS; j++) ivec_store_codes(p + j * LANES, x[j]);
}

#endif

// These take any count from 1 up, as vec_load_upto() does.
INLINE ivec ivec_load_codes_upto(const uint8_t *p, int64_t count) {
  if (count >= LANES) return ivec_load_codes(p);
#ifdef ISA_AVX512
  return (ivec)_mm512_cvtepu8_epi32(_mm_maskz_loadu_epi8(first_lanes((int)count), p));
#else
  uint8_t codes[LANES] = {0};
  memcpy(codes, p, (size_t)count);
  return ivec_load_codes(codes);
#endif
}

INLINE void ivec_store_codes_upto(uint8_t *p, ivec x, int64_t count) {
  if (count >= LANES) {
    ivec_store_codes(p, x);
    return;
  }
#ifdef ISA_AVX512
  _mm_mask_storeu_epi8(p, first_lanes((int)count), _mm512_cvtepi32_epi8((__m512i)x));
#else
  uint8_t codes[LANES];
  ivec_store_codes(codes, x);
  memcpy(p, codes, (size_t)count);
#endif
}

// As bfloat_from_float().
INLINE void vec_store_bfloats_upto(void *p, vec x, int64_t count) {
  uvec bits = (uvec)x, is_nan = (uvec)((ivec)(bits & 0x7fffffffU) > 0x7f800000);
  uvec rounded = bits + 0x7fffU + (bits >> 16 & 1U);
  lane_shorts shorts = __builtin_convertvector(
      (((bits | 0x400000U) & is_nan) | (rounded & ~is_nan)) >> 16, lane_shorts);
  if (count >= LANES)
    memcpy(p, &shorts, sizeof shorts);
  else
    memcpy(p, &shorts, (size_t)count * sizeof(uint16_t));
}

// Makes int32 sums, or float32 ones if the ending has no scales, into rows [row, row + m) and
// columns [column, column + width) of the result. Sum (i, j) is sums[i * TILE_VECTORS + j].
void isa_finish_sums(const ending *e, const ivec *sums, int64_t row, int m, int64_t column,
                     int64_t width);
