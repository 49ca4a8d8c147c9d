#include "runtime/tensor_info.h"

#include <string.h>

#include "base/buffer.h"
#include "graph/sequence.h"

ingot_tensor tensor_info_of(const char *name, const tensor_type *type) {
  bool has_rank = type->rank != UNKNOWN_RANK && !dtype_is_container(type->dtype);
  ingot_tensor info = {name, type->dtype, has_rank ? type->rank : INGOT_VARIABLE};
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

static void set_tensor(ingot_tensor *info, const tensor *t) {
  tensor_info_set_shape(info, t);
  info->data = t->data;
  info->has_value = true;
  // The caller's own strings are never NULL, so they are not written to.
  for (int64_t i = 0, count = t->dtype == INGOT_STRING ? tensor_count(t) : 0; i < count; i++)
    if (!((const char **)t->data)[i]) ((const char **)t->data)[i] = "";
}

ingot_status tensor_info_set_contents(ingot_tensor *info, const tensor *t, arena *heap) {
  const sequence *list = dtype_is_container(t->dtype) ? sequence_in(t) : NULL;
  if (!dtype_is_container(t->dtype)) set_tensor(info, t);
  if (list && !(t->dtype & SEQUENCE_OF)) set_tensor(info, list->items);
  if (!list || !(t->dtype & SEQUENCE_OF)) return INGOT_OK;
  ingot_tensor *items = ARENA_NEW(heap, ingot_tensor, list->count);
  NEED_MEMORY(items);
  for (int64_t i = 0; i < list->count; i++) {
    items[i] = (ingot_tensor){info->name, list->items[i].dtype};
    set_tensor(&items[i], &list->items[i]);
  }
  info->items = items;
  info->item_count = (size_t)list->count;
  info->has_value = true;
  return INGOT_OK;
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

ingot_status tensor_index_create(tensor_index *t, arena *memory, const char *kind,
                                 const ingot_tensor *list, int count) {
  *t = (tensor_index){list, count, kind, {memory}};
  // Backwards, so that a repeated name finds its first place.
  for (int i = count; i--;)
    PASS(map_put(&t->by_name, list[i].name, strlen(list[i].name), (void *)&list[i]));
  return INGOT_OK;
}

ingot_status tensor_index_find(const tensor_index *t, const char *name, int *index) {
  const ingot_tensor *found = name ? map_get(&t->by_name, name, strlen(name)) : NULL;
  if (!found) return tensor_info_find(t->list, t->count, t->kind, name, index);
  *index = (int)(found - t->list);
  return INGOT_OK;
}

const char *ingot_tensor_name(const ingot_tensor *t) { return t->name; }
ingot_dtype ingot_tensor_dtype(const ingot_tensor *t) { return dtype_element(t->dtype); }
int ingot_tensor_rank(const ingot_tensor *t) { return t->rank; }
const int64_t *ingot_tensor_shape(const ingot_tensor *t) { return t->shape; }
const void *ingot_tensor_data(const ingot_tensor *t) { return t->data; }

bool ingot_tensor_is_sequence(const ingot_tensor *t) { return t->dtype & SEQUENCE_OF; }
bool ingot_tensor_is_optional(const ingot_tensor *t) { return t->dtype & OPTIONAL_OF; }
bool ingot_tensor_has_value(const ingot_tensor *t) { return t->has_value; }
size_t ingot_tensor_item_count(const ingot_tensor *t) { return t->item_count; }

const ingot_tensor *ingot_tensor_item(const ingot_tensor *t, size_t index) {
  return index < t->item_count ? &t->items[index] : NULL;
}

const char *ingot_tensor_axis_name(const ingot_tensor *t, int axis) {
  return axis >= 0 && axis < t->rank ? t->axis_names[axis] : NULL;
}

size_t ingot_tensor_bytes(const ingot_tensor *t) {
  if (!tensor_info_is_fixed(t)) return 0;
  tensor dense = tensor_dense(dtype_element(t->dtype), t->rank, t->shape, NULL);
  return tensor_bytes(&dense);
}
