// What the parts of the ONNX reader share.
#pragma once

#include <string.h>

#include "base/protobuf.h"
#include "onnx/fields.h"
#include "onnx/onnx.h"

// Of graphs within graphs, and functions within functions. It bounds every recursion.
enum { MAX_NESTING = 64 };
// A file may have so many nodes once its functions are expanded, and one more for each so many
// bytes.
enum { NODES_OF_ANY_MODEL = 250000, BYTES_PER_NODE = 16 };

typedef struct {
  const onnx_input *input;
  arena *arena;    // For what outlives the reading...
  arena *scratch;  // ...and what does not.
  map weight_files, functions;
  int ir_version, depth;
  opsets called;  // The newest that the functions which were expanded import.
  // Functions that call one another can make a small file endless.
  int64_t node_count;
  double steps;
  allowance *allowance;
} reader;

// Whether the allowance covers what has been read so far, and so many bytes more.
static inline ingot_status reader_check_room(const reader *r, size_t bytes) {
  outlay spent = {(double)(r->arena->bytes + r->scratch->bytes + bytes), r->steps};
  return allowance_check(r->allowance, spent, 0);
}

static inline void raise_opsets(opsets *versions, opsets to) {
  if (to.onnx > versions->onnx) versions->onnx = to.onnx;
  if (to.ml > versions->ml) versions->ml = to.ml;
}

static inline char *read_string(arena *a, pb_reader text) {
  return arena_string(a, (const char *)text.at, pb_size(text));
}

// A name of our own, for comparing with the file's.
static inline pb_reader pb_text(const char *text) {
  return (pb_reader){(const uint8_t *)text, (const uint8_t *)text + strlen(text)};
}

// For "%.*s".
#define PB_TEXT(text) (int)min_i64((int64_t)pb_size(text), 200), (const char *)(text).at

ingot_status read_tensor(reader *r, pb_reader message, constant **c);
// Gives a dense constant.
ingot_status read_sparse_tensor(reader *r, pb_reader message, constant **c);
// The element type of a TypeProto, with SEQUENCE_OF and OPTIONAL_OF.
ingot_status read_dtype(pb_reader message, ingot_dtype *dtype);
// UNKNOWN_RANK if a ValueInfoProto declares no shape.
int read_declared_rank(pb_reader info);
// The type that a ValueInfoProto declares.
ingot_status read_declared_type(reader *r, pb_reader info, symbol_table *symbols,
                                tensor_type *type);
// Overwrites the versions that the fields with this number import.
ingot_status read_opsets(pb_reader message, uint32_t number, opsets *versions);
// The version of an operator's own domain.
int opset_of(const op *o, opsets versions);
