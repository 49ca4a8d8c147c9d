// Checks and hooks that the layers of networks share.
#pragma once

#include "ops/arguments.h"
#include "ops/emit.h"

typedef struct {
  const dim *at;
  int count;
} dim_list;

#define DIMS(...) ((dim_list){(dim[]){__VA_ARGS__}, COUNT_OF(((dim[]){__VA_ARGS__}))})

// These pass an absent input, and one whose rank is unknown.
ingot_status check_rank(const fact *f, int rank, const char *what);
ingot_status check_shape(const fact *f, dim_list wanted, const char *what);
// Refuses an integer attribute outside 1 to 2^24. With `otherwise` 0 it must be there.
ingot_status count_attribute(const node *n, const char *name, int64_t otherwise, int64_t *count);
// The place of a string attribute's value among `names`, which end with NULL; the first is the
// default. -1 if it is none of them.
int choice_attribute(const node *n, const char *name, const char *const *names);
ingot_status check_choice(const node *n, const char *name, const char *const *names);

// Whether a few nodes compute the value from constants alone, whether or not they were folded.
bool comes_from_constants(const value *v);

// Conv's shape rule. `bias` may be NULL.
ingot_status convolution_infer(const node *n, const tensor_type *x, const tensor_type *weights,
                               const fact *bias, tensor_type *out);

// For `mixes_axis`.
bool mixes_every_axis(const node *n, int axis);
bool mixes_all_but_batch(const node *n, int axis);

// For an `import` that replaces its node, and so would leave any further outputs unmade.
ingot_status check_output_count(const node *n);
// That, check_before_replacing(), and that the first input holds floats.
ingot_status check_float_inputs(const node *n);
// For an `import`: states the rank of an input, if it is there and the model does not settle it.
void pin_rank(patch *p, int input, int rank);
// The facts of an input, or NULL if it is absent.
static inline const fact *input_fact(const node *n, int index) {
  return node_input(n, index) ? &n->in[index]->fact : NULL;
}

// `x` as float32 if it has 16 bits, whose range is too small for sums of squares.
value *emit_widened(patch *p, value *x);
// Replaces an output of the anchor, if it is there, with `y` in the type of `like`.
void replace_output(patch *p, int output, value *y, const value *like);
// The axes [from, to) as a list. There are at most MAX_RANK.
value *emit_axes(patch *p, int from, int to);
// `values` reshaped to lie along axis 1 of `x`, whose rank is known. That checks their number too.
value *emit_per_channel(patch *p, value *values, value *x);

// Whole numbers are taken from coordinates, so those are rounded as the tensor's type would be.
static inline double in_precision(const tensor *like, double x) {
  return like->dtype == INGOT_FLOAT64 ? x : (float)x;
}
