// What code that calls NVIDIA's libraries needs from the CUDA driver. The accelerator must be a
// CUDA device, which is one whose facts have a compute capability.
#pragma once

#include "backends/accelerator.h"

// Makes the device's primary context this thread's, until cuda_leave() puts back what it had. They
// nest. Only success is followed by cuda_leave().
ingot_status cuda_enter(accelerator *a);
void cuda_leave(void);

// Whether its kernels may use the instructions that only compute capability 9.0 has.
bool cuda_compiles_for_hopper(const accelerator *a);

// The CUstream, which is also a cudaStream_t. It does not synchronise with the default stream.
void *cuda_stream(device_queue *q);
// What a device address is on the card. NULL gives NULL.
ingot_status cuda_pointer(accelerator *a, const void *address, void **pointer);
