// What the back end has for CUDA devices alone: layers on tensor cores, by kernels of our own and
// by NVIDIA's libraries. docs/cuda.md describes them. StemConv is in stem.h.
//
//   FoldPixels(x), with "strides", "pads" and "channels"
//     Pads the picture, and makes one pixel of each block of `strides`. Its channels are
//     [channel][place in the block], and then zeros up to "channels".
//   AddLayerNormalization(x, scale, bias?, residual) = LayerNormalization(x + residual, ...)
//   JoinedConv(x, weights, bias?, residual?, second)
//     A pointwise FusedConv in 2-D, over x's channels and then those of `second`. Place i of x goes
//     with place i * "second_strides" / "second_repeats" of that.
//   DetectorHead(x, weights, bias?, -, curves[3, anchors, height, width, some entries])
//     A pointwise FusedConv whose filters are [anchor][entry], and whose result is
//     [sample, anchor x height x width, entry]. The first entries go through their polynomials.
#pragma once

#include "backends/gpu/layers/layers.h"

extern const backend cuda_backend;
extern const op op_fold_pixels, op_add_layer_norm, op_joined_conv, op_detector_head;
extern const kernel cuda_conv_kernel, cuda_matmul_kernel, cuda_attention_kernel, cuda_norm_kernel,
    cuda_fold_pixels_kernel, cuda_quantize_rows_kernel;
extern const rule cuda_rules[], cuda_tensor_core_rules[], sibling_rules[], join_rules[],
    head_rules[];

GPU_TEXT(warps);
GPU_TEXT(endings);

// Kernels whose warps work alone have groups of four.
enum { CUDA_THREADS = 128, NORM_RESIDUAL = 3, EXTRA_INPUT = 4 };

// Whether our own kernels have matrix instructions for such factors, as "fp16", on this card.
bool has_warp_products(const device *d, const char *precision);
float_format floats_of(const device *d, const node *n);
// That of a convolution's or a matrix product's factors.
const char *product_precision(const device *d, const node *n);

// A Conv or a FusedConv with constant weights and one group, which may lose its float32.
bool is_plain_convolution(const node *n);
static inline bool is_pointwise_convolution(const node *n) {
  return is_plain_convolution(n) && !is_windowed(n);
}
// Whether it is an operator that only our own kernels have.
static inline bool is_own_product(const node *n) {
  return n->op == &op_joined_conv || n->op == &op_detector_head;
}
static inline bool has_activation(const node *n) {
  return fused_activation(n).kind != ACTIVATION_NONE || node_formula(n);
}
// A `flops` hook.
double pointwise_flops(const node *n, const tensor *in, const tensor *out);

// A `layouts` hook.
void any_input_to_channels_last(const layer *l, const tensor *in, const tensor *out,
                                layout *in_layouts, layout *out_layouts);

// As compile_layer(), with CUDA_THREADS and warps.gpu. Its `arguments` go before `text`.
ingot_status compile_warp_layer(layer *l, buffer *code, const char *arguments, const char *text);
// As source_epilogue(), with what endings.gpu needs.
void source_ending(buffer *code, const node *n, ingot_dtype factors);
// As bind_launch(), for a kernel that calls await_earlier_kernels().
ingot_status bind_warp_launch(step *s, arena *memory, layer_launch l);
// Whether the strides let 16 bytes along `axis` be one vector.
bool has_wide_vectors(const tensor *t, int axis);

// What the key of tuning records must have besides the device. The first call warns of a missing
// library.
const char *cuda_library_versions(void);
bool has_product_library(void);
// For a product whose values have not been given their storage yet.
bool some_library_takes(const device *d, const node *n);
// Whether a LayerNormalization's operands suit cuda_norm_kernel.
bool norm_fits_a_warp(const node *n);
