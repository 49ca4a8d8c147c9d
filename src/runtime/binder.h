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
  storage *first_storage[2], **next_storage[2];  // On the host, and on the accelerator.
  map crossed;         // From a value to its placement on the side where it was not made.
  map join_starts;     // From a Concat's result to where each of its inputs begins.
  bool *output_taken;  // Whether a value already lies in that graph output's buffer.
} binder;

static inline placement *placement_of(const binder *b, const value *v) {
  return &b->plan->values[v->id];
}

ingot_status bind_segment(plan *p, int index);

// Keeps the memory of this segment's own from being used again before that step.
void keep_alive(const binder *b, const placement *at, int until_step);
// Adds a step over the inputs and outputs in `places`, unless all the outputs are empty.
ingot_status add_step(binder *b, step_kind kind, const layer *l, const placement *places,
                      int in_count, int out_count);
// Between any strides, and between the host and the accelerator.
ingot_status add_copy(binder *b, const node *n, const placement *from, const placement *to);
// Points `at` to a copy that fits the layout, unless it fits already.
ingot_status conform(binder *b, const node *n, const layout *l, placement *at);
// Where `reader` finds `v` on that side. A value crosses at most once in a segment.
ingot_status place_operand(binder *b, const node *reader, const value *v, bool on_device,
                           placement *at);

// New memory in the segment's arena, for a tensor whose shape and side are set.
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

static inline bool has_elements(const tensor *tensors, int count) {
  for (int i = 0; i < count; i++)
    if (tensors[i].dtype && tensor_count(&tensors[i])) return true;
  return false;
}
