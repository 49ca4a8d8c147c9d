// A lowered graph as a list of layers with their kernels and weights. It is shared by contexts, and
// does not change once it is packed.
#pragma once

#include "backends/backend.h"
#include "runtime/device_memory.h"
#include "runtime/options.h"

typedef enum {
  ROLE_KERNEL,
  ROLE_VIEW,     // Its outputs are its input's memory under other strides.
  ROLE_JOIN,     // Its inputs are written straight into its output where they can be.
  ROLE_HOST,     // It depends only on shapes, so it is computed when they are bound.
  ROLE_DYNAMIC,  // Its outputs have sizes only once it has run, so a later segment reads them.
} layer_role;

typedef struct program program;

typedef struct {
  layer layer;
  layer_role role;
  int segment;
  const char *signature;  // Equal for layers that tune alike; NULL if there is nothing to tune.
  tactic *tactics;
  int tactic_count;
  const char *fallback;  // Why it runs on the host of an accelerator, unless that is its place.
  int first_result, first_body;  // Of a dynamic layer, in its program's numbering.
} program_layer;

typedef struct capture {
  const value *value;
  struct capture *next;
} capture;

// Layers whose shapes are known before any of them runs. Most models are one segment.
typedef struct {
  int first_layer, end_layer;
  capture *captures;  // Values of earlier segments, or inputs, whose contents settle those shapes.
  capture *arrivals;  // The outputs of the dynamic layers of the segment before.
  int *outputs, output_count;  // Those of the graph whose shapes it is the first to know.
} segment;

typedef struct {
  int producer;      // Its layer's index, or -1.
  int last_segment;  // The last one that reads it.
  int result;        // Its number among the outputs of dynamic layers, or -1.
  bool is_captured, is_read_on_device;
  const void *address;  // Of a constant's copy on the accelerator.
} value_info;

// What a program shares with its bodies.
typedef struct {
  memory_budget budget;
  device_weights weights;
  layer copy;  // Between strides, on the program's device.
  int layer_count;
  bool optimized, forbids_fallback;
  outlay spent;  // On weights, and on all else that is known to be computed before a run.
} program_family;

struct program {
  graph *graph;
  const device *device;
  program_family *family;
  program_layer *layers;
  segment *segments;
  value_info *values;  // By the value's id.
  program *bodies;     // Those of its Ifs and Loops.
  int layer_count, segment_count, max_operands, result_count, body_count;
  int first_number;  // Of its layers, in a numbering of the whole family's.
  bool is_body;
  arena weights;
  size_t constant_bytes;
};

extern const kernel reference_kernel;

// Chooses devices and kernels, and lists tactics. Unless the family is `optimized`, every node gets
// its reference kernel.
ingot_status program_create(program *p, graph *g, program_family *family);
void program_free(program *p);
// Gives each layer, whose role is set, its device and kernel. `marks` is mark_known_values()'s.
ingot_status program_assign_devices(program *p, uint8_t *marks);
// Gives the device's stored_floats() to the float32 values that only the accelerator writes and
// reads.
ingot_status program_store_halves(program *p);

// Compiles these layers and packs their weights, each for the tactic that it has, into `memory` or
// `on_device`.
ingot_status pack_layers(layer *const *layers, size_t count, arena *memory,
                         device_weights *on_device, const progress *report);
// The same, with no packing.
ingot_status compile_layers(layer *const *layers, size_t count, const progress *report);
// Readies all that is not tuned, so that the tuner can run the program: bodies, and constants.
ingot_status program_pack_untuned(program *p, const progress *report);
ingot_status program_pack(program *p, const progress *report);

// Such as "fp16" or "int8": that of the operands of its arithmetic. NULL if it does none.
const char *layer_precision(const program_layer *l);

static inline bool runs_on_accelerator(const program_layer *l) {
  return l->layer.device->accelerator;
}

// Off the accelerator, or on the CPU to its reference kernel.
static inline bool layer_falls_back(const program *p, const program_layer *l) {
  bool is_plain = l->role == ROLE_DYNAMIC
                      ? !l->layer.node->body_count
                      : l->role == ROLE_KERNEL && l->layer.kernel == &reference_kernel;
  bool has_better = !(l->layer.node->op->traits & OP_CUSTOM);
  return l->fallback || (is_plain && has_better && !p->device->accelerator);
}

// The layer that produces `v`, or NULL.
static inline const program_layer *program_producer(const program *p, const value *v) {
  int index = p->values[v->id].producer;
  return index < 0 ? NULL : &p->layers[index];
}

// The first segment that knows the value's shape.
static inline int program_segment_of(const program *p, const value *v) {
  return v->producer ? program_producer(p, v)->segment + (p->values[v->id].result >= 0) : 0;
}
