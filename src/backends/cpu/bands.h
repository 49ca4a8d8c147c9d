// Layers that slide a window over a picture, a band of rows at a time.
#pragma once

#include "backends/cpu/cpu.h"

// Lines [first_line, first_line + lines) of one sample, and a range of its channels. They may lie
// outside the step's input, where a BandedConv has just computed them.
typedef struct {
  const void *data;
  int64_t pitch, sample, first_line, lines, first_channel, channels;
} band;

// These work out rows [first, end) of that sample's result. The band has every line under them.
typedef void band_fn(const step *s, const band *from, int64_t first, int64_t end, void *scratch);
band_fn depthwise_band, pool_band;

// The same for rows of the whole result, counted over all samples, from the step's own input.
void run_on_input(const step *s, band_fn *work, int64_t first_channel, int64_t channels,
                  int64_t first, int64_t end, void *scratch);

// What a sum is divided by. The mean of nothing is 0, as in the reference kernels.
static inline float mean_divisor(int64_t count) { return (float)max_i64(count, 1); }

// Whether depthwise_kernel takes the node on this processor.
bool fits_depthwise(const processor *p, const node *n);
