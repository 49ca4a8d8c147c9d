// What the parts of the ONNX reader share.
#pragma once

#include "base/protobuf.h"
#include "onnx/fields.h"
#include "onnx/onnx.h"

typedef struct {
  const onnx_input *input;
  arena *arena;    // For what outlives the reading...
  arena *scratch;  // ...and what does not.
  map weight_files;
} reader;

static inline char *read_string(arena *a, pb_reader text) {
  return arena_string(a, (const char *)text.at, pb_size(text));
}

// For "%.*s".
#define PB_TEXT(text) (int)min_i64((int64_t)pb_size(text), 200), (const char *)(text).at

ingot_status read_tensor(reader *r, pb_reader message, constant **c);
// Reads the attributes of a NodeProto, and checks them against the operator's row.
ingot_status read_attributes(reader *r, pb_reader message, node *n);
// The tensor that a Constant node holds.
ingot_status read_constant_node(reader *r, pb_reader message, constant **c);
