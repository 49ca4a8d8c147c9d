#include "runtime/memory_plan.h"

#include <stddef.h>

typedef struct {
  tree_link *by_last_step;
  tree_link *by_gap;  // Those that have a gap below them.
  storage *top;
} live_buffers;

#define OWNER(link, field) ((storage *)((char *)(link)-offsetof(storage, field)))

static size_t end_of(const storage *s) {
  return s ? s->offset + (s->bytes + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE : 0;
}

// Makes them neighbours. NULL stands for the arena's start, or its end.
static void join(live_buffers *live, storage *below, storage *above) {
  if (below) below->above = above;
  if (!above) {
    live->top = below;
    return;
  }
  above->below = below;
  if (above->gap.key) tree_remove(&live->by_gap, &above->gap);
  above->gap.key = above->offset - end_of(below);
  if (above->gap.key) tree_add(&live->by_gap, &above->gap, above->gap.key, above->offset);
}

static void retire_before(live_buffers *live, int step) {
  for (tree_link *first; (first = tree_first_from(live->by_last_step, 0));) {
    storage *s = OWNER(first, life);
    if (s->last_step >= step) return;
    tree_remove(&live->by_last_step, first);
    if (s->gap.key) tree_remove(&live->by_gap, &s->gap);
    join(live, s->below, s->above);
  }
}

static void place(live_buffers *live, storage *s) {
  tree_link *gap = tree_first_from(live->by_gap, s->bytes);
  storage *above = gap ? OWNER(gap, gap) : NULL, *below = above ? above->below : live->top;
  s->offset = end_of(below);
  s->gap.key = 0;
  join(live, below, s);
  join(live, s, above);
  tree_add(&live->by_last_step, &s->life, (uint64_t)s->last_step, s->offset);
}

// Best fit, in order of first use.
size_t memory_plan(storage *first) {
  static const size_t too_large = (size_t)1 << 60;
  live_buffers live = {0};
  size_t total = 0;
  for (storage *s = first; s && total < too_large; s = s->next) {
    s->offset = 0;
    if (!s->bytes) continue;
    retire_before(&live, s->first_step);
    place(&live, s);
    if (end_of(s) > total) total = end_of(s);
  }
  return total;
}
