// Random operands between guard pages, for checking microkernels against plain arithmetic.
#pragma once

#include "testing.h"

#include "backends/cpu/kernels/microkernels.h"

// Begins a case, and frees the operands of the one before. A failure prints the seed.
void case_begin(uint64_t seed);
// From low to high, inclusive.
int64_t random_int(int64_t low, int64_t high);
static inline bool random_bool(void) { return random_int(0, 1); }
float random_float(void);

// Floats in [-1, 1), against an unreadable page at one end or the other.
float *random_floats(int64_t count);
uint8_t *random_bytes(int64_t count);
// Likewise, filled with a mark that check_written() looks for.
float *marked_floats(int64_t count);
// The floats that `rows` rows of `width` span at this pitch.
static inline int64_t span_of(int64_t rows, int64_t pitch, int64_t width) {
  return rows ? (rows - 1) * pitch + width : 0;
}

activation random_activation(void);
// It may be a formula.
activation random_layer_activation(void);
epilogue random_epilogue(const microkernels *mk, int64_t rows, int64_t columns);
// What the epilogue makes of a sum.
double finished(const epilogue *e, double sum, int64_t row, int64_t column);

#define CLOSENESS 4e-7
// `scale` is the size of the terms that went into the result, and so bounds its rounding error.
void check_close(double got, double wanted, double scale);
// Checks that exactly `expected` of the marked floats were overwritten.
void check_written(const float *floats, int64_t count, int64_t expected);

// Each checks one random case.
void check_gemm(const microkernels *mk);
void check_paired_gemm(const microkernels *mk);
void check_winograd(const microkernels *mk);
void check_depthwise(const microkernels *mk);
void check_pool(const microkernels *mk);
void check_map(const microkernels *mk);
void check_activation_range(const microkernels *mk);
void check_formula(const microkernels *mk);
void check_formula_functions(const microkernels *mk);
void check_blend(const microkernels *mk);
void check_sum(const microkernels *mk);
void check_softmax(const microkernels *mk);
void check_layer_norm(const microkernels *mk);
void check_halves(const microkernels *mk);
void check_transpose(const microkernels *mk);
void check_code_gemm(const microkernels *mk);
void check_bfloat_gemm(const microkernels *mk);
void check_code_depthwise(const microkernels *mk);
void check_recode(const microkernels *mk);
void check_code_pool(const microkernels *mk);
void check_row_codes(const microkernels *mk);
void check_from_yuv(const microkernels *mk);
void check_pixel_filters(const microkernels *mk);
void check_byte_transpose(const microkernels *mk);
void check_normalise(const microkernels *mk);
