#include "graph/walk.h"

#include <stdlib.h>

void axes_by_stride(const tensor *t, int order[MAX_RANK]) {
  for (int axis = 0; axis < t->rank; axis++) {
    int at = axis;
    for (; at > 0 && llabs(t->strides[order[at - 1]]) < llabs(t->strides[axis]); at--)
      order[at] = order[at - 1];
    order[at] = axis;
  }
}

walk walk_over(const tensor *const operands[], int count) {
  const tensor *lead = operands[0];
  walk w = {.operands = count};
  tensor seen[WALK_OPERANDS];
  for (int i = 0; i < count; i++) seen[i] = tensor_broadcast(operands[i], lead);
  int order[MAX_RANK];
  axes_by_stride(lead, order);
  for (int place = 0; place < lead->rank; place++) {
    int axis = order[place];
    int64_t length = lead->shape[axis];
    if (length == 1) continue;
    bool continues = w.rank > 0;
    for (int i = 0; continues && i < count; i++)
      continues = w.strides[i][w.rank - 1] == seen[i].strides[axis] * length;
    if (!continues) w.shape[w.rank++] = 1;
    w.shape[w.rank - 1] *= length;
    for (int i = 0; i < count; i++) w.strides[i][w.rank - 1] = seen[i].strides[axis];
  }
  if (w.rank < 2) {
    w.shape[1] = w.rank ? w.shape[0] : 1;
    for (int i = 0; i < count; i++) w.strides[i][1] = w.rank ? w.strides[i][0] : 1;
    w.shape[0] = 1;
    w.rank = 2;
  }
  return w;
}

int64_t walk_row_count(const walk *w) {
  int64_t rows = walk_row_length(w) > 0;
  for (int axis = 0; axis < w->rank - 1; axis++) rows *= w->shape[axis];
  return rows;
}

void walk_row_offsets(const walk *w, int64_t row, int64_t offsets[WALK_OPERANDS]) {
  for (int i = 0; i < WALK_OPERANDS; i++) offsets[i] = 0;
  for (int axis = w->rank - 2; axis >= 0 && row; axis--) {
    int64_t index = row % w->shape[axis];
    row /= w->shape[axis];
    for (int i = 0; i < w->operands; i++) offsets[i] += index * w->strides[i][axis];
  }
}
