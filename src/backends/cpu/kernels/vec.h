// A vector of floats for the instruction set that this file is being compiled for. +, -, * and /
// work on it. vec_max() and vec_min() return their second operand if either is NaN.
#pragma once

#include <assert.h>

#include "backends/cpu/kernels/microkernels.h"
#include "base/half.h"

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 32")

#if defined(ISA_AVX512)
#include "backends/cpu/kernels/vec_avx512.h"
#elif defined(ISA_AVX2)
#include "backends/cpu/kernels/vec_avx2.h"
#else
#include "backends/cpu/kernels/vec_portable.h"
#endif

// Gives a function that several files share a name of its own for each instruction set.
#define JOIN_NAMES(name, isa) name##_##isa
#define WITH_SUFFIX(name, isa) JOIN_NAMES(name, isa)
#define ISA_NAME(name) WITH_SUFFIX(name, ISA_SUFFIX)

// A GEMM tile: its sums, a row of B and an element of A fill the registers.
#define MR 6
#define NR (LANES * TILE_VECTORS)

INLINE vec vec_zero(void) { return vec_set(0); }

// These take any count from 1 up, and touch at most one vector. Missing lanes load as zero.
INLINE vec vec_load_upto(const float *p, int64_t count) {
  return count >= LANES ? vec_load(p) : vec_load_part(p, (int)count);
}

INLINE void vec_store_upto(float *p, vec x, int64_t count) {
  if (count >= LANES)
    vec_store(p, x);
  else
    vec_store_part(p, x, (int)count);
}

// Addresses are integers here, as a hint may point anywhere.
INLINE void prefetch_near(uintptr_t address) { __builtin_prefetch((const void *)address, 0, 3); }
INLINE void prefetch_far(uintptr_t address) { __builtin_prefetch((const void *)address, 0, 2); }
INLINE void prefetch_to_write(uintptr_t address) {
  __builtin_prefetch((const void *)address, 1, 3);
}

void ISA_NAME(gemm)(const gemm_args *g);
void ISA_NAME(winograd_input)(const winograd_input_args *a);
void ISA_NAME(winograd_filter)(const winograd_filter_args *a);
void ISA_NAME(winograd_output)(const winograd_output_args *a);
void ISA_NAME(depthwise)(const depthwise_args *a);
void ISA_NAME(pool)(const pool_args *a);
void ISA_NAME(map)(const map_args *a);
void ISA_NAME(softmax)(const softmax_args *a);
void ISA_NAME(layer_norm)(const layer_norm_args *a);
void ISA_NAME(widen_halves)(const uint16_t *in, float *out, int64_t count);
void ISA_NAME(narrow_to_halves)(const float *in, uint16_t *out, int64_t count);
void ISA_NAME(transpose)(const float *in, int64_t in_pitch, int64_t rows, int64_t columns,
                         float *out, int64_t out_pitch);
// out[0, count) = activation(in[0, count)), in place if need be.
void ISA_NAME(activate)(const activation *a, const float *in, float *out, int64_t count);
