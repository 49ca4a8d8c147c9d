// What is known of a tensor before it is computed.
#pragma once

#include "graph/dim.h"
#include "graph/tensor.h"

#define UNKNOWN_RANK (-1)
// Integer and bool tensors up to this size have their elements followed symbolically.
#define MAX_TRACKED 16

typedef struct {
  ingot_dtype dtype;  // INGOT_DTYPE_UNDEFINED for an absent optional input.
  int rank;
  dim dims[MAX_RANK];
} tensor_type;

typedef struct {
  tensor_type type;
  const void *data;     // Dense contents, if they are known and in memory.
  const dim *elements;  // Or symbolic contents, if they are tracked.
} fact;

tensor_type type_of_tensor(const tensor *t);
// Whether the rank and every length are numbers.
bool type_is_known(const tensor_type *type);
// Provably the same rank and lengths.
bool type_same_shape(const tensor_type *a, const tensor_type *b);
// The product of the lengths of axes [from, to).
dim type_span(const tensor_type *type, int from, int to);
// Broadcasts `shape` with `other` in place; both ranks are known.
ingot_status type_broadcast(tensor_type *shape, const tensor_type *other);
// A dense tensor of the type, with estimates in place of symbols.
tensor type_tensor(const tensor_type *type, const void *data);
// "[batch,3,?,?]", for messages.
shape_text type_shape_text(const tensor_type *type);
// Fails on a negative length, or on more than MAX_ELEMENTS.
ingot_status type_check_size(const tensor_type *type);

static inline bool fact_has_contents(const fact *f) { return f->data || f->elements; }
// An element of an integer or bool tensor that has contents.
dim fact_element(const fact *f, int64_t index);
