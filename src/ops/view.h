// What the operators with a `view` hook share.
#pragma once

#include "graph/patch.h"

// A `reference` hook: takes each output's view and copies it.
ingot_status copy_views(const node *n, const tensor *in, tensor *out);

// The part of a row that is the same for all of them.
#define VIEW_OF_FIRST_INPUT(hook) \
  .types = ALL_TYPES, .moved_inputs = INPUT_BIT(0), .view = (hook), .reference = copy_views

// For expansions: `x` with the shape that the lists in `lengths` make together. A 0 is a length.
value *emit_reshape_to(patch *p, value *x, value_list lengths);
