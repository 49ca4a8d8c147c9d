// What the quantised operators share. The expansions follow the rules of ops/emit.h.
#pragma once

#include "ops/emit.h"
#include "ops/types/cast.h"

#define BYTE_TYPES (DTYPE_BIT(INGOT_INT8) | DTYPE_BIT(INGOT_UINT8))

// It stands for (codes - zero) * scale. `zero` may be NULL.
typedef struct {
  value *codes, *scale, *zero;
} quantized;

// Inputs `first`, `first + 1` and `first + 2`.
static inline quantized quantized_input(const node *n, int first) {
  return (quantized){node_input(n, first), node_input(n, first + 1), node_input(n, first + 2)};
}

// check_before_expanding(), for a node that needs inputs which follow optional ones.
ingot_status check_quantized_node(const node *n, uint32_t needed_inputs);

// A tensor of one element as a scalar. NULL stays NULL.
value *emit_scalar_of(patch *p, value *x);
// These take one scale for the whole tensor. `dtype` counts only without a zero point.
value *emit_dequantize(patch *p, quantized x);
value *emit_quantize(patch *p, value *x, value *scale, value *zero, ingot_dtype dtype);

// Reads and drops the anchor's 'channels_last', so that another node can have its other attributes.
bool take_channels_last(patch *p);
// These move a picture's channels from its last axis to its second, and back.
value *emit_channels_first(patch *p, value *x);
value *emit_channels_last(patch *p, value *x);
