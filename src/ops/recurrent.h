// RNN, GRU and LSTM as kernels see them. The batch is always the second axis of X and of the
// states.
#pragma once

#include "graph/graph.h"

enum { RNN_X, RNN_W, RNN_R, RNN_B, RNN_LENGTHS, RNN_FIRST_H, RNN_FIRST_C, RNN_PEEPHOLES };
enum { RNN_Y, RNN_LAST_H, RNN_LAST_C };

typedef struct {
  int gates;  // 1 for RNN; 3 for GRU: z, r, h; 4 for LSTM: i, o, f, c.
  int directions;
  int64_t steps, batch, depth, hidden;
} recurrence;

// 0 for any other operator.
int recurrent_gates(const node *n);
// These take a node that has passed inference. Only shapes are read.
recurrence recurrence_of(const node *n, const tensor *in);
bool runs_backwards(const node *n, int direction);
// Whether the activations are the default ones, with no clip, peepholes or coupled gates.
bool has_plain_cell(const node *n);
// How many steps a sample takes. It fails if `sequence_lens` is out of range.
ingot_status sample_steps(const node *n, const tensor *in, int64_t sample, int64_t *steps);
