// The back end of CUDA devices: that of all accelerators, with more rules and kernels.
#include "backends/gpu/cuda/tensor/tensor_cores.h"

#include <string.h>

#include "backends/gpu/cuda/tensor/hopper.h"
#include "backends/gpu/cuda/tensor/stem.h"

GPU_TEXT(hopper);
GPU_TEXT(hopper_probe);
GPU_TEXT(probe);

// The integer kernels pay only where they read whole vectors of codes, and in stems, so depthwise
// layers stay in floats. They have no zero points for weights.
static bool pays_in_integers(const node *n) {
  const tensor_type *w = &n->in[1]->fact.type;
  return !node_input(n, INTEGER_WEIGHT_ZEROS) &&
         dim_value(type_span(w, 0, w->rank)) <= INT32_MAX / 4 &&
         (dim_value(w->dims[is_convolution(n)]) % 16 == 0 ||
          (is_convolution(n) && fits_a_stem(n) && !accelerator_skips("stems")));
}

static const kernel *product_kernel_for(const node *n) {
  return first_accepting((const kernel *const[]){&cuda_conv_kernel, &cuda_matmul_kernel, NULL}, n);
}

// No library takes a formula, and fusing one would deny the tuner the library's tactics. Which
// layers they take is not settled until stems have been folded.
static bool is_left_to_a_library(const device *d, const node *n) {
  return product_kernel_for(n) && !is_integer_product(n) && has_product_library();
}

static bool has_narrow_products(const device *d) {
  return d->floats >= FLOATS_FP16 && has_warp_products(d, float_format_name(d->floats));
}

// Each group of rules settles before the next starts: a Concat has one reader only once siblings
// have merged.
static ingot_status fuse_for_own_kernels(const device *d, graph *g, rule_tally **tallies) {
  const bool narrows = has_narrow_products(d);
  const struct {
    const char *name;
    bool applies;
    const rule *rules, *more_rules;
  } groups[] = {{"stems", true, stem_rules, narrows ? float_stem_rules : NULL},
                {"heads", narrows, head_rules},
                {"siblings", narrows, sibling_rules},
                {"joins", narrows, join_rules}};
  for (size_t i = 0; i < COUNT_OF(groups); i++)
    if (groups[i].applies && !accelerator_skips(groups[i].name))
      PASS(rewrite(g, (rule_lists){folding_rules, groups[i].rules, groups[i].more_rules, NULL},
                   tallies));
  return INGOT_OK;
}

static ingot_status lower_for_cuda(const device *d, graph *g, rule_tally **tallies) {
  const lowering offers = {has_warp_products(d, "int8") ? pays_in_integers : NULL,
                           .declines_formula = is_left_to_a_library, .device = d};
  PASS(pass_lower(g, &offers, tallies));
  PASS(fuse_for_own_kernels(d, g, tallies));
  PASS(rewrite(g,
               (rule_lists){folding_rules, gpu_quantized_rules, gpu_concat_rules,
                            gpu_transformer_rules, NULL},
               tallies));
  const bool uses_tensor_cores =
      d->floats == FLOATS_FP16 || has_warp_products(d, float_format_name(d->floats));
  PASS(rewrite(g,
               (rule_lists){folding_rules, cuda_rules,
                            uses_tensor_cores ? cuda_tensor_core_rules : NULL, NULL},
               tallies));
  return gpu_fuse_chains(g, tallies);
}

// Without tensor cores or a library, the shared kernels are the better ones.
static const kernel *choose_cuda_kernel(const device *d, const node *n) {
  if (n->op->traits & OP_CUSTOM) return gpu_choose_custom_kernel(d, n);
  if (has_narrow_products(d) && !node_keeps_float32(n) && cuda_attention_kernel.accepts(n))
    return &cuda_attention_kernel;
  const kernel *product = product_kernel_for(n);
  if (product)
    return has_warp_products(d, product_precision(d, n)) || is_own_product(n) ||
                   some_library_takes(d, n)
               ? product
               : NULL;
  return first_accepting(
      (const kernel *const[]){&cuda_norm_kernel, &cuda_fold_pixels_kernel, &cuda_stem_kernel,
                              &cuda_quantize_rows_kernel, NULL},
      n);
}

static ingot_status cuda_probe(const device *d, const peak_probe *p, const run_env *env,
                               double *work) {
  enum { HOPPER_COLUMNS = 128 };
  if (!p->precision || !has_warp_products(d, p->precision)) return gpu_probe(d, p, env, work);
  const bool is_integer = strcmp(p->precision, "int8") == 0;
  const bool is_tf32 = strcmp(p->precision, "tf32") == 0;
  const int depth = is_integer ? 32 : is_tf32 ? 8 : 16;
  buffer code = {0};
  buffer_printf(&code, "#define SUM %s\n%s", is_integer ? "int" : "float", gpu_text_warps);
  if (has_hopper_products(d, p->precision)) {
    source_define(&code, "PROBE_COLUMNS", HOPPER_COLUMNS);
    source_hopper_product(&code, p->precision, HOPPER_COLUMNS);
    buffer_printf(&code, "%s", gpu_text_hopper);
    // 128 threads share four products of 64 rows.
    return gpu_launch_probe(d, p, env, &code, gpu_text_hopper_probe,
                            2.0 * 4 * 64 * HOPPER_COLUMNS * depth / 128, work);
  }
  buffer_printf(&code, "#define MULTIPLY multiply_%s\n", is_tf32 ? "rounded" : p->precision);
  // The 32 lanes of a warp share a product of 16 x 8.
  return gpu_launch_probe(d, p, env, &code, gpu_text_probe, 2.0 * 16 * 8 * depth / 32, work);
}

const backend cuda_backend = {"gpu",      lower_for_cuda,    gpu_choose_kernel, &gpu_copy_kernel,
                              cuda_probe, choose_cuda_kernel};
