// Writes a model as a standard ONNX file.
#include <string.h>

#include "base/new_file.h"
#include "onnx/bit_packing.h"
#include "onnx/onnx.h"

// Protobuf reads no message of 2 GiB; this leaves room for the graph itself.
static const uint64_t max_inline_bytes = (uint64_t)1900 << 20;

// A constant with several readers counts once for each graph that it is in.
static uint64_t weight_bytes(const graph *g) {
  uint64_t bytes = 0;
  for (const node *n = g->first; n; n = n->next) {
    for (int i = 0; i < n->in_count; i++)
      if (n->in[i] && n->in[i]->constant && n->in[i]->uses == &n->in_uses[i])
        bytes += bytes_in_file(&n->in[i]->constant->tensor);
    for (int i = 0; i < n->body_count; i++) bytes += weight_bytes(n->bodies[i]);
  }
  return bytes;
}

typedef struct {
  new_file file;
  uint64_t size;
} weight_file;

static ingot_status append_weights(void *user, const void *data, size_t size, uint64_t *offset) {
  enum { PAGE = 4096 };  // So that other runtimes can map them.
  weight_file *w = user;
  *offset = (uint64_t)round_up((int64_t)w->size, PAGE);
  w->size = *offset + size;
  return new_file_write(&w->file, *offset, data, size);
}

static ingot_status write_model(const model *m, const weight_store *store, new_file *file) {
  buffer proto = {0};
  ingot_status status = onnx_write(m, store, &proto);
  if (!status) status = new_file_write(file, 0, proto.data, proto.size);
  buffer_free(&proto);
  return status;
}

static ingot_status write_with_weight_file(const model *m, new_file *file) {
  buffer path = {0};
  buffer_printf(&path, "%s.data", file->path);
  if (path.failed) return fail_out_of_memory();
  const char *slash = strrchr(path.data, '/');
  weight_file weights = {0};
  weight_store store = {slash ? slash + 1 : path.data, false, append_weights, &weights};
  ingot_status status = new_file_begin(&weights.file, path.data);
  if (!status) status = write_model(m, &store, file);
  status = new_file_finish(&weights.file, status);
  buffer_free(&path);
  return status;
}

ingot_status onnx_export(const model *m, const char *path) {
  new_file file;
  ingot_status status = new_file_begin(&file, path);
  if (!status)
    status = weight_bytes(m->graph) > max_inline_bytes ? write_with_weight_file(m, &file)
                                                       : write_model(m, NULL, &file);
  return new_file_finish(&file, status);
}
