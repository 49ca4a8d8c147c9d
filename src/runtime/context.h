#pragma once

#include "graph/sequence.h"
#include "runtime/engine.h"
#include "runtime/workspace.h"

// An input that is a sequence or an optional.
typedef struct {
  const sequence *handle;  // What the run reads: `list`, or NULL for an optional without a value.
  sequence list;
} container_input;

struct ingot_context {
  ingot_engine *engine;
  workspace workspace;  // Its inputs have no dtype until they are set.
  container_input *containers;
  ingot_tensor *outputs;
};

// Fails unless every input that a run needs is set.
ingot_status context_check_inputs(ingot_context *c);
ingot_status check_alignment(const ingot_tensor *info, const void *data);
