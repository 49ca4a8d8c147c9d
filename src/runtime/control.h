// Running If and Loop, and ending a run early.
#pragma once

#include "runtime/workspace.h"

// `bodies` are the workspaces of the node's own.
ingot_status run_control(const node *n, workspace *bodies, const tensor *in, result_set *r);

static inline ingot_status check_cancelled(run_state *state) {
  if (!atomic_load_explicit(&state->cancelled, memory_order_relaxed)) return INGOT_OK;
  return fail(INGOT_CANCELLED, "the run was cancelled");
}
