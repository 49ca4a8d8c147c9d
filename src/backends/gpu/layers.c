#include "backends/gpu/layers/layers.h"

const kernel *const gpu_layer_kernels[] = {&gpu_depthwise_kernel,  &gpu_packed_conv_kernel,
                                           &gpu_conv_kernel,       &gpu_packed_matmul_kernel,
                                           &gpu_matmul_kernel,     &gpu_transposed_kernel,
                                           &gpu_pool_kernel,       &gpu_global_pool_kernel,
                                           &gpu_softmax_kernel,    &gpu_layer_norm_kernel,
                                           &gpu_batch_norm_kernel, &gpu_attention_kernel,
                                           &gpu_resize_kernel,     NULL};
