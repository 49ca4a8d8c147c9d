#include "onnx/scope.h"

#include <string.h>

#include "ops/custom/custom.h"
#include "ops/ops.h"

scope scope_within(scope *outer, closure *target) {
  return (scope){outer->reader, target,        outer,
                 outer->call,   outer->opsets, {outer->reader->scratch}};
}

ingot_status reader_descend(reader *r) {
  if (r->depth == MAX_NESTING)
    return fail(INGOT_UNSUPPORTED,
                "graphs or functions are nested over %d deep, or a function calls itself",
                MAX_NESTING);
  r->depth++;
  return INGOT_OK;
}

definition *scope_find(const scope *s, pb_reader name) {
  return map_get(&s->definitions, name.at, pb_size(name));
}

ingot_status scope_define(scope *s, pb_reader name, definition d) {
  if (scope_find(s, name))
    return fail(INGOT_INVALID_MODEL, "tensor '%.*s' is defined twice; export the model again",
                PB_TEXT(name));
  const char *text = read_string(s->reader->scratch, name);
  definition *kept = arena_copy(s->reader->scratch, &d, sizeof d);
  NEED_MEMORY(text && kept);
  graph_reserve_name(s->closure->graph, text);
  return map_put(&s->definitions, name.at, pb_size(name), kept);
}

// Within a function, names begin with that of the calling node.
static ingot_status qualify_name(const scope *s, pb_reader name, const char **text) {
  enum { LONGEST_NAME_IN_FUNCTION = 4096 };
  arena *a = s->reader->arena;
  const char *caller = s->call ? s->call->node->name : NULL;
  if (caller && strlen(caller) + 1 + pb_size(name) > LONGEST_NAME_IN_FUNCTION)
    return fail(INGOT_UNSUPPORTED,
                "the name '%.*s' is over %d bytes with those of the nodes that call its function; "
                "shorten them, or inline the functions",
                PB_TEXT(name), LONGEST_NAME_IN_FUNCTION);
  NEED_MEMORY(*text = caller ? arena_printf(a, "%s/%.*s", caller, (int)pb_size(name),
                                            (const char *)name.at)
                             : read_string(a, name));
  return reader_check_room(s->reader, 0);
}

ingot_status scope_add_value(scope *s, pb_reader name, constant *c, value **v) {
  const char *text;
  PASS(qualify_name(s, name, &text));
  graph *g = s->closure->graph;
  NEED_MEMORY(*v = c ? graph_add_constant(g, text, c) : graph_add_value(g, text));
  return INGOT_OK;
}

bool is_constant_node(const pending_node *p) { return !*p->domain && !strcmp(p->type, "Constant"); }

pb_reader written_node_name(pb_reader message) {
  pb_reader name = pb_get(message, NODE_NAME).bytes;
  for (pb_field output; !pb_size(name) && pb_find(&message, NODE_OUTPUT, &output);)
    name = output.bytes;
  return name;
}

ingot_status identify_node(reader *r, pb_reader message, pending_node *p) {
  pb_reader domain = pb_get(message, NODE_DOMAIN).bytes, name = written_node_name(message);
  *p = (pending_node){message, message, read_string(r->arena, name),
                      pb_equals(domain, "ai.onnx") ? "" : read_string(r->scratch, domain),
                      read_string(r->scratch, pb_get(message, NODE_OP_TYPE).bytes)};
  NEED_MEMORY(p->name && p->domain && p->type);
  p->op = op_find(p->domain, p->type);
  if (p->op && !*p->domain) return INGOT_OK;
  PASS(find_function(r, message, &p->function));
  if (p->function) p->op = NULL;
  if (!p->function && !p->op) p->op = custom_op_find(p->domain, p->type);
  if (!p->function && !p->op) p->op = op_find(TENSORRT_DOMAIN, p->type);
  return INGOT_OK;
}

static ingot_status list_node(scope *s, pb_reader message, pending_node *p) {
  PASS(identify_node(s->reader, message, p));
  if (s->call) PASS(qualify_name(s, pb_text(p->name), &p->name));
  for (pb_field output; pb_find(&message, NODE_OUTPUT, &output);)
    if (pb_size(output.bytes)) PASS(scope_define(s, output.bytes, (definition){.producer = p}));
  return INGOT_OK;
}

static ingot_status count_reading(reader *r, pb_reader message, size_t node_count) {
  int64_t most =
      min_i64(NODES_OF_ANY_MODEL + (int64_t)r->input->size / BYTES_PER_NODE, INT32_MAX / 64);
  enum { STEPS_PER_BYTE = 8 };  // A message is walked several times.
  r->steps += STEPS_PER_BYTE * (double)pb_size(message);
  r->node_count += max_i64((int64_t)node_count, 1);
  if (r->node_count <= most) return reader_check_room(r, 0);
  return fail(INGOT_UNSUPPORTED,
              "the model has too many nodes once its functions are expanded: the limit is %" PRId64
              " (%d, and one for each %d bytes of its file); write repetition as a Loop",
              most, NODES_OF_ANY_MODEL, BYTES_PER_NODE);
}

ingot_status scope_list(scope *s, pb_reader message, uint32_t node_field) {
  size_t count = pb_count(message, node_field);
  PASS(count_reading(s->reader, message, count));
  NEED_MEMORY(s->nodes = ARENA_NEW(s->reader->scratch, pending_node, count));
  for (pb_field field; pb_next(&message, &field);) {
    if (field.number == node_field) PASS(list_node(s, field.bytes, &s->nodes[s->node_count++]));
    if (node_field != GRAPH_NODE) continue;
    bool is_sparse = field.number == GRAPH_SPARSE_INITIALIZER;
    if (!is_sparse && field.number != GRAPH_INITIALIZER) continue;
    pb_reader named = is_sparse ? pb_get(field.bytes, SPARSE_VALUES).bytes : field.bytes;
    PASS(scope_define(s, pb_get(named, TENSOR_NAME).bytes, (definition){.initializer = field}));
  }
  return INGOT_OK;
}

ingot_status closure_capture(closure *inner, const closure *owner, value **v) {
  if (inner == owner || !*v) return INGOT_OK;
  PASS(closure_capture(inner->outer, owner, v));
  captured_value *c = map_get(&inner->captured, v, sizeof(value *));
  if (!c) {
    NEED_MEMORY(c = ARENA_NEW(inner->captured.arena, captured_value, 1));
    c->outer = *v;
    PASS(map_put(&inner->captured, &c->outer, sizeof(value *), c));
    if (c->outer->constant) {
      c->inner = graph_add_constant(inner->graph, c->outer->name, c->outer->constant);
    } else {
      fact known = c->outer->fact;
      if (inner->hides_shapes && !dtype_is_container(known.type.dtype))
        known = (fact){{known.type.dtype, UNKNOWN_RANK}};
      c->inner = graph_add_input(inner->graph, c->outer->name, known);
      inner->graph->capture_count++;
      *(inner->last ? &inner->last->next : &inner->first) = c;
      inner->last = c;
    }
  }
  NEED_MEMORY(*v = c->inner);
  return INGOT_OK;
}

// Initializers are read on first use, so an unused one of a type that we lack does no harm.
static ingot_status read_initializer(scope *s, pb_reader name, definition *d) {
  constant *c;
  PASS(d->initializer.number == GRAPH_INITIALIZER
           ? read_tensor(s->reader, d->initializer.bytes, &c)
           : read_sparse_tensor(s->reader, d->initializer.bytes, &c));
  return scope_add_value(s, name, c, &d->value);
}

ingot_status scope_resolve(scope *s, pb_reader name, value **v) {
  *v = NULL;
  if (!pb_size(name)) return INGOT_OK;
  scope *owner = s;
  definition *d = NULL;
  while (owner && !(d = scope_find(owner, name))) owner = owner->outer;
  if (d && d->producer) PASS(read_node_and_producers(owner, d->producer));
  if (!d || (d->producer && !d->value))
    return fail(INGOT_INVALID_MODEL, "nothing produces tensor '%.*s'; export the model again",
                PB_TEXT(name));
  if (!d->value && d->initializer.number)
    TRY(read_initializer(owner, name, d), "tensor '%.*s'", PB_TEXT(name));
  *v = d->value;
  return closure_capture(s->closure, owner->closure, v);
}
