#include "runtime/tensor_info.h"

#include <string.h>

#include "base/buffer.h"

ingot_tensor tensor_info_of(const char *name, const tensor_type *type) {
  ingot_tensor info = {name, type->dtype, type->rank == UNKNOWN_RANK ? INGOT_VARIABLE : type->rank};
  for (int axis = 0; axis < type->rank; axis++) {
    dim d = type->dims[axis];
    info.shape[axis] = dim_is_known(d) ? dim_value(d) : INGOT_VARIABLE;
    info.axis_names[axis] = dim_name(d);
  }
  return info;
}

void tensor_info_set_shape(ingot_tensor *info, const tensor *t) {
  info->rank = t->rank;
  memcpy(info->shape, t->shape, sizeof info->shape);
}

bool tensor_info_is_fixed(const ingot_tensor *info) {
  for (int axis = 0; axis < info->rank; axis++)
    if (info->shape[axis] == INGOT_VARIABLE) return false;
  return info->rank != INGOT_VARIABLE;
}

ingot_status tensor_info_find(const ingot_tensor *list, int count, const char *kind,
                              const char *name, int *index) {
  for (*index = 0; *index < count; ++*index)
    if (name ? !strcmp(list[*index].name, name) : count == 1) return INGOT_OK;
  buffer names = {0};
  for (int i = 0; i < count; i++) buffer_printf(&names, "%s'%s'", i ? ", " : "", list[i].name);
  const char *known = count ? buffer_text(&names) : "none";
  ingot_status status =
      name ? fail(INGOT_INVALID_ARGUMENT, "the model has no %s '%s'; it has %s", kind, name, known)
           : fail(INGOT_INVALID_ARGUMENT, "name the %s; the model has %s", kind, known);
  buffer_free(&names);
  return status;
}

const char *ingot_tensor_name(const ingot_tensor *t) { return t->name; }
ingot_dtype ingot_tensor_dtype(const ingot_tensor *t) { return t->dtype; }
int ingot_tensor_rank(const ingot_tensor *t) { return t->rank; }
const int64_t *ingot_tensor_shape(const ingot_tensor *t) { return t->shape; }
const void *ingot_tensor_data(const ingot_tensor *t) { return t->data; }

const char *ingot_tensor_axis_name(const ingot_tensor *t, int axis) {
  return axis >= 0 && axis < t->rank ? t->axis_names[axis] : NULL;
}

size_t ingot_tensor_bytes(const ingot_tensor *t) {
  if (!tensor_info_is_fixed(t)) return 0;
  tensor dense = tensor_dense(t->dtype, t->rank, t->shape, NULL);
  return tensor_bytes(&dense);
}
