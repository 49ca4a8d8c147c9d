// The caller's memory on an engine's device.
#include <stdlib.h>
#include <string.h>

#include "runtime/context.h"

struct ingot_buffer {
  accelerator *accelerator;  // NULL for the CPU.
  block memory;
  bool is_borrowed;     // The host memory is the caller's.
  ingot_buffer *whole;  // If this is a slice.
  atomic_int references;
};

static void let_go(ingot_buffer *b) {
  if (b->whole)
    ingot_buffer_free(b->whole);
  else if (b->accelerator)
    accelerator_release(b->accelerator, b->memory.data);
  else if (!b->is_borrowed)
    block_free(&b->memory);
}

static ingot_status keep(ingot_buffer *filled, ingot_buffer **made) {
  if (!(*made = malloc(sizeof *filled))) {
    let_go(filled);
    return fail_out_of_memory();
  }
  **made =
      (ingot_buffer){filled->accelerator, filled->memory, filled->is_borrowed, filled->whole, 1};
  return INGOT_OK;
}

static ingot_status begin(const void *given, const char *name, ingot_buffer **made) {
  if (made) *made = NULL;
  return given && made ? INGOT_OK : fail(INGOT_INVALID_ARGUMENT, "`%s` or `buffer` is NULL", name);
}

ingot_status ingot_buffer_create(const ingot_engine *engine, size_t bytes, ingot_buffer **made) {
  PASS(begin(engine, "engine", made));
  ingot_buffer b = {engine->program.device->accelerator};
  PASS(b.accelerator ? accelerator_allocate(b.accelerator, bytes, &b.memory.data)
                     : block_reserve(&b.memory, bytes));
  b.memory.size = bytes;
  return keep(&b, made);
}

ingot_status ingot_buffer_wrap(const ingot_engine *engine, void *pointer, size_t bytes,
                               ingot_buffer **made) {
  PASS(begin(engine, "engine", made));
  if (bytes && !pointer) return fail(INGOT_INVALID_ARGUMENT, "`pointer` is NULL");
  ingot_buffer b = {engine->program.device->accelerator, {pointer, bytes}, true};
  if (b.accelerator) PASS(accelerator_borrow(b.accelerator, pointer, bytes, &b.memory.data));
  return keep(&b, made);
}

ingot_status ingot_buffer_open_ipc(const char *device_name, const void *handle, size_t handle_bytes,
                                   size_t bytes, ingot_buffer **made) {
  PASS(begin(handle, "handle", made));
  if (!device_name) return fail(INGOT_INVALID_ARGUMENT, "`device` is NULL");
  ingot_buffer b = {.memory.size = bytes};
  PASS(accelerator_open(device_name, &b.accelerator));
  PASS(accelerator_import(b.accelerator, handle, handle_bytes, bytes, &b.memory.data));
  return keep(&b, made);
}

ingot_status ingot_buffer_slice(ingot_buffer *whole, size_t offset, size_t bytes,
                                ingot_buffer **made) {
  PASS(begin(whole, "whole", made));
  if (offset > whole->memory.size || bytes > whole->memory.size - offset)
    return fail(INGOT_INVALID_ARGUMENT, "%zu bytes at offset %zu do not fit in a buffer of %zu",
                bytes, offset, whole->memory.size);
  char *start = offset ? (char *)whole->memory.data + offset : whole->memory.data;
  ingot_buffer b = {
      whole->accelerator, {start, bytes}, .whole = whole->whole ? whole->whole : whole};
  b.whole->references++;
  return keep(&b, made);
}

void ingot_buffer_free(ingot_buffer *b) {
  if (!b || --b->references) return;
  let_go(b);
  free(b);
}

const char *ingot_buffer_device(const ingot_buffer *b) {
  return b->accelerator ? accelerator_name(b->accelerator) : cpu_backend.name;
}

void *ingot_buffer_pointer(const ingot_buffer *b) {
  return b->accelerator ? accelerator_pointer(b->accelerator, b->memory.data) : b->memory.data;
}

static ingot_status check_size(const ingot_buffer *b, size_t bytes) {
  if (bytes <= b->memory.size) return INGOT_OK;
  return fail(INGOT_INVALID_ARGUMENT, "%zu bytes do not fit in a buffer of %zu", bytes,
              b->memory.size);
}

static ingot_status copy(const ingot_buffer *b, bool into_buffer, void *data, size_t bytes) {
  if (!b || (bytes && !data)) return fail(INGOT_INVALID_ARGUMENT, "`buffer` or `data` is NULL");
  PASS(check_size(b, bytes));
  void *to = into_buffer ? b->memory.data : data, *from = into_buffer ? data : b->memory.data;
  if (b->accelerator) return copy_and_wait(b->accelerator, into_buffer, to, from, bytes);
  if (bytes) memcpy(to, from, bytes);
  return INGOT_OK;
}

ingot_status ingot_buffer_write(ingot_buffer *b, const void *data, size_t bytes) {
  return copy(b, true, (void *)data, bytes);
}

ingot_status ingot_buffer_read(const ingot_buffer *b, void *data, size_t bytes) {
  return copy(b, false, data, bytes);
}

static ingot_status check_suits(const ingot_context *c, const ingot_buffer *b,
                                const ingot_tensor *end) {
  if (!b) return fail(INGOT_INVALID_ARGUMENT, "`buffer` is NULL");
  const device *d = c->engine->program.device;
  if (b->accelerator != d->accelerator)
    return fail(INGOT_INVALID_ARGUMENT,
                "the buffer is on %s, but the engine on %s; read it, and give its contents",
                b->accelerator ? accelerator_name(b->accelerator) : "the CPU", device_name(d));
  if (dtype_is_pointer(end->dtype))
    return fail(INGOT_INVALID_ARGUMENT, "'%s' holds no numbers, so it cannot be in a buffer",
                end->name);
  return INGOT_OK;
}

ingot_status ingot_context_set_input_buffer(ingot_context *context, const char *name,
                                            ingot_dtype dtype, int rank, const int64_t *shape,
                                            const ingot_buffer *b) {
  int index;
  PASS(context_find_input(context, name, &index));
  PASS(ingot_context_unset_input(context, name));
  const program *p = &context->engine->program;
  const ingot_tensor *input = &context->engine->inputs[index];
  PASS(check_suits(context, b, input));
  if (b->accelerator && p->values[p->graph->inputs[index]->id].is_captured)
    return fail(INGOT_INVALID_ARGUMENT, "input '%s' settles shapes, so give it in host memory",
                input->name);
  tensor given;
  PASS(context_make_input(context, index, dtype, rank, shape, b->memory.data, &given));
  TRY(check_size(b, tensor_bytes(&given)), "input '%s'", input->name);
  PASS(context_set_side(context, index, b->accelerator != NULL));
  context->workspace.inputs[index] = given;
  return INGOT_OK;
}

ingot_status ingot_context_set_output_buffer(ingot_context *context, const char *name,
                                             ingot_buffer *b) {
  if (!context) return fail(INGOT_INVALID_ARGUMENT, "`context` is NULL");
  const ingot_engine *e = context->engine;
  int index;
  PASS(tensor_index_find(&e->output_index, name, &index));
  PASS(check_suits(context, b, &e->outputs[index]));
  PASS(check_alignment(&e->outputs[index], b->memory.data));
  PASS(context_set_side(context, output_slot(&e->program, index), b->accelerator != NULL));
  context->workspace.outputs[index] = (output_buffer){b->memory.data, b->memory.size};
  return INGOT_OK;
}
