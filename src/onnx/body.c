#include "onnx/body.h"

#include "graph/infer.h"
#include "ops/control/flow.h"
#include "ops/emit.h"

// Old files list a body's initializers among its inputs, after the real ones.
static bool has_initializer(pb_reader graph_message, pb_reader name) {
  for (pb_field t; pb_find(&graph_message, GRAPH_INITIALIZER, &t);) {
    pb_reader other = pb_get(t.bytes, TENSOR_NAME).bytes;
    if (pb_size(other) == pb_size(name) && pb_size(name) &&
        !memcmp(other.at, name.at, pb_size(name)))
      return true;
  }
  return false;
}

pb_reader body_info(const body_source *body, uint32_t number, int index) {
  pb_reader message = body->message;
  pb_field info = {0};
  while (pb_find(&message, number, &info) && index) index--;
  return info.bytes;
}

ingot_status find_body(scope *s, const pending_node *p, const char *attribute_name,
                       body_source *body) {
  enum { MAX_OPERANDS = 4096 };
  written_attribute a = find_attribute(s, p, attribute_name);
  if (!a.scope || !pb_count(a.message, ATTRIBUTE_GRAPH))
    return fail(INGOT_INVALID_MODEL, "attribute '%s' is missing", attribute_name);
  pb_reader message = pb_get(a.message, ATTRIBUTE_GRAPH).bytes;
  size_t inputs = pb_count(message, GRAPH_INPUT), outputs = pb_count(message, GRAPH_OUTPUT);
  if (inputs > MAX_OPERANDS || outputs > MAX_OPERANDS)
    return fail(INGOT_UNSUPPORTED, "'%s' has over %d inputs or outputs", attribute_name,
                MAX_OPERANDS);
  *body = (body_source){message, a.scope, (int)inputs, (int)outputs};
  while (body->input_count &&
         has_initializer(
             message, pb_get(body_info(body, GRAPH_INPUT, body->input_count - 1), INFO_NAME).bytes))
    body->input_count--;
  return INGOT_OK;
}

ingot_status read_body(const body_source *body, closure *target, value *const *inputs,
                       value **outputs) {
  scope inner = scope_within(body->scope, target);
  pb_reader rest = body->message;
  pb_field info;
  for (int i = 0; i < body->input_count && pb_find(&rest, GRAPH_INPUT, &info); i++)
    PASS(scope_define(&inner, pb_get(info.bytes, INFO_NAME).bytes, (definition){inputs[i]}));
  PASS(scope_list(&inner, body->message, GRAPH_NODE));
  PASS(read_nodes(&inner));
  rest = body->message;
  for (int i = 0; pb_find(&rest, GRAPH_OUTPUT, &info); i++) {
    PASS(scope_resolve(&inner, pb_get(info.bytes, INFO_NAME).bytes, &outputs[i]));
    if (!outputs[i]) return fail(INGOT_INVALID_MODEL, "output %d of its body has no value", i);
  }
  return INGOT_OK;
}

ingot_status begin_closure(scope *s, closure *outer, int output_count, closure *made) {
  *made = (closure){graph_create_body(outer->graph, output_count), outer, {s->reader->scratch}};
  NEED_MEMORY(made->graph);
  return INGOT_OK;
}

ingot_status add_control_node(closure *outer, const op *o, const char *name, value_list inputs,
                              const closure *bodies, int body_count, value **outputs,
                              int output_count) {
  graph *g = outer->graph;
  int count = inputs.count;
  for (int i = 0; i < body_count; i++) count += bodies[i].graph->capture_count;
  node *n = graph_add_node(g, g->sink, o, count, output_count);
  NEED_MEMORY(n);
  PASS(node_add_origin(n, name));
  for (count = 0; count < inputs.count; count++) node_set_input(n, count, inputs.at[count]);
  for (const closure *body = bodies; body < bodies + body_count; body++) {
    graph_prune_all(n->bodies[n->body_count++] = body->graph);
    for (const captured_value *c = body->first; c; c = c->next)
      node_set_input(n, count++, c->outer);
  }
  for (int i = 0; i < output_count; i++) {
    NEED_MEMORY(outputs[i] = graph_add_value(g, NULL));
    node_set_output(n, i, outputs[i]);
  }
  return node_infer(n);
}

// A body declares its iteration and condition as scalars, and an export's Loop must agree.
static value *as_scalar(patch *p, value *v) {
  bool is_wrapped = rank_of(v) > 0 && dim_is(type_span(&v->fact.type, 0, rank_of(v)), 1);
  return is_wrapped ? EMIT(p, squeeze, v) : v;
}

// What is assumed of a carried value in every iteration.
typedef struct {
  tensor_type type;
  uint32_t varying_axes;
} assumption;

// Returns whether the result of an iteration made it weaker.
static bool weaken(assumption *a, const tensor_type *result, symbol_table *symbols) {
  if (a->type.rank == UNKNOWN_RANK) return false;
  if (a->type.rank != result->rank) {
    a->type.rank = UNKNOWN_RANK;
    return true;
  }
  uint32_t before = a->varying_axes;
  for (int axis = 0; axis < result->rank; axis++) {
    if (before >> axis & 1U || dim_same(a->type.dims[axis], result->dims[axis])) continue;
    a->varying_axes |= 1U << axis;
    a->type.dims[axis] = dim_symbol(symbols, NULL);
  }
  return a->varying_axes != before;
}

static ingot_status build_iteration(scope *s, const loop_recipe *recipe, assumption *assumed,
                                    closure *inner, bool *settled) {
  graph *g = inner->graph;
  value **in = new_values(s, LOOP_CARRIED + recipe->carried.count);
  value **out = new_values(s, g->sink->in_count);
  NEED_MEMORY(in && out);
  for (int i = 0; i < LOOP_CARRIED + recipe->carried.count; i++) {
    tensor_type type = i < LOOP_CARRIED ? (tensor_type){i == LOOP_TRIPS ? INGOT_INT64 : INGOT_BOOL}
                                        : assumed[i - LOOP_CARRIED].type;
    NEED_MEMORY(in[i] = graph_add_input(g, NULL, (fact){type}));
  }
  PASS(recipe->build(recipe->user, inner, in, out));
  patch p = {g->sink};
  out[0] = recipe->condition ? as_scalar(&p, out[0]) : patch_scalar(&p, INGOT_BOOL, 1);
  *settled = true;
  for (int i = 0; i < recipe->carried.count && !p.status; i++) {
    value **next = &out[1 + i];
    ingot_dtype wanted = assumed[i].type.dtype;
    if (wanted & OPTIONAL_OF && !(dtype_of(*next) & OPTIONAL_OF)) *next = EMIT(&p, optional, *next);
    if (*next && dtype_of(*next) != wanted)
      return fail(INGOT_INVALID_MODEL, "its carried value %d starts as %s, but becomes %s", i,
                  ingot_dtype_name(wanted), ingot_dtype_name(dtype_of(*next)));
    if (*next && weaken(&assumed[i], &(*next)->fact.type, g->symbols)) *settled = false;
  }
  PASS(p.status);
  for (int i = 0; i < g->sink->in_count; i++) node_set_input(g->sink, i, out[i]);
  return INGOT_OK;
}

// The body is read on the assumption that carried values keep their shapes, and again with less
// assumed until that holds. So a loop's layers know as much of their shapes as any others do.
ingot_status add_loop(scope *s, closure *outer, const loop_recipe *recipe, value **outputs) {
  int carried = recipe->carried.count, output_count = carried + recipe->scanned_count;
  assumption *assumed = ARENA_NEW(s->reader->scratch, assumption, carried);
  value **inputs = new_values(s, LOOP_CARRIED + carried);
  NEED_MEMORY(assumed && inputs);
  for (int i = 0; i < carried; i++) {
    if (!(inputs[LOOP_CARRIED + i] = recipe->carried.at[i]))
      return fail(INGOT_INVALID_MODEL, "its carried value %d is missing", i);
    assumed[i].type = recipe->carried.at[i]->fact.type;
  }
  closure inner;
  for (bool settled = false; !settled;) {
    PASS(begin_closure(s, outer, 1 + output_count, &inner));
    PASS(build_iteration(s, recipe, assumed, &inner, &settled));
  }
  patch p = {outer->graph->sink};
  inputs[LOOP_TRIPS] = recipe->trips ? as_scalar(&p, recipe->trips) : emit_index(&p, INT64_MAX);
  inputs[LOOP_CONDITION] =
      recipe->condition ? as_scalar(&p, recipe->condition) : patch_scalar(&p, INGOT_BOOL, 1);
  PASS(p.status);
  return add_control_node(outer, &op_loop, recipe->name,
                          (value_list){inputs, LOOP_CARRIED + carried}, &inner, 1, outputs,
                          output_count);
}
