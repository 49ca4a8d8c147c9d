// Compiles, binds and launches a layer's kernel.
#include <assert.h>
#include <string.h>

#include "backends/gpu/layers/layers.h"

GPU_TEXT(elements);
GPU_TEXT(layer_arguments);
GPU_TEXT(layer_common);
GPU_TEXT(space_arguments);

static bool are_floats(value *const *values, int count) {
  for (int i = 0; i < count; i++)
    if (values[i] && values[i]->fact.type.dtype != INGOT_FLOAT32) return false;
  return true;
}

bool has_only_floats(const node *n) {
  return node_output(n, 0) && are_floats(n->in, n->in_count) && are_floats(n->out, n->out_count);
}

void source_inputs(buffer *code, const node *n, const char *const *names) {
  for (int i = 0; names[i]; i++) source_float_operand(code, names[i], node_input(n, i));
}

void source_epilogue(buffer *code, const node *n) {
  source_define(code, "ACTIVATION", fused_activation(n).kind);
  if (node_formula(n)) source_formula(code, node_formula(n));
  source_float_operand(code, "RESIDUAL", node_input(n, FUSED_RESIDUAL));
}

ingot_status compile_layer(layer *l, buffer *code, int threads, const char *const *texts) {
  source_define(code, "THREADS", threads);
  source_float_operand(code, "Y", l->node->out[0]);
  buffer_printf(code, "%s%s%s%s", gpu_text_space_arguments, gpu_text_elements,
                gpu_text_layer_arguments, gpu_text_layer_common);
  for (; *texts; texts++) buffer_printf(code, "%s", *texts);
  return gpu_compile(l, code);
}

ingot_status bind_launch(step *s, arena *memory, layer_launch l) {
  assert(l.argument_bytes <= MAX_ARGUMENT_BYTES);
  NEED_MEMORY(l.arguments = arena_copy(memory, l.arguments, l.argument_bytes));
  NEED_MEMORY(s->params = arena_copy(memory, &l, sizeof l));
  return INGOT_OK;
}

ingot_status run_launch(const step *s, const run_env *env) {
  return queue_layer_launch(s, s->params, env);
}

ingot_status queue_layer_launch(const step *s, const layer_launch *bound, const run_env *env) {
  int arguments[MAX_ARGUMENT_BYTES / sizeof(int)];
  memcpy(arguments, bound->arguments, bound->argument_bytes);
  launch l = {{bound->groups, 1, 1},
              bound->threads,
              bound->operand_count,
              .arguments = arguments,
              .argument_bytes = bound->argument_bytes,
              .shared_bytes = bound->shared_bytes,
              .starts_early = bound->starts_early,
              .cluster = bound->cluster};
  for (int i = 0; i < bound->operand_count; i++) {
    const tensor *t = bound->operands[i];
    if (!t || !tensor_count(t)) continue;
    l.operands[i] = t->data;
    if (bound->wide_operands >> i & 1 ? (uintptr_t)t->data % 16 != 0 : !is_vector_aligned(t))
      arguments[0] &= ~(1 << i);
  }
  if (s->table_bytes) l.operands[l.operand_count++] = s->table;
  return queue_launch(env->queue, s->layer.compiled, &l);
}
