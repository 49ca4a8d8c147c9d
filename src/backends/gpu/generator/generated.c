#include "backends/gpu/generator/chain.h"
#include "backends/gpu/generator/move.h"

const kernel *const gpu_generated_kernels[] = {&gpu_elementwise_kernel, &gpu_reduction_kernel,
                                               &gpu_tile_kernel, NULL};
