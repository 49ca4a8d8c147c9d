// The shapes that Ingot's own product kernels come in, and what each costs.
#pragma once

#include "backends/gpu/cuda/tensor/own_products.h"

typedef struct {
  bool is_hopper;
  int rows, columns, threads, slice_bytes, stages;
  int resident;                  // So many groups are to share a multiprocessor's registers.
  double efficiency;             // An estimate, from the loads for each multiplication.
  int warps_down, warps_across;  // Any more warps share out the depth.
} product_tile;

// How a layer of some size is cut up.
typedef struct {
  const product_tile *tile;
  int64_t rows, row_tiles, column_tiles, groups;
  int splits, slices_each;
  size_t shared_bytes;
} product_grid;

const product_tile *tile_of(const tactic *t);
int stage_count(const layer *l, const product_tile *t);
static inline int warps_deep(const product_tile *t) {
  return t->is_hopper ? 1 : t->threads / WARP / t->warps_down / t->warps_across;
}
product_grid grid_of(const layer *l, const tactic *t, const tensor *out);
