// Included by vec.h. AArch64's Advanced SIMD, as every Armv8-A processor has it.
#pragma once

#include <arm_neon.h>

#define ISA_SUFFIX neon
#define LANES 4
#define TILE_VECTORS 4
typedef float32x4_t vec;

INLINE vec vec_set(float x) { return vdupq_n_f32(x); }
INLINE vec vec_load(const float *p) { return vld1q_f32(p); }
INLINE void vec_store(float *p, vec x) { vst1q_f32(p, x); }

INLINE vec vec_load_part(const float *p, int count) {
  vec x = vec_set(0);
  if (count > 0) x = vld1q_lane_f32(p, x, 0);
  if (count > 1) x = vld1q_lane_f32(p + 1, x, 1);
  if (count > 2) x = vld1q_lane_f32(p + 2, x, 2);
  return x;
}

INLINE void vec_store_part(float *p, vec x, int count) {
  if (count > 0) vst1q_lane_f32(p, x, 0);
  if (count > 1) vst1q_lane_f32(p + 1, x, 1);
  if (count > 2) vst1q_lane_f32(p + 2, x, 2);
}

INLINE vec vec_fma(vec a, vec b, vec c) { return vfmaq_f32(c, a, b); }
INLINE vec vec_sqrt(vec x) { return vsqrtq_f32(x); }
INLINE vec vec_if_less(vec a, vec b, vec then, vec otherwise) {
  return vbslq_f32(vcltq_f32(a, b), then, otherwise);
}

// Neither FMAX nor FMAXNM gives the second operand for a NaN in either.
INLINE vec vec_max(vec a, vec b) { return vec_if_less(b, a, a, b); }
INLINE vec vec_min(vec a, vec b) { return vec_if_less(a, b, a, b); }

INLINE bool vec_is_finite(vec x) { return vminvq_u32(vcaltq_f32(x, vec_set(INFINITY))); }
INLINE float vec_sum(vec x) { return vaddvq_f32(x); }
INLINE float vec_peak(vec x) { return vmaxvq_f32(x); }

INLINE vec vec_load_halves(const uint16_t *p) {
  return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(p)));
}
INLINE void vec_store_halves(uint16_t *p, vec x) {
  vst1_u16(p, vreinterpret_u16_f16(vcvt_f16_f32(x)));
}

// The first four bytes of a register, from and to memory.
INLINE uint8x8_t load_four_bytes(const uint8_t *p) {
  uint32_t bytes;
  memcpy(&bytes, p, sizeof bytes);
  return vreinterpret_u8_u32(vdup_n_u32(bytes));
}
INLINE void store_four_bytes(uint8_t *p, uint8x8_t x) {
  uint32_t bytes = vget_lane_u32(vreinterpret_u32_u8(x), 0);
  memcpy(p, &bytes, sizeof bytes);
}

// A byte for each lane. Storing clamps.
INLINE int32x4_t widen_four_bytes(const uint8_t *p) {
  return vreinterpretq_s32_u32(vmovl_u16(vget_low_u16(vmovl_u8(load_four_bytes(p)))));
}
INLINE void narrow_to_four_bytes(uint8_t *p, int32x4_t x) {
  const uint16x4_t shorts = vqmovun_s32(x);
  store_four_bytes(p, vqmovn_u16(vcombine_u16(shorts, shorts)));
}
