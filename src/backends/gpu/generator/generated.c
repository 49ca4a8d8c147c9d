#include "backends/gpu/generator/chain.h"
#include "backends/gpu/generator/move.h"

const kernel *const gpu_generated_kernels[] = {
    &gpu_elementwise_kernel, &gpu_reduction_kernel,     &gpu_tile_kernel,
    &gpu_gather_kernel,      &gpu_scatter_kernel,       &gpu_margins_kernel,
    &gpu_top_k_kernel,       &gpu_running_total_kernel, NULL};
