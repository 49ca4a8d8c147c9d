#include "runtime/plan.h"

#include <stdlib.h>
#include <string.h>

#include "base/buffer.h"
#include "runtime/binder.h"
#include "runtime/improver.h"
#include "runtime/replay.h"

static ingot_status place_inputs(plan *p, const tensor *inputs) {
  const graph *g = p->program->graph;
  p->values = ARENA_NEW(&p->memory, placement, g->value_count);
  p->segments = ARENA_NEW(&p->memory, bound_segment, p->program->segment_count);
  storage *buffers = ARENA_NEW(&p->memory, storage, g->input_count);
  NEED_MEMORY(p->values && p->segments && buffers);
  for (int i = 0; i < g->input_count; i++) {
    buffers[i].slot = i;
    p->input_bytes += (double)tensor_bytes(&inputs[i]);
    p->values[g->inputs[i]->id] =
        (placement){tensor_dense(inputs[i].dtype, inputs[i].rank, inputs[i].shape, NULL),
                    &buffers[i], .placed = true, plan_end_on_device(p, i)};
  }
  for (const node *n = g->first; n; n = n->next)
    for (int i = 0; i < n->in_count; i++) {
      const constant *c = n->in[i] ? n->in[i]->constant : NULL;
      if (c)
        p->values[n->in[i]->id] =
            (placement){c->tensor, .contents = c->tensor.data, .placed = true};
    }
  return INGOT_OK;
}

ingot_status plan_create(const program *p, const tensor *inputs, const bool *ends_on_device,
                         plan **created) {
  plan *made = calloc(1, sizeof *made);
  NEED_MEMORY(made);
  made->program = p;
  made->ends_on_device = ends_on_device;
  ingot_status status = place_inputs(made, inputs);
  if (status) plan_free(made);
  *created = status ? NULL : made;
  return status;
}

static void unbind_steps(bound_segment *s) {
  improver_stop(s);
  replay_forget(s);
  if (drivers_are_inherited()) return;
  for (step_link *link = s->steps; link; link = link->next)
    if (link->kind == STEP_LAUNCH && link->step.layer.kernel->unbind)
      link->step.layer.kernel->unbind(&link->step);
}

static void unbind_from(plan *p, int first) {
  for (int i = first; p->segments && i < p->program->segment_count; i++) {
    if (i > first && !p->segments[i].is_bound) break;
    unbind_steps(&p->segments[i]);
    arena_free(&p->segments[i].memory);
    buffer_free(&p->segments[i].table);
    budget_free(&p->program->family->budget, &p->segments[i].device_table);
    p->segments[i] = (bound_segment){0};
  }
}

void plan_free(plan *p) {
  if (!p) return;
  unbind_from(p, 0);
  arena_free(&p->memory);
  free(p);
}

static bool has_shape(const plan *p, const value *v, const tensor *t) {
  const tensor *bound = &p->values[v->id].tensor;
  return bound->rank == t->rank &&
         !memcmp(bound->shape, t->shape, (size_t)t->rank * sizeof(int64_t));
}

bool plan_matches(const plan *p, const tensor *inputs) {
  const graph *g = p->program->graph;
  for (int i = 0; i < g->input_count; i++)
    if (!has_shape(p, g->inputs[i], &inputs[i])) return false;
  return true;
}

const tensor *plan_output(const plan *p, int index) {
  return &p->values[p->program->graph->sink->in[index]->id].tensor;
}

static size_t captured_size(const tensor *t) {
  return (size_t)round_up((int64_t)tensor_bytes(t), 8);
}

static void copy_captures(const plan *p, const capture *c, char *const *bases, char *to) {
  for (; c; c = c->next) {
    const placement *at = &p->values[c->value->id];
    if (at->on_host) at = at->on_host;
    tensor from = at->tensor, dense = tensor_dense(from.dtype, from.rank, from.shape, to);
    if (!tensor_count(&from)) continue;
    if (at->storage) from.data = bases[at->storage->slot] + at->storage->offset + at->offset;
    tensor_copy(&dense, &from);
    to += captured_size(&from);
  }
}

static ingot_status take_captures(plan *p, bound_segment *s, const capture *captures,
                                  char *const *bases) {
  for (const capture *c = captures; c; c = c->next)
    s->captured_bytes += captured_size(&p->values[c->value->id].tensor);
  s->captured = arena_alloc(&s->memory, s->captured_bytes, 1);
  s->current = arena_alloc(&s->memory, s->captured_bytes, 1);
  NEED_MEMORY(s->captured && s->current);
  copy_captures(p, captures, bases, s->captured);
  const char *contents = s->captured;
  for (const capture *c = captures; c; c = c->next) {
    p->values[c->value->id].contents = contents;
    contents += captured_size(&p->values[c->value->id].tensor);
  }
  return INGOT_OK;
}

// The model was sound for symbolic shapes, so a refusal now is due to the inputs.
static ingot_status blame_inputs(const plan *p, ingot_status status) {
  if (ingot_status_code(status) != INGOT_INVALID_MODEL) return status;
  if (p->program->is_body) return status_recode(status, INGOT_INVALID_ARGUMENT);
  const graph *g = p->program->graph;
  buffer shapes = {0};
  for (int i = 0; i < g->input_count; i++)
    buffer_printf(&shapes, "%s'%s' %s", i ? ", " : "", g->inputs[i]->name,
                  tensor_shape_text(&p->values[g->inputs[i]->id].tensor).text);
  status = status_wrap(status_recode(status, INGOT_INVALID_ARGUMENT), "the model cannot take %s",
                       buffer_text(&shapes));
  buffer_free(&shapes);
  return status;
}

static ingot_status place_arrivals(plan *p, bound_segment *s, const capture *arrivals,
                                   const tensor *results) {
  for (const capture *a = arrivals; a; a = a->next) {
    int result = p->program->values[a->value->id].result;
    storage *home = ARENA_NEW(&s->memory, storage, 1);
    NEED_MEMORY(home);
    home->slot = result_slot(p->program, result);
    placement *at = &p->values[a->value->id];
    *at = (placement){results[result], home, .placed = true};
    at->tensor.data = NULL;
  }
  return INGOT_OK;
}

static bool is_still_bound(plan *p, int segment_index, char *const *bases, const tensor *results) {
  const bound_segment *s = &p->segments[segment_index];
  const segment *parts = &p->program->segments[segment_index];
  if (!s->is_bound) return false;
  for (const capture *a = parts->arrivals; a; a = a->next)
    if (!has_shape(p, a->value, &results[p->program->values[a->value->id].result])) return false;
  copy_captures(p, parts->captures, bases, s->current);
  return !memcmp(s->current, s->captured, s->captured_bytes);
}

ingot_status plan_bind(plan *p, int segment_index, char *const *bases, const tensor *results) {
  if (is_still_bound(p, segment_index, bases, results)) return INGOT_OK;
  bound_segment *s = &p->segments[segment_index];
  const segment *parts = &p->program->segments[segment_index];
  unbind_from(p, segment_index);
  ingot_status status = place_arrivals(p, s, parts->arrivals, results);
  if (!status) status = take_captures(p, s, parts->captures, bases);
  if (!status) status = bind_segment(p, segment_index);
  if (status) unbind_from(p, segment_index);  // Nothing else frees a half-bound segment.
  s->is_bound = !status;
  return blame_inputs(p, status);
}
