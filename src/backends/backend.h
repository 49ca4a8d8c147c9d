// What the runtime asks of a back end: kernels that turn a graph's nodes into steps.
#pragma once

#include "backends/accelerator.h"
#include "backends/layout.h"
#include "base/pool.h"
#include "passes/rewrite.h"

#define MAX_TACTICS 24
#define MAX_FORMS 4

typedef struct backend backend;
typedef struct kernel kernel;

// How a device holds and multiplies what the graph has as float32, but for the nodes that keep it.
// Integer layers are no matter of this: the graph itself has their codes.
typedef enum { FLOATS_FP32, FLOATS_TF32, FLOATS_FP16, FLOATS_BF16 } float_format;

static inline const char *float_format_name(float_format floats) {
  return (const char *[]){"fp32", "tf32", "fp16", "bf16"}[floats];
}

// A back end's own description of a device begins with this.
typedef struct device {
  const backend *backend;
  int threads;  // Of the host.
  const char *processor, *isa;
  const char *key;  // Equal only where the same tuning records hold.
  float_format floats;
  // The rest is only for a device with memory of its own, whose steps' tensors have addresses
  // there.
  accelerator *accelerator;
  const struct device *host;  // Runs what this one has no kernel for.

  atomic_int *compilations;  // Counts the kernels that no cache had.
} device;

// One way to run a layer.
typedef struct {
  char name[40];
  int form;                 // Below MAX_FORMS. Tactics of one form share packed weights.
  int algorithm, knobs[3];  // The kernel's own.
  bool uses_tensor_cores;
  bool is_spare;          // Not worth timing: only INGOT_TACTIC chooses it.
  const char *precision;  // In place of its kernel's.
} tactic;

// A node with what was settled for it once, whatever the shape.
typedef struct {
  const node *node;
  const device *device;
  const kernel *kernel;
  tactic tactic;
  const void *packed;
  driver_kernel *compiled;
} layer;

// A layer bound to sizes and strides. Data pointers are set before each run, not yet at binding.
typedef struct {
  layer layer;
  tensor *in, *out;
  void *params;          // The kernel's own.
  size_t scratch_bytes;  // For each thread. None on an accelerator.
  // On an accelerator, `bind` may leave a table in its arena. In a run, this is its device address.
  void *table;
  size_t table_bytes;
  int number;    // Above 0. A kernel reports a fault under it.
  int position;  // Among the steps of its segment.
  // On an accelerator, `bind` may set these: memory that `run` finds in env->workspace, whether
  // `improve` should be called, and what it would give if that is at hand already.
  size_t workspace_bytes;
  bool can_improve;
  void *improved;
} step;

// What a kernel on an accelerator leaves when it meets contents that it cannot take.
typedef enum { FAULT_INDEX = 1, FAULT_DIVISION = 2 } fault_kind;
typedef struct {
  int32_t step, kind;
  int64_t culprit;  // The index.
} device_fault;

typedef struct {
  team *team;
  char *scratch;
  size_t scratch_stride;
  device_queue *queue;
  void *fault;  // The address of a device_fault.
  // A device address, aligned to 256 bytes. All steps of a context share it. It is NULL if there
  // was no room, and steps must then do without.
  void *workspace;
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
  // Fills zeroed host memory, which an accelerator then gets a copy of. Layers are packed on
  // several threads at once.
  ingot_status (*pack)(const layer *l, void *packed, block *spare);

  // On an accelerator: sets l->compiled, for its tactic and the types that its operands' facts have
  // now. It serves every shape. Layers are compiled on several threads at once.
  ingot_status (*compile)(layer *l);
  // Whether this layer may report a fault, so that a run must look for one.
  bool (*may_fault)(const node *n);

  // Both arrays start out dense. The inputs have the strides that their producers left; the runtime
  // copies those that do not fit.
  void (*layouts)(const layer *l, const tensor *in, const tensor *out, layout *in_layouts,
                  layout *out_layouts);
  // Neither is called when all the outputs are empty.
  ingot_status (*bind)(step *s, arena *memory);
  // On an accelerator it may be recorded and replayed, so it only queues work on env->queue. But a
  // step's first run, and its first after `improve`, is never recorded.
  ingot_status (*run)(const step *s, const run_env *env);

  // Such as "int8" or "bf16", for reports. NULL if the types of its operands say it.
  const char *precision;

  // Builds a faster plan for a step whose shape recurs or was declared, on a background thread
  // while the step goes on running. `s` is a copy, whose data pointers tell only their alignment.
  // Its `improved` and `workspace_bytes` become the step's before a later run; a failure is logged,
  // and changes nothing. Every context asks for itself, so results are worth caching.
  ingot_status (*improve)(step *s);
  // Frees what `bind` and `improve` made outside the arena. No queued work uses it any more.
  void (*unbind)(step *s);
};

// Work that shows what a device can do at best: arithmetic in `precision`, or if that is NULL,
// passes over memory. The more `effort`, the longer it takes; 0 is a step that does nothing.
typedef struct {
  const char *precision;
  int64_t effort;
  void *memory;  // On the device. Its size is a power of two, and at least PROBE_BYTES.
  size_t bytes;
} peak_probe;

enum { PROBE_BYTES = 256 << 10 };

struct backend {
  const char *name;

  // Rewrites a simplified graph into what the kernels take.
  ingot_status (*lower)(const device *d, graph *g, rule_tally **tallies);
  // NULL sends the node to the host, and there to its reference kernel.
  const kernel *(*choose_kernel)(const node *n);
  // in[0] to out[0], between any strides. Its layer's node is only for messages.
  const kernel *copy;
  // Runs or queues a probe, and gives the operations or the bytes in it; 0 if the device has no
  // way to measure that precision.
  ingot_status (*probe)(const device *d, const peak_probe *p, const run_env *env, double *work);
  // Optional. A kernel that only some devices or precisions have, which then goes first.
  const kernel *(*choose_special_kernel)(const device *d, const node *n);
};

static inline const kernel *device_kernel_for(const device *d, const node *n) {
  const backend *b = d->backend;
  const kernel *k = b->choose_special_kernel ? b->choose_special_kernel(d, n) : NULL;
  return k ? k : b->choose_kernel(n);
}

// As `--device` takes it.
static inline const char *device_name(const device *d) {
  return d->accelerator ? accelerator_name(d->accelerator) : d->backend->name;
}

// The type that holds inner results and packed weights that the graph has as float32.
static inline ingot_dtype stored_floats(const device *d) {
  if (!d->accelerator || d->floats < FLOATS_FP16) return INGOT_FLOAT32;
  return d->floats == FLOATS_FP16 ? INGOT_FLOAT16 : INGOT_BFLOAT16;
}

static inline const device *host_of(const device *d) { return d->host ? d->host : d; }

// A `layouts` hook: the first input may have any strides, and the result takes its order.
static inline void layouts_like_input(const layer *l, const tensor *in, const tensor *out,
                                      layout *in_layouts, layout *out_layouts) {
  in_layouts[0] = out_layouts[0] = layout_like(in);
}

// Adds to a list of `count` tactics that is kept cheapest first. Equal costs keep their order.
static inline void insert_by_cost(tactic *list, double *costs, int count, tactic added,
                                  double cost) {
  int at = count;
  for (; at && costs[at - 1] > cost; at--) {
    costs[at] = costs[at - 1];
    list[at] = list[at - 1];
  }
  costs[at] = cost;
  list[at] = added;
}

// Of a list that ends with NULL; NULL if there is none.
static inline const kernel *first_accepting(const kernel *const *list, const node *n) {
  while (*list && !(*list)->accepts(n)) list++;
  return *list;
}

extern const backend cpu_backend, gpu_backend;

ingot_status cpu_open(arena *memory, int threads, float_format floats, const device **opened);
ingot_status gpu_open(arena *memory, accelerator *a, const device *host, float_format floats,
                      const device **opened);
