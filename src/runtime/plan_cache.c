#include "runtime/plan_cache.h"

#include <string.h>

// Past this, older plans go; they can hold tensors that were computed from shapes.
static const size_t max_plan_bytes = (size_t)64 << 20;

static plan *bring_to_front(plan_cache *c, int index) {
  plan *chosen = c->plans[index];
  memmove(&c->plans[1], &c->plans[0], (size_t)index * sizeof(plan *));
  return c->plans[0] = chosen;
}

plan *plan_cache_find(plan_cache *c, const tensor *inputs) {
  for (int i = 0; i < c->count; i++)
    if (plan_matches(c->plans[i], inputs)) return bring_to_front(c, i);
  return NULL;
}

ingot_status plan_cache_add(plan_cache *c, const program *p, const tensor *inputs,
                            const bool *ends_on_device, plan **added) {
  while (c->count == MAX_PLANS || plan_cache_bytes(c) > max_plan_bytes)
    plan_free(c->plans[--c->count]);
  PASS(plan_create(p, inputs, ends_on_device, &c->plans[c->count]));
  *added = bring_to_front(c, c->count++);
  return INGOT_OK;
}

size_t plan_cache_bytes(const plan_cache *c) {
  size_t bytes = 0;
  for (int i = 0; i < c->count; i++) {
    const plan *p = c->plans[i];
    bytes += p->memory.bytes;
    for (int j = 0; j < p->program->segment_count; j++)
      bytes += p->segments[j].memory.bytes + p->segments[j].table.capacity;
  }
  return bytes;
}

void plan_cache_free(plan_cache *c) {
  while (c->count) plan_free(c->plans[--c->count]);
}
