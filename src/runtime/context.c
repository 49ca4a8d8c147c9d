#include <stdlib.h>
#include <string.h>

#include "runtime/engine.h"
#include "runtime/workspace.h"

enum { MAX_PLANS = 32 };
// Past this, older plans go; they can hold tensors that were computed from shapes.
static const size_t max_plan_bytes = (size_t)64 << 20;

struct ingot_context {
  ingot_engine *engine;
  workspace workspace;
  tensor *inputs;  // Without a dtype until they are set.
  ingot_tensor *outputs;
  plan *plans[MAX_PLANS];  // The most recently used first.
  int plan_count;
};

static const graph *graph_of(const ingot_context *c) { return c->engine->program.graph; }

static void forget_outputs(ingot_context *c) {
  memcpy(c->outputs, c->engine->outputs, (size_t)graph_of(c)->sink->in_count * sizeof *c->outputs);
}

ingot_status ingot_context_create(ingot_engine *engine, ingot_context **context) {
  if (!engine || !context) return fail(INGOT_INVALID_ARGUMENT, "`engine` or `context` is NULL");
  *context = NULL;
  ingot_context *c = calloc(1, sizeof *c);
  NEED_MEMORY(c);
  c->engine = engine;
  engine->references++;
  c->inputs = calloc(ingot_engine_input_count(engine) + 1, sizeof *c->inputs);
  c->outputs = calloc(ingot_engine_output_count(engine), sizeof *c->outputs);
  ingot_status status = c->inputs && c->outputs ? workspace_init(&c->workspace, &engine->program)
                                                : fail_out_of_memory();
  if (status) {
    ingot_context_free(c);
    return status;
  }
  forget_outputs(c);
  *context = c;
  return INGOT_OK;
}

void ingot_context_free(ingot_context *context) {
  if (!context) return;
  for (int i = 0; i < context->plan_count; i++) plan_free(context->plans[i]);
  workspace_free(&context->workspace);
  ingot_engine_free(context->engine);
  free(context->inputs);
  free(context->outputs);
  free(context);
}

static ingot_status check_alignment(const ingot_tensor *info, const void *data) {
  if ((uintptr_t)data % ingot_dtype_size(info->dtype) == 0) return INGOT_OK;
  return fail(INGOT_INVALID_ARGUMENT, "the buffer of '%s' is not aligned for %s", info->name,
              ingot_dtype_name(info->dtype));
}

ingot_status ingot_context_set_input(ingot_context *context, const char *name, ingot_dtype dtype,
                                     int rank, const int64_t *shape, const void *data) {
  static const max_align_t nothing;
  if (!context) return fail(INGOT_INVALID_ARGUMENT, "`context` is NULL");
  int index;
  PASS(tensor_info_find(context->engine->inputs, graph_of(context)->input_count, "input", name,
                        &index));
  const ingot_tensor *info = &context->engine->inputs[index];
  // After a refusal, a run must not quietly read the buffer that was set before.
  context->inputs[index].dtype = INGOT_DTYPE_UNDEFINED;
  if (dtype != info->dtype)
    return fail(INGOT_INVALID_ARGUMENT, "input '%s' must be %s, not %s; convert it first",
                info->name, ingot_dtype_name(info->dtype), ingot_dtype_name(dtype));
  if (rank < 0 || rank > MAX_RANK || (rank && !shape))
    return fail(INGOT_INVALID_ARGUMENT, "input '%s' needs a shape of 0 to %d axes", info->name,
                MAX_RANK);
  tensor given = tensor_dense(dtype, rank, shape, NULL);
  PASS(check_input_shape(graph_of(context)->inputs[index], &given));
  if (!data && tensor_count(&given))
    return fail(INGOT_INVALID_ARGUMENT, "the buffer of input '%s' is NULL", info->name);
  PASS(check_alignment(info, data));
  context->inputs[index] = given;
  context->workspace.bases[index] = (char *)(data ? data : &nothing);
  return INGOT_OK;
}

ingot_status ingot_context_set_output(ingot_context *context, const char *name, void *data,
                                      size_t capacity_bytes) {
  if (!context) return fail(INGOT_INVALID_ARGUMENT, "`context` is NULL");
  int index;
  const ingot_tensor *outputs = context->engine->outputs;
  PASS(tensor_info_find(outputs, graph_of(context)->sink->in_count, "output", name, &index));
  PASS(check_alignment(&outputs[index], data));
  context->workspace.outputs[index] = (output_buffer){data, capacity_bytes};
  return INGOT_OK;
}

static size_t plan_bytes(const plan *p) {
  size_t bytes = p->memory.bytes;
  for (int i = 0; i < p->program->segment_count; i++) bytes += p->segments[i].memory.bytes;
  return bytes;
}

static size_t cached_bytes(const ingot_context *c) {
  size_t bytes = 0;
  for (int i = 0; i < c->plan_count; i++) bytes += plan_bytes(c->plans[i]);
  return bytes;
}

// Brings the plan for the inputs' shapes to the front of the cache.
static ingot_status select_plan(ingot_context *c) {
  const graph *g = graph_of(c);
  for (int i = 0; i < g->input_count; i++)
    if (!c->inputs[i].dtype)
      return fail(INGOT_INVALID_ARGUMENT, "input '%s' (%s %s) is not set; give every input",
                  g->inputs[i]->name, ingot_dtype_name(g->inputs[i]->fact.type.dtype),
                  type_shape_text(&g->inputs[i]->fact.type).text);
  int found = 0;
  while (found < c->plan_count && !plan_matches(c->plans[found], c->inputs)) found++;
  if (found == c->plan_count) {
    PASS(check_named_axes(g, c->inputs));
    while (c->plan_count == MAX_PLANS || cached_bytes(c) > max_plan_bytes)
      plan_free(c->plans[--c->plan_count]);
    found = c->plan_count;
    PASS(plan_create(&c->engine->program, c->inputs, &c->plans[found]));
    c->plan_count++;
  }
  plan *chosen = c->plans[found];
  memmove(&c->plans[1], &c->plans[0], (size_t)found * sizeof(plan *));
  c->plans[0] = chosen;
  return INGOT_OK;
}

ingot_status ingot_context_prepare(ingot_context *context) {
  if (!context) return fail(INGOT_INVALID_ARGUMENT, "`context` is NULL");
  forget_outputs(context);
  PASS(select_plan(context));
  plan *p = context->plans[0];
  PASS(plan_bind(p, 0, context->workspace.bases));
  const node *sink = graph_of(context)->sink;
  for (int i = 0; i < sink->in_count; i++)
    if (program_segment_of(p->program, sink->in[i]) == 0)
      tensor_info_set_shape(&context->outputs[i], plan_output(p, i));
  return INGOT_OK;
}

ingot_status ingot_context_run(ingot_context *context) {
  if (!context) return fail(INGOT_INVALID_ARGUMENT, "`context` is NULL");
  forget_outputs(context);
  PASS(select_plan(context));
  plan *p = context->plans[0];
  PASS(workspace_run(&context->workspace, p, NULL));
  for (int i = 0; i < graph_of(context)->sink->in_count; i++) {
    tensor_info_set_shape(&context->outputs[i], plan_output(p, i));
    context->outputs[i].data = context->workspace.bases[output_slot(p->program, i)];
  }
  return INGOT_OK;
}

const ingot_tensor *ingot_context_output(const ingot_context *context, size_t index) {
  return index < ingot_engine_output_count(context->engine) ? &context->outputs[index] : NULL;
}

size_t ingot_context_memory(const ingot_context *context) {
  return workspace_bytes(&context->workspace) + cached_bytes(context);
}
