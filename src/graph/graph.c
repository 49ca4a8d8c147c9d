#include "graph/graph.h"

#include <stdlib.h>
#include <string.h>

static const op op_sink = {.name = "Outputs", .max_inputs = ANY_NUMBER};
static const char fresh_prefix[] = "ingot/";

static graph *create(arena *a, symbol_table *symbols, int64_t *fresh_names, allowance *allowed,
                     int output_count) {
  graph *g = symbols && fresh_names ? ARENA_NEW(a, graph, 1) : NULL;
  if (!g) return NULL;
  *g = (graph){a, symbols, .fresh_names = fresh_names, allowed};
  g->output_names = ARENA_NEW(a, const char *, output_count);
  g->sink = graph_add_node(g, NULL, &op_sink, output_count, 0);
  return g->output_names && g->sink ? g : NULL;
}

graph *graph_create(arena *a, allowance *allowed, int output_count) {
  return create(a, symbol_table_create(a), ARENA_NEW(a, int64_t, 1), allowed, output_count);
}

graph *graph_create_body(const graph *outer, int output_count) {
  graph *g =
      create(outer->arena, outer->symbols, outer->fresh_names, outer->allowance, output_count);
  if (!g) return NULL;
  g->is_body = true;
  for (int i = 0; i < output_count; i++) g->output_names[i] = "result";
  return g;
}

static const char *fresh_name(graph *g) {
  return arena_printf(g->arena, "%s%" PRId64, fresh_prefix, ++*g->fresh_names);
}

bool graph_name_is_fresh(const char *name) {
  return !strncmp(name, fresh_prefix, sizeof fresh_prefix - 1);
}

void graph_reserve_name(graph *g, const char *name) {
  if (!graph_name_is_fresh(name)) return;
  int64_t number = strtoll(name + sizeof fresh_prefix - 1, NULL, 10);
  if (number < INT64_MAX / 2) *g->fresh_names = max_i64(*g->fresh_names, number);
}

value *graph_add_value(graph *g, const char *name) {
  value *v = ARENA_NEW(g->arena, value, 1);
  if (!v) return NULL;
  v->name = name ? name : fresh_name(g);
  v->id = g->value_count++;
  return v->name ? v : NULL;
}

value *graph_add_constant(graph *g, const char *name, constant *c) {
  value *v = c ? graph_add_value(g, name) : NULL;
  if (!v) return NULL;
  v->constant = c;
  v->fact = (fact){type_of_tensor(&c->tensor), c->tensor.data};
  return v;
}

value *graph_add_input(graph *g, const char *name, fact f) {
  if (g->input_count == g->input_capacity) {
    value **inputs = ARENA_NEW(g->arena, value *, 2 * g->input_count + 4);
    if (!inputs) return NULL;
    for (int i = 0; i < g->input_count; i++) inputs[i] = g->inputs[i];
    g->inputs = inputs;
    g->input_capacity = 2 * g->input_count + 4;
  }
  value *v = graph_add_value(g, name);
  if (!v) return NULL;
  v->fact = f;
  return g->inputs[g->input_count++] = v;
}

node *graph_add_node(graph *g, node *place, const op *o, int in_count, int out_count) {
  node *n = ARENA_NEW(g->arena, node, 1);
  if (!n) return NULL;
  *n = (node){o, g, .in_count = in_count, .out_count = out_count};
  n->in_capacity =
      o->max_inputs != ANY_NUMBER && o->max_inputs > in_count ? o->max_inputs : in_count;
  n->in = ARENA_NEW(g->arena, value *, n->in_capacity);
  n->in_uses = ARENA_NEW(g->arena, use, n->in_capacity);
  n->out = ARENA_NEW(g->arena, value *, out_count);
  if (!n->in || !n->in_uses || !n->out) return NULL;
  n->next = place;
  n->prev = place ? place->prev : NULL;
  if (place) place->prev = n;
  *(n->prev ? &n->prev->next : &g->first) = n;
  return n;
}

static void unlink_use(node *n, int index) {
  use *u = &n->in_uses[index];
  *(u->prev ? &u->prev->next : &n->in[index]->uses) = u->next;
  if (u->next) u->next->prev = u->prev;
}

void node_set_input(node *n, int index, value *v) {
  if (n->in[index]) unlink_use(n, index);
  n->in[index] = v;
  if (!v) return;
  use *u = &n->in_uses[index];
  if (index >= n->in_count) n->in_count = index + 1;
  *u = (use){n, NULL, v->uses};
  if (v->uses) v->uses->prev = u;
  v->uses = u;
}

void node_set_output(node *n, int index, value *v) {
  n->out[index] = v;
  if (v) v->producer = n;
}

ingot_status node_add_origin(node *n, const char *name) {
  origin *o = ARENA_NEW(n->graph->arena, origin, 1);
  NEED_MEMORY(o);
  o->name = name;
  *(n->last_origin ? &n->last_origin->next : &n->origins) = o;
  n->last_origin = o;
  return INGOT_OK;
}

bool node_keeps_float32(const node *n) {
  for (const origin *o = n->origins; o; o = o->next)
    if (o->keeps_float32) return true;
  return false;
}

ingot_status node_set_keeps_float32(node *n, bool keeps) {
  if (keeps && !n->origins) PASS(node_add_origin(n, node_name(n)));
  for (origin *o = n->origins; o; o = o->next) o->keeps_float32 = keeps;
  return INGOT_OK;
}

const char *node_name(const node *n) {
  if (n->origins) return n->origins->name;
  if (n->part_of) return n->part_of;
  return n->out_count && n->out[0] ? n->out[0]->name : "";
}

dim node_unknown_length(const node *n) { return dim_symbol(n->graph->symbols, NULL); }

int node_first_capture(const node *n, int index) {
  int first = n->in_count;
  for (int i = index; i < n->body_count; i++) first -= n->bodies[i]->capture_count;
  return first;
}

static bool is_unread(const node *n) {
  for (int i = 0; i < n->out_count; i++)
    if (n->out[i] && n->out[i]->uses) return false;
  return n != n->graph->sink && !n->removed;
}

// A removed node keeps `next`, so that a walk which stands on it can go on, and its inputs,
// as it may be a constant's recipe. Its `prev` links the
// nodes still to be pruned, as a long chain would overflow the stack.
static node *unlink_node(node *n, node *pending) {
  *(n->prev ? &n->prev->next : &n->graph->first) = n->next;
  n->next->prev = n->prev;
  n->removed = true;
  n->prev = pending;
  return n;
}

// The first origin names the heir: that of its product or of its own operator, else the earliest.
static void bequeath_origins(node *n, node *heir) {
  if (!heir || !n->origins) return;
  int claim = n->op->flops ? 2 : n->op == heir->op;
  if (claim < heir->name_claim) {
    heir->last_origin->next = n->origins;
    heir->last_origin = n->last_origin;
    return;
  }
  heir->name_claim = claim;
  origin *rest = heir->origins;
  heir->origins = n->origins;
  n->last_origin->next = rest;
  if (!rest) heir->last_origin = n->last_origin;
}

void graph_remove(node *n, node *heir) {
  unlink_node(n, NULL);
  bequeath_origins(n, heir);
  for (int i = 0; i < n->in_count; i++)
    if (n->in[i]) unlink_use(n, i);
}

void graph_prune(node *n, node *heir) {
  node *pending = is_unread(n) ? unlink_node(n, NULL) : NULL;
  while (pending) {
    node *dead = pending;
    pending = dead->prev;
    bequeath_origins(dead, heir);
    for (int i = 0; i < dead->in_count; i++) {
      if (!dead->in[i]) continue;
      unlink_use(dead, i);
      node *producer = dead->in[i]->producer;
      if (producer && is_unread(producer)) pending = unlink_node(producer, pending);
    }
  }
}

void graph_prune_all(graph *g) {
  FOR_EACH_NODE (n, g) graph_prune(n, NULL);
}

void value_replace_uses(value *old, value *replacement) {
  while (old->uses && old != replacement) {
    node *reader = old->uses->node;
    node_set_input(reader, (int)(old->uses - reader->in_uses), replacement);
  }
}

node *value_sole_reader(const value *v) { return v->uses && !v->uses->next ? v->uses->node : NULL; }

node *producer_if(const value *v, const op *o) {
  return v && v->producer && v->producer->op == o ? v->producer : NULL;
}

node *sole_producer_if(const value *v, const op *o) {
  return v && value_sole_reader(v) ? producer_if(v, o) : NULL;
}

bool value_scalar(const value *v, double *x) {
  const tensor *t = v && v->constant ? &v->constant->tensor : NULL;
  if (!t || !t->data || tensor_count(t) != 1) return false;
  *x = tensor_get(t, 0);
  return true;
}

static const node *first_misplaced(const graph *g, bool *defined) {
  for (int i = 0; i < g->input_count; i++) defined[g->inputs[i]->id] = true;
  for (const node *n = g->first; n; n = n->next) {
    for (int i = 0; i < n->in_count; i++) {
      const value *v = n->in[i];
      if (v && (n->in_uses[i].node != n || !(v->constant || defined[v->id]))) return n;
    }
    for (int i = 0; i < n->out_count; i++) {
      const value *v = n->out[i];
      if (v && (v->producer != n || defined[v->id])) return n;
      if (v) defined[v->id] = true;
    }
  }
  return NULL;
}

ingot_status graph_verify(const graph *g) {
  bool *defined = calloc((size_t)g->value_count + 1, sizeof *defined);
  NEED_MEMORY(defined);
  const node *n = first_misplaced(g, defined);
  free(defined);
  if (!n) return INGOT_OK;
  return fail(INGOT_UNSUPPORTED,
              "a rewrite left " NODE_FORMAT
              " out of order, which is a fault in Ingot; "
              "--optimize 0 avoids it",
              NODE_ARGS(n));
}
