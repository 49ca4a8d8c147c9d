// Functions of vectors, as short polynomials fitted for least maximum error. All pass NaN on.
#pragma once

#include "backends/cpu/kernels/vec.h"

#define LOG2_E 1.44269504F

typedef uint32_t vec_bits __attribute__((vector_size(sizeof(vec))));

INLINE vec vec_clamp(vec x, float low, float high) {
  return vec_min(vec_set(high), vec_max(vec_set(low), x));
}

INLINE vec vec_abs(vec x) { return (vec)((vec_bits)x & 0x7fffffffU); }

// For -88 <= x <= 89. The relative error is under 3e-7; it gives 0 at -88 and infinity at 89.
INLINE vec vec_exp_in_range(vec x) {
  // Adding 1.5 * 2^23 rounds to a whole number, which with 127 lands in the low bits as an
  // exponent.
  const float rounder = 12582912.0F + 127;
  vec shifted = vec_fma(x, vec_set(LOG2_E), vec_set(rounder)), n = shifted - rounder;
  vec r = vec_fma(n, vec_set(2.12194440e-4F), vec_fma(n, vec_set(-0.693359375F), x));
  vec p = vec_fma(r, vec_set(0.00829031324F), vec_set(0.0418979856F));
  p = vec_fma(p, r, vec_set(0.166676366F));
  p = vec_fma(p, r, vec_set(0.499991491F));
  p = vec_fma(p, r, vec_set(0.999999707F));
  return vec_fma(p, r, vec_set(1)) * (vec)((vec_bits)shifted << 23);
}

// Otherwise GCC broadcasts it again for every vector, although there are registers for it.
INLINE vec kept_constant(float x) {
  vec v = vec_set(x);
#ifdef ISA_AVX512
  __asm__("" : "+v"(v));
#endif
  return v;
}

// 2^t, within 3e-7 of its size. Below 2^-126 it may give 0, and from 2^127.5 infinity.
INLINE vec vec_exp2(vec t) {
#ifdef ISA_AVX512
  vec r = _mm512_reduce_ps(t, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
#else
  const float rounder = 12582912.0F + 127;
  t = vec_clamp(t, -127, 128);
  vec shifted = t + rounder, r = t - (shifted - rounder);
#endif
  vec p = vec_fma(r, kept_constant(0.00132646807F), kept_constant(0.00967150689F));
  p = vec_fma(p, r, kept_constant(0.0555073386F));
  p = vec_fma(p, r, kept_constant(0.240222419F));
  p = vec_fma(p, r, kept_constant(0.693146977F));
  p = vec_fma(p, r, kept_constant(1));
#ifdef ISA_AVX512
  return _mm512_scalef_ps(p, t - r);
#else
  return p * (vec)((vec_bits)shifted << 23);
#endif
}

// For any x. Squaring reaches the largest and the subnormal results, at twice the error.
INLINE vec vec_exp(vec x) {
  vec root = vec_exp_in_range(vec_clamp(x * 0.5F, -60, 60));
  return root * root;
}

// `result`, or NaN where `x` is.
INLINE vec vec_unless_nan(vec x, vec result) {
  return (vec)((vec_bits)result | (vec_bits)((vec_bits)vec_abs(x) > 0x7f800000U));
}

// x / (1 + exp(-gate))
INLINE vec vec_gated(vec x, vec gate) { return x / (kept_constant(1) + vec_exp2(gate * -LOG2_E)); }

INLINE vec vec_tanh(vec x) {
  vec square = x * x;  // Near zero the series keeps the relative error small.
  vec series = vec_fma(square, vec_set(-17.0F / 315), vec_set(2.0F / 15));
  series = vec_fma(vec_fma(series, square, vec_set(-1.0F / 3)), square * x, x);
  return vec_if_less(square, vec_set(0.04F), series, vec_gated(vec_set(2), x + x) - 1.0F);
}

// max(x, 0) - |x| * P(X > |x|), with the tail's log2 as a polynomial. Within 2e-7 absolute.
INLINE vec vec_gelu(vec x) {
  vec a = vec_min(vec_set(6), vec_abs(x));
  vec p = vec_fma(a, vec_set(2.6573515e-05F), vec_set(-0.000711012969F));
  p = vec_fma(p, a, vec_set(0.00788567696F));
  p = vec_fma(p, a, vec_set(-0.0531052178F));
  p = vec_fma(p, a, vec_set(-0.459001827F));
  p = vec_fma(p, a, vec_set(-1.15112768F));
  vec tail = vec_exp2(vec_fma(p, a, vec_set(-1)));
  return vec_fma(-a, tail, vec_max(vec_zero(), x));
}

INLINE vec vec_activate(activation_kind kind, float alpha, float beta, vec x) {
  switch (kind) {
    case ACTIVATION_CLAMP: return vec_clamp(x, alpha, beta);
    case ACTIVATION_LEAKY: return vec_if_less(x, vec_zero(), x * alpha, x);
    case ACTIVATION_SIGMOID: return vec_gated(vec_set(1), x);
    case ACTIVATION_SILU: return vec_gated(x, x);
    case ACTIVATION_HARD_SIGMOID: return vec_clamp(vec_fma(x, vec_set(alpha), vec_set(beta)), 0, 1);
    case ACTIVATION_HARD_SWISH:
      return x * vec_clamp(vec_fma(x, vec_set(1.0F / 6), vec_set(0.5F)), 0, 1);
    case ACTIVATION_TANH: return vec_tanh(x);
    case ACTIVATION_GELU: return vec_gelu(x);
    case ACTIVATION_GELU_TANH:
      return vec_gated(x, x * vec_fma(x * x, vec_set(0.0713548163F), vec_set(1.59576912F)));
    default: return x;
  }
}
