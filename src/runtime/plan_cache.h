// The plans for the shapes that came last.
#pragma once

#include "runtime/plan.h"

enum { MAX_PLANS = 32 };

// A zeroed struct is empty.
typedef struct {
  plan *plans[MAX_PLANS];  // The most recently used first.
  int count;
} plan_cache;

// NULL if there is none for these shapes.
plan *plan_cache_find(plan_cache *c, const tensor *inputs);
ingot_status plan_cache_add(plan_cache *c, const program *p, const tensor *inputs,
                            const bool *ends_on_device, plan **added);
size_t plan_cache_bytes(const plan_cache *c);
void plan_cache_free(plan_cache *c);
