// The discrete Fourier transform of any length, in O(n log n).
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct {
  double re, im;
} phasor;

typedef struct {
  int64_t length;
  phasor *data;  // The caller writes `length` elements here before each run.

  int64_t padded;  // The length that is really transformed: a power of two if `chirp` is used.
  phasor *spare, *roots, *chirp, *chirp_spectrum;
} fft_plan;

// The length is from 1 to MAX_ELEMENTS.
size_t fft_bytes(int64_t length);
fft_plan fft_prepare(int64_t length, void *memory);
// The forward transform of `data`, which it overwrites. The result lasts until `data` is written.
const phasor *fft_run(const fft_plan *plan);
