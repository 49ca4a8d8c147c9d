// The hand-written layers, and what they share. Each is one launch, worked out when it is bound.
#pragma once

#include "backends/gpu/generator/space.h"
#include "backends/gpu/kernels/layer_arguments.h"
#include "ops/arguments.h"
#include "ops/fused.h"
#include "ops/ops.h"

extern const kernel gpu_depthwise_kernel, gpu_packed_conv_kernel, gpu_conv_kernel,
    gpu_packed_matmul_kernel, gpu_matmul_kernel, gpu_transposed_kernel, gpu_pool_kernel,
    gpu_global_pool_kernel, gpu_softmax_kernel, gpu_layer_norm_kernel, gpu_batch_norm_kernel,
    gpu_attention_kernel, gpu_resize_kernel;

// Whether all its inputs and outputs are float32.
bool has_only_floats(const node *n);

// ---- Compiling

#define TEXTS(...) ((const char *const[]){__VA_ARGS__, NULL})

// Names the node's inputs in order. Each is a float operand, and may be absent.
void source_inputs(buffer *code, const node *n, const char *const *names);
// Defines ACTIVATION, the operand RESIDUAL and, if the layer has one, FORMULA.
void source_epilogue(buffer *code, const node *n);
void source_formula(buffer *code, const formula *f);
// Adds THREADS, the first output as Y, what all layers share, and `texts`; then as gpu_compile().
ingot_status compile_layer(layer *l, buffer *code, int threads, const char *const *texts);

// ---- Launching

#define MAX_LAYER_OPERANDS 8

typedef struct {
  int64_t groups;
  int threads, operand_count;
  // They last as long as the step; NULL for an absent one. The step's table, if any, follows them.
  const tensor *operands[MAX_LAYER_OPERANDS];
  const void *arguments;
  size_t argument_bytes;
  int wide_operands;  // A bit for each whose vectors have 16 bytes, not four elements.
  size_t shared_bytes;
  int cluster;
  bool starts_early;
} layer_launch;

// Keeps a copy of the launch and its arguments.
ingot_status bind_launch(step *s, arena *memory, layer_launch l);
// The `run` hook. It clears the bits of `vectors` whose operands are not aligned.
ingot_status run_launch(const step *s, const run_env *env);
// The same, for a launch other than the one that was bound.
ingot_status queue_layer_launch(const step *s, const layer_launch *bound, const run_env *env);

// ---- Arguments

#define ALL_AXES (~(axis_set)0)
// Axes [0, end).
static inline axis_set axes_before(int end) { return ((axis_set)1 << end) - 1; }

// Zero where a view may have any stride.
static inline int step_along(const tensor *t, int axis) {
  return t->shape[axis] > 1 ? (int)t->strides[axis] : 0;
}
// Whether the strides let fours along `axis` be vectors. `t` may be NULL.
bool has_fours_along(const tensor *t, int axis);

// Counts over `axes`, which `order` lists from the outermost in. NULL is row-major.
places places_of(const tensor *t, axis_set axes, const int *order);
picture_strides picture_strides_of(const tensor *t);
// `w` has three axes. Fails if its places do not fit an int.
ingot_status window_steps_of(const window *w, window_steps *steps);
epilogue_terms epilogue_terms_of(const node *n);

// ---- Layers that read one input

enum { MAX_SIBLINGS = 4 };
// Whether `n` can be merged with the members so far, of which there may be none.
typedef bool sibling_test(node *const *members, int count, const node *n);
// Gives how many there are, or 0 unless `n` is the first of several to run.
int gpu_find_siblings(node *n, sibling_test *can_join, node **members);
// Replaces convolutions or matrix products with the parts of one, in this order. It gives true.
bool gpu_merge_siblings(patch *p, node *const *members, int count);

// ---- Packed weights

// They are [group][tap][channel][column], with rows padded to fours, in weight_dtype(). The bias
// follows as float32, zero if there is none.
typedef struct {
  int64_t groups, taps, channels, columns;
} weight_shape;

bool is_convolution(const node *n);
// False only where, for any shape, each pixel of the result comes from that pixel of the input.
bool is_windowed(const node *n);
weight_shape shape_of_weights(const node *n, const tensor *w);
// Gives input 1, whose element is at filter * *filter_stride + channel * *channel_stride + tap.
ingot_status borrow_weights(const node *n, weight_shape s, block *spare, tensor *t,
                            int64_t *channel_stride, int64_t *filter_stride);
// Writes floats that lie `stride` apart to element `at` and those after it. Finite ones stay so.
void store_weights(const float *from, int64_t stride, int64_t count, ingot_dtype dtype,
                   void *packed, int64_t at);
// Whether input 1 and the bias are constants that can be packed.
bool has_constant_weights(const node *n);
size_t packed_weight_bytes(const layer *l, weight_shape shape);
ingot_status pack_weights(const layer *l, weight_shape shape, void *packed, block *spare);
// Sets operands 1 and 2 to the weights and the bias.
ingot_status bind_packed_weights(const layer *l, weight_shape shape, arena *memory,
                                 layer_launch *to);
