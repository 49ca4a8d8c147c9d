// Reading and writing ONNX models.
#pragma once

#include "base/buffer.h"
#include "graph/graph.h"

typedef struct metadata_entry {
  const char *key, *value;
  struct metadata_entry *next;
} metadata_entry;

typedef struct {
  graph *graph;
  const char *producer;
  int opset, node_count;
  metadata_entry *metadata;
} model;

typedef struct {
  source *file;
  const uint8_t *file_bytes;  // All of it, mapped.
  uint64_t offset, size;      // Where in it the ModelProto lies.
  bool is_engine;             // Then external tensors lie in `file` too, with checksums.
  source **sources;           // Takes the external weight files.
} onnx_input;

// The graph comes back inferred, with every node in its operator's newest form. Large tensors are
// left in their files.
ingot_status onnx_read(const onnx_input *input, arena *a, model *m);

// Stores a large tensor outside the ModelProto, and says where.
typedef ingot_status weight_writer(void *user, const tensor *contents, uint64_t *offset);
ingot_status onnx_write(const model *m, weight_writer *write_weights, void *user, buffer *out);

// If the bytes are of a kind that people mistake for an ONNX model, a failure that says what to do.
ingot_status onnx_refuse_foreign(const uint8_t *bytes, size_t size);
