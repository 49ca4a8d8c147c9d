// Small integer helpers.
#pragma once

#include <stdint.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

static inline int64_t min_i64(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t max_i64(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t clamp_i64(int64_t x, int64_t low, int64_t high) {
  return max_i64(low, min_i64(x, high));
}

// These take a >= 0 and b > 0.
static inline int64_t ceil_div(int64_t a, int64_t b) { return a / b + (a % b != 0); }
static inline int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }

// The size of the equal parts, each at most `limit` and a multiple of `unit`, that make up `total`.
static inline int64_t even_part(int64_t total, int64_t limit, int64_t unit) {
  return round_up(ceil_div(total, ceil_div(total, max_i64(limit, unit))), unit);
}

// Where part `index` of `parts` nearly equal parts of `total` begins.
static inline int64_t share_start(int64_t total, int64_t parts, int64_t index) {
  return total / parts * index + total % parts * index / parts;
}

// These stop at the ends of the range instead of overflowing.
static inline int64_t add_saturating(int64_t a, int64_t b) {
  int64_t sum;
  if (!__builtin_add_overflow(a, b, &sum)) return sum;
  return a < 0 ? INT64_MIN : INT64_MAX;
}

static inline int64_t mul_saturating(int64_t a, int64_t b) {
  int64_t product;
  if (!__builtin_mul_overflow(a, b, &product)) return product;
  return (a < 0) != (b < 0) ? INT64_MIN : INT64_MAX;
}
