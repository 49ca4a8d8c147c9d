// The operators on 8-bit codes that lowering makes of quantised graphs. They are never written to a
// file. Codes are uint8 and stand for (code - zero) * scale; weights are int8 constants.
//
//   IntegerConv(x, weights, bias?, residual?, x_scale, x_zero, weight_scales, weight_zeros?,
//               result_factors?)
//     With Conv's attributes. Padding is x_zero.
//   IntegerMatMul(x, weights[K,N], ...the same)
//     Exact int32 sums, times x_scale * weight_scales, plus the float32 bias; then the activation
//     and the residual, as in ops/fused.h. The bias and the weights' scales and zeros are constant
//     lists with an element for each filter. x_scale and x_zero have one element, or in
//     IntegerMatMul one for each row; they need not be constants. A result of codes may be
//     multiplied by positive factors, a constant list too, before it is rounded.
//   Recode(x, -, -, residual?)
//     The same ending with no product before it: it quantises, dequantises, rescales and adds.
//   IntegerAveragePool(x), with AveragePool's attributes, and IntegerGlobalAveragePool(x)
//     The mean, then the same ending.
//   Lookup(x, table[256])
//     Any function of one tensor of codes, by their bytes. The result has the table's type.
//   QuantizeRows(x, factors[K]?) -> codes, scales[...,1], zeros[...,1]
//     Quantises each row of x * factors by its own range.
//
//   BfloatConv(x, weights, bias?, residual?) and BfloatMatMul
//     The same layers with bfloat16 factors and float32 sums. With "bfloat_result", so is the
//     result.
//
// The residual and the result, and `x` where there is no product, are float32 unless the node has a
// coding for them.
#pragma once

#include "ops/fused.h"
#include "ops/ops.h"

enum {
  INTEGER_X_SCALE = 4,
  INTEGER_X_ZERO,
  INTEGER_WEIGHT_SCALES,
  INTEGER_WEIGHT_ZEROS,
  INTEGER_RESULT_FACTORS
};

// A scale of 0 means float32, not codes.
typedef struct {
  float scale;
  int zero;
} coding;

static inline float inverse_scale(coding c) { return c.scale ? 1 / c.scale : 0; }

typedef enum { CODED_INPUT, CODED_RESIDUAL, CODED_RESULT } coded_operand;

coding integer_coding(const node *n, coded_operand which);
// For patch_node_like(): ATTRS(CODING_ATTRS(CODED_RESULT, c)).
#define CODING_ATTRS(which, c) \
  FLOAT_ATTR(coding_keys[which][0], (c).scale), INT_ATTR(coding_keys[which][1], (c).zero)
extern const char *const coding_keys[3][2];

static inline bool is_integer_product(const node *n) {
  return n->op == &op_integer_conv || n->op == &op_integer_matmul;
}

static inline bool is_bfloat_product(const node *n) {
  return n->op == &op_bfloat_conv || n->op == &op_bfloat_matmul;
}

// Ends the name of codes that were int8 before lowering, so that they can still be found.
#define UNSIGNED_SUFFIX "/uint8"
