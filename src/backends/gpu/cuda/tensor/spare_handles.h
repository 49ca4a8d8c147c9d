// The libraries' handles are never destroyed, but kept for the next queue. Destroying one waits for
// the whole card, which stalls every other context and ruins any graph that is being captured.
#pragma once

#include "backends/gpu/cuda/tensor/plans.h"

// NULL if there is none.
void *spare_handle_take(accelerator *a, const product_library *library);
void spare_handle_keep(accelerator *a, const product_library *library, void *handle);
