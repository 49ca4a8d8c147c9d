// Writes the operators on codes that a device has no kernel for in terms of those that it has. The
// generator then joins most of the pieces again. Each rule removes one such operator.
#include <float.h>

#include "backends/gpu/layers/layers.h"
#include "ops/emit.h"
#include "ops/integer.h"
#include "passes/match.h"

static value *as_real(patch *p, value *v) { return emit_cast(p, v, INGOT_FLOAT32); }
static value *real(patch *p, double x) { return patch_scalar(p, INGOT_FLOAT32, x); }

// `zero` may be NULL.
static value *emit_scaled(patch *p, value *codes, value *scale, value *zero) {
  value *x = as_real(p, codes);
  return EMIT(p, mul, zero ? EMIT(p, sub, x, as_real(p, zero)) : x, scale);
}

// The conversion saturates, and takes NaN to 0.
static value *emit_codes(patch *p, value *x, value *scale, value *zero, ingot_dtype dtype) {
  x = EMIT(p, round, EMIT(p, div, x, scale));
  return emit_cast(p, zero ? EMIT(p, add, x, as_real(p, zero)) : x, dtype);
}

static value *emit_decoded(patch *p, const node *n, int input, coded_operand which) {
  const coding c = integer_coding(n, which);
  value *v = node_input(n, input);
  return v && c.scale ? emit_scaled(p, v, real(p, c.scale), c.zero ? real(p, c.zero) : NULL) : v;
}

static bool replace_with_encoded(patch *p, value *x) {
  const coding c = integer_coding(p->anchor, CODED_RESULT);
  if (c.scale)
    x = EMIT(p, quantize_linear, x, real(p, c.scale), patch_scalar(p, INGOT_UINT8, c.zero));
  patch_replace(p, p->anchor->out[0], x);
  return true;
}

static value *emit_activation(patch *p, activation a, value *x) {
  switch (a.kind) {
    case ACTIVATION_CLAMP: return EMIT(p, clip, x, real(p, a.alpha), real(p, a.beta));
    case ACTIVATION_LEAKY:
      return patch_node(p, &op_leaky_relu, VALUES(x), ATTRS(FLOAT_ATTR("alpha", a.alpha)));
    case ACTIVATION_SIGMOID: return EMIT(p, sigmoid, x);
    case ACTIVATION_SILU: return EMIT(p, silu, x);
    case ACTIVATION_HARD_SIGMOID:
      return patch_node(p, &op_hard_sigmoid, VALUES(x),
                        ATTRS(FLOAT_ATTR("alpha", a.alpha), FLOAT_ATTR("beta", a.beta)));
    case ACTIVATION_HARD_SWISH: return EMIT(p, hard_swish, x);
    case ACTIVATION_TANH: return EMIT(p, tanh, x);
    case ACTIVATION_GELU: return EMIT(p, gelu, x);
    case ACTIVATION_GELU_TANH:
      return patch_node(p, &op_gelu, VALUES(x), ATTRS(STRING_ATTR("approximate", "tanh")));
    default: return x;
  }
}

static bool expand_ending(node *n, patch *p) {
  const bool is_pool =
      n->op == &op_integer_average_pool || n->op == &op_integer_global_average_pool;
  if (!is_pool && n->op != &op_recode) return false;
  value *x = emit_decoded(p, n, 0, CODED_INPUT);
  if (is_pool) x = patch_node_like(p, n->op->detail, n, VALUES(x), NO_ATTRS);
  value *residual = emit_decoded(p, n, FUSED_RESIDUAL, CODED_RESIDUAL);
  const bool adds_first = fused_residual_comes_first(n);
  if (residual && adds_first) x = EMIT(p, add, x, residual);
  x = emit_activation(p, fused_activation(n), x);
  return replace_with_encoded(p, residual && !adds_first ? EMIT(p, add, x, residual) : x);
}

static bool is_counting(patch *p, const value *table, int first) {
  patch_fail(p, constant_keep(p->anchor->graph->arena, table->constant));
  for (int i = 0; i < 256 && !p->status; i++)
    if (tensor_get(&table->constant->tensor, i) != (i < first + 256 ? i : i - 256)) return false;
  return true;
}

// Arithmetic joins a chain, and a gather does not. A negative index counts from the table's end, as
// the byte does.
static bool expand_lookup(node *n, patch *p) {
  value *codes = n->in[0], *table = n->in[1], *y;
  if (attr_int(n, "flips_sign", 0))
    y = emit_cast(p,
                  EMIT(p, add, emit_cast(p, codes, INGOT_INT32), patch_scalar(p, INGOT_INT32, 128)),
                  dtype_of(table));
  else if (table->constant && is_counting(p, table, dtype_of(codes) == INGOT_INT8 ? -128 : 0))
    y = emit_cast(p, codes, dtype_of(table));
  else
    y = emit_gather(p, table, emit_cast(p, codes, INGOT_INT32), 0);
  patch_replace(p, n->out[0], y);
  return true;
}

// DynamicQuantizeLinear has one range, and QuantizeRows one for each row.
static bool expand_quantizing_by_range(node *n, patch *p) {
  const bool by_rows = n->op == &op_quantize_rows;
  value *x = node_input(n, 1) ? EMIT(p, mul, n->in[0], n->in[1]) : n->in[0];
  value *axes = by_rows ? INTS(p, -1) : NULL, *nought = real(p, 0);
  const attribute_list keeping = ATTRS(INT_ATTR("keepdims", by_rows));
  value *low = EMIT(p, min, patch_node(p, &op_reduce_min, VALUES(x, axes), keeping), nought);
  value *high = EMIT(p, max, patch_node(p, &op_reduce_max, VALUES(x, axes), keeping), nought);
  value *scale = EMIT(p, div, EMIT(p, sub, high, low), real(p, UINT8_MAX));
  scale = by_rows ? EMIT(p, max, scale, real(p, FLT_MIN))
                  : EMIT(p, where, EMIT(p, equal, scale, nought), real(p, 1), scale);
  value *zero = emit_codes(p, EMIT(p, neg, low), scale, NULL, INGOT_UINT8);
  patch_replace(p, node_output(n, 1), scale);
  patch_replace(p, node_output(n, 2), zero);
  patch_replace(p, n->out[0], emit_codes(p, x, scale, zero, INGOT_UINT8));
  return true;
}

// Each element gathers the scale and the zero point of its block.
static bool expand_blocks(node *n, patch *p) {
  const bool quantizes = n->op == &op_quantize_linear;
  if ((!quantizes && n->op != &op_dequantize_linear) || !attr_int(n, "block_size", 0)) return false;
  const ingot_dtype code_type = dtype_of(quantizes ? n->out[0] : n->in[0]);
  if (!dtype_in(code_type, INTEGER_TYPES) || !is_float32(quantizes ? n->in[0] : n->out[0]) ||
      !is_float32(n->in[1]) || attr_int(n, "precision", 0) || rank_of(n->in[0]) < 1 ||
      rank_of(n->in[1]) != rank_of(n->in[0]))
    return false;
  const int64_t axis = attr_int(n, "axis", 1);
  value *numbers =
      EMIT(p, range, emit_index(p, 0), emit_length(p, n->in[0], axis), emit_index(p, 1));
  value *blocks = EMIT(p, div, numbers, emit_index(p, attr_int(n, "block_size", 0)));
  value *scale = emit_gather(p, n->in[1], blocks, axis);
  value *zero = node_input(n, 2) ? emit_gather(p, n->in[2], blocks, axis) : NULL;
  patch_replace(p, n->out[0],
                quantizes ? emit_codes(p, n->in[0], scale, zero, code_type)
                          : emit_scaled(p, n->in[0], scale, zero));
  return true;
}

const rule gpu_quantized_rules[] = {
    RULE(NULL, expand_ending, "recodings and means of codes written out"),
    RULE(&op_lookup, expand_lookup, "tables of codes written out"),
    RULE(&op_dynamic_quantize_linear, expand_quantizing_by_range,
         "dynamic quantisations written out"),
    RULE(NULL, expand_blocks, "quantisations by blocks written out"),
    {0},
};

const rule gpu_row_rules[] = {
    RULE(&op_quantize_rows, expand_quantizing_by_range, "dynamic quantisations written out"),
    {0},
};
