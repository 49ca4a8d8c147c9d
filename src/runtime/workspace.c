#include "runtime/workspace.h"

#include <stdlib.h>

#include "base/log.h"
#include "ingot_profile.h"
#include "runtime/activity.h"
#include "runtime/control.h"
#include "runtime/improver.h"
#include "runtime/replay.h"
#include "runtime/transfer.h"

static int slot_count(const program *p) { return arena_slot(p, p->segment_count, false); }

// The arenas on the engine's own device count against its limit.
static bool is_budgeted(const program *p, int slot) {
  int beyond = slot - arena_slot(p, 0, p->device->accelerator != NULL);
  return beyond >= 0 && beyond % (arena_slot(p, 1, false) - arena_slot(p, 0, false)) == 0;
}

static ingot_status init_within(workspace *w, const program *p, run_state *state) {
  *w = (workspace){p,
                   state,
                   calloc((size_t)p->graph->input_count + 1, sizeof(tensor)),
                   calloc((size_t)result_slot(p, 1), sizeof(bool)),
                   .bases = calloc((size_t)slot_count(p), sizeof(char *)),
                   calloc((size_t)slot_count(p), sizeof(block)),
                   calloc((size_t)p->graph->sink->in_count + 1, sizeof(output_buffer)),
                   calloc((size_t)p->result_count + 1, sizeof(tensor)),
                   calloc((size_t)p->body_count + 1, sizeof(workspace)),
                   .staging = calloc((size_t)p->segment_count, sizeof(pinned_block))};
  NEED_MEMORY(state && w->inputs && w->ends_on_device && w->staging && w->bases && w->blocks &&
              w->outputs && w->results && w->bodies);
  for (int i = 0; i < p->body_count; i++) PASS(init_within(&w->bodies[i], &p->bodies[i], state));
  return INGOT_OK;
}

ingot_status workspace_init(workspace *w, const program *p) {
  pool_join(p->device->threads);
  run_state *state = calloc(1, sizeof *state);
  if (state) state->root = p;
  PASS(init_within(w, p, state));
  return p->device->accelerator ? transfer_open(state) : INGOT_OK;
}

// Arenas only grow, and each cached plan keeps its tables. The next run makes those that it needs.
static void release_budgeted(workspace *w) {
  memory_budget *budget = &w->program->family->budget;
  budget_free(budget, &w->kept_output);
  for (int slot = 0; w->blocks && slot < slot_count(w->program); slot++)
    if (is_budgeted(w->program, slot)) budget_free(budget, &w->blocks[slot]);
  for (int i = 0; i < w->plans.count; i++)
    for (int j = 0; j < w->program->segment_count; j++)
      budget_free(budget, &w->plans.plans[i]->segments[j].device_table);
  for (int i = 0; w->bodies && i < w->program->body_count && w->bodies[i].program; i++)
    release_budgeted(&w->bodies[i]);
}

void workspace_free(workspace *w) {
  if (!w->program) return;
  if (!w->program->is_body) {
    pool_leave(w->program->device->threads);
    if (w->state) arena_free(&w->state->heap);
    if (w->state && w->program->device->accelerator) transfer_close(w->state);
    free(w->state);
  }
  release_budgeted(w);
  plan_cache_free(&w->plans);
  for (int i = 0; w->bodies && i < w->program->body_count; i++) workspace_free(&w->bodies[i]);
  for (int slot = 0; w->blocks && slot < slot_count(w->program); slot++)
    block_free(&w->blocks[slot]);
  for (int i = 0; w->staging && i < w->program->segment_count; i++)
    if (w->staging[i].data) pinned_free(w->program->device->accelerator, &w->staging[i]);
  free(w->staging);
  free(w->ends_on_device);
  block_free(&w->scratch);
  block_free(&w->evaluation_scratch);
  free(w->inputs);
  free(w->bases);
  free(w->blocks);
  free(w->outputs);
  free(w->results);
  free(w->bodies);
}

size_t workspace_bytes(const workspace *w) {
  size_t bytes = w->kept_output.size + w->scratch.size + w->evaluation_scratch.size +
                 plan_cache_bytes(&w->plans);
  for (int slot = 0; slot < slot_count(w->program); slot++) bytes += w->blocks[slot].size;
  for (int i = 0; i < w->program->body_count; i++) bytes += workspace_bytes(&w->bodies[i]);
  return bytes + (w->program->is_body ? 0 : w->state->heap.bytes);
}

static ingot_status reserve_slot(workspace *w, int slot, size_t bytes) {
  PASS(block_reserve(&w->blocks[slot], bytes));
  w->bases[slot] = w->blocks[slot].data;
  return INGOT_OK;
}

static ingot_status reserve_output(workspace *w, const plan *p, int index) {
  const tensor *t = plan_output(p, index);
  const output_buffer *given = &w->outputs[index];
  int slot = output_slot(w->program, index);
  if (!given->data && w->ends_on_device[slot]) {
    PASS(budget_reserve(&w->program->family->budget, &w->kept_output, tensor_bytes(t), 0));
    w->bases[slot] = w->kept_output.data;
    return INGOT_OK;
  }
  if (!given->data) return reserve_slot(w, slot, tensor_bytes(t));
  if (given->capacity < tensor_bytes(t))
    return fail(INGOT_INVALID_ARGUMENT,
                "output '%s' is %s %s and needs %zu bytes, but its buffer has %zu",
                w->program->graph->output_names[index], ingot_dtype_name(t->dtype),
                tensor_shape_text(t).text, tensor_bytes(t), given->capacity);
  w->bases[slot] = given->data;
  return INGOT_OK;
}

static ingot_status prepare_segment(workspace *w, plan *p, int index) {
  PASS(plan_bind(p, index, w->bases, w->results));
  bound_segment *s = &p->segments[index];
  const segment *parts = &w->program->segments[index];
  for (int i = 0; i < parts->output_count; i++) PASS(reserve_output(w, p, parts->outputs[i]));
  const tensor *first = w->program->graph->input_count ? w->inputs : &(tensor){0};
  int64_t batch = first->rank && first->shape[0] > 1 && !w->program->is_body ? first->shape[0] : 0;
  int slot = arena_slot(w->program, index, false);
  PASS(w->state->queue
           ? transfer_prepare(w, s, index, batch)
           : budget_reserve(&w->program->family->budget, &w->blocks[slot], s->arena_bytes, batch));
  PASS(reserve_slot(w, slot, s->arena_bytes));
  PASS(block_reserve(&w->scratch, s->scratch_bytes * (size_t)w->program->device->threads));
  for (const pointer_fixup *f = s->fixups; f; f = f->next)
    *f->pointer = w->bases[f->storage->slot] + f->storage->offset + f->offset;
  return INGOT_OK;
}

static ingot_status run_dynamic(workspace *w, const step_link *link) {
  const program_layer *l = &w->program->layers[link->layer_index];
  const node *n = l->layer.node;
  int slot = result_slot(w->program, l->first_result);
  result_set r = {&w->results[l->first_result], &w->blocks[slot], &w->evaluation_scratch,
                  &w->state->heap};
  for (int i = 0; i < n->out_count; i++)
    r.out[i] = (tensor){n->out[i] ? n->out[i]->fact.type.dtype : INGOT_DTYPE_UNDEFINED};
  PASS(n->body_count ? run_control(n, &w->bodies[l->first_body], link->step.in, &r)
                     : n->op->evaluate(n, link->step.in, &r));
  for (int i = 0; i < n->out_count; i++) w->bases[slot + i] = r.out[i].data;
  return INGOT_OK;
}

static ingot_status run_step(workspace *w, const step_link *link, const run_env *env, int index) {
  if (link->kind == STEP_DYNAMIC) return run_dynamic(w, link);
  if (link->kind == STEP_UPLOAD || link->kind == STEP_DOWNLOAD)
    return transfer_step(w, link, w->staging[index].data);
  return link->step.layer.kernel->run(&link->step, env);
}

static ingot_status time_step(workspace *w, const step_link *link, const run_env *env, int index,
                              activity *a) {
  *a = activity_begin(w, step_activity(link), link);
  if (link->kind == STEP_LAUNCH) PASS(queue_delay(env->queue));
  if (activity_is_queued(a)) PASS(queue_start_timer(env->queue));
  PASS(run_step(w, link, env, index));
  if (activity_is_queued(a)) PASS(queue_stop_timer(env->queue, &a->seconds));
  return activity_end(a);
}

static ingot_status await_results(workspace *w, const step_link *end) {
  if (!is_observed(w->state)) return transfer_settle(w, end);
  activity a = activity_begin(w, DOING_WAIT, NULL);
  PASS(transfer_settle(w, end));
  return activity_end(&a);
}

// Times each stretch of launches from an idle device, so that no copy is counted.
static ingot_status clock_launches(run_state *state, bool *is_running, bool launches) {
  if (!state->device_seconds || *is_running == launches) return INGOT_OK;
  *is_running = launches;
  if (launches) {
    PASS(queue_wait(state->queue));
    return queue_start_timer(state->queue);
  }
  double seconds = 0;
  PASS(queue_stop_timer(state->queue, &seconds));
  *state->device_seconds += seconds;
  return INGOT_OK;
}

static run_env env_for(workspace *w, const bound_segment *s, int index) {
  run_state *state = w->state;
  char *on_device = w->bases[arena_slot(w->program, index, true)];
  return (run_env){&state->team,      w->scratch.data,
                   s->scratch_bytes,  state->queue,
                   state->fault.data, s->workspace_bytes ? on_device + workspace_offset(s) : NULL};
}

static ingot_status run_segment(workspace *w, bound_segment *s, int index, double *layer_seconds) {
  run_state *state = w->state;
  run_env env = env_for(w, s, index);
  bool logged = !layer_seconds && !state->device_seconds && log_enabled(INGOT_LOG_DEBUG);
  bool timed = layer_seconds || logged || state->after_step || is_observed(state),
       is_clocked = false;
  if (state->queue && !timed) PASS(replay_prepare(w, s, index, &env));
  for (const step_link *link = s->steps, *next; link; link = next) {
    PASS(check_cancelled(state));
    PASS(clock_launches(state, &is_clocked, link->kind == STEP_LAUNCH));
    // An upload reads host memory too, which may be a view of a download.
    if (w->arriving && link->kind != STEP_LAUNCH && link->kind != STEP_DOWNLOAD)
      PASS(await_results(w, link));
    state->may_have_fault |= link->kind == STEP_LAUNCH && s->may_fault;
    bool replays = link->recording && !timed;
    next = replays ? link->after_recording : link->next;
    activity a;
    TRY(replays ? queue_replay(env.queue, link->recording)
        : timed ? time_step(w, link, &env, index, &a)
                : run_step(w, link, &env, index),
        NODE_FORMAT, NODE_ARGS(link->step.layer.node));
    if (logged) activity_log(&a);
    if (state->after_step) PASS(state->after_step(state->watcher, w, link));
    if (layer_seconds && link->layer_index >= 0) layer_seconds[link->layer_index] += a.seconds;
  }
  s->has_run = s->replay.is_rehearsed = true;
  return clock_launches(state, &is_clocked, false);
}

// Faster plans may need more memory, so the segment is then prepared again.
static ingot_status improve(workspace *w, plan *p, int index, bool waits) {
  bound_segment *s = &p->segments[index];
  if (!s->improvable_count || !(waits || s->has_run)) return INGOT_OK;
  PASS(improve_segment(s, waits ? &(progress){0} : NULL));
  return s->improvable_count ? INGOT_OK : prepare_segment(w, p, index);
}

static ingot_status set_up(workspace *w, plan *p, int index, bool waits) {
  bool observed = is_observed(w->state);
  activity a;
  if (observed) a = activity_begin(w, DOING_SET_UP, NULL);
  PASS(prepare_segment(w, p, index));
  PASS(improve(w, p, index, waits));
  return observed ? activity_end(&a) : INGOT_OK;
}

static ingot_status run_segments(workspace *w, plan *p, double *layer_seconds) {
  for (int i = 0; i < w->program->segment_count; i++) {
    if (w->arriving) PASS(await_results(w, NULL));
    PASS(set_up(w, p, i, layer_seconds || w->state->waits_for_plans));
    PASS(run_segment(w, &p->segments[i], i, layer_seconds));
  }
  return w->state->queue ? queue_submit(w->state->queue) : INGOT_OK;
}

// Nothing may be left in the queue, which holds addresses of the plan's.
static ingot_status abandon(workspace *w, ingot_status status) {
  w->arriving = NULL;
  ingot_status_free(workspace_finish(w));
  return status;
}

static bool is_out_of_memory(ingot_status status) {
  return status && ingot_status_code(status) == INGOT_OUT_OF_MEMORY;
}

static ingot_status try_start(workspace *w, plan *p, double *layer_seconds) {
  run_state *state = w->state;
  arena_free(&state->heap);
  state->next_report = 0;
  // These two use the accelerator's timer themselves.
  state->trace_start_ns = layer_seconds || state->device_seconds ? 0 : ingot_trace_now();
  if (state->queue) PASS(transfer_begin(state));
  team_gather(&state->team, w->program->device->threads);
  ingot_status status = run_segments(w, p, layer_seconds);
  team_release(&state->team);
  if (status) status = abandon(w, status);
  if (is_out_of_memory(status)) release_budgeted(w);
  return status;
}

ingot_status workspace_start(workspace *w, plan *p, double *layer_seconds) {
  ingot_status status = try_start(w, p, layer_seconds);
  if (!is_out_of_memory(status) || !w->program->family->budget.limit || layer_seconds)
    return status;
  // What was held for other shapes has now been given back.
  ingot_status_free(status);
  return try_start(w, p, NULL);
}

ingot_status workspace_finish(workspace *w) {
  ingot_status status = w->state->queue ? await_results(w, NULL) : INGOT_OK;
  if (w->state->trace_start_ns && !w->program->is_body) trace_run(w->state);
  return status;
}

ingot_status workspace_run_body(workspace *body, const plan **ran) {
  for (int i = 0; i < body->program->graph->input_count; i++) body->bases[i] = body->inputs[i].data;
  plan *p = plan_cache_find(&body->plans, body->inputs);
  if (!p) PASS(plan_cache_add(&body->plans, body->program, body->inputs, NULL, &p));
  *ran = p;
  ingot_status status = run_segments(body, p, NULL);
  return status ? abandon(body, status) : workspace_finish(body);
}

tensor workspace_output(const workspace *w, const plan *p, int index) {
  const tensor *t = plan_output(p, index);
  return tensor_dense(t->dtype, t->rank, t->shape, w->bases[output_slot(w->program, index)]);
}
