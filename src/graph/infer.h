// Working out the types and shapes of a node's outputs.
#pragma once

#include "graph/graph.h"

// Checks the node against its operator's row, then sets the facts of its output values.
ingot_status node_infer(node *n);
// Only the shape rule, on the given facts. The graph is untouched when those are all numbers.
ingot_status node_infer_types(const node *n, const fact *in, tensor_type *out);
