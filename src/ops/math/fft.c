// Stockham's algorithm for lengths with small factors, and Bluestein's on top of it for the rest.
#include "ops/math/fft.h"

#include <math.h>
#include <string.h>

enum { MAX_RADIX = 31 };

static inline phasor plus(phasor a, phasor b) { return (phasor){a.re + b.re, a.im + b.im}; }
static inline phasor minus(phasor a, phasor b) { return (phasor){a.re - b.re, a.im - b.im}; }
static inline phasor times(phasor a, phasor b) {
  return (phasor){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}
static inline phasor conjugate(phasor a) { return (phasor){a.re, -a.im}; }
static inline phasor times_minus_i(phasor a) { return (phasor){a.im, -a.re}; }

// exp(-2 pi i k / n), for k below n. Whole quarter turns are exact.
static phasor root_of_unity(int64_t k, int64_t n) {
  double angle = M_PI_2 * (double)(4 * k % n) / (double)n;
  phasor root = {cos(angle), -sin(angle)};
  for (int64_t quarters = 4 * k / n; quarters; quarters--) root = times_minus_i(root);
  return root;
}

// The factor of `n` to split off next; 0 if it has no small one.
static int radix_of(int64_t n) {
  if (n % 4 == 0) return 4;
  for (int radix = 2; radix <= MAX_RADIX; radix++)
    if (n % radix == 0) return radix;
  return 0;
}

static int64_t padded_length(int64_t length) {
  int64_t rest = length, padded = 1;
  for (int radix; (radix = radix_of(rest));) rest /= radix;
  if (rest == 1) return length;
  while (padded < 2 * length - 1) padded *= 2;
  return padded;
}

// Transforms `radix` elements that lie `apart`. roots[k * apart] is a root of unity of that order.
static inline void butterfly(int radix, const phasor *x, int64_t apart, const phasor *roots,
                             phasor *y) {
  if (radix == 2) {
    y[0] = plus(x[0], x[apart]);
    y[1] = minus(x[0], x[apart]);
  } else if (radix == 4) {
    phasor even_sum = plus(x[0], x[2 * apart]), even_difference = minus(x[0], x[2 * apart]);
    phasor odd_sum = plus(x[apart], x[3 * apart]);
    phasor odd_difference = times_minus_i(minus(x[apart], x[3 * apart]));
    y[0] = plus(even_sum, odd_sum);
    y[1] = plus(even_difference, odd_difference);
    y[2] = minus(even_sum, odd_sum);
    y[3] = minus(even_difference, odd_difference);
  } else {
    for (int k = 0; k < radix; k++) {
      phasor sum = x[0];
      for (int j = 1, turn = k; j < radix; j++, turn += turn + k < radix ? k : k - radix)
        sum = plus(sum, times(x[j * apart], roots[turn * apart]));
      y[k] = sum;
    }
  }
}

// One pass over `count` interleaved transforms.
static inline void pass(int radix, const fft_plan *plan, int64_t count, const phasor *x,
                        phasor *y) {
  int64_t apart = plan->padded / radix;
  for (int64_t group = 0; group < apart; group += count) {
    for (int64_t i = 0; i < count; i++) {
      phasor parts[MAX_RADIX];
      butterfly(radix, x + group + i, apart, plan->roots, parts);
      for (int k = 0; k < radix; k++)
        y[radix * group + k * count + i] =
            k && group ? times(parts[k], plan->roots[k * group]) : parts[k];
    }
  }
}

// Transforms `x`, which is `data` or `spare`, and gives the one of them that holds the result.
static phasor *transform(const fft_plan *plan, phasor *x) {
  for (int64_t count = 1; count < plan->padded;) {
    phasor *y = x == plan->data ? plan->spare : plan->data;
    int radix = radix_of(plan->padded / count);
    switch (radix) {  // A constant radix unrolls the loops.
      case 2: pass(2, plan, count, x, y); break;
      case 4: pass(4, plan, count, x, y); break;
      case 5: pass(5, plan, count, x, y); break;
      case 0: return x;
      default: pass(radix, plan, count, x, y);
    }
    count *= radix;
    x = y;
  }
  return x;
}

size_t fft_bytes(int64_t length) {
  int64_t padded = padded_length(length);
  return (size_t)(padded == length ? 3 * length : 4 * padded + length) * sizeof(phasor);
}

fft_plan fft_prepare(int64_t length, void *memory) {
  int64_t padded = padded_length(length);
  phasor *data = memory;
  fft_plan plan = {length, data, padded, data + padded, data + 2 * padded};
  for (int64_t k = 0; k < padded; k++) plan.roots[k] = root_of_unity(k, padded);
  if (padded == length) return plan;
  plan.chirp_spectrum = data + 3 * padded;
  plan.chirp = data + 4 * padded;
  memset(data, 0, (size_t)padded * sizeof *data);
  for (int64_t k = 0, square = 0; k < length; square = (square + 2 * k++ + 1) % (2 * length)) {
    plan.chirp[k] = root_of_unity(square, 2 * length);
    data[k] = data[k ? padded - k : 0] =
        times(conjugate(plan.chirp[k]), (phasor){1 / (double)padded});
  }
  memcpy(plan.chirp_spectrum, transform(&plan, data), (size_t)padded * sizeof *data);
  return plan;
}

const phasor *fft_run(const fft_plan *plan) {
  phasor *x = plan->data;
  if (!plan->chirp) return transform(plan, x);
  for (int64_t k = 0; k < plan->padded; k++)
    x[k] = k < plan->length ? times(x[k], plan->chirp[k]) : (phasor){0};
  x = transform(plan, x);
  // The inverse transform is the forward one between two conjugations.
  for (int64_t k = 0; k < plan->padded; k++) x[k] = conjugate(times(x[k], plan->chirp_spectrum[k]));
  x = transform(plan, x);
  for (int64_t k = 0; k < plan->length; k++) x[k] = times(conjugate(x[k]), plan->chirp[k]);
  return x;
}
