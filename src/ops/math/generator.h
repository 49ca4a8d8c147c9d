// Random numbers from the Mersenne Twister, which ONNX's reference implementation also uses.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { GENERATOR_WORDS = 624 };

typedef struct {
  uint32_t words[GENERATOR_WORDS];
  int next;
  bool has_spare;  // Normal numbers come in pairs.
  double spare;
} generator;

void generator_seed(generator *g, uint32_t seed);
// Another sequence on every call. Thread-safe, and of no use for secrets.
void generator_seed_freshly(generator *g);
// In [0, 1).
double generator_uniform(generator *g);
// With mean 0 and variance 1.
double generator_normal(generator *g);
