// Where an operator's `evaluate` hook puts outputs whose sizes it learns only as it computes them.
#pragma once

#include "base/arena.h"
#include "graph/tensor.h"

typedef struct {
  tensor *out;    // Each has its dtype; an absent one has none.
  block *blocks;  // One for each output, kept from run to run.
  block *scratch;
  arena *heap;  // For strings and sequences. It is emptied when the next run begins.
} result_set;

// Makes out[index] a dense tensor of that shape, with arbitrary contents. An output may instead be
// pointed at a sequence's item.
ingot_status result_create(result_set *r, int index, int rank, const int64_t *shape);
// Working memory with arbitrary contents, valid until the next call.
ingot_status results_scratch(result_set *r, size_t count, size_t size, void **memory);
