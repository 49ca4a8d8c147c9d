// The places that a kernel's threads visit, and where each lies in every operand.
#pragma once

#include "backends/gpu/generator/space_arguments.h"
#include "backends/gpu/gpu.h"

// So many neighbouring threads should read neighbouring elements.
enum { WARP = 32 };
enum { SPACE_AXES = 2 * MAX_RANK, SPACE_OPERANDS = 13 };

// Axes run from the innermost out, and none has length 1. Start with {operands}.
typedef struct {
  int operands, rank;
  int64_t shape[SPACE_AXES];
  int strides[SPACE_AXES][SPACE_OPERANDS];
} space;

// Adds an axis outside the others, or lengthens the last if it continues that in every operand.
void space_add_axis(space *s, int64_t length, const int64_t *strides);
// The chosen axes of tensors of one shape, in the order in which they lie in `lead`.
space space_over(const tensor *tensors, int count, const tensor *lead, uint32_t chosen_axes);
// Adds the axes of `outer` as they are.
void space_append(space *s, const space *outer);
int64_t space_count(const space *s);
// The largest power of 2, up to `limit`, such that the operand lies in aligned and contiguous runs
// of so many elements along the innermost axis.
int space_run_length(const space *s, int operand, const tensor *t, int limit);

divisor divisor_of(int64_t length);
// The exponent of the first power of 2 that reaches the smaller of the two.
int shift_to_reach(int64_t count, int64_t limit);
// Compiles `code`, elements.gpu and these texts, which end with NULL.
ingot_status compile_over_space(layer *l, buffer *code, const char *const *texts);
