// The arrays that go into a model.
#pragma once

#include "tensors.h"

typedef struct {
  const ingot_engine *engine;
  array *arrays;       // One for each of the engine's inputs, in its order.
  const char **paths;  // Where each was read from, if it was.
  size_t count;
} input_set;

// Whether an operand is an array, as opposed to a photo.
bool operand_is_array(const char *operand);

// Reads every --input, and every operand after MODEL. Free the set whatever the outcome.
outcome inputs_read(const arguments *args, const ingot_engine *engine, input_set *inputs);
// Makes up the inputs that were not read. If `batch` is not 0, those that were are repeated or cut
// to the prepared length of their first axis.
outcome inputs_complete(input_set *inputs, int64_t batch);
outcome inputs_bind(const input_set *inputs, ingot_context *context);
void inputs_free(input_set *inputs);
