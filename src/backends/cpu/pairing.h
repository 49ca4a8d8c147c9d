// Makes packed weights fit for paired products, which microkernels.h explains.
#pragma once

#include "backends/cpu/product.h"

// What a paired product needs beside its panels.
typedef struct {
  const paired_panel *panels;  // They lie as [block of the depth][panel].
  const float *factors;        // For A, along the depth: they undo those of B's rows.
} pairing;

// The room for that, in floats: whole cache lines, and 0 unless the layer's tactic pairs.
int64_t pairing_floats(const layer *l, const product_size *size);
// Rewrites `weights` and fills `room`, if the layer's tactic pairs.
void pairing_pack(const layer *l, const product_size *size, float *weights, float *room);
// From this block on.
pairing pairing_at(const product_plan *p, const float *room, block_start at);
