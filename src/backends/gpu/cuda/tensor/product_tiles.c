#include "backends/gpu/cuda/tensor/product_tiles.h"

#include <stdio.h>

#include "backends/gpu/cuda/tensor/hopper.h"

// Each timed tactic costs a compilation for every kind of layer.
enum { TIMED_TACTICS = 6 };

static const product_tile tiles[] = {
    {false, 128, 128, 256, 64, 3, 2, 1.15, 2, 4},
    {false, 128, 64, 128, 64, 3, 3, 1, 2, 2},
    {false, 64, 64, 128, 64, 4, 4, 0.8, 2, 2},
    {false, 128, 32, 128, 64, 3, 4, 0.7, 4, 1},
    {false, 32, 32, 128, 128, 5, 4, 0.4, 1, 1},
    {true, 128, 256, 256, HOPPER_SLICE_BYTES, 4, 1, 2},
    {true, 128, 128, 256, HOPPER_SLICE_BYTES, 3, 2, 1.8},
    {true, 128, 64, 256, HOPPER_SLICE_BYTES, 3, 3, 1.4},
    {true, 128, 32, 256, HOPPER_SLICE_BYTES, 3, 3, 0.9},
    // These leave room for the next kernel to start beside them.
    {true, 64, 64, 128, HOPPER_SLICE_BYTES, 6, 4, 1},
    {true, 64, 32, 128, HOPPER_SLICE_BYTES, 8, 4, 0.6},
};

const product_tile *tile_of(const tactic *t) { return &tiles[t->knobs[TILE]]; }

static int64_t unit_count(const layer *l) {
  return accelerator_facts(l->device->accelerator)->compute_units;
}

// Before 8.0 copies block, so only other groups can hide them, and those need the memory.
int stage_count(const layer *l, const product_tile *t) {
  return accelerator_facts(l->device->accelerator)->compute_capability < 80 ? 2 : t->stages;
}

// As the kernels lay it out. A shallow product asks for fewer stages, so more groups fit.
static size_t shared_bytes_of(const layer *l, const product_tile *t, int64_t slices) {
  const int64_t pitch = t->slice_bytes + (t->is_hopper ? 0 : 16);
  const int64_t stages = min_i64(stage_count(l, t), slices) * (t->rows + t->columns) * pitch;
  const int64_t sums = (int64_t)sizeof(float) * warps_deep(t) * t->rows * (t->columns + 8);
  const int64_t barriers = t->is_hopper ? 8 * t->stages + HOPPER_ALIGNMENT : 0;
  return 3 * sizeof(float) * (size_t)t->columns + (size_t)(barriers + max_i64(stages, sums));
}

product_grid grid_of(const layer *l, const tactic *choice, const tensor *out) {
  enum { FEWEST_SLICES = 2 };
  const product_tile *t = tile_of(choice);
  const weight_shape w = product_shape(l->node);
  const int64_t size = (int64_t)ingot_dtype_size(product_weight_dtype(l));
  const int64_t slices = ceil_div(w.taps * w.channels * size, t->slice_bytes);
  product_grid g = {t, tensor_count(out) / (w.groups * w.columns), .splits = 1};
  g.row_tiles = ceil_div(g.rows, t->rows);
  g.column_tiles = ceil_div(w.columns, t->columns);
  g.groups = w.groups * g.row_tiles * g.column_tiles;
  while (choice->knobs[SPLITS_DEPTH] && g.splits < LARGEST_CLUSTER &&
         4 * g.groups <= 3 * unit_count(l) && slices >= 2L * FEWEST_SLICES * g.splits) {
    g.splits *= 2;
    g.groups *= 2;
  }
  g.slices_each = (int)ceil_div(slices, g.splits);
  g.shared_bytes = shared_bytes_of(l, t, g.slices_each);
  return g;
}

// A group's start and ending count as so many bytes of depth; they cost most where nothing runs
// beside them.
static double cost_of(const layer *l, product_grid g) {
  const product_tile *t = g.tile;
  const int overhead = t->resident == 1 ? 768 : g.splits > 1 ? 512 : 256;
  return (double)round_up(g.groups, unit_count(l)) * t->rows * t->columns *
         (g.slices_each * t->slice_bytes + overhead) / t->efficiency;
}

int own_product_tactics(const layer *l, const tensor *out, tactic *list) {
  const char *precision = product_precision(l->device, l->node);
  const size_t room = accelerator_facts(l->device->accelerator)->largest_shared_bytes;
  double costs[MAX_OWN_TACTICS];
  int count = 0;
  for (int i = 0; i < (int)COUNT_OF(tiles); i++) {
    const product_tile *t = &tiles[i];
    if ((t->is_hopper && !has_hopper_products(l->device, precision)) ||
        shared_bytes_of(l, t, t->stages) > room)
      continue;
    const bool may_split = t->is_hopper && t->resident > 1;
    for (int splits = 0; splits <= may_split; splits++) {
      tactic choice = {.knobs = {[TILE] = i, [SPLITS_DEPTH] = splits},
                       .uses_tensor_cores = has_warp_products(l->device, precision),
                       .precision = precision};
      const product_grid g = grid_of(l, &choice, out);
      if (splits && g.splits == 1) continue;
      snprintf(choice.name, sizeof choice.name, "%s%s-%dx%d", t->is_hopper ? "hopper" : "warps",
               splits ? "-split" : "", t->rows, t->columns);
      insert_by_cost(list, costs, count++, choice, cost_of(l, g));
    }
  }
  // The best of the other kernel's is timed too, in case the estimates are far off.
  bool has_warps = false;
  for (int i = 0; i < count; i++) {
    const bool is_warps = !tile_of(&list[i])->is_hopper;
    list[i].is_spare = i >= TIMED_TACTICS && (has_warps || !is_warps);
    has_warps |= is_warps;
  }
  return count;
}
