// Setting a context's inputs.
#include <stdlib.h>
#include <string.h>

#include "runtime/context.h"

ingot_status check_alignment(const ingot_tensor *info, const void *data) {
  ingot_dtype dtype = dtype_element(info->dtype);
  if ((uintptr_t)data % ingot_dtype_size(dtype) == 0) return INGOT_OK;
  return fail(INGOT_INVALID_ARGUMENT, "the buffer of '%s' is not aligned for %s", info->name,
              ingot_dtype_name(dtype));
}

ingot_status context_find_input(const ingot_context *c, const char *name, int *index) {
  if (!c) return fail(INGOT_INVALID_ARGUMENT, "`context` is NULL");
  const model *m = &c->engine->model;
  ingot_status status = tensor_index_find(&c->engine->input_index, name, index);
  for (size_t i = 0; status && name && i < m->overridable_count; i++) {
    if (strcmp(m->overridable[i], name) != 0) continue;
    ingot_status_free(status);
    return fail(INGOT_INVALID_ARGUMENT,
                "input '%s' was compiled with its default value; to give another, load the model "
                "with --override %s",
                name, name);
  }
  return status;
}

// After a refusal, a run must not quietly read the buffer that was set before.
static void unset(ingot_context *c, int index) {
  c->workspace.inputs[index].dtype = INGOT_DTYPE_UNDEFINED;
  free(c->containers[index].list.items);
  c->containers[index] = (container_input){0};
}

ingot_status context_make_input(const ingot_context *c, int index, ingot_dtype dtype, int rank,
                                const int64_t *shape, const void *data, tensor *made) {
  static const max_align_t nothing;
  const ingot_tensor *info = &c->engine->inputs[index];
  if (dtype != dtype_element(info->dtype))
    return fail(INGOT_INVALID_ARGUMENT, "input '%s' must be %s, not %s; convert it first",
                info->name, ingot_dtype_name(dtype_element(info->dtype)), ingot_dtype_name(dtype));
  if (rank < 0 || rank > MAX_RANK || (rank && !shape))
    return fail(INGOT_INVALID_ARGUMENT, "input '%s' needs a shape of 0 to %d axes", info->name,
                MAX_RANK);
  tensor given = tensor_dense(dtype, rank, shape, data ? data : &nothing);
  const value any_shape = {info->name, {{dtype, UNKNOWN_RANK}}};
  PASS(check_input_shape(
      dtype_is_container(info->dtype) ? &any_shape : c->engine->program.graph->inputs[index],
      &given));
  if (!data && tensor_count(&given))
    return fail(INGOT_INVALID_ARGUMENT, "the buffer of input '%s' is NULL", info->name);
  PASS(check_alignment(info, data));
  *made = given;
  return INGOT_OK;
}

static ingot_status begin_list(ingot_context *c, int index, size_t count) {
  container_input *container = &c->containers[index];
  NEED_MEMORY(count < SIZE_MAX && (container->list.items = calloc(count + 1, sizeof(tensor))));
  container->list.count = (int64_t)count;
  container->handle = &container->list;
  return INGOT_OK;
}

ingot_status ingot_context_set_input(ingot_context *context, const char *name, ingot_dtype dtype,
                                     int rank, const int64_t *shape, const void *data) {
  int index;
  PASS(context_find_input(context, name, &index));
  unset(context, index);
  const ingot_tensor *info = &context->engine->inputs[index];
  if (info->dtype & SEQUENCE_OF)
    return fail(INGOT_INVALID_ARGUMENT, "input '%s' is a sequence, not one tensor; give it a list",
                info->name);
  PASS(context_set_side(context, index, false));
  tensor *given = &context->workspace.inputs[index];
  if (info->dtype & OPTIONAL_OF) {
    PASS(begin_list(context, index, 1));
    given = context->containers[index].list.items;
  }
  return context_make_input(context, index, dtype, rank, shape, data, given);
}

ingot_status ingot_context_set_input_sequence(ingot_context *context, const char *name,
                                              size_t count) {
  int index;
  PASS(context_find_input(context, name, &index));
  unset(context, index);
  if (!(context->engine->inputs[index].dtype & SEQUENCE_OF))
    return fail(INGOT_INVALID_ARGUMENT, "input '%s' is one tensor, not a sequence",
                context->engine->inputs[index].name);
  return begin_list(context, index, count);
}

ingot_status ingot_context_set_input_item(ingot_context *context, const char *name, size_t index,
                                          ingot_dtype dtype, int rank, const int64_t *shape,
                                          const void *data) {
  int input;
  PASS(context_find_input(context, name, &input));
  const sequence *list = &context->containers[input].list;
  if (index >= (size_t)list->count)
    return fail(INGOT_INVALID_ARGUMENT,
                "input '%s' has no item %zu; set it to a long enough sequence first",
                context->engine->inputs[input].name, index);
  list->items[index].dtype = INGOT_DTYPE_UNDEFINED;
  return context_make_input(context, input, dtype, rank, shape, data, &list->items[index]);
}

ingot_status ingot_context_unset_input(ingot_context *context, const char *name) {
  int index;
  PASS(context_find_input(context, name, &index));
  unset(context, index);
  return INGOT_OK;
}

ingot_status context_check_inputs(ingot_context *c) {
  const graph *g = c->engine->program.graph;
  for (int i = 0; i < g->input_count; i++) {
    const value *input = g->inputs[i];
    ingot_dtype dtype = input->fact.type.dtype;
    container_input *container = &c->containers[i];
    tensor *given = &c->workspace.inputs[i];
    if (container->handle || dtype & OPTIONAL_OF)
      *given = tensor_dense(dtype, 0, NULL, &container->handle);
    if (!given->dtype)
      return fail(INGOT_INVALID_ARGUMENT, "input '%s' (%s %s) is not set; give every input",
                  input->name, ingot_dtype_name(dtype), type_shape_text(&input->fact.type).text);
    for (int64_t item = 0; item < container->list.count; item++)
      if (!container->list.items[item].dtype)
        return fail(INGOT_INVALID_ARGUMENT, "item %" PRId64 " of input '%s' is not set", item,
                    input->name);
    c->workspace.bases[i] = given->data;
  }
  return INGOT_OK;
}
