// 16-bit floats, stored as their bits. Narrowing rounds to nearest, ties to even.
#pragma once

#include <math.h>
#include <stdint.h>
#include <string.h>

static inline float float_from_bits(uint32_t bits) {
  float x;
  memcpy(&x, &bits, sizeof x);
  return x;
}

static inline uint32_t float_to_bits(float x) {
  uint32_t bits;
  memcpy(&bits, &x, sizeof bits);
  return bits;
}

static inline float half_to_float(uint16_t half) {
  uint32_t sign = (uint32_t)(half & 0x8000U) << 16, magnitude = half & 0x7fffU;
  if (magnitude >= 0x7c00U) return float_from_bits(sign | 0x7f800000U | magnitude << 13);
  if (magnitude >= 0x0400U) return float_from_bits(sign | ((magnitude << 13) + (112U << 23)));
  return float_from_bits(sign | float_to_bits((float)magnitude * 0x1p-24F));
}

static inline uint16_t half_from_float(float x) {
  uint32_t bits = float_to_bits(x), sign = bits >> 16 & 0x8000U, magnitude = bits & 0x7fffffffU;
  if (magnitude > 0x7f800000U) return (uint16_t)(sign | 0x7e00U);
  if (magnitude >= 0x47800000U) return (uint16_t)(sign | 0x7c00U);
  // Floats near 0.5 are 2^-24 apart, as subnormal halves are, so the addition does the rounding.
  if (magnitude < 0x38800000U)
    return (uint16_t)(sign | (float_to_bits(float_from_bits(magnitude) + 0.5F) - 0x3f000000U));
  magnitude += 0xfffU + (magnitude >> 13 & 1U);
  return (uint16_t)(sign | (magnitude - (112U << 23)) >> 13);
}

static inline float bfloat_to_float(uint16_t bfloat) {
  return float_from_bits((uint32_t)bfloat << 16);
}

static inline uint16_t bfloat_from_float(float x) {
  uint32_t bits = float_to_bits(x);
  if (isnan(x)) return (uint16_t)(bits >> 16 | 0x40U);
  return (uint16_t)((bits + 0x7fffU + (bits >> 16 & 1U)) >> 16);
}
