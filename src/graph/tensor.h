// Tensors with concrete sizes, and element access that works for every type.
#pragma once

#include "base/numbers.h"
#include "base/status.h"

#define MAX_RANK 8
// No tensor, and no axis, has more elements, so sums and byte counts of sizes cannot overflow.
#define MAX_ELEMENTS ((int64_t)1 << 48)

typedef uint32_t dtype_set;
#define DTYPE_BIT(dtype) ((dtype_set)1 << (dtype))
#define FLOAT_TYPES                                                                 \
  (DTYPE_BIT(INGOT_FLOAT32) | DTYPE_BIT(INGOT_FLOAT16) | DTYPE_BIT(INGOT_FLOAT64) | \
   DTYPE_BIT(INGOT_BFLOAT16))
#define SIGNED_TYPES \
  (DTYPE_BIT(INGOT_INT8) | DTYPE_BIT(INGOT_INT16) | DTYPE_BIT(INGOT_INT32) | DTYPE_BIT(INGOT_INT64))
#define UNSIGNED_TYPES                                                          \
  (DTYPE_BIT(INGOT_UINT8) | DTYPE_BIT(INGOT_UINT16) | DTYPE_BIT(INGOT_UINT32) | \
   DTYPE_BIT(INGOT_UINT64))
#define INTEGER_TYPES (SIGNED_TYPES | UNSIGNED_TYPES)
#define NUMBER_TYPES (FLOAT_TYPES | INTEGER_TYPES)
#define ALL_TYPES (NUMBER_TYPES | DTYPE_BIT(INGOT_BOOL))

static inline bool dtype_in(ingot_dtype dtype, dtype_set set) {
  return (unsigned)dtype < 32 && (set & DTYPE_BIT(dtype));
}

// An absent optional input or output has dtype INGOT_DTYPE_UNDEFINED.
typedef struct tensor {
  ingot_dtype dtype;
  int rank;
  int64_t shape[MAX_RANK];
  int64_t strides[MAX_RANK];  // In elements; they may be zero or negative.
  void *data;
} tensor;

tensor tensor_dense(ingot_dtype dtype, int rank, const int64_t *shape, const void *data);
// The product of the lengths of axes [from, to).
int64_t tensor_span(const tensor *t, int from, int to);
static inline int64_t tensor_count(const tensor *t) { return tensor_span(t, 0, t->rank); }
size_t tensor_bytes(const tensor *t);
// `t` seen with the rank and shape of `like`, to which it must broadcast.
tensor tensor_broadcast(const tensor *t, const tensor *like);
// Copies between any strides. The types are equal, and `from` broadcasts to `to`.
void tensor_copy(const tensor *to, const tensor *from);

// Element `at`, counted from `data`. A float stored as an integer is truncated and saturates, with
// NaN as 0; an integer stored in a narrower one wraps; uint64 travels as its bits.
double tensor_get(const tensor *t, int64_t at);
void tensor_set(const tensor *t, int64_t at, double x);
int64_t tensor_get_int(const tensor *t, int64_t at);
void tensor_set_int(const tensor *t, int64_t at, int64_t x);
// The same for `count` elements that lie `stride` apart, and much faster for float32.
void tensor_load(const tensor *t, int64_t at, int64_t stride, int64_t count, double *to);
void tensor_store(const tensor *t, int64_t at, int64_t stride, int64_t count, const double *from);

// "[1,3,224,224]", for messages: printf("%s", tensor_shape_text(t).text).
typedef struct {
  char text[256];
} shape_text;
shape_text tensor_shape_text(const tensor *t);
