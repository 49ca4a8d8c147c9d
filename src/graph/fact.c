#include "graph/fact.h"

#include <assert.h>
#include <stdio.h>

tensor_type type_of_tensor(const tensor *t) {
  tensor_type type = {t->dtype, t->rank};
  for (int axis = 0; axis < t->rank; axis++) type.dims[axis] = dim_of(t->shape[axis]);
  return type;
}

bool type_is_known(const tensor_type *type) {
  for (int axis = 0; axis < type->rank; axis++)
    if (!dim_is_known(type->dims[axis])) return false;
  return type->rank != UNKNOWN_RANK;
}

bool type_same_shape(const tensor_type *a, const tensor_type *b) {
  if (a->rank != b->rank || a->rank == UNKNOWN_RANK) return false;
  for (int axis = 0; axis < a->rank; axis++)
    if (!dim_same(a->dims[axis], b->dims[axis])) return false;
  return true;
}

dim type_span(const tensor_type *type, int from, int to) {
  dim count = dim_of(1);
  for (int axis = from; axis < to; axis++) count = dim_mul(count, type->dims[axis]);
  return count;
}

static dim from_end(const tensor_type *type, int place) {
  return place <= type->rank ? type->dims[type->rank - place] : dim_of(1);
}

ingot_status type_broadcast(tensor_type *shape, const tensor_type *other) {
  tensor_type joined = {shape->dtype, shape->rank > other->rank ? shape->rank : other->rank};
  for (int place = 1; place <= joined.rank; place++)
    if (!dim_broadcast(from_end(shape, place), from_end(other, place),
                       &joined.dims[joined.rank - place]))
      return fail(INGOT_INVALID_MODEL, "shapes %s and %s do not broadcast",
                  type_shape_text(shape).text, type_shape_text(other).text);
  *shape = joined;
  return INGOT_OK;
}

tensor type_tensor(const tensor_type *type, const void *data) {
  int64_t shape[MAX_RANK] = {0};
  for (int axis = 0; axis < type->rank; axis++) {
    dim d = type->dims[axis];
    shape[axis] = dim_is_known(d) ? dim_value(d) : clamp_i64(dim_estimate(d), 1, INT32_MAX);
  }
  return tensor_dense(type->dtype, type->rank == UNKNOWN_RANK ? 0 : type->rank, shape, data);
}

shape_text type_shape_text(const tensor_type *type) {
  if (type->rank == UNKNOWN_RANK) return (shape_text){"[...]"};
  shape_text s = {"["};
  size_t used = 1;
  for (int axis = 0; axis < type->rank; axis++) {
    dim d = type->dims[axis];
    const char *comma = axis ? "," : "", *name = dim_name(d);
    char *at = s.text + used;
    size_t room = sizeof s.text - used;
    used += (size_t)(dim_is_known(d) ? snprintf(at, room, "%s%" PRId64, comma, dim_value(d))
                                     : snprintf(at, room, "%s%.28s", comma, name ? name : "?"));
  }
  s.text[used] = ']';
  return s;
}

ingot_status type_check_size(const tensor_type *type) {
  int64_t count = 1;
  for (int axis = 0; axis < type->rank; axis++) {
    if (!dim_is_known(type->dims[axis])) continue;
    int64_t length = dim_value(type->dims[axis]);
    if (length < 0)
      return fail(INGOT_INVALID_MODEL, "shape %s has a negative length",
                  type_shape_text(type).text);
    count = mul_saturating(count, max_i64(length, 1));
  }
  if (count > MAX_ELEMENTS)
    return fail(INGOT_INVALID_MODEL, "shape %s is too large: the limit is 2^48 elements",
                type_shape_text(type).text);
  return INGOT_OK;
}

dim fact_element(const fact *f, int64_t index) {
  assert(!type_is_known(&f->type) || index < dim_value(type_span(&f->type, 0, f->type.rank)));
  if (!f->data) return f->elements[index];
  return dim_of(tensor_get_int(&(tensor){.dtype = f->type.dtype, .data = (void *)f->data}, index));
}
