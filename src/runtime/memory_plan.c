#include "runtime/memory_plan.h"

#include "base/numbers.h"

static size_t end_of(const storage *s) {
  return s->offset + (s->bytes + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;
}

// Best fit in order of first use: the time is linear in the buffers for a given number alive.
size_t memory_plan(storage *first) {
  static const size_t too_large = (size_t)1 << 60;
  storage *live = NULL;  // By offset.
  size_t total = 0;
  for (storage *s = first; s && total < too_large; s = s->next) {
    storage **best = NULL, **link = &live;
    size_t gap_start = 0, best_gap = SIZE_MAX;
    while (*link) {
      if ((*link)->last_step < s->first_step) {
        *link = (*link)->next_live;
        continue;
      }
      size_t gap = (*link)->offset - gap_start;
      if (gap >= s->bytes && gap < best_gap) {
        best = link;
        best_gap = gap;
        s->offset = gap_start;
      }
      gap_start = end_of(*link);
      link = &(*link)->next_live;
    }
    if (!best) {
      best = link;
      s->offset = gap_start;
    }
    s->next_live = *best;
    *best = s;
    if (end_of(s) > total) total = end_of(s);
  }
  return total;
}
