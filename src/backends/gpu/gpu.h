// What the kernels of every accelerator share. A kernel's source is put together from definitions
// and the texts under kernels/, and takes all its sizes as arguments.
//
// `accepts` sees float32 where a later pass may choose 16-bit storage, for each operand on its
// own: so `compile` takes the types from the facts again, and a kernel computes in float32 whatever
// they are. No operand has more than INT32_MAX elements, or spans more, so indices fit an int.
// Strides may be negative, and an operand is aligned only for its element type.
#pragma once

#include "backends/backend.h"
#include "passes/passes.h"

// The files NAME.gpu and NAME_arguments.h. The second kind is included by C too, so it has no
// includes or guard, and only ints and floats.
#define GPU_TEXT(name) extern const char gpu_text_##name[]

// Every device allows groups of this many threads, with 16 KB of SHARED memory.
#define GROUP_THREADS 256

extern const kernel gpu_copy_kernel;
// Each ends with NULL.
extern const kernel *const gpu_layer_kernels[], *const gpu_generated_kernels[];
const kernel *gpu_choose_kernel(const node *n);
// NULL unless a plug-in has a kernel for the node in this device's language.
const kernel *gpu_choose_custom_kernel(const device *d, const node *n);
extern const rule gpu_quantized_rules[], gpu_row_rules[], gpu_concat_rules[],
    gpu_transformer_rules[];
// Joins elementwise nodes, and the reductions after them, into single nodes.
ingot_status gpu_fuse_chains(graph *g, rule_tally **tallies);

ingot_status gpu_probe(const device *d, const peak_probe *p, const run_env *env, double *work);
// Launches `text`, such as probe.gpu, after the definitions in `code`, which it frees. A thread
// does `unit` of work for each of its sums in a round.
ingot_status gpu_launch_probe(const device *d, const peak_probe *p, const run_env *env,
                              buffer *code, const char *text, double unit, double *work);

// A Concat's or a Split's, counted from the first; negative if the rank is not known.
static inline int64_t cut_axis(const node *n) {
  const int64_t axis = attr_int(n, "axis", 0), rank = n->out[0] ? n->out[0]->fact.type.rank : 0;
  return axis < 0 && rank > 0 ? axis + rank : axis;
}

void source_define(buffer *code, const char *name, int64_t number);
// For an operand of floats or uint8 codes, such as "X": defines the type X_TYPE, and X_LOAD(p),
// X_STORE(p, x), X_LOAD4(p) and X_STORE4(p, x4), which take and give floats. NULL is as float32.
void source_float_operand(buffer *code, const char *name, const value *v);
void source_typed_operand(buffer *code, const char *name, ingot_dtype dtype);
// The same for packed weights, whose type is weight_dtype().
void source_weight_operand(buffer *code, const char *name, const layer *l);
static inline ingot_dtype weight_dtype(const layer *l) {
  return node_keeps_float32(l->node) ? INGOT_FLOAT32 : stored_floats(l->device);
}
// Compiles common.gpu and `code` into l->compiled, and frees `code`.
ingot_status gpu_compile(layer *l, buffer *code);

// Whether the four elements from any multiple of 4 on can be reached as a vector.
static inline bool is_vector_aligned(const tensor *t) {
  return (uintptr_t)t->data % (4 * ingot_dtype_size(t->dtype)) == 0;
}
