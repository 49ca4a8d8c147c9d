// Hooks and helpers that the elementwise operators share.
#pragma once

#include "ops/arguments.h"

// The types whose elements can be followed symbolically.
#define TRACKED_TYPES (SIGNED_TYPES | DTYPE_BIT(INGOT_BOOL))

ingot_status infer_broadcast(const node *n, const fact *in, tensor_type *out);
ingot_dtype result_is_bool(const node *n, const fact *in, int output);

// For `track`: the number of elements, and the one of `f` that broadcasts to place `index`.
int64_t tracked_count(const tensor_type *out);
dim tracked_operand(const fact *f, const tensor_type *out, int64_t index);
// Makes an exact result what `dtype` would hold; false if that is not known. Expressions in the
// inputs' lengths are taken to fit in 32 bits, unless they have a large coefficient.
bool tracked_narrow(dim *element, ingot_dtype dtype);
