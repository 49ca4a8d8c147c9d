// A small ONNX model for the C tests, with input "x" [batch,3,12,12] and output "y" [batch,16]:
// two convolutions (one with BatchNorm), a Concat, pooling, a matrix product and a Softmax.
#pragma once

#include "base/buffer.h"

enum { SAMPLE_INPUT = 3 * 12 * 12, SAMPLE_OUTPUT = 16 };

buffer sample_model(void);
// Fills the input of `batch` samples; each depends only on `first_sample` plus its place.
void sample_input(float *x, int64_t first_sample, int64_t batch);
ingot_status set_sample_input(ingot_context *context, const float *x, int64_t batch);
