// Vectors of four elements, which every processor has.
#pragma once

#include <stdint.h>

// As integers, since any 4-byte type travels through here and must keep its bits.
typedef uint32_t quad __attribute__((vector_size(16)));

#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (quad){__VA_ARGS__})
#endif

static inline void transpose_quads(quad *r) {
  quad low01 = SHUFFLE(r[0], r[1], 0, 4, 1, 5), high01 = SHUFFLE(r[0], r[1], 2, 6, 3, 7);
  quad low23 = SHUFFLE(r[2], r[3], 0, 4, 1, 5), high23 = SHUFFLE(r[2], r[3], 2, 6, 3, 7);
  r[0] = SHUFFLE(low01, low23, 0, 1, 4, 5);
  r[1] = SHUFFLE(low01, low23, 2, 3, 6, 7);
  r[2] = SHUFFLE(high01, high23, 0, 1, 4, 5);
  r[3] = SHUFFLE(high01, high23, 2, 3, 6, 7);
}
