#include "ops/math/generator.h"

#include <math.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

void generator_seed(generator *g, uint32_t seed) {
  *g = (generator){{seed}, GENERATOR_WORDS};
  for (uint32_t i = 1; i < GENERATOR_WORDS; i++)
    g->words[i] = 1812433253U * (g->words[i - 1] ^ g->words[i - 1] >> 30) + i;
}

// SplitMix64's finaliser.
static uint64_t scramble(uint64_t x) {
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9U;
  x = (x ^ x >> 27) * 0x94d049bb133111ebU;
  return x ^ x >> 31;
}

void generator_seed_freshly(generator *g) {
  static _Atomic uint32_t calls;
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  uint64_t state = scramble((uint64_t)now.tv_sec * 1000000000U + (uint64_t)now.tv_nsec) ^
                   scramble((uint64_t)getpid() << 32 | atomic_fetch_add(&calls, 1));
  *g = (generator){.next = GENERATOR_WORDS};
  for (int i = 0; i < GENERATOR_WORDS; i++)
    g->words[i] = (uint32_t)scramble(state += 0x9e3779b97f4a7c15U);
}

static inline uint32_t twisted(uint32_t word, uint32_t following, uint32_t distant) {
  uint32_t joined = (word & 0x80000000U) | (following & 0x7fffffffU);
  return distant ^ joined >> 1 ^ (-(joined & 1U) & 0x9908b0dfU);
}

static void refill(generator *g) {
  enum { REACH = 397, LAST = GENERATOR_WORDS - 1 };
  uint32_t *w = g->words;
  int i = 0;
  for (; i + REACH <= LAST; i++) w[i] = twisted(w[i], w[i + 1], w[i + REACH]);
  for (; i < LAST; i++) w[i] = twisted(w[i], w[i + 1], w[i + REACH - GENERATOR_WORDS]);
  w[LAST] = twisted(w[LAST], w[0], w[REACH - 1]);
  g->next = 0;
}

static inline uint32_t next_word(generator *g) {
  if (g->next == GENERATOR_WORDS) refill(g);
  uint32_t x = g->words[g->next++];
  x ^= x >> 11;
  x ^= x << 7 & 0x9d2c5680U;
  x ^= x << 15 & 0xefc60000U;
  return x ^ x >> 18;
}

double generator_uniform(generator *g) {
  int64_t high = next_word(g) >> 5;
  return (double)(high << 26 | next_word(g) >> 6) * 0x1p-53;
}

// Marsaglia's polar method.
double generator_normal(generator *g) {
  g->has_spare = !g->has_spare;
  if (!g->has_spare) return g->spare;
  double x, y, square;
  do {
    x = 2 * generator_uniform(g) - 1;
    y = 2 * generator_uniform(g) - 1;
    square = x * x + y * y;
  } while (square >= 1 || square == 0);
  double factor = sqrt(-2 * log(square) / square);
  g->spare = factor * x;
  return factor * y;
}
