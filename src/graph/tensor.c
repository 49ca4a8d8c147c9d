#include "graph/tensor.h"

#include <stdio.h>

#include "base/half.h"
#include "graph/minifloat.h"
#include "graph/walk.h"

tensor tensor_dense(ingot_dtype dtype, int rank, const int64_t *shape, const void *data) {
  tensor t = {.dtype = dtype, .rank = rank, .data = (void *)data};
  int64_t stride = 1;
  for (int axis = rank - 1; axis >= 0; axis--) {
    t.shape[axis] = shape[axis];
    t.strides[axis] = stride;
    stride = mul_saturating(stride, shape[axis]);
  }
  return t;
}

int64_t tensor_span(const tensor *t, int from, int to) {
  int64_t count = 1;
  for (int axis = from; axis < to; axis++) count = mul_saturating(count, t->shape[axis]);
  return count;
}

size_t tensor_bytes(const tensor *t) {
  return (size_t)tensor_count(t) * ingot_dtype_size(t->dtype);
}

tensor tensor_broadcast(const tensor *t, const tensor *like) {
  tensor seen = {.dtype = t->dtype, .rank = like->rank, .data = t->data};
  for (int axis = 0; axis < like->rank; axis++) {
    int own = axis - (like->rank - t->rank);
    seen.shape[axis] = like->shape[axis];
    seen.strides[axis] = own < 0 || t->shape[own] == 1 ? 0 : t->strides[own];
  }
  return seen;
}

static inline void copy_elements(char *to, int64_t to_stride, const char *from, int64_t from_stride,
                                 int64_t count, int64_t size) {
  for (int64_t i = 0; i < count; i++)
    memcpy(to + i * to_stride * size, from + i * from_stride * size, (size_t)size);
}

void tensor_copy(const tensor *to, const tensor *from) {
  walk w = walk_over((const tensor *[]){to, from}, 2);
  int64_t size = (int64_t)ingot_dtype_size(to->dtype), length = walk_row_length(&w);
  int64_t to_stride = walk_row_stride(&w, 0), from_stride = walk_row_stride(&w, 1);
  for (int64_t row = 0, rows = walk_row_count(&w); row < rows; row++) {
    int64_t at[WALK_OPERANDS];
    walk_row_offsets(&w, row, at);
    char *target = (char *)to->data + at[0] * size;
    const char *origin = (const char *)from->data + at[1] * size;
    if (to_stride == 1 && from_stride == 1)
      memcpy(target, origin, (size_t)(length * size));
    else if (size == 4)  // A constant size turns memcpy into a move.
      copy_elements(target, to_stride, origin, from_stride, length, 4);
    else
      copy_elements(target, to_stride, origin, from_stride, length, size);
  }
}

static int64_t truncate_saturating(double x, ingot_dtype dtype) {
  if (isnan(x)) return 0;
  size_t size = ingot_dtype_size(dtype);
  int bits = size ? 8 * (int)size : 64;
  if (dtype_in(dtype, UNSIGNED_TYPES)) {
    if (x <= 0) return 0;
    return (int64_t)(x >= ldexp(1, bits) ? UINT64_MAX >> (64 - bits) : (uint64_t)x);
  }
  int64_t largest = INT64_MAX >> (64 - bits);
  double limit = ldexp(1, bits - 1);
  return x >= limit ? largest : x <= -limit ? -largest - 1 : (int64_t)x;
}

// Rounding to odd keeps a second rounding, to 16 bits, from going the wrong way at a tie.
static float round_to_odd(double x) {
  float nearest = (float)x;
  if ((double)nearest == x || !isfinite(nearest)) return nearest;
  return float_from_bits((float_to_bits(nearest) - (fabs((double)nearest) > fabs(x))) | 1U);
}

static int64_t read_integer(const tensor *t, int64_t at) {
  switch (t->dtype) {
    case INGOT_BOOL: return ((const uint8_t *)t->data)[at] != 0;
    case INGOT_UINT8: return ((const uint8_t *)t->data)[at];
    case INGOT_INT8: return ((const int8_t *)t->data)[at];
    case INGOT_UINT16: return ((const uint16_t *)t->data)[at];
    case INGOT_INT16: return ((const int16_t *)t->data)[at];
    case INGOT_UINT32: return ((const uint32_t *)t->data)[at];
    case INGOT_INT32: return ((const int32_t *)t->data)[at];
    case INGOT_UINT4: return ((const uint8_t *)t->data)[at] & 15;
    case INGOT_INT4: return ((((const uint8_t *)t->data)[at] & 15) ^ 8) - 8;
    case INGOT_UINT2: return ((const uint8_t *)t->data)[at] & 3;
    case INGOT_INT2: return ((((const uint8_t *)t->data)[at] & 3) ^ 2) - 2;
    default: return ((const int64_t *)t->data)[at];
  }
}

static void write_integer(const tensor *t, int64_t at, int64_t x) {
  if (dtype_in(t->dtype, TINY_INTEGER_TYPES)) x &= (1 << dtype_bits(t->dtype)) - 1;
  switch (ingot_dtype_size(t->dtype)) {
    case 1: ((uint8_t *)t->data)[at] = t->dtype == INGOT_BOOL ? x != 0 : (uint8_t)x; break;
    case 2: ((uint16_t *)t->data)[at] = (uint16_t)x; break;
    case 4: ((uint32_t *)t->data)[at] = (uint32_t)x; break;
    default: ((int64_t *)t->data)[at] = x;
  }
}

double tensor_get(const tensor *t, int64_t at) {
  switch (t->dtype) {
    case INGOT_FLOAT32: return ((const float *)t->data)[at];
    case INGOT_FLOAT64: return ((const double *)t->data)[at];
    case INGOT_FLOAT16: return half_to_float(((const uint16_t *)t->data)[at]);
    case INGOT_BFLOAT16: return bfloat_to_float(((const uint16_t *)t->data)[at]);
    case INGOT_UINT64: return (double)((const uint64_t *)t->data)[at];
    default:
      return dtype_in(t->dtype, TINY_FLOAT_TYPES)
                 ? minifloat_decode(t->dtype, ((const uint8_t *)t->data)[at])
                 : (double)read_integer(t, at);
  }
}

void tensor_set(const tensor *t, int64_t at, double x) {
  switch (t->dtype) {
    case INGOT_FLOAT32: ((float *)t->data)[at] = (float)x; break;
    case INGOT_FLOAT64: ((double *)t->data)[at] = x; break;
    case INGOT_FLOAT16: ((uint16_t *)t->data)[at] = half_from_float(round_to_odd(x)); break;
    case INGOT_BFLOAT16: ((uint16_t *)t->data)[at] = bfloat_from_float(round_to_odd(x)); break;
    case INGOT_BOOL: write_integer(t, at, x != 0); break;
    default:
      if (dtype_in(t->dtype, TINY_FLOAT_TYPES))
        ((uint8_t *)t->data)[at] = minifloat_encode(t->dtype, x, true);
      else  // ONNX's own cases expect 4- and 2-bit integers to wrap.
        write_integer(t, at,
                      truncate_saturating(
                          x, dtype_in(t->dtype, TINY_INTEGER_TYPES) ? INGOT_INT64 : t->dtype));
  }
}

int64_t tensor_get_int(const tensor *t, int64_t at) {
  if (dtype_in(t->dtype, FLOAT_TYPES | TINY_FLOAT_TYPES))
    return truncate_saturating(tensor_get(t, at), INGOT_INT64);
  return read_integer(t, at);
}

void tensor_set_int(const tensor *t, int64_t at, int64_t x) {
  if (dtype_in(t->dtype, FLOAT_TYPES | TINY_FLOAT_TYPES))
    tensor_set(t, at, (double)x);
  else
    write_integer(t, at, x);
}

void tensor_load(const tensor *t, int64_t at, int64_t stride, int64_t count, double *to) {
  const float *floats = t->data;
  if (t->dtype == INGOT_FLOAT32)
    for (int64_t i = 0; i < count; i++) to[i] = floats[at + i * stride];
  else if (t->dtype == INGOT_INT32)  // The sums of quantised layers.
    for (int64_t i = 0; i < count; i++) to[i] = ((const int32_t *)t->data)[at + i * stride];
  else
    for (int64_t i = 0; i < count; i++) to[i] = tensor_get(t, at + i * stride);
}

void tensor_store(const tensor *t, int64_t at, int64_t stride, int64_t count, const double *from) {
  float *floats = t->data;
  if (t->dtype == INGOT_FLOAT32)
    for (int64_t i = 0; i < count; i++) floats[at + i * stride] = (float)from[i];
  else
    for (int64_t i = 0; i < count; i++) tensor_set(t, at + i * stride, from[i]);
}

shape_text tensor_shape_text(const tensor *t) {
  shape_text s = {"["};
  size_t used = 1;
  for (int axis = 0; axis < t->rank; axis++)
    used += (size_t)snprintf(s.text + used, sizeof s.text - used, "%s%" PRId64, axis ? "," : "",
                             t->shape[axis]);
  s.text[used] = ']';
  return s;
}
