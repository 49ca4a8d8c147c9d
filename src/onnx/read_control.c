// If and Loop.
#include "onnx/body.h"
#include "ops/arguments.h"
#include "ops/control/flow.h"
#include "ops/emit.h"

bool has_bodies(const op *o) {
  return o == &op_if || o == &op_loop || o == &op_scan || o == &op_sequence_map;
}

static bool is_settled(const value *condition, bool *holds) {
  const fact *f = &condition->fact;
  if (f->type.dtype != INGOT_BOOL || !fact_has_contents(f) ||
      !dim_is(type_span(&f->type, 0, f->type.rank), 1))
    return false;
  *holds = !dim_is(fact_element(f, 0), 0);
  return dim_is_known(fact_element(f, 0));
}

static ingot_status read_branch_once(scope *s, const body_source *branch, bool hides_shapes,
                                     closure *made, value **outputs) {
  PASS(begin_closure(s, s->closure, branch->output_count, made));
  made->hides_shapes = hides_shapes;
  PASS(read_body(branch, made, NULL, outputs));
  for (int i = 0; i < branch->output_count; i++) node_set_input(made->graph->sink, i, outputs[i]);
  return INGOT_OK;
}

// A branch that does not fit the shapes around it is no fault until a run takes it.
static ingot_status read_branch(scope *s, const body_source *branch, closure *made,
                                value **outputs) {
  ingot_status first = read_branch_once(s, branch, false, made, outputs);
  if (!first || ingot_status_code(first) != INGOT_INVALID_MODEL) return first;
  ingot_status second = read_branch_once(s, branch, true, made, outputs);
  bool first_stands = second && ingot_status_code(second) != INGOT_OUT_OF_MEMORY;
  ingot_status_free(first_stands ? second : first);
  return first_stands ? first : second;
}

static ingot_status read_if(scope *s, const pending_node *p) {
  static const char *const names[] = {"then_branch", "else_branch"};
  value **inputs;
  int count;
  PASS(read_node_inputs(s, p, &inputs, &count));
  REQUIRE(count == 1, "it has %d inputs, but takes one", count);
  body_source branches[2];
  for (int i = 0; i < 2; i++) PASS(find_body(s, p, names[i], &branches[i]));
  count = branches->output_count;
  REQUIRE(!branches[0].input_count && !branches[1].input_count, "a branch cannot have inputs");
  REQUIRE(count == branches[1].output_count, "its branches have %d and %d outputs", count,
          branches[1].output_count);
  value **outputs = new_values(s, count);
  NEED_MEMORY(outputs);
  bool holds;
  // The other branch need not make sense for these shapes.
  if (is_settled(inputs[0], &holds)) {
    PASS(read_body(&branches[!holds], s->closure, NULL, outputs));
    return define_node_outputs(s, p, outputs, count);
  }
  closure bodies[2];
  for (int i = 0; i < 2; i++)
    TRY(read_branch(s, &branches[i], &bodies[i], outputs), "%s", names[i]);
  PASS(add_control_node(s->closure, &op_if, p->name, VALUES(inputs[0]), bodies, 2, outputs, count));
  return define_node_outputs(s, p, outputs, count);
}

static ingot_status build_loop_body(void *user, closure *inner, value **in, value **out) {
  const body_source *body = user;
  patch p = {inner->graph->sink};
  for (int i = 0; i < LOOP_CARRIED; i++)
    if (read_declared_rank(body_info(body, GRAPH_INPUT, i)) == 1)
      in[i] = EMIT(&p, unsqueeze, in[i], INTS(&p, 0));
  PASS(p.status);
  return read_body(body, inner, in, out);
}

static ingot_status read_loop(scope *s, const pending_node *p) {
  value **inputs;
  int count;
  body_source body;
  PASS(read_node_inputs(s, p, &inputs, &count));
  PASS(find_body(s, p, "body", &body));
  int carried = (int)max_i64(count - LOOP_CARRIED, 0);
  REQUIRE(body.input_count == LOOP_CARRIED + carried && body.output_count > carried,
          "it carries %d values, but its body has %d inputs and %d outputs", carried,
          body.input_count, body.output_count);
  value **outputs = new_values(s, body.output_count);
  NEED_MEMORY(outputs);
  loop_recipe recipe = {p->name,
                        count > LOOP_TRIPS ? inputs[LOOP_TRIPS] : NULL,
                        count > LOOP_CONDITION ? inputs[LOOP_CONDITION] : NULL,
                        {carried ? inputs + LOOP_CARRIED : NULL, carried},
                        body.output_count - 1 - carried,
                        build_loop_body,
                        &body};
  PASS(add_loop(s, s->closure, &recipe, outputs));
  // A value that starts as an optional ends with the type that the body gives it.
  patch edits = {s->closure->graph->sink};
  for (int i = 0; i < carried; i++) {
    pb_reader declared = pb_get(body_info(&body, GRAPH_OUTPUT, 1 + i), INFO_TYPE).bytes;
    if (dtype_of(outputs[i]) & OPTIONAL_OF && pb_size(declared) &&
        !pb_count(declared, TYPE_OPTIONAL))
      outputs[i] = EMIT(&edits, optional_get_element, outputs[i]);
  }
  PASS(edits.status);
  return define_node_outputs(s, p, outputs, body.output_count - 1);
}

ingot_status read_control_node(scope *s, const pending_node *p) {
  node attributes = {p->op};
  PASS(read_attributes(s, p, &attributes));
  if (p->op == &op_if) return read_if(s, p);
  if (p->op == &op_loop) return read_loop(s, p);
  return p->op == &op_scan ? read_scan(s, p, &attributes) : read_sequence_map(s, p);
}
