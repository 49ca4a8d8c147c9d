#include "backends/gpu/gpu.h"

const kernel *const gpu_layer_kernels[] = {NULL};
