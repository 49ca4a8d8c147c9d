// A program bound to the shapes of its inputs: a flat list of steps for each segment.
#pragma once

#include "runtime/memory_plan.h"
#include "runtime/program.h"

// Where a value lies. With no storage, tensor.data is its address for good.
typedef struct {
  tensor tensor;
  storage *storage;
  int64_t offset;        // In bytes from the storage's start.
  const void *contents;  // Dense, if they are known at binding.
  bool placed;
} placement;

// A step's data pointer, to be set before each run.
typedef struct pointer_fixup {
  void **pointer;
  const storage *storage;
  int64_t offset;
  struct pointer_fixup *next;
} pointer_fixup;

typedef struct step_link {
  step step;
  int layer_index;  // -1 for the copy of an output.
  bool is_dynamic;
  struct step_link *next;
} step_link;

typedef struct {
  arena memory;
  bool is_bound;
  step_link *steps;
  pointer_fixup *fixups;
  size_t arena_bytes, scratch_bytes;
  double flops;
  void *captured;  // The contents of the segment's captures that it was bound for, end to end...
  void *current;   // ...and room for those of this run.
  size_t captured_bytes;
} bound_segment;

typedef struct {
  const program *program;
  arena memory;
  placement *values;  // By the value's id.
  bound_segment *segments;
} plan;

// A workspace's base pointers: the inputs, the outputs, the outputs of dynamic layers, then an
// arena for each segment.
static inline int output_slot(const program *p, int index) { return p->graph->input_count + index; }
static inline int result_slot(const program *p, int result) {
  return output_slot(p, p->graph->sink->in_count) + result;
}
static inline int arena_slot(const program *p, int segment_index) {
  return result_slot(p, p->result_count) + segment_index;
}

// Nothing is bound yet. inputs[] gives the types and shapes.
ingot_status plan_create(const program *p, const tensor *inputs, plan **created);
void plan_free(plan *p);
bool plan_matches(const plan *p, const tensor *inputs);
// Binds a segment, unless it is bound for the contents that its captures have now and the shapes of
// its arrivals, which are among `results`. The earlier ones must have run. Both arrays may be NULL
// for a first segment without captures.
ingot_status plan_bind(plan *p, int segment_index, char *const *bases, const tensor *results);
// The type and shape of a graph output whose segment is bound.
const tensor *plan_output(const plan *p, int index);
