#include "runtime/workspace.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"

static int slot_count(const program *p) { return arena_slot(p, p->segment_count); }

ingot_status workspace_init(workspace *w, const program *p) {
  *w = (workspace){p, calloc((size_t)slot_count(p), sizeof(char *)),
                   calloc((size_t)slot_count(p), sizeof(block)),
                   calloc((size_t)p->graph->sink->in_count, sizeof(output_buffer))};
  pool_join(p->device->threads);
  NEED_MEMORY(w->bases && w->blocks && w->outputs);
  return INGOT_OK;
}

void workspace_free(workspace *w) {
  if (!w->program) return;
  pool_leave(w->program->device->threads);
  for (int slot = 0; w->blocks && slot < slot_count(w->program); slot++)
    block_free(&w->blocks[slot]);
  block_free(&w->scratch);
  free(w->bases);
  free(w->blocks);
  free(w->outputs);
}

size_t workspace_bytes(const workspace *w) {
  size_t bytes = w->scratch.size;
  for (int slot = 0; slot < slot_count(w->program); slot++) bytes += w->blocks[slot].size;
  return bytes;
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
  PASS(plan_bind(p, index, w->bases));
  const bound_segment *s = &p->segments[index];
  const node *sink = w->program->graph->sink;
  for (int i = 0; i < sink->in_count; i++)
    if (program_segment_of(w->program, sink->in[i]) == index) PASS(reserve_output(w, p, i));
  PASS(reserve_slot(w, arena_slot(w->program, index), s->arena_bytes));
  PASS(block_reserve(&w->scratch, s->scratch_bytes * (size_t)w->program->device->threads));
  for (const pointer_fixup *f = s->fixups; f; f = f->next)
    *f->pointer = w->bases[f->storage->slot] + f->storage->offset + f->offset;
  return INGOT_OK;
}

static void log_step(const step *s, double seconds) {
  const layer *l = &s->layer;
  log_message(INGOT_LOG_DEBUG, "%9.1f us  %s %s  %s -> %s  " NODE_FORMAT, seconds * 1e6,
              l->kernel->name, l->tactic.name, tensor_shape_text(s->in).text,
              tensor_shape_text(s->out).text, NODE_ARGS(l->node));
}

static ingot_status run_segment(workspace *w, const bound_segment *s, double *layer_seconds) {
  run_env env = {&w->team, w->scratch.data, s->scratch_bytes};
  bool logged = !layer_seconds && log_enabled(INGOT_LOG_DEBUG), timed = layer_seconds || logged;
  for (const step_link *link = s->steps; link; link = link->next) {
    const layer *l = &link->step.layer;
    double start = timed ? monotonic_seconds() : 0;
    TRY(l->kernel->run(&link->step, &env), NODE_FORMAT, NODE_ARGS(l->node));
    if (logged) log_step(&link->step, monotonic_seconds() - start);
    if (layer_seconds && link->layer_index >= 0)
      layer_seconds[link->layer_index] += monotonic_seconds() - start;
  }
  return INGOT_OK;
}

ingot_status workspace_run(workspace *w, plan *p, double *layer_seconds) {
  ingot_status status = INGOT_OK;
  team_gather(&w->team, w->program->device->threads);
  for (int i = 0; i < w->program->segment_count && !status; i++) {
    status = prepare_segment(w, p, i);
    if (!status) status = run_segment(w, &p->segments[i], layer_seconds);
  }
  team_release(&w->team);
  return status;
}
