// A program bound to the shapes of its inputs: a flat list of steps for each segment.
#pragma once

#include "runtime/memory_plan.h"
#include "runtime/program.h"

// Where a value lies. With no storage, tensor.data is its address for good.
typedef struct placement {
  tensor tensor;
  storage *storage;
  int64_t offset;        // In bytes from the storage's start.
  const void *contents;  // Dense, if they are known at binding.
  bool placed, on_device;
  const struct placement *on_host;  // A copy, if it is on the accelerator and is captured.
} placement;

// A step's data pointer, to be set before each run.
typedef struct pointer_fixup {
  void **pointer;
  const storage *storage;
  int64_t offset;
  struct pointer_fixup *next;
} pointer_fixup;

typedef enum {
  STEP_ON_HOST,
  STEP_DYNAMIC,
  STEP_LAUNCH,
  STEP_UPLOAD,  // These two copy in[0] to out[0], which lie alike and have no gaps.
  STEP_DOWNLOAD,
  STEP_KINDS,
} step_kind;

typedef struct step_link {
  step step;
  int layer_index;  // -1 for the copy of an output.
  step_kind kind;
  int operand_count;
  bool touches_ends;  // Whether an operand lies in an input's or an output's buffer.
  bool is_copy;       // Binding added it; it is not its layer's own work.
  size_t staging_offset;
  driver_recording *recording;  // If there is one, of the steps from this up to the one below.
  struct step_link *after_recording;
  struct step_link *next;
} step_link;

typedef struct {
  bool is_rehearsed;  // The steps have run one by one, as they are now.
  bool is_recorded, ends_move;
  int failures;
  void **pointers;  // By slot: the device's own, as they were recorded.
} replay_state;

typedef struct {
  arena memory;
  bool is_bound, has_run;
  step_link *steps;
  pointer_fixup *fixups;
  size_t arena_bytes, scratch_bytes, device_arena_bytes, staging_bytes;
  buffer table;        // What binding worked out for the accelerator...
  block device_table;  // ...and its copy there, which the first run makes.
  int step_counts[STEP_KINDS];
  size_t workspace_bytes;     // It follows the arena on the accelerator.
  int improvable_count;       // Steps that have yet to get their faster plans...
  struct improver *improver;  // ...and the work on those.
  replay_state replay;
  bool may_fault;
  double flops;
  outlay computed;  // While binding this segment and those before it.
  void *captured;   // The contents of the segment's captures that it was bound for, end to end...
  void *current;    // ...and room for those of this run.
  size_t captured_bytes;
} bound_segment;

typedef struct {
  const program *program;
  arena memory;
  placement *values;  // By the value's id.
  bound_segment *segments;
  const bool *ends_on_device;  // By the slot of an input or an output; NULL if none is.
  double input_bytes;
} plan;

static inline size_t workspace_offset(const bound_segment *s) {
  return (s->device_arena_bytes + 255) / 256 * 256;
}

// A workspace's base pointers: the inputs, the outputs, the outputs of dynamic layers, then for
// each segment an arena on the host, one on the accelerator, and its table there.
static inline int output_slot(const program *p, int index) { return p->graph->input_count + index; }
static inline int result_slot(const program *p, int result) {
  return output_slot(p, p->graph->sink->in_count) + result;
}
static inline int arena_slot(const program *p, int segment_index, bool on_device) {
  return result_slot(p, p->result_count) + 3 * segment_index + on_device;
}
static inline int table_slot(const program *p, int segment_index) {
  return arena_slot(p, segment_index, true) + 1;
}
static inline bool plan_end_on_device(const plan *p, int slot) {
  return p->ends_on_device && p->ends_on_device[slot];
}

// Nothing is bound yet. inputs[] gives the types and shapes. `ends_on_device` must outlive the
// plan.
ingot_status plan_create(const program *p, const tensor *inputs, const bool *ends_on_device,
                         plan **created);
void plan_free(plan *p);
bool plan_matches(const plan *p, const tensor *inputs);
// Binds a segment, unless it is bound for the contents that its captures have now and the shapes of
// its arrivals, which are among `results`. The earlier ones must have run. Both arrays may be NULL
// for a first segment without captures.
ingot_status plan_bind(plan *p, int segment_index, char *const *bases, const tensor *results);
// The type and shape of a graph output whose segment is bound.
const tensor *plan_output(const plan *p, int index);
