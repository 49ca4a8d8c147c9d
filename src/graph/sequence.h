// Lists of tensors. One never changes once it is made, so values share them freely. An optional is
// NULL without a value; with one it is that sequence, or a sequence of its one tensor.
#pragma once

#include "base/arena.h"
#include "graph/tensor.h"

typedef struct {
  int64_t count;
  tensor *items;             // Dense.
  struct item_store *store;  // NULL unless `items` has room to grow.
} sequence;

// NULL only for an optional without a value.
static inline const sequence *sequence_in(const tensor *container) {
  static const sequence empty;
  const sequence *s = *(const sequence *const *)container->data;
  return s || container->dtype & OPTIONAL_OF ? s : &empty;
}

// With items that are still to be set. NULL when memory runs out.
sequence *sequence_create(arena *heap, int64_t count);
// `s` with one more item, still to be set, at `place`. Appending takes constant time on average.
sequence *sequence_widen(arena *heap, const sequence *s, int64_t place);
// Sets an item to a dense copy of `t`.
ingot_status sequence_set(arena *heap, sequence *s, int64_t place, const tensor *t);
