// What the host does for kernels that use hopper.gpu.
#pragma once

#include "backends/gpu/cuda/api.h"
#include "backends/gpu/cuda/tensor/tensor_cores.h"

enum { HOPPER_SLICE_BYTES = 128, HOPPER_ALIGNMENT = 1024, LARGEST_CLUSTER = 8 };

// Whether kernels are compiled with Hopper's own instructions. Later cards lack them, and they take
// no float32 that has not been rounded.
bool has_hopper_products(const device *d, const char *precision);
// Defines START_PRODUCT, for 64 rows and so many columns.
void source_hopper_product(buffer *code, const char *precision, int columns);

// Its address and pitch are multiples of 16 bytes.
typedef struct {
  const void *address;
  int64_t rows, bytes, pitch_bytes;
} byte_matrix;

// For bulk copies of a slice of so many rows.
ingot_status map_matrix(accelerator *a, byte_matrix m, int tile_rows, cu_tensor_map *made);
