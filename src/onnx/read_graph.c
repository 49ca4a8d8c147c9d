#include "onnx/read_graph.h"

#include <ctype.h>
#include <string.h>

#include "graph/infer.h"
#include "graph/patch.h"
#include "ops/ops.h"

// A NodeProto on its way into the graph.
typedef struct pending_node {
  pb_reader message, inputs_left;
  const char *name, *domain, *type;
  const op *op;  // NULL for a Constant, or for one that we lack.
  enum { WAITING, ON_STACK, ADDED } state;
  struct pending_node *below;
} pending_node;

// Where a tensor's name leads: to its value, or to what will make that.
typedef struct {
  value *value;
  pending_node *producer;
  pb_reader initializer;
} definition;

typedef struct {
  reader *reader;
  model *model;
  map definitions;
  pending_node *nodes;
} graph_reader;

static definition *find_definition(const graph_reader *g, pb_reader name) {
  return map_get(&g->definitions, name.at, pb_size(name));
}

static ingot_status define(graph_reader *g, pb_reader name, definition d) {
  if (find_definition(g, name))
    return fail(INGOT_INVALID_MODEL, "tensor '%.*s' is defined twice; export the model again",
                PB_TEXT(name));
  const char *text = read_string(g->reader->scratch, name);
  definition *kept = arena_copy(g->reader->scratch, &d, sizeof d);
  NEED_MEMORY(text && kept);
  graph_reserve_name(g->model->graph, text);
  return map_put(&g->definitions, name.at, pb_size(name), kept);
}

static ingot_status add_value(graph_reader *g, pb_reader name, constant *c, value **v) {
  const char *text = read_string(g->reader->arena, name);
  NEED_MEMORY(text);
  *v = c ? graph_add_constant(g->model->graph, text, c) : graph_add_value(g->model->graph, text);
  NEED_MEMORY(*v);
  return INGOT_OK;
}

// Initializers are read on first use, so an unused one of a type that we lack does no harm.
static ingot_status resolve(graph_reader *g, pb_reader name, value **v) {
  definition *d = find_definition(g, name);
  if (!d || (!d->value && d->producer))
    return fail(INGOT_INVALID_MODEL, "nothing produces tensor '%.*s'; export the model again",
                PB_TEXT(name));
  if (!d->value) {
    constant *c;
    TRY(read_tensor(g->reader, d->initializer, &c), "tensor '%.*s'", PB_TEXT(name));
    PASS(add_value(g, name, c, &d->value));
  }
  *v = d->value;
  return INGOT_OK;
}

// Some exporters write "?", "-1" or "None" on every variable axis, and do not mean them as equal.
static bool is_real_name(const char *name) {
  bool is_word = isalpha((unsigned char)*name) || *name == '_' || (unsigned char)*name >= 0x80;
  return is_word && strcmp(name, "None") != 0;
}

static ingot_status read_input_type(graph_reader *g, pb_reader info, tensor_type *type) {
  pb_field tensor_field = pb_get(pb_get(info, INFO_TYPE).bytes, TYPE_TENSOR);
  if (!tensor_field.number) return fail(INGOT_UNSUPPORTED, "it is not a tensor");
  uint64_t code = pb_get(tensor_field.bytes, TENSOR_TYPE_ELEMENT).integer;
  type->dtype = code < 256 ? (ingot_dtype)code : INGOT_DTYPE_UNDEFINED;
  if (!ingot_dtype_size(type->dtype))
    return fail(INGOT_UNSUPPORTED, "its type is %s, which Ingot lacks",
                ingot_dtype_name(type->dtype));
  pb_field shape = pb_get(tensor_field.bytes, TENSOR_TYPE_SHAPE);
  type->rank = shape.number ? 0 : UNKNOWN_RANK;
  for (pb_field axis; pb_find(&shape.bytes, SHAPE_DIM, &axis);) {
    if (type->rank == MAX_RANK) return fail(INGOT_UNSUPPORTED, "it has over %d axes", MAX_RANK);
    pb_field length = pb_get(axis.bytes, DIM_VALUE);
    const char *name = read_string(g->reader->arena, pb_get(axis.bytes, DIM_NAME).bytes);
    NEED_MEMORY(name);
    type->dims[type->rank++] =
        length.number && (int64_t)length.integer >= 0
            ? dim_of((int64_t)length.integer)
            : dim_symbol(g->model->graph->symbols, is_real_name(name) ? name : NULL);
  }
  return type_check_size(type);
}

static ingot_status read_inputs(graph_reader *g, pb_reader message) {
  graph *target = g->model->graph;
  NEED_MEMORY(target->inputs = ARENA_NEW(target->arena, value *, pb_count(message, GRAPH_INPUT)));
  for (pb_field info; pb_find(&message, GRAPH_INPUT, &info);) {
    pb_reader name = pb_get(info.bytes, INFO_NAME).bytes;
    const definition *earlier = find_definition(g, name);
    if (earlier && earlier->initializer.at) continue;
    value *v;
    PASS(add_value(g, name, NULL, &v));
    TRY(read_input_type(g, info.bytes, &v->fact.type), "input '%s'", v->name);
    PASS(define(g, name, (definition){v}));
    target->inputs[target->input_count++] = v;
  }
  return INGOT_OK;
}

static bool is_constant_node(const pending_node *p) {
  return !*p->domain && !strcmp(p->type, "Constant");
}

static ingot_status list_node(graph_reader *g, pb_reader message, pending_node *p) {
  pb_reader name = pb_get(message, NODE_NAME).bytes, outputs = message;
  pb_reader domain = pb_get(message, NODE_DOMAIN).bytes;
  for (pb_field output; pb_find(&outputs, NODE_OUTPUT, &output);) {
    if (!pb_size(name)) name = output.bytes;
    if (pb_size(output.bytes)) PASS(define(g, output.bytes, (definition){.producer = p}));
  }
  *p = (pending_node){message, message, read_string(g->reader->arena, name),
                      pb_equals(domain, "ai.onnx") ? "" : read_string(g->reader->scratch, domain),
                      read_string(g->reader->scratch, pb_get(message, NODE_OP_TYPE).bytes)};
  NEED_MEMORY(p->name && p->domain && p->type);
  p->op = op_find(p->domain, p->type);
  return INGOT_OK;
}

typedef struct missing_op {
  const char *name;
  const pending_node *examples[4];
  size_t count;
  struct missing_op *next;
} missing_op;

static ingot_status report_missing(const missing_op *first) {
  buffer list = {0};
  for (const missing_op *m = first; m; m = m->next) {
    buffer_printf(&list, "\n  %s, in %s", m->name, m->count > 1 ? "nodes" : "node");
    for (size_t i = 0; i < m->count && i < COUNT_OF(m->examples); i++)
      buffer_printf(&list, "%s '%s'", i ? "," : "", m->examples[i]->name);
    if (m->count > COUNT_OF(m->examples))
      buffer_printf(&list, " and %zu more", m->count - COUNT_OF(m->examples));
  }
  ingot_status status = fail(INGOT_UNSUPPORTED,
                             "the model uses operators that Ingot lacks:%s\nExport it without "
                             "them; docs/operators.md lists those that Ingot has",
                             buffer_text(&list));
  buffer_free(&list);
  return status;
}

static ingot_status refuse_missing_operators(graph_reader *g) {
  arena *scratch = g->reader->scratch;
  map by_name = {scratch};
  missing_op *first = NULL, **tail = &first;
  for (const pending_node *p = g->nodes; p < g->nodes + g->model->node_count; p++) {
    if (is_constant_node(p) || (p->op && p->op->since <= g->model->opset)) continue;
    if (p->op && !g->model->opset)
      return fail(INGOT_INVALID_MODEL,
                  "the model does not say which opset its ONNX operators are of; export it again");
    const char *name =
        p->op ? arena_printf(scratch, "%s before opset %d", p->type, p->op->since)
              : arena_printf(scratch, "%s%s%s", p->domain, *p->domain ? "::" : "", p->type);
    NEED_MEMORY(name);
    missing_op *m = map_get(&by_name, name, strlen(name));
    if (!m) {
      NEED_MEMORY(m = *tail = ARENA_NEW(scratch, missing_op, 1));
      m->name = name;
      tail = &m->next;
      PASS(map_put(&by_name, name, strlen(name), m));
    }
    if (m->count < COUNT_OF(m->examples)) m->examples[m->count] = p;
    m->count++;
  }
  return first ? report_missing(first) : INGOT_OK;
}

static ingot_status add_constant_node(graph_reader *g, const pending_node *p) {
  pb_reader name = pb_get(p->message, NODE_OUTPUT).bytes;
  if (!pb_size(name)) return fail(INGOT_INVALID_MODEL, "its output is missing");
  constant *c;
  PASS(read_constant_node(g->reader, p->message, &c));
  return add_value(g, name, c, &find_definition(g, name)->value);
}

// How many of a node's inputs or outputs there are, up to the last that is named.
static int count_named(pb_reader message, uint32_t number) {
  int count = 0, named = 0;
  for (pb_field field; count < INT32_MAX && pb_find(&message, number, &field);) {
    count++;
    if (pb_size(field.bytes)) named = count;
  }
  return named;
}

static ingot_status connect_node(graph_reader *g, const pending_node *p, node *n) {
  pb_reader message = p->message;
  int inputs = 0, outputs = 0;
  for (pb_field field; pb_next(&message, &field);) {
    value *v = NULL;
    if (field.number == NODE_INPUT && inputs < n->in_count) {
      if (pb_size(field.bytes)) PASS(resolve(g, field.bytes, &v));
      node_set_input(n, inputs++, v);
    } else if (field.number == NODE_OUTPUT && outputs < n->out_count) {
      if (pb_size(field.bytes)) PASS(add_value(g, field.bytes, NULL, &v));
      node_set_output(n, outputs++, v);
    } else if (field.number == NODE_METADATA && g->reader->input->is_engine) {
      const char *name = read_string(g->reader->arena, pb_get(field.bytes, ENTRY_VALUE).bytes);
      NEED_MEMORY(name);
      PASS(node_add_origin(n, name));
    }
  }
  if (!n->origins) PASS(node_add_origin(n, p->name));
  return read_attributes(g->reader, p->message, n);
}

// `import` may replace the node's outputs, which it does by moving their readers. There are none
// yet, so a stand-in reader shows where each output ends up.
static ingot_status import_node(graph_reader *g, const pending_node *p, node *n) {
  graph *target = g->model->graph;
  node *watcher = graph_add_node(target, target->sink, target->sink->op, n->out_count, 0);
  NEED_MEMORY(watcher);
  for (int i = 0; i < n->out_count; i++) node_set_input(watcher, i, n->out[i]);
  patch edits = {n};
  if (n->op->import) patch_fail(&edits, n->op->import(n, g->model->opset, &edits));
  TRY(edits.status, NODE_FORMAT, NODE_ARGS(n));
  if (!n->out_count || watcher->in[0] == n->out[0])
    PASS(node_infer(n));
  else
    graph_remove(n, edits.heir);  // Its producers stay: their other readers are still to come.
  pb_reader outputs = p->message;
  pb_field name;
  for (int i = 0; i < n->out_count && pb_find(&outputs, NODE_OUTPUT, &name); i++) {
    value *v = watcher->in[i];
    if (v && !v->fact.type.dtype)
      return fail(INGOT_UNSUPPORTED, NODE_FORMAT ": Ingot does not compute its output %d",
                  NODE_ARGS(n), i);
    if (v) find_definition(g, name.bytes)->value = v;
  }
  graph_remove(watcher, NULL);
  return INGOT_OK;
}

static ingot_status add_node(graph_reader *g, const pending_node *p) {
  if (is_constant_node(p)) {
    TRY(add_constant_node(g, p), "node '%s' (Constant)", p->name);
    return INGOT_OK;
  }
  graph *target = g->model->graph;
  node *n = graph_add_node(target, target->sink, p->op, count_named(p->message, NODE_INPUT),
                           count_named(p->message, NODE_OUTPUT));
  NEED_MEMORY(n);
  TRY(connect_node(g, p, n), "node '%s' (%s)", p->name, p->type);
  return import_node(g, p, n);
}

// Files should list nodes in order, but some do not: so each node's producers are added first.
static ingot_status add_with_producers(graph_reader *g, pending_node *top) {
  while (top && top->state != ADDED) {
    top->state = ON_STACK;
    pb_field input;
    if (!pb_find(&top->inputs_left, NODE_INPUT, &input)) {
      PASS(add_node(g, top));
      top->state = ADDED;
      top = top->below;
      continue;
    }
    const definition *d = find_definition(g, input.bytes);
    if (!d || !d->producer || d->producer->state == ADDED) continue;
    if (d->producer->state == ON_STACK)
      return fail(INGOT_INVALID_MODEL,
                  "the graph has a cycle through node '%s'; export the model again", top->name);
    d->producer->below = top;
    top = d->producer;
  }
  return INGOT_OK;
}

static ingot_status read_outputs(graph_reader *g, pb_reader message) {
  graph *target = g->model->graph;
  pb_field info;
  for (int i = 0; pb_find(&message, GRAPH_OUTPUT, &info); i++) {
    pb_reader name = pb_get(info.bytes, INFO_NAME).bytes;
    value *v;
    TRY(resolve(g, name, &v), "output %d", i);
    NEED_MEMORY(target->output_names[i] = read_string(target->arena, name));
    node_set_input(target->sink, i, v);
  }
  return INGOT_OK;
}

ingot_status read_graph(reader *r, pb_reader message, model *m) {
  size_t node_count = pb_count(message, GRAPH_NODE), output_count = pb_count(message, GRAPH_OUTPUT);
  if (!output_count)
    return fail(INGOT_INVALID_MODEL, "the graph has no outputs; export the model again");
  if (node_count > INT32_MAX / 64 || output_count > INT32_MAX / 64)
    return fail(INGOT_UNSUPPORTED, "the graph has over %d nodes", INT32_MAX / 64);
  if (pb_count(message, GRAPH_SPARSE_INITIALIZER))
    return fail(INGOT_UNSUPPORTED, "the graph has sparse weights; export it with dense ones");
  graph_reader g = {r, m, {r->scratch}, ARENA_NEW(r->scratch, pending_node, node_count)};
  NEED_MEMORY(g.nodes && (m->graph = graph_create(r->arena, (int)output_count)));

  pb_reader rest = message;
  for (pb_field field; pb_next(&rest, &field);) {
    if (field.number == GRAPH_NODE) PASS(list_node(&g, field.bytes, &g.nodes[m->node_count++]));
    if (field.number == GRAPH_INITIALIZER)
      PASS(define(&g, pb_get(field.bytes, TENSOR_NAME).bytes,
                  (definition){.initializer = field.bytes}));
  }
  PASS(refuse_missing_operators(&g));
  PASS(read_inputs(&g, message));
  for (int i = 0; i < m->node_count; i++) PASS(add_with_producers(&g, &g.nodes[i]));
  PASS(read_outputs(&g, message));
  graph_prune_all(m->graph);
  return INGOT_OK;
}
