// What the recurrent operators' shape rule and their kernel share.
#pragma once

#include "ops/recurrent.h"

typedef struct {
  int kind;
  double alpha, beta;
} curve;

// The arithmetic of one direction.
typedef struct {
  curve f, g, h;  // As ONNX names them. A GRU has two, and an RNN one.
  double clip;
  bool couples_gates, resets_last;
} cell;

ingot_status cell_of(const node *n, int direction, cell *c);
size_t recurrent_scratch(const node *n, const tensor *in, const tensor *out);
ingot_status recurrent_reference(const node *n, const tensor *in, tensor *out, void *scratch);
