// A lowered graph as a list of layers with their kernels and weights. It is shared by contexts, and
// does not change once it is packed.
#pragma once

#include "backends/backend.h"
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
} segment;

typedef struct {
  int producer;      // Its layer's index, or -1.
  int last_segment;  // The last one that reads it.
  int result;        // Its number among the outputs of dynamic layers, or -1.
} value_info;

struct program {
  graph *graph;
  const device *device;
  program_layer *layers;
  segment *segments;
  value_info *values;  // By the value's id.
  program *bodies;     // Those of its Ifs and Loops.
  int layer_count, segment_count, max_operands, result_count, body_count;
  bool is_body;
  arena weights;
  size_t constant_bytes;
};

extern const kernel reference_kernel;

// Chooses kernels and lists their tactics. Unless `optimized`, every node gets its reference
// kernel.
ingot_status program_create(program *p, graph *g, const device *d, bool optimized);
void program_free(program *p);
// Packs the weights of these layers into `memory`, each for the tactic that it has.
ingot_status pack_layers(layer *const *layers, size_t count, arena *memory, const progress *report);
ingot_status program_pack(program *p, const progress *report);
// Bodies are not tuned, so they are packed before the tuner runs the program.
ingot_status program_pack_bodies(program *p, const progress *report);

// The layer that produces `v`, or NULL.
static inline const program_layer *program_producer(const program *p, const value *v) {
  int index = p->values[v->id].producer;
  return index < 0 ? NULL : &p->layers[index];
}

// The first segment that knows the value's shape.
static inline int program_segment_of(const program *p, const value *v) {
  return v->producer ? program_producer(p, v)->segment + (p->values[v->id].result >= 0) : 0;
}
