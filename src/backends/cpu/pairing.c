#include "backends/cpu/pairing.h"

#include <math.h>

#include "backends/cpu/panels.h"

static int64_t record_floats(const product_plan *p) {
  return ceil_div(p->size.taps, p->block_taps) * ceil_div(p->size.k, p->block_k) *
         ceil_div(p->size.n, MAX_TILE_COLUMNS) * (int64_t)(sizeof(paired_panel) / sizeof(float));
}

int64_t pairing_floats(const layer *l, const product_size *size) {
  if (l->tactic.form != FORM_PAIRED) return 0;
  const product_plan blocks = product_blocks_for(l, size);
  return record_floats(&blocks) + round_up(size->taps * size->k, MAX_LANES);
}

pairing pairing_at(const product_plan *p, const float *room, block_start at) {
  const int64_t slice =
      at.tap / p->block_taps * ceil_div(p->size.k, p->block_k) + at.k / p->block_k;
  return (pairing){(const paired_panel *)room + slice * ceil_div(p->size.n, MAX_TILE_COLUMNS) +
                       at.column / MAX_TILE_COLUMNS,
                   room + record_floats(p) + at.tap * p->size.k + at.k};
}

// Turns the sizes of B's rows into powers of two that make them alike. Their signs are scattered,
// or after a ReLU all the terms a0 a1 would be positive, and their sum large.
static void choose_factors(float *sizes, int64_t depth) {
  float largest = 0;
  for (int64_t k = 0; k < depth; k++) largest = fmaxf(largest, sizes[k]);
  for (int64_t k = 0; k < depth; k++) {
    float factor = sizes[k] * LARGEST_ROW_FACTOR > largest
                       ? ldexpf(1, ilogbf(largest / sizes[k]))
                       : LARGEST_ROW_FACTOR * (sizes[k] > 0 ? 1.0F : 2.0F);
    sizes[k] = k % 4 == 0 && (uint32_t)(k / 4) * 2654435769U >> 31 ? -factor : factor;
  }
}

void pairing_pack(const layer *l, const product_size *size, float *weights, float *room) {
  if (l->tactic.form != FORM_PAIRED) return;
  const microkernels *mk = microkernels_of(l);
  const product_plan p = product_blocks_for(l, size);
  const int64_t depth = size->taps * size->k, columns = padded_columns(mk, size->n);
  float *factors = room + record_floats(&p);
  for (int64_t column = 0; column < columns; column += mk->nr)
    mk->paired->weigh_panel(weights + column * depth, depth, min_i64(mk->nr, columns - column),
                            factors);
  choose_factors(factors, depth);
  paired_panel *record = (paired_panel *)room;
  for (int64_t tap = 0; tap < size->taps; tap += p.block_taps) {
    for (int64_t k = 0; k < size->k; k += p.block_k) {
      const int64_t first = tap * size->k + k, count = min_i64(p.block_taps, size->taps - tap) *
                                                       min_i64(p.block_k, size->k - k);
      for (int64_t column = 0; column < columns; column += mk->nr) {
        const int64_t width = min_i64(mk->nr, columns - column);
        mk->paired->pair_panel(weights + column * depth + first * width, count, width,
                               factors + first, record++);
      }
    }
  }
  // An input whose weights are all zero is left out, however large it is.
  for (int64_t k = 0; k < depth; k++)
    factors[k] = fabsf(factors[k]) > LARGEST_ROW_FACTOR ? 0 : 1 / factors[k];
}
