#include "precision/probe.h"

#include <stdlib.h>

// A graph being copied. Its sink is filled in last.
typedef struct {
  graph *to;
  value **copies;  // By id.
} copier;

static value *copy_value(const copier *c, const value *v) {
  if (c->copies[v->id]) return c->copies[v->id];
  value *copy = arena_copy(c->to->arena, &(value){v->name, v->fact, .id = v->id}, sizeof *v);
  // Compiling brings a constant into the arena of the graph that is compiled.
  if (copy && v->constant &&
      !(copy->constant = arena_copy(c->to->arena, v->constant, sizeof *v->constant)))
    return NULL;
  return c->copies[v->id] = copy;
}

static bool copy_inputs(const copier *c, node *to, int first, const value *const *from, int count) {
  for (int i = 0; i < count; i++) {
    value *v = from[i] ? copy_value(c, from[i]) : NULL;
    if (from[i] && !v) return false;
    node_set_input(to, first + i, v);
  }
  return true;
}

static bool copy_node(const copier *c, const node *n) {
  node *copy = graph_add_node(c->to, c->to->sink, n->op, n->in_count, n->out_count);
  if (!copy || !copy_inputs(c, copy, 0, (const value *const *)n->in, n->in_count)) return false;
  for (int i = 0; i < n->out_count; i++) {
    if (!n->out[i]) continue;
    // One that is already there is fed, and the node's own result goes unread.
    value *v = c->copies[n->out[i]->id] ? graph_add_value(c->to, NULL) : copy_value(c, n->out[i]);
    if (!v) return false;
    v->fact = n->out[i]->fact;
    node_set_output(copy, i, v);
  }
  for (const origin *o = n->origins; o; o = o->next) {
    ingot_status status = node_add_origin(copy, o->name);
    ingot_status_free(status);
    if (status) return false;
    *copy->last_origin = *o;
    copy->last_origin->next = NULL;
  }
  copy->part_of = n->part_of;
  copy->attributes = n->attributes;
  copy->attribute_count = n->attribute_count;
  copy->prepared = n->prepared;
  for (; copy->body_count < n->body_count; copy->body_count++)
    if (!(copy->bodies[copy->body_count] =
              graph_copy_into(c->to->arena, n->bodies[copy->body_count])))
      return false;
  return true;
}

static bool copy_all(const copier *c, const graph *g, const probe_request *r, int kept_outputs) {
  graph *to = c->to;
  to->is_body = g->is_body;
  to->capture_count = g->capture_count;
  to->value_count = g->value_count;
  to->input_count = to->input_capacity = r->fed ? r->fed_count : g->input_count;
  if (!(to->inputs = ARENA_NEW(to->arena, value *, to->input_count))) return false;
  for (int i = 0; i < to->input_count; i++) {
    if (!(to->inputs[i] = copy_value(c, r->fed ? r->fed[i] : g->inputs[i]))) return false;
    to->inputs[i]->constant = NULL;
  }
  FOR_EACH_NODE (n, g)
    if (!copy_node(c, n)) return false;
  for (int i = 0; i < to->sink->in_count; i++)
    to->output_names[i] =
        i < kept_outputs ? g->output_names[i] : r->watched[i - kept_outputs]->name;
  return copy_inputs(c, to->sink, 0, (const value *const *)g->sink->in, kept_outputs) &&
         copy_inputs(c, to->sink, kept_outputs, r->watched, r->watched_count);
}

static graph *copy_as_requested(arena *memory, const graph *g, const probe_request *r) {
  int kept_outputs = r->drops_outputs ? 0 : g->sink->in_count;
  graph elsewhere = *g;
  elsewhere.arena = memory;
  copier c = {graph_create_body(&elsewhere, kept_outputs + r->watched_count),
              (value **)calloc((size_t)g->value_count + 1, sizeof(value *))};
  bool copied = c.to && c.copies && copy_all(&c, g, r, kept_outputs);
  free((void *)c.copies);
  return copied ? c.to : NULL;
}

graph *graph_copy_into(arena *memory, const graph *g) {
  return copy_as_requested(memory, g, &(probe_request){0});
}

static ingot_status check_all_fed(const graph *g) {
  for (const node *n = g->first; n; n = n->next) {
    for (int i = 0; i < n->in_count; i++) {
      const value *v = n->in[i];
      bool has_source = !v || v->producer || v->constant;
      for (int j = 0; !has_source && j < g->input_count; j++) has_source = g->inputs[j] == v;
      if (!has_source)
        return fail(INGOT_UNSUPPORTED, "a part of the model needs '%s', which it is not given",
                    v->name);
    }
  }
  return INGOT_OK;
}

ingot_status probe_create(probe *p, const ingot_engine *base, const probe_request *request) {
  *p = (probe){calloc(1, sizeof(ingot_engine))};
  ingot_engine *e = p->engine;
  NEED_MEMORY(e);
  e->references = 1;
  e->model = base->model;
  e->model.overridable_count = 0;
  e->model.graph =
      copy_as_requested(&e->memory, request->graph ? request->graph : base->model.graph, request);
  NEED_MEMORY(e->model.graph);
  p->first_watched = e->model.graph->sink->in_count - request->watched_count;
  graph_prune_all(e->model.graph);
  PASS(check_all_fed(e->model.graph));
  PASS(engine_compile_beside(e, base, request->in_float32));
  e->prepared_inputs = request->fed ? e->inputs : base->prepared_inputs;
  return ingot_context_create(e, &p->context);
}

void probe_free(probe *p) {
  ingot_context_free(p->context);
  ingot_engine_free(p->engine);
  *p = (probe){0};
}

ingot_status context_run_on(ingot_context *context, const tensor *inputs) {
  const ingot_engine *e = context->engine;
  for (int i = 0; i < e->model.graph->input_count; i++) {
    const tensor *t = &inputs[i];
    const char *name = e->inputs[i].name;
    PASS(t->dtype ? ingot_context_set_input(context, name, t->dtype, t->rank, t->shape, t->data)
                  : ingot_context_unset_input(context, name));
  }
  return ingot_context_run(context);
}

tensor context_result(const ingot_context *context, int index) {
  const ingot_tensor *t = &context->outputs[index];
  return dtype_is_container(t->dtype) ? (tensor){0}
                                      : tensor_dense(t->dtype, t->rank, t->shape, t->data);
}
