// The contracts of the microkernels. Each has one source, compiled once for each instruction set.
// Pitches, strides and offsets count floats. Operands may have any alignment unless stated. No
// microkernel reads or writes outside its operands, allocates, locks or fails.
#pragma once

#include "base/numbers.h"
#include "ops/formula.h"

// Upper bounds over all instruction sets.
#define MAX_LANES 16
#define MAX_TILE_ROWS 6
#define MAX_TILE_COLUMNS 64

// What happens to a sum on its way out: + bias, then the activation and the residual in either
// order.
typedef struct {
  const float *bias;      // One for each column, padded to whole vectors; or NULL.
  const float *residual;  // Or NULL.
  int64_t residual_pitch;
  bool residual_first;
  activation activation;
} epilogue;

// The same epilogue for the tile whose first element is at this row and column.
static inline epilogue epilogue_at(epilogue e, int64_t row, int64_t column) {
  if (e.bias) e.bias += column;
  if (e.residual) e.residual += row * e.residual_pitch + column;
  return e;
}

// C[m,n] = epilogue(sum over t < taps of A_t[m,k] * B_t[k,n]). A matrix product has one tap.
// Sizes: 1 <= m <= mr, n >= 1, k >= 0, taps >= 1.
// A_t:   row i starts at rows[t * mr + i] + a_start. Padding points at a row of zeros.
// B:     panels of nr columns, each `b_depth` rows deep, of which rows b_start + t * k + [0, k) are
//        used. The last panel is only as wide as whole vectors need, and zero beyond column n.
// C:     rows c_pitch apart, overlapping neither A nor B.
typedef struct {
  int m, taps;
  int64_t n, k;
  const float *const *rows;
  int64_t a_start;
  const float *b;
  int64_t b_depth, b_start;
  float *c;
  int64_t c_pitch;
  bool accumulate;  // Starts from C instead of from the bias, so that the caller can block k.
  bool finish;      // Applies the activation and the residual.
  epilogue epilogue;
  // Hints, in bytes. Rows of A are prefetched `a_ahead` further on, if that is not 0. For each
  // panel, `next_b_bytes` are prefetched, from `next_b` for the first and one panel further for
  // each next.
  int64_t a_ahead, next_b_bytes;
  uintptr_t next_b;
} gemm_args;

// ---- Paired products. Where adders are separate from multipliers, the first two of every four
// terms take one multiplication: a0 b0 + a1 b1 = (a0 + b1) (a1 + b0) - a0 a1 - b0 b1. That is
// accurate only if a and b are alike in size, so both are brought near 1 by powers of two.

// A tile of rows of A, for one block of the depth.
typedef struct {
  _Alignas(64) float scales[MAX_TILE_ROWS];  // What the row was divided by; 0 for a row of zeros.
  float terms[MAX_TILE_ROWS];                // The sum of a0 a1.
  bool can_pair;                             // Not if a row is extreme or not finite.
  _Alignas(64) float data[];                 // Rows are odd_lines(depth) apart.
} paired_rows;

// An odd number of cache lines, so that rows fall into different sets.
static inline int64_t odd_lines(int64_t floats) {
  return (ceil_div(floats, MAX_LANES) | 1) * MAX_LANES;
}

// The same for a panel of B.
typedef struct {
  _Alignas(64) float scales[MAX_TILE_COLUMNS];
  float terms[MAX_TILE_COLUMNS];
  // Not if a column has a zero or many tiny weights, as the inputs that it ignores would leave
  // their rounding errors in it; nor for a table of whole numbers.
  bool can_pair;
} paired_panel;

// A row of B whose factor is this large is as good as zero.
#define LARGEST_ROW_FACTOR 0x1p40F

typedef struct {
  // Adds the size of each row, among columns of like size, to sizes[depth]. The panel is dense,
  // and its width is whole vectors.
  void (*weigh_panel)(const float *panel, int64_t depth, int64_t width, float *sizes);
  // Multiplies each row by its factor, divides each column by its scale, and describes the result.
  // The depth is a multiple of 4.
  void (*pair_panel)(float *panel, int64_t depth, int64_t width, const float *factors,
                     paired_panel *to);
  // Gathers the A of `g`, times factors[taps * k]. k is a multiple of 4.
  void (*pair_rows)(const gemm_args *g, const float *factors, paired_rows *to);
  // As `gemm`, with `a` for its A and one of `panels` for each panel of its B.
  void (*gemm)(const gemm_args *g, const paired_rows *a, const paired_panel *panels);
} paired_kernels;

// Winograd's F(m x m, 3 x 3), for tile = m = 2 or 4, works on patches of (m + 2)^2 positions.
typedef struct {
  int tile;
  int64_t channels;
  const float *const *pixels;  // The patch, row-major. Padding points at a row of zeros.
  float *transformed;          // Position p goes to p * position_stride, in whole vectors.
  int64_t position_stride;
} winograd_input_args;

// One row of the transformed filters: `count` floats, whole vectors, for each of its positions.
typedef struct {
  int tile, row;
  const float *filters;  // Nine taps, tap_stride apart.
  float *transformed;    // [tile + 2][count]
  int64_t count, tap_stride;
} winograd_filter_args;

typedef struct {
  int tile, rows, columns;  // Only rows x columns of the tile's pixels are written.
  int64_t channels;
  const float *products;  // As `transformed` above.
  int64_t position_stride;
  float *out;
  int64_t out_pitch,
      image_width;  // Pixel (y, x) is number y * image_width + x, in the residual too.
  epilogue epilogue;
} winograd_output_args;

// Some rows of a convolution whose channels mix only within groups that fit a vector. With groups
// of one it is depthwise. Pixel (y, x) is number y * width + x, in the residual too.
typedef struct {
  int64_t channels, in_height, in_width, out_height, out_width;
  int64_t kernel_height, kernel_width, row_stride, stride, row_dilation, dilation;
  int64_t top, left;  // The input under the first output's first tap. It may lie outside.
  int group;          // A power of two, up to `lanes`, that divides `channels`.
  const float *in;
  int64_t in_pitch;
  const float *filters;  // [vectors of channels][group][kernel_height][kernel_width][lanes]
  float *out;
  int64_t out_pitch;
  epilogue epilogue;
} depthwise_args;

// For each channel, the maximum or scale times the sum of rows x columns pixels.
typedef struct {
  bool is_max;
  float scale;
  int64_t channels, rows, columns, row_step, column_step;
  const float *in;
  float *out;
} pool_args;

// out = the sum over t < terms of weights[t] * in[t], added to what `out` holds if `accumulate`.
typedef struct {
  int terms;
  bool accumulate;
  int64_t length;
  const float *const *in;
  const float *weights;
  float *out;
} blend_args;

typedef enum {
  MAP_ACTIVATION,
  MAP_ADD,
  MAP_SUB,
  MAP_MUL,
  MAP_DIV,
  MAP_PRELU,
  MAP_MAX,  // These two pass NaN on.
  MAP_MIN,
  MAP_NEG,  // From here on, `b` is read but not used.
  MAP_ABS,
  MAP_SQRT,
  MAP_RECIPROCAL,
  MAP_EXP,
  MAP_KINDS,
} map_kind;

// out = a (kind) b, or activation(a), on rows x length elements. Steps between elements are free,
// but only 0 and 1 are fast. The activation is no formula.
typedef struct {
  map_kind kind;
  activation activation;
  int64_t rows, length;
  const float *a, *b;
  float *out;
  int64_t a_step, b_step, out_step, a_pitch, b_pitch, out_pitch;
} map_args;

typedef struct {
  float *data;
  int64_t step, pitch;
} formula_rows;

// out = formula(in), on rows x length elements. The length is at least 1.
typedef struct {
  const formula *formula;
  int64_t rows, length;
  formula_rows in[FORMULA_INPUTS], out;
} formula_args;

// out = softmax(scale * in + mask), in place if need be. The length is at least 1.
typedef struct {
  int64_t length;
  const float *in, *mask;  // The mask may be NULL.
  float *out;
  float scale;
  bool zero_nan_rows;
} softmax_args;

typedef struct {
  int64_t length;
  const float *in, *scale, *shift;  // The shift may be NULL.
  float *out;
  float epsilon;
} layer_norm_args;

// ---- Narrow elements: uint8 codes, and bfloat16. Here pitches count bytes.

// Rows of float32, of bfloat16, or of uint8 codes that stand for (code - zero) * scale.
typedef struct {
  ingot_dtype dtype;
  void *data;
  int64_t pitch;
  float scale;
  int zero;
} narrow_rows;

// On the way to codes, SiLU is within this of the truth.
#define CODE_SILU_ERROR 2e-5

// What happens to sums on their way out: times their scales, plus the bias, then the activation and
// the residual in either order. No multiply-add is fused, so every instruction set gives the same
// bits. Row 0 and column 0 here are those of the kernel's operands.
typedef struct {
  const float *scales,
      *bias;                // For each column, padded to whole vectors. Integer sums have scales.
  const float *factors;     // Likewise, or NULL: positive ones for a result of codes, applied last.
  const float *row_scales;  // Or NULL, and then all rows have `scale`.
  float scale;
  activation activation;
  bool residual_first;
  narrow_rows residual, out;  // The residual's data may be NULL, and is never bfloat16.
} ending;

// Zero points, which are taken off after summing: with z for the input's and w0 for the weights',
// sum (x - z) * (w - w0) = sum x * w - z * sum (w - w0) - w0 * sum x.
typedef struct {
  const int32_t *weight_sums;   // Of w - w0, for each column, padded to whole vectors.
  const int32_t *weight_zeros;  // Likewise, or NULL.
  const uint8_t *row_zeros;     // Or NULL, and then all rows have `zero`.
  int zero;
} zero_points;

// As gemm_args, for any m, of codes with int8 weights or of bfloat16. The elements of four bytes of
// a row make a word.
// A: `rows` is [tile of mr rows][tap][mr], with `bytes` at each.
// B: as for floats, with words for elements. A last word that is not whole ends in zeros.
typedef struct {
  int64_t m, n, bytes, taps;
  const void *const *rows;
  const uint32_t *b;
  zero_points zeros;  // Only for codes.
  const ending *ending;
  int64_t a_ahead;
  uintptr_t next_b;     // 0, or where as many weights as these lie, to be prefetched.
  const void *padding;  // NULL, or a row of zero bytes, whose products may be left out.
} narrow_gemm_args;

// As narrow_gemm_args, where column j has its own element j of each row and k is 1.
// B is [vectors of columns][taps][lanes]: w - w0 as int32.
typedef narrow_gemm_args code_depthwise_args;

// out = ending(in), on rows x length elements. It uses no scales or bias, and divides by the
// result's scale, as ONNX does.
typedef struct {
  int64_t rows, length;
  narrow_rows in;
  const ending *ending;
} recode_args;

// As pool_args, on codes. A maximum is a code; a sum is the float (sum - count * zero) * scale.
typedef struct {
  bool is_max;
  float scale;
  int zero;
  int64_t channels, rows, columns, row_step, column_step;
  const uint8_t *in;
  void *out;
} code_pool_args;

// The least and the greatest of zero and of the numbers in[i] * factors[i].
typedef struct {
  float low, high;
  bool is_finite;
} number_range;

typedef struct {
  const char *name;
  int lanes, mr, nr;
  void (*gemm)(const gemm_args *);
  const paired_kernels *paired;  // NULL where there are too few registers.
  void (*winograd_input)(const winograd_input_args *);
  void (*winograd_filter)(const winograd_filter_args *);
  void (*winograd_output)(const winograd_output_args *);
  void (*depthwise)(const depthwise_args *);
  void (*pool)(const pool_args *);
  void (*blend)(const blend_args *);
  float (*sum)(const float *in, int64_t length);
  void (*map)(const map_args *);
  void (*formula)(const formula_args *);
  void (*softmax)(const softmax_args *);
  void (*layer_norm)(const layer_norm_args *);
  void (*widen_halves)(const uint16_t *in, float *out, int64_t count);
  void (*narrow_to_halves)(const float *in, uint16_t *out, int64_t count);
  // out[j * out_pitch + i] = in[i * in_pitch + j], for i < rows and j < columns.
  void (*transpose)(const float *in, int64_t in_pitch, int64_t rows, int64_t columns, float *out,
                    int64_t out_pitch);

  void (*code_gemm)(const narrow_gemm_args *);
  void (*bfloat_gemm)(const narrow_gemm_args *);  // NULL without instructions for it.
  void (*code_depthwise)(const code_depthwise_args *);
  void (*recode)(const recode_args *);
  void (*code_pool)(const code_pool_args *);
  // `factors` may be NULL in these two. The second multiplies by the reciprocal of the scale.
  number_range (*range)(const float *in, const float *factors, int64_t length);
  void (*quantize_row)(const float *in, const float *factors, int64_t length,
                       const narrow_rows *out);
} microkernels;

extern const microkernels microkernels_avx512, microkernels_avx2, microkernels_portable;
// These differ from the first two only in their products of narrow elements.
extern const microkernels microkernels_avx512bf16, microkernels_avx512vnni, microkernels_avxvnni;
