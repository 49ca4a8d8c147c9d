// Packs the right-hand matrix of a product as the GEMM microkernel reads it.
#pragma once

#include "backends/cpu/cpu.h"

// Element (tap, k, column) is data[tap * tap_stride + k * k_stride + column * column_stride].
typedef struct {
  const float *data;
  int64_t taps, k, columns;
  int64_t tap_stride, k_stride, column_stride;
} matrix_source;

static inline int64_t padded_columns(const microkernels *mk, int64_t columns) {
  return round_up(columns, mk->lanes);
}

// Writes taps * k * padded_columns() floats.
void pack_panels(const microkernels *mk, const matrix_source *from, float *to);
// The same for the next part of a stream: a dense matrix, whose outermost axis is columns or, with
// one tap, k. Its `data` is ignored.
ingot_status pack_stream(const microkernels *mk, constant_stream *stream, matrix_source from,
                         float *to);
// Writes `groups` biases of padded_columns() floats each into zeroed memory, if the layer has a
// bias.
ingot_status pack_bias(const layer *l, int64_t groups, int64_t columns, block *spare, float *to);
