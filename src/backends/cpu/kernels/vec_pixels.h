// A vector of as many 32-bit integers as `vec` has floats, and its ways to and from bytes.
#pragma once

#include "backends/cpu/kernels/vec.h"

typedef int32_t words __attribute__((vector_size(LANES * sizeof(int32_t))));

INLINE words words_load(const void *p) {
  words x;
  memcpy(&x, p, sizeof x);
  return x;
}

// words_from_bytes()  LANES neighbouring bytes
// words_from_pairs()  the first byte of each of LANES pairs
// words_to_bytes()    stores them, clamped
// words_permute()     lane i is x[index[i] % LANES]
// words_pick()        lane i is row[index[i]]. Indices do not fall, and lie from `first` to `last`.
//                     It may read 4 * LANES words from `first` on.
// words_apply()       (x * scale - mean) * gain in double, as floats; not in portable C
#if defined(ISA_AVX512)

INLINE words words_from_bytes(const uint8_t *p) {
  return (words)_mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i *)p));
}
INLINE words words_from_pairs(const uint8_t *p) {
  return (words)_mm512_cvtepu16_epi32(_mm256_loadu_si256((const __m256i *)p)) & 255;
}
INLINE words words_clamp_to_byte(words x) {
  return (words)_mm512_min_epi32(_mm512_max_epi32((__m512i)x, _mm512_setzero_si512()),
                                 _mm512_set1_epi32(255));
}
INLINE void words_to_bytes(uint8_t *p, words x) {
  _mm_storeu_si128((__m128i *)p,
                   _mm512_cvtusepi32_epi8(_mm512_max_epi32((__m512i)x, _mm512_setzero_si512())));
}
INLINE words words_permute(words x, words index) {
  return (words)_mm512_permutexvar_epi32((__m512i)index, (__m512i)x);
}
INLINE __m512i pick_from_two(const uint32_t *row, __m512i index) {
  return _mm512_permutex2var_epi32(_mm512_loadu_si512(row), index, _mm512_loadu_si512(row + LANES));
}
INLINE words words_pick(const uint32_t *row, words index, int32_t first, int32_t last) {
  __m512i near = (__m512i)(index - first);
  row += first;
  if (last - first >= 4 * LANES) return (words)_mm512_i32gather_epi32(near, row, 4);
  __m512i low = pick_from_two(row, near);
  if (last - first < 2 * LANES) return (words)low;
  return (words)_mm512_mask_blend_epi32(_mm512_test_epi32_mask(near, _mm512_set1_epi32(2 * LANES)),
                                        low, pick_from_two(row + 2 * (size_t)LANES, near));
}
INLINE vec words_apply(words x, double scale, double mean, double gain) {
  __m512d low = _mm512_cvtepi32_pd(_mm512_castsi512_si256((__m512i)x));
  __m512d high = _mm512_cvtepi32_pd(_mm512_extracti64x4_epi64((__m512i)x, 1));
  return _mm512_insertf32x8(_mm512_castps256_ps512(_mm512_cvtpd_ps((low * scale - mean) * gain)),
                            _mm512_cvtpd_ps((high * scale - mean) * gain), 1);
}

#elif defined(ISA_AVX2)

INLINE words words_from_bytes(const uint8_t *p) {
  return (words)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)p));
}
INLINE words words_from_pairs(const uint8_t *p) {
  return (words)_mm256_cvtepu16_epi32(_mm_loadu_si128((const __m128i *)p)) & 255;
}
INLINE words words_clamp_to_byte(words x) {
  return (words)_mm256_min_epi32(_mm256_max_epi32((__m256i)x, _mm256_setzero_si256()),
                                 _mm256_set1_epi32(255));
}
INLINE void words_to_bytes(uint8_t *p, words x) {
  __m128i shorts =
      _mm_packs_epi32(_mm256_castsi256_si128((__m256i)x), _mm256_extracti128_si256((__m256i)x, 1));
  _mm_storel_epi64((__m128i *)p, _mm_packus_epi16(shorts, shorts));
}
INLINE words words_permute(words x, words index) {
  return (words)_mm256_permutevar8x32_epi32((__m256i)x, (__m256i)index);
}
INLINE words pick_from_two(const uint32_t *row, words index) {
  return (words)_mm256_blendv_ps((vec)words_permute(words_load(row), index),
                                 (vec)words_permute(words_load(row + LANES), index),
                                 (vec)_mm256_slli_epi32((__m256i)index, 28));
}
INLINE words words_pick(const uint32_t *row, words index, int32_t first, int32_t last) {
  words near = index - first;
  row += first;
  if (last - first >= 4 * LANES)
    return (words)_mm256_i32gather_epi32((const int *)row, (__m256i)near, 4);
  words low = pick_from_two(row, near);
  if (last - first < 2 * LANES) return low;
  return (words)_mm256_blendv_ps((vec)low, (vec)pick_from_two(row + 2 * (size_t)LANES, near),
                                 (vec)_mm256_slli_epi32((__m256i)near, 27));
}
INLINE vec words_apply(words x, double scale, double mean, double gain) {
  __m256d low = _mm256_cvtepi32_pd(_mm256_castsi256_si128((__m256i)x));
  __m256d high = _mm256_cvtepi32_pd(_mm256_extracti128_si256((__m256i)x, 1));
  return _mm256_set_m128(_mm256_cvtpd_ps((high * scale - mean) * gain),
                         _mm256_cvtpd_ps((low * scale - mean) * gain));
}

#elif defined(ISA_NEON)

INLINE words words_from_bytes(const uint8_t *p) { return widen_four_bytes(p); }
INLINE words words_from_pairs(const uint8_t *p) {
  return (words)vmovl_u16(vreinterpret_u16_u8(vld1_u8(p))) & 255;
}
INLINE words words_clamp_to_byte(words x) {
  return vminq_s32(vmaxq_s32(x, vdupq_n_s32(0)), vdupq_n_s32(255));
}
INLINE void words_to_bytes(uint8_t *p, words x) { narrow_to_four_bytes(p, x); }
INLINE words words_permute(words x, words index) {
  return (words)vqtbl1q_u8((uint8x16_t)x, (uint8x16_t)((index & 3) * 0x04040404 + 0x03020100));
}
INLINE words words_pick(const uint32_t *row, words index, int32_t first, int32_t last) {
  return (words)(uint32x4_t){row[first], row[index[1]], row[index[2]], row[last]};
}
INLINE vec words_apply(words x, double scale, double mean, double gain) {
  float64x2_t low = vcvtq_f64_s64(vmovl_s32(vget_low_s32(x)));
  float64x2_t high = vcvtq_f64_s64(vmovl_high_s32(x));
  return vcvt_high_f32_f64(vcvt_f32_f64((low * scale - mean) * gain), (high * scale - mean) * gain);
}

#else

#define RETURN_LANES(lane)                          \
  words made = {0};                                 \
  UNROLL                                            \
  for (int i = 0; i < LANES; i++) made[i] = (lane); \
  return made

INLINE words words_from_bytes(const uint8_t *p) { RETURN_LANES(p[i]); }
INLINE words words_from_pairs(const uint8_t *p) { RETURN_LANES(p[i + i]); }
INLINE words words_clamp_to_byte(words x) { return ((x & (x > 0)) | (x > 255)) & 255; }
INLINE void words_to_bytes(uint8_t *p, words x) {
  typedef uint8_t bytes __attribute__((vector_size(LANES)));
  bytes narrow = __builtin_convertvector(words_clamp_to_byte(x), bytes);
  memcpy(p, &narrow, sizeof narrow);
}
INLINE words words_permute(words x, words index) { RETURN_LANES(x[index[i] & (LANES - 1)]); }
INLINE words words_pick(const uint32_t *row, words index, int32_t first, int32_t last) {
  RETURN_LANES((int32_t)row[index[i]]);
}

#endif
