// Convolutions and matrix products in Ingot's own two kernels, one for Hopper and one for any card.
#pragma once

#include "backends/gpu/cuda/tensor/product_weights.h"

// A tactic's knobs. A library's tactic has the first two as well, for until its plan is ready.
enum { TILE, SPLITS_DEPTH, CANDIDATE };
enum { MAX_OWN_TACTICS = 16 };

// The cost model's choice first.
int own_product_tactics(const layer *l, const tensor *out, tactic *list);
ingot_status own_product_compile(layer *l);
ingot_status own_product_bind(step *s, arena *memory);
ingot_status own_product_run(const step *s, const run_env *env);

static inline int column_axis(const node *n, const tensor *t) {
  return is_convolution(n) ? 1 : t->rank - 1;
}
// With three axes. A matrix product's rows lie along the second.
window product_window(const step *s);
