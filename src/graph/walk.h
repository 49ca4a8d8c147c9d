// Visits the elements of several tensors in step, as rows that are as long as their strides allow.
#pragma once

#include "graph/tensor.h"

#define WALK_OPERANDS 4

// Its rank is at least 2. A row is the last axis.
typedef struct {
  int rank, operands;
  int64_t shape[MAX_RANK];
  int64_t strides[WALK_OPERANDS][MAX_RANK];
} walk;

// The first tensor gives the shape and the order of the visit; the others broadcast to it.
walk walk_over(const tensor *const operands[], int count);
static inline int64_t walk_row_length(const walk *w) { return w->shape[w->rank - 1]; }
static inline int64_t walk_row_stride(const walk *w, int operand) {
  return w->strides[operand][w->rank - 1];
}
int64_t walk_row_count(const walk *w);
// Where a row starts in each operand, in elements.
void walk_row_offsets(const walk *w, int64_t row, int64_t offsets[WALK_OPERANDS]);

// The tensor's axes from the largest stride to the smallest; equal ones keep their order.
void axes_by_stride(const tensor *t, int order[MAX_RANK]);
