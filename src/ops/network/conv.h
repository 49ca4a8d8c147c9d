// What the kinds of convolution share.
#pragma once

#include "graph/graph.h"

// Conv's shape rule. `bias` may be NULL.
ingot_status convolution_infer(const node *n, const tensor_type *x, const tensor_type *weights,
                               const fact *bias, tensor_type *out);
