// A context whose inputs and outputs stay on the device, for timing it without copies.
#pragma once

#include "inputs.h"

typedef struct {
  ingot_context *context;
  ingot_buffer **buffers;  // The inputs', then the outputs'.
  size_t count;
} resident;

// `model` has run on `inputs`. False if one of them, or an output, cannot be in a buffer. Free the
// result either way.
bool resident_create(ingot_engine *engine, const ingot_context *model, const input_set *inputs,
                     resident *r);
void resident_free(resident *r);
