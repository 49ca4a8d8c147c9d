// Operators that run neighbouring layers together, while the result between them is in cache. They
// are float32 only, never written to a file, and made only where a fast kernel will take them.
//
//   BandedConv(x, weights, bias?, -, second_weights?, second_bias?) -> y, means?
//     A convolution, then a depthwise one or a pooling. `means` is GlobalAveragePool(y).
//   GatedConv(x, weights, bias?, residual?, gate) = FusedConv(x * gate, weights, bias, residual)
//     The filters are 1x1, and the gate has a number for each sample and channel.
#pragma once

#include "ops/fused.h"

enum { BANDED_SECOND = 3, CONV_GATE = 4 };  // The second layer's input i > 0 is BANDED_SECOND + i.

extern const op op_banded_conv, op_gated_conv;

// These have their own attributes and constants.
static inline const node *banded_first(const node *n) { return attr_find(n, "first")->part; }
static inline const node *banded_second(const node *n) { return attr_find(n, "second")->part; }
// The result between the two, for an input of this shape. It is dense, and has no data.
tensor banded_middle(const node *n, const tensor *in);
