// What the numeric and the textual forms of Cast share.
#pragma once

#include "ops/arguments.h"

// The Cast that has strings on either side. Files reach it only through Cast's `import`.
extern const op op_cast_text;

// A `result_dtype` hook.
ingot_dtype cast_dtype(const node *n, const fact *in, int output);
// Stores `count` numbers from place `first` on, as the node's 'saturate' and 'round_mode' ask.
void cast_store(const node *n, const tensor *y, int64_t first, int64_t count, const double *from);
