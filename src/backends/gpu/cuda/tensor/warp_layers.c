// What the layers in this folder share.
#include <string.h>

#include "backends/gpu/cuda/tensor/tensor_cores.h"
#include "ops/integer.h"

bool has_warp_products(const device *d, const char *precision) {
  const bool came_with_turing = !strcmp(precision, "fp16") || !strcmp(precision, "int8");
  return strcmp(precision, "fp32") != 0 &&
         accelerator_facts(d->accelerator)->compute_capability >= (came_with_turing ? 75 : 80);
}

float_format floats_of(const device *d, const node *n) {
  const bool lacks_format = d->floats == FLOATS_TF32 && !has_warp_products(d, "tf32");
  return node_keeps_float32(n) || lacks_format ? FLOATS_FP32 : d->floats;
}

const char *product_precision(const device *d, const node *n) {
  return is_integer_product(n) ? "int8" : float_format_name(floats_of(d, n));
}

bool is_plain_convolution(const node *n) {
  return (n->op == &op_conv || n->op == &op_fused_conv) && cuda_conv_kernel.accepts(n) &&
         attr_int(n, "group", 1) == 1 && !node_keeps_float32(n);
}

double pointwise_flops(const node *n, const tensor *in, const tensor *out) {
  return 2.0 * (double)tensor_count(out) * (double)in[1].shape[1];
}

void any_input_to_channels_last(const layer *l, const tensor *in, const tensor *out,
                                layout *in_layouts, layout *out_layouts) {
  in_layouts[0].kind = LAYOUT_ANY;
  out_layouts[0] = layout_lanes(out->rank, 1);
}

ingot_status compile_warp_layer(layer *l, buffer *code, const char *arguments, const char *text) {
  return compile_layer(l, code, CUDA_THREADS, TEXTS(gpu_text_warps, arguments, text));
}

void source_ending(buffer *code, const node *n, ingot_dtype factors) {
  source_epilogue(code, n);
  source_define(code, "ACTIVATION_COMES_LAST",
                !node_input(n, FUSED_RESIDUAL) || fused_residual_comes_first(n));
  source_define(code, "IS_COARSE",
                ingot_dtype_size(factors) == 2 || n->out[0]->fact.type.dtype != INGOT_FLOAT32);
}

ingot_status bind_warp_launch(step *s, arena *memory, layer_launch l) {
  if (!l.threads) l.threads = CUDA_THREADS;
  l.starts_early = accelerator_facts(s->layer.device->accelerator)->compute_capability >= 90;
  return bind_launch(s, memory, l);
}

bool has_wide_vectors(const tensor *t, int axis) {
  for (int other = 0; other < t->rank; other++)
    if (other != axis && step_along(t, other) * (int64_t)ingot_dtype_size(t->dtype) % 16)
      return false;
  return step_along(t, axis) == 1;
}
