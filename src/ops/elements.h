// How the reference kernels reach elements.
#pragma once

#include <math.h>
#include <string.h>

#include "graph/graph.h"

static inline char *element_address(const tensor *t, int64_t at) {
  return (char *)t->data + at * (int64_t)ingot_dtype_size(t->dtype);
}

// Copies the bits of one element. Constant sizes turn memcpy into a move.
static inline void copy_element(char *to, const char *from, int64_t size) {
  switch (size) {
    case 1: *to = *from; break;
    case 2: memcpy(to, from, 2); break;
    case 4: memcpy(to, from, 4); break;
    default: memcpy(to, from, 8);
  }
}

// Where place `index`, counted row-major over the first `axes` axes, lies in `t`.
int64_t strided_offset(const tensor *t, int axes, int64_t index);

// `count` elements that lie `stride` apart, as tensor_get_int() gives them.
void load_integers(const tensor *x, int64_t at, int64_t stride, int64_t count, int64_t *to);
// The same as keys that compare as the numbers do. All NaNs are equal, and above every number.
void load_order_keys(const tensor *x, int64_t at, int64_t stride, int64_t count, uint64_t *keys);

static inline bool has_output(const node *n, const tensor *out, int index) {
  return index < n->out_count && out[index].dtype != INGOT_DTYPE_UNDEFINED;
}

// ONNX's minimum and maximum pass NaN on.
static inline double real_min(double a, double b) { return a < b || isnan(a) ? a : b; }
static inline double real_max(double a, double b) { return a > b || isnan(a) ? a : b; }
// log(exp(a) + exp(b)), without overflow.
static inline double log_add_exp(double a, double b) {
  double peak = real_max(a, b);
  return isfinite(peak) ? peak + log1p(exp(-fabs(a - b))) : peak;
}

// For integers as tensor_get_int() gives them. Arithmetic wraps.
static inline bool integer_less(int64_t a, int64_t b, ingot_dtype dtype) {
  return dtype == INGOT_UINT64 ? (uint64_t)a < (uint64_t)b : a < b;
}
static inline int64_t integer_add(int64_t a, int64_t b) {
  return (int64_t)((uint64_t)a + (uint64_t)b);
}
static inline int64_t integer_mul(int64_t a, int64_t b) {
  return (int64_t)((uint64_t)a * (uint64_t)b);
}
// Rounds towards zero; b is not zero.
static inline int64_t integer_div(int64_t a, int64_t b, ingot_dtype dtype) {
  if (dtype == INGOT_UINT64) return (int64_t)((uint64_t)a / (uint64_t)b);
  return b == -1 ? integer_mul(a, -1) : a / b;
}

// ---- Lanes: the runs of a dense tensor along one axis

typedef struct {
  int64_t start, stride, length;
} lane;

static inline int64_t lane_count(const tensor *t, int axis) {
  return tensor_span(t, 0, axis) * tensor_span(t, axis + 1, t->rank);
}
lane lane_at(const tensor *t, int axis, int64_t index);
static inline int64_t lane_place(lane l, int64_t i) { return l.start + i * l.stride; }

// ---- Chunks: consecutive elements of a dense result

#define CHUNK 512

typedef union {
  double real[CHUNK];
  int64_t integer[CHUNK];
} chunk;

// Elements [first, first + count) of `x` broadcast to the dense `like`, as integers or as reals.
void chunk_load(const tensor *x, const tensor *like, int64_t first, int64_t count, bool integers,
                chunk *to);
void chunk_store(const tensor *y, int64_t first, int64_t count, bool integers, const chunk *from);
