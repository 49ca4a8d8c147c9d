// Adds a scope's nodes to its graph, each in its operator's newest form.
#include "graph/infer.h"
#include "onnx/scope.h"

// How many of a node's inputs or outputs there are, up to the last that is named.
static int count_named(pb_reader message, uint32_t number) {
  int count = 0, named = 0;
  for (pb_field field; count < INT32_MAX / 4 && pb_find(&message, number, &field);) {
    count++;
    if (pb_size(field.bytes)) named = count;
  }
  return named;
}

int count_node_outputs(const pending_node *p) { return count_named(p->message, NODE_OUTPUT); }

ingot_status read_node_inputs(scope *s, const pending_node *p, value ***inputs, int *count) {
  *count = count_named(p->message, NODE_INPUT);
  NEED_MEMORY(*inputs = ARENA_NEW(s->reader->scratch, value *, *count));
  pb_reader message = p->message;
  pb_field name;
  for (int i = 0; i < *count && pb_find(&message, NODE_INPUT, &name); i++)
    PASS(scope_resolve(s, name.bytes, &(*inputs)[i]));
  while (*count && !(*inputs)[*count - 1]) --*count;
  return INGOT_OK;
}

ingot_status define_node_outputs(scope *s, const pending_node *p, value *const *outputs,
                                 int count) {
  pb_reader message = p->message;
  pb_field name;
  for (int i = 0; pb_find(&message, NODE_OUTPUT, &name); i++) {
    if (!pb_size(name.bytes)) continue;
    if (i >= count)
      return fail(INGOT_INVALID_MODEL, "it has more outputs than the %d that it computes", count);
    if (outputs[i] && !outputs[i]->fact.type.dtype)
      return fail(INGOT_UNSUPPORTED, "Ingot does not compute its output %d", i);
    scope_find(s, name.bytes)->value = outputs[i];
  }
  return INGOT_OK;
}

static ingot_status add_constant_node(scope *s, const pending_node *p) {
  pb_reader name = pb_get(p->message, NODE_OUTPUT).bytes;
  if (!pb_size(name)) return fail(INGOT_INVALID_MODEL, "its output is missing");
  constant *c;
  PASS(read_constant_node(s, p, &c));
  return scope_add_value(s, name, c, &scope_find(s, name)->value);
}

static ingot_status read_node_metadata(scope *s, pb_reader entry, node *n, bool *keeps_float32) {
  pb_reader key = pb_get(entry, ENTRY_KEY).bytes, text = pb_get(entry, ENTRY_VALUE).bytes;
  if (pb_equals(key, KEEP_KEY)) {
    *keeps_float32 = pb_equals(text, "fp32");
  } else if (pb_equals(key, PART_OF_KEY)) {
    NEED_MEMORY(n->part_of = read_string(s->reader->arena, text));
  } else if (s->reader->input->is_engine) {
    const char *name = read_string(s->reader->arena, text);
    NEED_MEMORY(name);
    PASS(node_add_origin(n, name));
  }
  return INGOT_OK;
}

static ingot_status connect_node(scope *s, const pending_node *p, node **made) {
  value **inputs;
  int in_count, outputs = 0;
  PASS(read_node_inputs(s, p, &inputs, &in_count));
  graph *target = s->closure->graph;
  node *n = *made = graph_add_node(target, target->sink, p->op, in_count, count_node_outputs(p));
  NEED_MEMORY(n);
  for (int i = 0; i < in_count; i++) node_set_input(n, i, inputs[i]);
  pb_reader message = p->message;
  bool keeps_float32 = false;
  for (pb_field field; pb_next(&message, &field);) {
    if (field.number == NODE_OUTPUT && outputs < n->out_count) {
      value *v = NULL;
      if (pb_size(field.bytes)) PASS(scope_add_value(s, field.bytes, NULL, &v));
      // The first output is always there, even if nothing reads it.
      if (!v && !outputs) NEED_MEMORY(v = graph_add_value(target, NULL));
      node_set_output(n, outputs++, v);
    } else if (field.number == NODE_METADATA) {
      PASS(read_node_metadata(s, field.bytes, n, &keeps_float32));
    }
  }
  if (!n->origins && !n->part_of) PASS(node_add_origin(n, p->name));
  PASS(node_set_keeps_float32(n, keeps_float32));
  return read_attributes(s, p, n);
}

// `import` may replace the node's outputs, which it does by moving their readers. There are none
// yet, so a stand-in reader shows where each output ends up.
static ingot_status import_node(scope *s, const pending_node *p, node *n) {
  graph *target = s->closure->graph;
  node *watcher = graph_add_node(target, target->sink, target->sink->op, n->out_count, 0);
  NEED_MEMORY(watcher);
  for (int i = 0; i < n->out_count; i++) node_set_input(watcher, i, n->out[i]);
  patch edits = {n};
  if (n->op->import) patch_fail(&edits, n->op->import(n, opset_of(n->op, s->opsets), &edits));
  TRY(edits.status, NODE_FORMAT, NODE_ARGS(n));
  if (!n->out_count || watcher->in[0] == n->out[0])
    PASS(node_infer(n));
  else
    graph_remove(n, edits.heir);  // Its producers stay: their other readers are still to come.
  TRY(define_node_outputs(s, p, watcher->in, n->out_count), NODE_FORMAT, NODE_ARGS(n));
  graph_remove(watcher, NULL);
  return INGOT_OK;
}

static ingot_status add_node(scope *s, const pending_node *p) {
  node *n = NULL;
  PASS(reader_check_room(s->reader, 0));
  if (!p->op && !p->function && !is_constant_node(p))
    return fail(INGOT_UNSUPPORTED, "node '%s': Ingot lacks the operator %s", p->name, p->type);
  ingot_status status = p->function                    ? read_call(s, p)
                        : !p->op                       ? add_constant_node(s, p)
                        : is_expanded_by_plugin(p->op) ? read_expansion(s, p)
                        : has_bodies(p->op)            ? read_control_node(s, p)
                                                       : connect_node(s, p, &n);
  TRY(status, "node '%s' (%s)", p->name, p->type);
  return n ? import_node(s, p, n) : INGOT_OK;
}

static ingot_status refuse_cycle(const pending_node *p) {
  return fail(INGOT_INVALID_MODEL,
              "the graph has a cycle through node '%s'; export the model again", p->name);
}

static ingot_status add_in_order(scope *s, pending_node *top) {
  while (top) {
    top->state = ON_STACK;
    pb_field input;
    if (!pb_find(&top->inputs_left, NODE_INPUT, &input)) {
      PASS(add_node(s, top));
      top->state = ADDED;
      top = top->below;
      continue;
    }
    const definition *d = scope_find(s, input.bytes);
    if (!d || !d->producer || d->producer->state == ADDED) continue;
    if (d->producer->state == ON_STACK) return refuse_cycle(top);
    d->producer->below = top;
    top = d->producer;
  }
  return INGOT_OK;
}

ingot_status read_node_and_producers(scope *s, pending_node *p) {
  if (p->state == ADDED) return INGOT_OK;
  if (p->state == ON_STACK) return refuse_cycle(p);
  PASS(reader_descend(s->reader));
  ingot_status status = add_in_order(s, p);
  s->reader->depth--;
  return status;
}

ingot_status read_nodes(scope *s) {
  for (int i = 0; i < s->node_count; i++)
    if (s->nodes[i].state == WAITING) PASS(read_node_and_producers(s, &s->nodes[i]));
  return INGOT_OK;
}
