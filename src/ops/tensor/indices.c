#include "ops/tensor/indices.h"

#include "graph/walk.h"
#include "ops/arguments.h"
#include "ops/elements.h"

ingot_status load_places(const tensor *data, int axis, const tensor *indices, int64_t at,
                         int64_t stride, int64_t count, int64_t *places) {
  int64_t length = data->shape[axis];
  load_integers(indices, at, stride, count, places);
  for (int64_t i = 0; i < count; i++) {
    int64_t index = places[i];
    if ((uint64_t)index < (uint64_t)length) continue;
    if (index < -length || index >= length)
      return fail(INGOT_INVALID_ARGUMENT, "index %" PRId64 " is outside axis %d of shape %s", index,
                  axis, tensor_shape_text(data).text);
    places[i] = index + length;
  }
  return INGOT_OK;
}

ingot_status check_element_indices(const node *n, const fact *in) {
  const tensor_type *x = &in[0].type, *indices = &in[1].type;
  PASS(check_dtype(&in[1], INDEX_TYPES, "indices"));
  PASS(check_axis(attr_int(n, "axis", 0), x));
  bool fits = indices->rank == x->rank;
  for (int axis = 0; fits && axis < x->rank; axis++) {
    dim wanted = indices->dims[axis], length = x->dims[axis];
    fits = axis == axis_attribute(n, 0, x->rank) || !dim_is_known(wanted) ||
           !dim_is_known(length) || dim_value(wanted) <= dim_value(length);
  }
  REQUIRE(fits, "indices of shape %s do not fit data of shape %s", SHAPE(indices), SHAPE(x));
  return INGOT_OK;
}

ingot_status element_offsets(const tensor *data, int axis, const tensor *indices, int64_t first,
                             int64_t count, int64_t *offsets) {
  PASS(load_places(data, axis, indices, first, 1, count, offsets));
  // The data at each place of the indices, with the coordinate along `axis` left at 0.
  tensor origins = *indices;
  memcpy(origins.strides, data->strides, sizeof data->strides);
  origins.strides[axis] = 0;
  walk w = walk_over((const tensor *[]){indices, &origins}, 2);
  int64_t length = walk_row_length(&w), step = walk_row_stride(&w, 1), stride = data->strides[axis];
  int64_t row = first / length, column = first % length;
  for (int64_t done = 0; done < count; row++, column = 0) {
    int64_t at[WALK_OPERANDS], taken = min_i64(length - column, count - done);
    walk_row_offsets(&w, row, at);
    for (int64_t i = 0; i < taken; i++)
      offsets[done + i] = offsets[done + i] * stride + at[1] + (column + i) * step;
    done += taken;
  }
  return INGOT_OK;
}

ingot_status tuple_offsets(const tensor *data, int first_axis, const tensor *indices, int64_t first,
                           int64_t count, int64_t *offsets) {
  int64_t depth = indices->shape[indices->rank - 1], places[CHUNK];
  memset(offsets, 0, (size_t)count * sizeof *offsets);
  for (int level = 0; level < depth; level++) {
    int axis = first_axis + level;
    PASS(load_places(data, axis, indices, first * depth + level, depth, count, places));
    int64_t stride = tensor_span(data, axis + 1, data->rank);
    for (int64_t i = 0; i < count; i++) offsets[i] += places[i] * stride;
  }
  return INGOT_OK;
}
