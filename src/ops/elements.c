#include "ops/elements.h"

#include "graph/walk.h"

int64_t strided_offset(const tensor *t, int axes, int64_t index) {
  int64_t offset = 0;
  for (int axis = axes - 1; axis >= 0 && index; axis--) {
    offset += index % t->shape[axis] * t->strides[axis];
    index /= t->shape[axis];
  }
  return offset;
}

lane lane_at(const tensor *t, int axis, int64_t index) {
  int64_t stride = tensor_span(t, axis + 1, t->rank), length = t->shape[axis];
  return (lane){index / stride * stride * length + index % stride, stride, length};
}

// Attention masks are bool and are computed at every run, so that type has loops of its own.
static void load_integers(const tensor *x, int64_t at, int64_t stride, int64_t count, int64_t *to) {
  const uint8_t *flags = x->data;
  if (x->dtype == INGOT_BOOL)
    for (int64_t i = 0; i < count; i++) to[i] = flags[at + i * stride] != 0;
  else
    for (int64_t i = 0; i < count; i++) to[i] = tensor_get_int(x, at + i * stride);
}

void chunk_load(const tensor *x, const tensor *like, int64_t first, int64_t count, bool integers,
                chunk *to) {
  walk w = walk_over((const tensor *[]){like, x}, 2);
  int64_t length = walk_row_length(&w), stride = walk_row_stride(&w, 1);
  int64_t row = first / length, column = first % length;
  for (int64_t done = 0; done < count; row++, column = 0) {
    int64_t offsets[WALK_OPERANDS];
    walk_row_offsets(&w, row, offsets);
    int64_t at = offsets[1] + column * stride, taken = min_i64(length - column, count - done);
    if (integers)
      load_integers(x, at, stride, taken, to->integer + done);
    else
      tensor_load(x, at, stride, taken, to->real + done);
    done += taken;
  }
}

void chunk_store(const tensor *y, int64_t first, int64_t count, bool integers, const chunk *from) {
  uint8_t *flags = y->data;
  if (y->dtype == INGOT_BOOL)
    for (int64_t i = 0; i < count; i++)
      flags[first + i] = integers ? from->integer[i] != 0 : from->real[i] != 0;
  else if (integers)
    for (int64_t i = 0; i < count; i++) tensor_set_int(y, first + i, from->integer[i]);
  else
    tensor_store(y, first, 1, count, from->real);
}
