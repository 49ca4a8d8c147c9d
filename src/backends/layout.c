#include "backends/layout.h"

#include "graph/walk.h"

layout layout_row_major(layout_kind kind) {
  layout l = {kind};
  for (int axis = 0; axis < MAX_RANK; axis++) l.order[axis] = axis;
  return l;
}

layout layout_lanes(int rank, int axis) {
  layout l = layout_row_major(LAYOUT_PITCHED);
  for (int place = axis; place < rank; place++)
    l.order[place] = place + 1 < rank ? place + 1 : axis;
  return l;
}

layout layout_like(const tensor *t) {
  // A broadcast axis has no place of its own in memory.
  for (int axis = 0; axis < t->rank; axis++)
    if (t->shape[axis] > 1 && !t->strides[axis]) return layout_row_major(LAYOUT_ANY);
  layout l = {LAYOUT_ANY};
  axes_by_stride(t, l.order);
  return l;
}

bool layout_fits(const layout *l, const tensor *t) {
  if (l->kind == LAYOUT_ANY || !tensor_count(t)) return true;
  int64_t expected = 1;
  bool pitch_is_free = false;
  for (int place = t->rank - 1; place >= 0; place--) {
    int64_t length = t->shape[l->order[place]], stride = t->strides[l->order[place]];
    if (length > 1) {
      if (pitch_is_free ? stride < expected : stride != expected) return false;
      expected = stride * length;
      pitch_is_free = false;
    }
    if (l->kind == LAYOUT_INNER) break;
    if (place == t->rank - 1) pitch_is_free = l->kind == LAYOUT_PITCHED;
  }
  return true;
}

void layout_apply(const layout *l, tensor *t) {
  int64_t stride = 1;
  for (int place = t->rank - 1; place >= 0; place--) {
    t->strides[l->order[place]] = stride;
    stride *= t->shape[l->order[place]];
  }
}

int64_t lane_pitch(const tensor *t, int axis) {
  for (int other = t->rank - 1; other >= 0; other--)
    if (other != axis && t->shape[other] > 1) return t->strides[other];
  return t->shape[axis];
}
