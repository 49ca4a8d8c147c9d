// What the runtime asks of a back end: kernels that turn a graph's nodes into steps.
#pragma once

#include "backends/layout.h"
#include "base/pool.h"
#include "passes/rewrite.h"

#define MAX_TACTICS 12
#define MAX_FORMS 4

typedef struct backend backend;
typedef struct kernel kernel;

// A back end's own description of a device begins with this.
typedef struct {
  const backend *backend;
  int threads;
  const char *processor, *isa;
  const char *key;  // Equal only where the same tuning records hold.
} device;

// One way to run a layer.
typedef struct {
  char name[40];
  int form;                 // Below MAX_FORMS. Tactics of one form share packed weights.
  int algorithm, knobs[3];  // The kernel's own.
} tactic;

// A node with what was settled for it once, whatever the shape.
typedef struct {
  const node *node;
  const device *device;
  const kernel *kernel;
  tactic tactic;
  const void *packed;
} layer;

// A layer bound to sizes and strides. Data pointers are set before each run, not yet at binding.
typedef struct {
  layer layer;
  tensor *in, *out;
  void *params;          // The kernel's own.
  size_t scratch_bytes;  // For each thread.
} step;

typedef struct {
  team *team;
  char *scratch;
  size_t scratch_stride;
} run_env;

static inline void *scratch_of(const run_env *env, int member) {
  return env->scratch + (size_t)member * env->scratch_stride;
}

// Only `name` and `run` are required.
struct kernel {
  const char *name;
  bool (*accepts)(const node *n);

  // Lists the tactics for a layer of these shapes, the cost model's choice first. Whichever is
  // taken must work for any other shape.
  int (*tactics)(const layer *l, const tensor *in, const tensor *out, tactic *list);

  uint32_t packed_inputs;  // Constants that are read by `pack`, and have no data afterwards.
  size_t (*packed_bytes)(const layer *l);
  // Fills zeroed memory. Layers are packed on several threads at once.
  ingot_status (*pack)(const layer *l, void *packed, block *spare);

  // Both arrays start out dense. The inputs have the strides that their producers left; the runtime
  // copies those that do not fit.
  void (*layouts)(const layer *l, const tensor *in, const tensor *out, layout *in_layouts,
                  layout *out_layouts);
  // Neither is called when all the outputs are empty.
  ingot_status (*bind)(step *s, arena *memory);
  ingot_status (*run)(const step *s, const run_env *env);
};

struct backend {
  const char *name;
  ingot_status (*open)(arena *memory, int threads, const device **opened);
  // Rewrites a simplified graph into what the kernels take.
  ingot_status (*lower)(graph *g, rule_tally **tallies);
  // Best first, ending with NULL. A node that none accepts gets its reference kernel.
  const kernel *const *kernels;
  // in[0] to out[0], between any strides. Its layer's node is only for messages.
  const kernel *copy;
};

extern const backend cpu_backend;
