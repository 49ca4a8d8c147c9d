// The memory that plans run in, and the walk over their steps.
#pragma once

#include "runtime/plan.h"

typedef struct {
  void *data;  // The caller's; NULL to use the workspace's own.
  size_t capacity;
} output_buffer;

typedef struct {
  const program *program;
  char **bases;   // By slot. The owner sets the inputs'.
  block *blocks;  // By slot; the inputs' stay empty.
  output_buffer *outputs;
  block scratch;
  team team;
} workspace;

// Always follow with workspace_free().
ingot_status workspace_init(workspace *w, const program *p);
void workspace_free(workspace *w);
size_t workspace_bytes(const workspace *w);
// If `layer_seconds` is not NULL, each layer's time is added to it.
ingot_status workspace_run(workspace *w, plan *p, double *layer_seconds);
