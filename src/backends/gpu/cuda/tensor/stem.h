// A first convolution, of at most four channels, with what comes before and after it.
//
//   StemConv(x, weights, bias?, -, weight_scales?), with a FusedConv's attributes
//     `x` is float32 or uint8. If the node has a CODED_INPUT, x is first quantised so. Then channel
//     c is multiplied by "scales"[c], and "shifts"[c] is added, all before padding. With
//     weight_scales, the weights are int8, that gives whole numbers, and the sums are multiplied by
//     "sum_scale" and those. The result may be coded, and then max-pooled by "pool".
#pragma once

#include "backends/gpu/cuda/tensor/tensor_cores.h"
#include "ops/integer.h"

enum { STEM_CHANNELS = 4, STEM_WEIGHT_SCALES = 4 };
// The items of "pool". Its window is square, and its padding is less than its side.
enum {
  POOL_SIDE,
  POOL_STRIDE,
  POOL_PADS,
  POOL_PAD_ENDS = POOL_PADS + 2,
  POOL_ITEMS = POOL_PADS + 4
};
enum { LARGEST_POOL = 3 };

extern const op op_stem_conv;
extern const kernel cuda_stem_kernel;
// The first list makes stems of float layers, and the second does the rest.
extern const rule float_stem_rules[], stem_rules[];

// Whether this Conv, FusedConv or IntegerConv has a size and a window that the kernel takes.
bool fits_a_stem(const node *n);
