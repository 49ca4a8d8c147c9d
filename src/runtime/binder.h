// What the parts of binding share.
#pragma once

#include "runtime/plan.h"

typedef struct {
  plan *plan;
  int index;
  bound_segment *segment;
  arena *memory;
  int step_count, layer_index;
  step_link **next_step;
  storage *first_storage, **next_storage;
  bool *output_taken;  // Whether a value already lies in that graph output's buffer.
} binder;

static inline placement *placement_of(const binder *b, const value *v) {
  return &b->plan->values[v->id];
}

ingot_status bind_segment(plan *p, int index);

// New memory in the segment's arena, for a tensor whose shape is set.
ingot_status place_fresh(binder *b, const layout *l, placement *at);
// Decides where a layer writes `v`: inside the Concat or the graph output that it ends up in if the
// layout allows, which saves a copy, or else in new memory.
ingot_status place_result(binder *b, const value *v, const layout *l);
ingot_status place_in_output(binder *b, int index, placement *at);
// The part of a placed Concat result that its input `input` fills, which begins at `start`.
placement joined_part(const binder *b, const node *join, int input, int64_t start);
int join_axis(const binder *b, const node *join);
// The layout for a Concat's result when the first of its inputs to be placed prefers `preferred`.
layout join_layout(const node *join, const layout *preferred);
bool same_place(const placement *a, const placement *b);
