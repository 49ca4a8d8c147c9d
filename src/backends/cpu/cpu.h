// What the CPU's kernels share.
#pragma once

#include "backends/backend.h"
#include "backends/cpu/processor.h"

typedef struct {
  device device;
  processor processor;
} cpu_device;

extern const kernel conv_kernel, depthwise_kernel, banded_kernel, matmul_kernel,
    batched_matmul_kernel, attention_kernel, pool_kernel, global_pool_kernel, resize_kernel,
    interpolate_kernel, overlap_kernel, roi_align_kernel, grid_sample_kernel, sum_kernel,
    pad_kernel, scatter_kernel, softmax_kernel, layer_norm_kernel, elementwise_kernel,
    formula_kernel, half_cast_kernel, recurrent_kernel, copy_kernel, custom_kernel, callback_kernel;
extern const kernel integer_conv_kernel, integer_matmul_kernel, bfloat_conv_kernel,
    bfloat_matmul_kernel, recode_kernel, lookup_kernel, bfloat_cast_kernel, quantize_rows_kernel,
    dynamic_quantize_kernel, code_pool_kernel, code_global_pool_kernel;

bool banding_pays(const device *d, const node *first, const node *second);
ingot_status cpu_probe(const device *d, const peak_probe *p, const run_env *env, double *work);

static inline const processor *processor_of(const layer *l) {
  return &((const cpu_device *)l->device)->processor;
}

static inline const microkernels *microkernels_of(const layer *l) {
  return processor_of(l)->kernels;
}

static inline int64_t l2_floats(const layer *l) {
  return processor_of(l)->l2_bytes / (int64_t)sizeof(float);
}

// Whether the first input and the result are float32...
bool is_float32_of_any_rank(const node *n);
// ...and the ranks of all the inputs are known.
bool is_float32_node(const node *n);
static inline int input_rank(const node *n, int index) { return n->in[index]->fact.type.rank; }

// Runs `rows` over [0, count) in stretches, on as many threads as `work_per_row` deserves: that is
// about the number of floats which one row reads.
typedef void rows_fn(const step *s, int64_t first, int64_t end, void *scratch);
void run_rows(const step *s, const run_env *env, rows_fn *rows, int64_t count,
              int64_t work_per_row);

// The same for tasks that the kernel has cut itself.
typedef void step_task_fn(const step *s, int64_t task, void *scratch);
void run_tasks(const step *s, const run_env *env, step_task_fn *task, int64_t count);

// Adds room to the step's scratch, and gives where it starts.
static inline size_t add_scratch(step *s, size_t bytes) {
  const size_t start = (size_t)round_up((int64_t)s->scratch_bytes, CACHE_LINE);
  s->scratch_bytes = start + bytes;
  return start;
}

// Resizing fills a table for each axis before anything else has checked for memory.
ingot_status check_resized_lengths(const tensor *out);

// Makes the first input, a fused residual and the result channels-last.
void channels_last_layouts(const layer *l, const tensor *in, const tensor *out, layout *in_layouts,
                           layout *out_layouts);

// The epilogue of a Conv, a MatMul or a fused one, whose lanes lie along `axis`...
epilogue bind_epilogue(const step *s, const float *bias, int axis);
// ...and with the residual's address in this run.
epilogue current_epilogue(const step *s, epilogue bound);
