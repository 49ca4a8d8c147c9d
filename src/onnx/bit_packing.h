// In a file, elements of under 8 bits lie end to end from the lowest bit up. In memory each has a
// byte.
#pragma once

#include "graph/tensor.h"

static inline bool is_bit_packed(ingot_dtype dtype) { return dtype_bits(dtype) < 8; }

static inline size_t bytes_in_file(const tensor *t) {
  return (size_t)ceil_div(tensor_count(t) * dtype_bits(t->dtype), 8);
}

static inline void unpack_bits(const uint8_t *packed, const tensor *t) {
  int bits = dtype_bits(t->dtype);
  for (int64_t i = 0, count = tensor_count(t); i < count; i++) {
    int64_t at = i * bits;
    unsigned window = packed[at / 8] | (at % 8 + bits > 8 ? packed[at / 8 + 1] << 8 : 0);
    ((uint8_t *)t->data)[i] = (uint8_t)(window >> at % 8 & ((1U << bits) - 1));
  }
}

// `packed` starts out zeroed.
static inline void pack_bits(const tensor *t, uint8_t *packed) {
  int bits = dtype_bits(t->dtype);
  for (int64_t i = 0, count = tensor_count(t); i < count; i++) {
    int64_t at = i * bits;
    unsigned window = (((const uint8_t *)t->data)[i] & ((1U << bits) - 1)) << at % 8;
    packed[at / 8] |= (uint8_t)window;
    if (window >> 8) packed[at / 8 + 1] |= (uint8_t)(window >> 8);
  }
}
