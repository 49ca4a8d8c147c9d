// Shorthand for writing an operator in terms of others. As with any patch, after a failure these do
// nothing and return NULL, and all of them accept that NULL.
#pragma once

#include "graph/patch.h"
#include "ops/ops.h"

// EMIT(p, add, x, y) is the result of a new Add node without attributes.
#define EMIT(p, name, ...) patch_node(p, &op_##name, VALUES(__VA_ARGS__), NO_ATTRS)
// A constant list of int64.
#define INTS(p, ...) patch_ints(p, (int64_t[]){__VA_ARGS__}, COUNT_OF(((int64_t[]){__VA_ARGS__})))
// A transposition: TRANSPOSE(p, x, 0, 2, 1).
#define TRANSPOSE(p, x, ...) \
  emit_transpose(p, x, (int64_t[]){__VA_ARGS__}, COUNT_OF(((int64_t[]){__VA_ARGS__})))

static inline ingot_dtype dtype_of(const value *v) {
  return v ? v->fact.type.dtype : INGOT_DTYPE_UNDEFINED;
}
static inline int rank_of(const value *v) { return v ? v->fact.type.rank : UNKNOWN_RANK; }
// Refuses an input whose rank the model does not settle, for an expansion that needs it.
ingot_status require_rank(const value *v);

// `x`, with its rank stated if the model does not settle it, so that fast kernels can take it.
value *emit_with_rank(patch *p, value *x, int rank);
// For an `import`: states the rank of an input, if it is there and the model does not settle it.
void pin_rank(patch *p, int input, int rank);

// A scalar of the type of `like`, and one of int64.
value *emit_number(patch *p, const value *like, double x);
value *emit_index(patch *p, int64_t index);
// Gives `x` itself if it has the type.
value *emit_cast(patch *p, value *x, ingot_dtype dtype);
value *emit_transpose(patch *p, value *x, const int64_t *perm, int rank);
value *emit_concat(patch *p, value_list parts, int64_t axis);
value *emit_gather(patch *p, value *x, value *indices, int64_t axis);
// x[start:end] along one axis.
value *emit_slice(patch *p, value *x, int64_t axis, int64_t start, int64_t end);
// The lengths of axes [from, to) as a list, and of one axis as a scalar. Negative axes count from
// the end.
value *emit_lengths(patch *p, value *x, int64_t from, int64_t to);
value *emit_length(patch *p, value *x, int64_t axis);
// `x` with the shape of `like`.
value *emit_reshape_like(patch *p, value *x, value *like);
// `x` as float32 if it has 16 bits, whose range is too small for sums of squares.
value *emit_widened(patch *p, value *x);
// Replaces an output of the anchor, if it is there, with `y` in the type of `like`.
void replace_output(patch *p, int output, value *y, const value *like);
// The axes [from, to) as a list. There are at most MAX_RANK.
value *emit_axes(patch *p, int from, int to);
// `values` reshaped to lie along axis 1 of `x`, whose rank is known. That checks their number too.
value *emit_per_channel(patch *p, value *values, value *x);
