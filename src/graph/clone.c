// Copies graphs, and bodies into their outer graph.
#include <stdlib.h>

#include "graph/graph.h"

static value *clone_value(graph *g, value **clones, const value *v) {
  if (!clones[v->id] && (clones[v->id] = graph_add_value(g, v->name))) {
    clones[v->id]->fact = v->fact;
    clones[v->id]->constant = v->constant;
  }
  return clones[v->id];
}

static bool clone_links(node *clone, const node *n, value **clones) {
  for (int i = 0; i < n->in_count + n->out_count; i++) {
    const value *original = i < n->in_count ? n->in[i] : n->out[i - n->in_count];
    value *v = original ? clone_value(clone->graph, clones, original) : NULL;
    if (original && !v) return false;
    if (i < n->in_count)
      node_set_input(clone, i, v);
    else
      node_set_output(clone, i - n->in_count, v);
  }
  for (const origin *o = n->origins; o; o = o->next) {
    if (node_add_origin(clone, o->name) || !clone->last_origin) return false;
    clone->last_origin->keeps_float32 = o->keeps_float32;
  }
  clone->part_of = n->part_of;
  clone->attributes = n->attributes;
  clone->attribute_count = n->attribute_count;
  clone->prepared = n->prepared;
  for (; clone->body_count < n->body_count; clone->body_count++)
    if (!(clone->bodies[clone->body_count] = graph_clone(n->bodies[clone->body_count])))
      return false;
  return true;
}

graph *graph_clone(const graph *g) {
  graph *clone = graph_create_body(g, g->sink->in_count);
  if (!clone) return NULL;
  clone->output_names = g->output_names;
  clone->input_count = clone->input_capacity = g->input_count;
  clone->is_body = g->is_body;
  clone->capture_count = g->capture_count;
  clone->inputs = ARENA_NEW(g->arena, value *, g->input_count);
  value **clones = calloc((size_t)g->value_count + 1, sizeof(value *));
  bool ok = clones && clone->inputs;
  for (int i = 0; ok && i < g->input_count; i++)
    ok = (clone->inputs[i] = clone_value(clone, clones, g->inputs[i])) != NULL;
  for (const node *n = g->first; ok && n; n = n->next) {
    node *copy = n == g->sink
                     ? clone->sink
                     : graph_add_node(clone, clone->sink, n->op, n->in_count, n->out_count);
    ok = copy && clone_links(copy, n, clones);
  }
  free(clones);
  return ok ? clone : NULL;
}

ingot_status graph_copy_branch(node *n, int index, value **results) {
  const graph *body = n->bodies[index];
  value **clones = calloc((size_t)body->value_count + 1, sizeof(value *));
  bool ok = clones != NULL;
  for (int i = 0; ok && i < body->input_count; i++)
    clones[body->inputs[i]->id] = n->in[node_first_capture(n, index) + i];
  for (const node *inner = body->first; ok && inner != body->sink; inner = inner->next) {
    node *copy = graph_add_node(n->graph, n, inner->op, inner->in_count, inner->out_count);
    ok = copy && clone_links(copy, inner, clones);
  }
  for (int i = 0; ok && i < body->sink->in_count; i++)
    ok = (results[i] = clone_value(n->graph, clones, body->sink->in[i])) != NULL;
  free(clones);
  NEED_MEMORY(ok);
  return INGOT_OK;
}
