#include "resident.h"

#include <stdlib.h>

static ingot_status add_input(const input_set *inputs, size_t index, resident *r) {
  const array *a = &inputs->arrays[index];
  size_t bytes = ingot_dtype_size(a->dtype);
  for (int axis = 0; axis < a->rank; axis++) bytes *= (size_t)a->shape[axis];
  const char *name = ingot_tensor_name(ingot_engine_input(inputs->engine, index));
  ingot_status status = ingot_buffer_create(inputs->engine, bytes, &r->buffers[index]);
  if (!status) status = ingot_buffer_write(r->buffers[index], a->data, bytes);
  return status ? status
                : ingot_context_set_input_buffer(r->context, name, a->dtype, a->rank, a->shape,
                                                 r->buffers[index]);
}

bool resident_create(ingot_engine *engine, const ingot_context *model, const input_set *inputs,
                     resident *r) {
  size_t count = inputs->count + ingot_engine_output_count(engine);
  *r = (resident){NULL, calloc(count + 1, sizeof(ingot_buffer *))};
  if (!r->buffers) return false;
  r->count = count;
  ingot_status status = ingot_context_create(engine, &r->context);
  for (size_t i = 0; i < inputs->count && !status; i++) status = add_input(inputs, i, r);
  for (size_t i = inputs->count; i < count && !status; i++) {
    const ingot_tensor *output = ingot_context_output(model, i - inputs->count);
    status = ingot_buffer_create(engine, ingot_tensor_bytes(output), &r->buffers[i]);
    if (!status)
      status =
          ingot_context_set_output_buffer(r->context, ingot_tensor_name(output), r->buffers[i]);
  }
  if (!status) status = ingot_context_run(r->context);
  bool works = !status;
  ingot_status_free(status);
  return works;
}

void resident_free(resident *r) {
  ingot_context_free(r->context);
  for (size_t i = 0; i < r->count; i++) ingot_buffer_free(r->buffers[i]);
  free(r->buffers);
}
