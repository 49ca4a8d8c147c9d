#include "backends/gpu/gpu.h"

#include "backends/gpu/cuda/tensor/tensor_cores.h"
#include "passes/passes.h"

// Raise it when a change to the kernels makes older timings misleading.
enum { KERNEL_REVISION = 2 };

GPU_TEXT(common);

ingot_status gpu_open(arena *memory, accelerator *a, const device *host, float_format floats,
                      const device **opened) {
  const device_facts *facts = accelerator_facts(a);
  if (facts->largest_group < GROUP_THREADS)
    return fail(
        INGOT_UNSUPPORTED,
        "%s (%s) allows groups of only %d threads, and Ingot needs %d; choose another device",
        accelerator_name(a), facts->name, facts->largest_group, GROUP_THREADS);
  const bool is_cuda = facts->compute_capability;
  const char *key = arena_printf(memory, "gpu/%s/%s%s/%s/revision=%d", facts->name, facts->version,
                                 is_cuda ? cuda_library_versions() : "", float_format_name(floats),
                                 KERNEL_REVISION);
  device d = {is_cuda ? &cuda_backend : &gpu_backend,
              host->threads,
              facts->name,
              facts->version,
              key,
              floats,
              a,
              host,
              ARENA_NEW(memory, atomic_int, 1)};
  NEED_MEMORY(key && d.compilations && (*opened = arena_copy(memory, &d, sizeof d)));
  return INGOT_OK;
}

// The host's fusions suit an accelerator too, and a node that falls back then finds its kernel.
static ingot_status lower_for_gpu(const device *d, graph *g, rule_tally **tallies) {
  PASS(pass_lower(g, &(lowering){0}, tallies));
  PASS(rewrite(g,
               (rule_lists){folding_rules, gpu_quantized_rules, gpu_row_rules, gpu_concat_rules,
                            gpu_transformer_rules, NULL},
               tallies));
  return gpu_fuse_chains(g, tallies);
}

const kernel *gpu_choose_kernel(const node *n) {
  const kernel *k = first_accepting(gpu_layer_kernels, n);
  return k ? k : first_accepting(gpu_generated_kernels, n);
}

const backend gpu_backend = {
    "gpu", lower_for_gpu, gpu_choose_kernel, &gpu_copy_kernel, gpu_probe, gpu_choose_custom_kernel};

void source_define(buffer *code, const char *name, int64_t number) {
  buffer_printf(code, "#define %s %" PRId64 "\n", name, number);
}

void source_typed_operand(buffer *code, const char *name, ingot_dtype dtype) {
  static const char *const accesses[][2] = {
      {"LOAD", "load"}, {"STORE", "store"}, {"LOAD4", "load4"}, {"STORE4", "store4"}};
  const size_t size = ingot_dtype_size(dtype);
  const char *word = size == 4                ? "float"
                     : size == 1              ? "code"
                     : dtype == INGOT_FLOAT16 ? "half"
                                              : "bfloat";
  buffer_printf(code, "#define %s_TYPE %s\n", name, size == 4 ? "float" : size == 1 ? "u8" : "u16");
  for (size_t i = 0; i < COUNT_OF(accesses); i++)
    buffer_printf(code, "#define %s_%s %s_%s\n", name, accesses[i][0], accesses[i][1], word);
}

void source_float_operand(buffer *code, const char *name, const value *v) {
  source_typed_operand(code, name, v ? v->fact.type.dtype : INGOT_FLOAT32);
}

void source_weight_operand(buffer *code, const char *name, const layer *l) {
  source_typed_operand(code, name, weight_dtype(l));
}

ingot_status gpu_compile(layer *l, buffer *code) {
  buffer whole = {0};
  source_define(&whole, "STORES_BFLOATS", stored_floats(l->device) == INGOT_BFLOAT16);
  buffer_printf(&whole, "%s%s", gpu_text_common, buffer_text(code));
  bool was_compiled = false;
  ingot_status status =
      whole.failed || code->failed
          ? fail_out_of_memory()
          : accelerator_kernel(l->device->accelerator, whole.data, &l->compiled, &was_compiled);
  *l->device->compilations += was_compiled;
  buffer_free(&whole);
  buffer_free(code);
  return status;
}
