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
// Types for storage: they are converted, quantised and moved, but take no part in arithmetic.
#define TINY_FLOAT_TYPES                                               \
  (DTYPE_BIT(INGOT_FLOAT8_E4M3FN) | DTYPE_BIT(INGOT_FLOAT8_E4M3FNUZ) | \
   DTYPE_BIT(INGOT_FLOAT8_E5M2) | DTYPE_BIT(INGOT_FLOAT8_E5M2FNUZ) |   \
   DTYPE_BIT(INGOT_FLOAT8_E8M0FNU) | DTYPE_BIT(INGOT_FLOAT6_E2M3FN) |  \
   DTYPE_BIT(INGOT_FLOAT6_E3M2FN) | DTYPE_BIT(INGOT_FLOAT4_E2M1FN))
#define TINY_INTEGER_TYPES \
  (DTYPE_BIT(INGOT_UINT4) | DTYPE_BIT(INGOT_INT4) | DTYPE_BIT(INGOT_UINT2) | DTYPE_BIT(INGOT_INT2))
#define ALL_TYPES                                                                 \
  (NUMBER_TYPES | TINY_FLOAT_TYPES | TINY_INTEGER_TYPES | DTYPE_BIT(INGOT_BOOL) | \
   DTYPE_BIT(INGOT_STRING))

// Added to an element type. Such a container is a scalar that points to a graph/sequence.h.
enum { SEQUENCE_OF = 0x100, OPTIONAL_OF = 0x200 };
static inline bool dtype_is_container(ingot_dtype dtype) {
  return dtype & (SEQUENCE_OF | OPTIONAL_OF);
}
static inline ingot_dtype dtype_element(ingot_dtype dtype) { return (ingot_dtype)(dtype & 0xff); }
// Whether elements are pointers. What they point to lasts as long as a run's outputs, or longer.
static inline bool dtype_is_pointer(ingot_dtype dtype) {
  return dtype == INGOT_STRING || dtype_is_container(dtype);
}
// The bits that an element takes in a file.
int dtype_bits(ingot_dtype dtype);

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
// NaN as 0; an integer stored in a narrower one wraps; uint64 travels as its bits. Types of 8
// bits or fewer are as in Cast: floats saturate, and 4- and 2-bit integers wrap.
double tensor_get(const tensor *t, int64_t at);
void tensor_set(const tensor *t, int64_t at, double x);
int64_t tensor_get_int(const tensor *t, int64_t at);
void tensor_set_int(const tensor *t, int64_t at, int64_t x);
// The same for `count` elements that lie `stride` apart, and much faster for float32.
void tensor_load(const tensor *t, int64_t at, int64_t stride, int64_t count, double *to);
void tensor_store(const tensor *t, int64_t at, int64_t stride, int64_t count, const double *from);

// Element `at` of a tensor of strings. NULL, as in zeroed memory, stands for the empty string.
static inline const char *tensor_get_string(const tensor *t, int64_t at) {
  const char *text = ((const char *const *)t->data)[at];
  return text ? text : "";
}

// "[1,3,224,224]", for messages: printf("%s", tensor_shape_text(t).text).
typedef struct {
  char text[256];
} shape_text;
shape_text tensor_shape_text(const tensor *t);
