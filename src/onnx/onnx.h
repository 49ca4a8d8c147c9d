// Reading and writing ONNX models.
#pragma once

#include "base/buffer.h"
#include "graph/graph.h"
#include "onnx/metadata.h"

typedef struct name_list {
  const char *name;
  struct name_list *next;
} name_list;

// The versions of the operator sets; 0 for one that is not imported.
typedef struct {
  int onnx, ml, microsoft;
} opsets;

typedef struct {
  graph *graph;
  const char *producer;
  opsets opsets;
  int node_count;
  metadata metadata;
  const char **overridable;  // Inputs that were left at their default values.
  size_t overridable_count;
  int *declared_ranks;  // Of the outputs. Only a hint, for where inference finds none.
} model;

typedef struct {
  source *file;
  const uint8_t *file_bytes;   // All of it, mapped.
  uint64_t offset, size;       // Where in it the ModelProto lies.
  bool is_engine;              // Then external tensors lie in `file` too, with checksums.
  source **sources;            // Takes the external weight files.
  const name_list *outputs;    // To compute in place of the model's own, unless it is NULL.
  const name_list *overrides;  // Inputs whose default values are to be dropped.
  double memory_limit;         // For the model's allowance.
} onnx_input;

// The graph comes back inferred, with every node in its operator's newest form. Large tensors are
// left in their files.
ingot_status onnx_read(const onnx_input *input, arena *a, model *m);

// Appends a JSON list of the nodes of a model that was read before, with their tensors' names.
ingot_status onnx_outline(const onnx_input *input, buffer *json);

// Where large tensors go, outside the ModelProto.
typedef struct {
  const char *location;
  bool with_checksums;
  ingot_status (*append)(void *user, const void *data, size_t size, uint64_t *offset);
  void *user;
} weight_store;

// Without a store, every tensor is written in place.
ingot_status onnx_write(const model *m, const weight_store *store, buffer *out);
// Writes a standard file, and weights that it cannot hold beside it.
ingot_status onnx_export(const model *m, const char *path);

// If the bytes are of a kind that people mistake for an ONNX model, a failure that says what to do.
ingot_status onnx_refuse_foreign(const uint8_t *bytes, size_t size);
