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

// Masks and indices are computed at every run, so their types have loops of their own.
void load_integers(const tensor *x, int64_t at, int64_t stride, int64_t count, int64_t *to) {
  const uint8_t *flags = x->data;
  const int32_t *narrow = x->data;
  const int64_t *wide = x->data;
  if (x->dtype == INGOT_BOOL)
    for (int64_t i = 0; i < count; i++) to[i] = flags[at + i * stride] != 0;
  else if (x->dtype == INGOT_INT32)
    for (int64_t i = 0; i < count; i++) to[i] = narrow[at + i * stride];
  else if (x->dtype == INGOT_INT64)
    for (int64_t i = 0; i < count; i++) to[i] = wide[at + i * stride];
  else
    for (int64_t i = 0; i < count; i++) to[i] = tensor_get_int(x, at + i * stride);
}

void load_order_keys(const tensor *x, int64_t at, int64_t stride, int64_t count, uint64_t *keys) {
  const uint64_t sign = (uint64_t)1 << 63;
  if (!dtype_in(x->dtype, FLOAT_TYPES)) {
    load_integers(x, at, stride, count, (int64_t *)keys);
    for (int64_t i = 0; x->dtype != INGOT_UINT64 && i < count; i++) keys[i] ^= sign;
    return;
  }
  double reals[CHUNK];
  for (int64_t done = 0; done < count; done += CHUNK) {
    int64_t taken = min_i64(CHUNK, count - done);
    tensor_load(x, at + done * stride, stride, taken, reals);
    for (int64_t i = 0; i < taken; i++) {
      double real = reals[i] + 0.0;  // Makes the two zeros one.
      uint64_t bits;
      memcpy(&bits, &real, sizeof bits);
      keys[done + i] = isnan(real) ? UINT64_MAX : bits ^ (-(bits >> 63) | sign);
    }
  }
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
  else if (integers && y->dtype == INGOT_INT64)
    memcpy(element_address(y, first), from->integer, (size_t)count * sizeof(int64_t));
  else if (integers)
    for (int64_t i = 0; i < count; i++) tensor_set_int(y, first + i, from->integer[i]);
  else
    tensor_store(y, first, 1, count, from->real);
}
