// Records launches that do not depend on one another side by side.
#pragma once

#include "runtime/plan.h"

// Runs the steps from `first` up to `end` into the queue's recording. With `branches`, each follows
// only those that it shares memory with, where either writes it.
ingot_status record_steps(const step_link *first, const step_link *end, const run_env *env,
                          bool branches);
