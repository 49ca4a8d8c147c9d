#include "runtime/context.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/own_input.h"

static const graph *graph_of(const ingot_context *c) { return c->engine->program.graph; }

static void forget_outputs(ingot_context *c) {
  c->own.digest_is_current = false;
  memcpy(c->outputs, c->engine->outputs, (size_t)graph_of(c)->sink->in_count * sizeof *c->outputs);
}

ingot_status ingot_context_create(ingot_engine *engine, ingot_context **context) {
  if (!engine || !context) return fail(INGOT_INVALID_ARGUMENT, "`engine` or `context` is NULL");
  *context = NULL;
  ingot_context *c = calloc(1, sizeof *c);
  NEED_MEMORY(c);
  c->engine = engine;
  engine->references++;
  c->containers = calloc(ingot_engine_input_count(engine) + 1, sizeof *c->containers);
  c->outputs = calloc(ingot_engine_output_count(engine), sizeof *c->outputs);
  ingot_status status = c->containers && c->outputs
                            ? workspace_init(&c->workspace, &engine->program)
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
  for (int i = 0; context->containers && i < graph_of(context)->input_count; i++)
    free(context->containers[i].list.items);
  workspace_free(&context->workspace);
  context_free_own_input(context);
  ingot_engine_free(context->engine);
  free(context->containers);
  free(context->outputs);
  free(context);
}

ingot_status context_check_idle(const ingot_context *c) {
  if (!c) return fail(INGOT_INVALID_ARGUMENT, "`context` is NULL");
  if (!c->started) return INGOT_OK;
  return fail(INGOT_INVALID_ARGUMENT, "a run has been started; call ingot_context_wait() first");
}

ingot_status context_set_side(ingot_context *c, int slot, bool on_device) {
  if (c->workspace.ends_on_device[slot] == on_device) return INGOT_OK;
  PASS(context_check_idle(c));
  plan_cache_free(&c->workspace.plans);
  c->workspace.ends_on_device[slot] = on_device;
  return INGOT_OK;
}

ingot_status ingot_context_set_output(ingot_context *context, const char *name, void *data,
                                      size_t capacity_bytes) {
  if (!context) return fail(INGOT_INVALID_ARGUMENT, "`context` is NULL");
  int index;
  const ingot_tensor *outputs = context->engine->outputs;
  PASS(tensor_index_find(&context->engine->output_index, name, &index));
  if (data && dtype_is_container(outputs[index].dtype))
    return fail(INGOT_INVALID_ARGUMENT,
                "output '%s' is a sequence or an optional, so it cannot go in a buffer",
                outputs[index].name);
  PASS(check_alignment(&outputs[index], data));
  PASS(context_set_side(context, output_slot(&context->engine->program, index), false));
  context->workspace.outputs[index] = (output_buffer){data, capacity_bytes};
  return INGOT_OK;
}

static ingot_status select_plan(ingot_context *c, plan **chosen) {
  workspace *w = &c->workspace;
  forget_outputs(c);
  PASS(context_check_inputs(c));
  if ((*chosen = plan_cache_find(&w->plans, w->inputs))) return INGOT_OK;
  PASS(check_named_axes(graph_of(c), w->inputs));
  return plan_cache_add(&w->plans, w->program, w->inputs, w->ends_on_device, chosen);
}

ingot_status ingot_context_prepare(ingot_context *context) {
  PASS(context_check_idle(context));
  plan *p;
  PASS(select_plan(context, &p));
  PASS(plan_bind(p, 0, context->workspace.bases, NULL));
  const node *sink = graph_of(context)->sink;
  for (int i = 0; i < sink->in_count; i++)
    if (program_segment_of(p->program, sink->in[i]) == 0 &&
        !dtype_is_container(context->outputs[i].dtype))
      tensor_info_set_shape(&context->outputs[i], plan_output(p, i));
  return INGOT_OK;
}

ingot_status context_start_keeping(ingot_context *context, int kept) {
  PASS(context_check_idle(context));
  workspace *w = &context->workspace;
  for (int i = 0; w->state->queue && i < graph_of(context)->sink->in_count; i++)
    if (!w->outputs[i].data) PASS(context_set_side(context, output_slot(w->program, i), i == kept));
  atomic_store_explicit(&w->state->cancelled, false, memory_order_relaxed);
  plan *p;
  PASS(select_plan(context, &p));
  PASS(workspace_start(w, p, NULL));
  context->started = p;
  return INGOT_OK;
}

ingot_status ingot_context_start(ingot_context *context) {
  return context_start_keeping(context, -1);
}

ingot_status ingot_context_wait(ingot_context *context) {
  if (!context) return fail(INGOT_INVALID_ARGUMENT, "`context` is NULL");
  workspace *w = &context->workspace;
  const plan *p = context->started;
  if (!p) return INGOT_OK;
  context->started = NULL;
  PASS(workspace_finish(w));
  for (int i = 0; i < graph_of(context)->sink->in_count; i++) {
    tensor result = workspace_output(w, p, i);
    if (w->ends_on_device[output_slot(w->program, i)]) result.data = NULL;
    PASS(tensor_info_set_contents(&context->outputs[i], &result, &w->state->heap));
  }
  return INGOT_OK;
}

ingot_status ingot_context_run(ingot_context *context) {
  PASS(ingot_context_start(context));
  return ingot_context_wait(context);
}

ingot_status ingot_context_start_on_stream(ingot_context *context, void *stream) {
  PASS(context_check_idle(context));
  device_queue *queue = context->workspace.state->queue;
  if (!queue)
    return fail(INGOT_UNSUPPORTED, "the CPU has no CUDA streams; use ingot_context_start()");
  PASS(queue_order(queue, stream, true));
  PASS(ingot_context_start(context));
  ingot_status status = queue_order(queue, stream, false);
  if (status) ingot_status_free(ingot_context_wait(context));
  return status;
}

ingot_status ingot_context_run_timed(ingot_context *context, double *device_seconds) {
  PASS(context_check_idle(context));
  if (!device_seconds) return fail(INGOT_INVALID_ARGUMENT, "`device_seconds` is NULL");
  run_state *state = context->workspace.state;
  *device_seconds = 0;
  state->device_seconds = device_seconds;
  ingot_status status = ingot_context_run(context);
  state->device_seconds = NULL;
  return status;
}

ingot_status ingot_context_warm_up(ingot_context *context) {
  PASS(context_check_idle(context));
  run_state *state = context->workspace.state;
  state->waits_for_plans = true;
  ingot_status status = ingot_context_run(context);
  state->waits_for_plans = false;
  // The second run is the one that is recorded.
  const accelerator *a = context->engine->program.device->accelerator;
  return status || !a || !accelerator_replays(a) ? status : ingot_context_run(context);
}

void ingot_context_cancel(ingot_context *context) {
  if (context) context->workspace.state->cancelled = true;
}

void ingot_context_set_progress(ingot_context *context, ingot_progress_fn *report, void *user) {
  if (context) context->workspace.state->progress = (progress){report, user};
}

const ingot_tensor *ingot_context_output(const ingot_context *context, size_t index) {
  return index < ingot_engine_output_count(context->engine) ? &context->outputs[index] : NULL;
}

size_t ingot_context_memory(const ingot_context *context) {
  return workspace_bytes(&context->workspace) + context->own.input.size + context->own.staged.size +
         context->own.digest.size;
}
