// A vector of floats for the instruction set that this file is being compiled for. +, -, * and /
// work on it. vec_max() and vec_min() return their second operand if either is NaN.
#pragma once

#include <assert.h>

#include "backends/cpu/kernels/microkernels.h"
#include "base/half.h"

// Unrolled and instrumented, a kernel would take minutes to compile.
#ifdef __SANITIZE_ADDRESS__
#define INLINE static inline
#define UNROLL
#else
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 32")
#endif

// Hides where a variable's value came from. It stops the compiler from working out many addresses
// ahead of a loop and spilling them, which costs a short loop more than it saves.
#define OPAQUE(variable) __asm__("" : "+r"(variable))

#if defined(ISA_AVX512)
#include "backends/cpu/kernels/vec_avx512.h"
#elif defined(ISA_AVX2)
#include "backends/cpu/kernels/vec_avx2.h"
#elif defined(ISA_NEON)
#include "backends/cpu/kernels/vec_neon.h"
#else
#include "backends/cpu/kernels/vec_portable.h"
#endif

static const int32_t lane_numbers[MAX_LANES] = {0, 1, 2,  3,  4,  5,  6,  7,
                                                8, 9, 10, 11, 12, 13, 14, 15};

// Gives a function that several files share a name of its own for each instruction set.
#define JOIN_NAMES(name, isa) name##_##isa
#define WITH_SUFFIX(name, isa) JOIN_NAMES(name, isa)
#define ISA_NAME(name) WITH_SUFFIX(name, ISA_SUFFIX)
#define isa_gemm ISA_NAME(gemm)
#define isa_paired ISA_NAME(paired)
#define isa_winograd_input ISA_NAME(winograd_input)
#define isa_winograd_filter ISA_NAME(winograd_filter)
#define isa_winograd_output ISA_NAME(winograd_output)
#define isa_depthwise ISA_NAME(depthwise)
#define isa_pool ISA_NAME(pool)
#define isa_blend ISA_NAME(blend)
#define isa_sum ISA_NAME(sum)
#define isa_map ISA_NAME(map)
#define isa_formula ISA_NAME(formula)
#define isa_formula_of_vectors ISA_NAME(formula_of_vectors)
#define isa_softmax ISA_NAME(softmax)
#define isa_layer_norm ISA_NAME(layer_norm)
#define isa_widen_halves ISA_NAME(widen_halves)
#define isa_narrow_to_halves ISA_NAME(narrow_to_halves)
#define isa_transpose ISA_NAME(transpose)
#define isa_activate ISA_NAME(activate)
#define isa_finish_ragged_tile ISA_NAME(finish_ragged_tile)

#define isa_recode ISA_NAME(recode)
#define isa_code_pool ISA_NAME(code_pool)
#define isa_range ISA_NAME(range)
#define isa_quantize_row ISA_NAME(quantize_row)
#define isa_finish_sums ISA_NAME(finish_sums)

// An extension of the set with dot products has its own table.c and dot_products.c, and no more.
#define EXTENSION_NAME(name) WITH_SUFFIX(name, EXTENSION)
#define isa_code_gemm EXTENSION_NAME(code_gemm)
#define isa_bfloat_gemm EXTENSION_NAME(bfloat_gemm)
#define isa_code_depthwise EXTENSION_NAME(code_depthwise)

// A GEMM tile: its sums, a row of B and an element of A fill the registers.
#define MR 6
#define NR ((int64_t)LANES * TILE_VECTORS)

// DO(m, vectors) for every size of tile.
#define EACH_HEIGHT(DO, vectors) \
  DO(1, vectors) DO(2, vectors) DO(3, vectors) DO(4, vectors) DO(5, vectors) DO(6, vectors)
#if TILE_VECTORS == 4
#define EACH_TILE(DO) EACH_HEIGHT(DO, 1) EACH_HEIGHT(DO, 2) EACH_HEIGHT(DO, 3) EACH_HEIGHT(DO, 4)
#else
#define EACH_TILE(DO) EACH_HEIGHT(DO, 1) EACH_HEIGHT(DO, 2)
#endif

INLINE vec vec_zero(void) { return vec_set(0); }

// sum + a * b, in the register that holds `sum`. Left to itself, GCC moves a tile's sums from
// register to register and spills some of them.
INLINE vec vec_accumulate(vec sum, vec a, vec b) {
#if defined(ISA_AVX512) || defined(ISA_AVX2)
  __asm__ volatile("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  return sum;
#else
  return vec_fma(a, b, sum);
#endif
}

// The same for one number `a`, which NEON need not broadcast.
INLINE vec vec_accumulate_scaled(vec sum, float a, vec b) {
#ifdef ISA_NEON
  __asm__ volatile("fmla %0.4s, %2.4s, %1.s[0]" : "+w"(sum) : "w"(a), "w"(b));
  return sum;
#else
  return vec_accumulate(sum, vec_set(a), b);
#endif
}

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

void isa_gemm(const gemm_args *g);
extern const paired_kernels isa_paired;
void isa_winograd_input(const winograd_input_args *a);
void isa_winograd_filter(const winograd_filter_args *a);
void isa_winograd_output(const winograd_output_args *a);
void isa_depthwise(const depthwise_args *a);
void isa_pool(const pool_args *a);
void isa_blend(const blend_args *a);
float isa_sum(const float *in, int64_t length);
void isa_map(const map_args *a);
void isa_formula(const formula_args *a);
void isa_softmax(const softmax_args *a);
void isa_layer_norm(const layer_norm_args *a);
void isa_widen_halves(const uint16_t *in, float *out, int64_t count);
void isa_narrow_to_halves(const float *in, uint16_t *out, int64_t count);
void isa_transpose(const float *in, int64_t in_pitch, int64_t rows, int64_t columns, float *out,
                   int64_t out_pitch);
void isa_code_gemm(const narrow_gemm_args *g);
void isa_bfloat_gemm(const narrow_gemm_args *g);
void isa_code_depthwise(const code_depthwise_args *g);
void isa_recode(const recode_args *a);
void isa_code_pool(const code_pool_args *a);
number_range isa_range(const float *in, const float *factors, int64_t length);
void isa_quantize_row(const float *in, const float *factors, int64_t length,
                      const narrow_rows *out);
// out[0, count) = activation(in[0, count)), in place if need be. A formula takes a tile of whole
// vectors.
void isa_activate(const activation *a, const float *in, float *out, int64_t count);
// The same for a formula. `functions` does its longer steps; NULL is the fastest way.
typedef void formula_function_fn(const formula *f, formula_step s, const float *in, float *out,
                                 int64_t count);
void isa_formula_of_vectors(const formula *f, formula_function_fn *functions, const float *in,
                            float *out, int64_t count);
