// How much a model may make of its constants before any run. It grows with the model's files, so a
// small one cannot fill the memory or keep a core busy while it loads.
#pragma once

#include "graph/attribute.h"
#include "graph/tensor.h"

// Doubles, as these sums need not be exact and must not overflow.
typedef struct {
  double bytes;
  double steps;  // About one for each element that a reference kernel reads or writes.
} outlay;

// Shared by a graph, its bodies and its clones.
typedef struct {
  double stored_bytes;  // Of the model's files.
  double memory_limit;  // The user's, or 0. Whoever sets one allows that much.
  double folded_steps;  // Spent in this round of rewrites.
} allowance;

// `input_bytes` are those of a run, which count like the files' own.
bool allowance_covers(const allowance *a, outlay spent, double input_bytes);
ingot_status allowance_check(const allowance *a, outlay spent, double input_bytes);

// Of one call of the node's reference kernel. The tensors need data only for its shape_inputs.
outlay node_outlay(const node *n, const tensor *in, const tensor *out);
// The same from the node's types. What is not known of them counts for nothing.
ingot_status node_known_outlay(const node *n, outlay *known);
// A `steps` hook for a kernel that sorts, or takes Fourier transforms.
double steps_with_logarithm(const node *n, const tensor *in, const tensor *out);

static inline void outlay_add(outlay *sum, outlay more) {
  *sum = (outlay){sum->bytes + more.bytes, sum->steps + more.steps};
}
