// Constant tensors. A large one is not held in memory: it is read from its file, or computed from
// other constants, each time it is needed. So a model's weights exist only once, packed.
#pragma once

#include "base/checksum.h"
#include "base/source.h"
#include "graph/allowance.h"
#include "graph/attribute.h"
#include "graph/tensor.h"

// Constants up to this size are always in memory.
#define SMALL_CONSTANT_BYTES 4096

struct constant {
  tensor tensor;  // Dense. Its data is NULL unless it is in memory.

  const source *source;
  uint64_t offset, checksum;
  bool has_checksum;

  const node *recipe;     // Whose operator and attributes compute it...
  constant **operands;    // ...from these; NULL for an absent input.
  const tensor *results;  // The types of all the recipe's outputs.
  int result_index;
  int cost;      // How many nodes are evaluated to get it...
  double steps;  // ...and their work, as an outlay counts it.
};

// A zeroed constant in memory, or NULL.
constant *constant_create(arena *a, ingot_dtype dtype, int rank, const int64_t *shape);
// The outputs of a node whose inputs are all constants; made[] has out_count entries.
ingot_status constant_fold(arena *a, const node *n, constant **made);
// The work of computing the contents once more.
static inline double constant_steps(const constant *c) { return c->tensor.data ? 0 : c->steps; }
// The outlay of a node whose inputs are all constants, with that of computing those.
ingot_status constant_fold_outlay(const node *n, outlay *cost);
// Writes the contents to `to`. Thread-safe.
ingot_status constant_read(const constant *c, void *to);
// Gives the contents, reading them into `spare` if they are not in memory. Thread-safe.
ingot_status constant_borrow(const constant *c, block *spare, tensor *contents);
// Brings the contents into memory for good.
ingot_status constant_keep(arena *a, constant *c);

// If `c` only permutes the axes of another constant, that one, and c's strides within it; otherwise
// `c` with its own strides. Reading that saves a copy.
const constant *constant_unpermuted(const constant *c, tensor *view);

// Reads a constant from start to end in pieces. From a file, only the latest piece is in memory,
// and so still in the cache when it is used. Start with {constant, spare}.
typedef struct {
  const constant *constant;
  block *spare;
  size_t done;
  running_checksum checksum;
} constant_stream;

// Damage is reported with the last piece.
ingot_status constant_stream_next(constant_stream *s, size_t bytes, const void **piece);
