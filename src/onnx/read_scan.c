// Scan and SequenceMap, which become Loops.
#include "onnx/body.h"
#include "ops/arguments.h"
#include "ops/control/flow.h"
#include "ops/emit.h"

typedef struct {
  scope *scope;
  const char *name;
  const node *attributes;
  body_source body;
  closure *owner;  // Of `inputs`.
  value **inputs;  // The states, then the tensors that are scanned.
  int states;
} scan;

static int64_t listed(const scan *job, const char *name, int index) {
  const int64_t *list;
  return index < attr_ints(job->attributes, name, &list) ? list[index] : 0;
}

static ingot_status build_scan_step(void *user, closure *inner, value **in, value **out) {
  const scan *job = user;
  value **operands = new_values(job->scope, job->body.input_count);
  NEED_MEMORY(operands);
  patch p = {inner->graph->sink};
  for (int i = 0; i < job->states; i++) operands[i] = in[LOOP_CARRIED + i];
  for (int i = 0; job->states + i < job->body.input_count; i++) {
    value *whole = job->inputs[job->states + i], *place = in[LOOP_TRIPS];
    patch_fail(&p, closure_capture(inner, job->owner, &whole));
    if (listed(job, "scan_input_directions", i) || listed(job, "directions", i))
      place = EMIT(&p, sub, emit_index(&p, -1), place);
    operands[job->states + i] = emit_gather(&p, whole, place, listed(job, "scan_input_axes", i));
  }
  PASS(p.status);
  return read_body(&job->body, inner, operands, out + 1);
}

// A Loop stacks its results in order along the first axis.
static value *arrange(patch *p, value *stacked, bool reversed, int64_t axis) {
  if (reversed)
    stacked = EMIT(p, slice, stacked, INTS(p, -1), INTS(p, INT64_MIN), INTS(p, 0), INTS(p, -1));
  if (!axis || !stacked) return stacked;
  patch_fail(p, require_rank(stacked));
  if (!p->status) patch_fail(p, check_axis(axis, &stacked->fact.type));
  if (p->status) return NULL;
  int rank = rank_of(stacked), target = axis_from_front(axis, rank);
  int64_t perm[MAX_RANK];
  for (int i = 0; i < rank; i++) perm[i] = i == target ? 0 : i + (i < target);
  return emit_transpose(p, stacked, perm, rank);
}

static ingot_status add_scan(scan *job, value **outputs) {
  patch p = {job->owner->graph->sink};
  value *trips = NULL;
  // With the longest, an input that is shorter fails instead of cutting the others off.
  for (int i = 0; job->states + i < job->body.input_count; i++) {
    value *length =
        emit_length(&p, job->inputs[job->states + i], listed(job, "scan_input_axes", i));
    trips = i ? EMIT(&p, max, trips, length) : length;
  }
  PASS(p.status);
  int scanned = job->body.output_count - job->states;
  loop_recipe recipe = {job->name, trips,           NULL, {job->inputs, job->states},
                        scanned,   build_scan_step, job};
  PASS(add_loop(job->scope, job->owner, &recipe, outputs));
  for (int i = 0; i < scanned; i++)
    outputs[job->states + i] =
        arrange(&p, outputs[job->states + i], listed(job, "scan_output_directions", i),
                listed(job, "scan_output_axes", i));
  return p.status;
}

// In opset 8 every operand has a batch axis in front.
static ingot_status build_batch_step(void *user, closure *inner, value **in, value **out) {
  const scan *batch = user;
  scan sample = *batch;
  sample.owner = inner;
  NEED_MEMORY(sample.inputs = new_values(batch->scope, batch->body.input_count));
  patch p = {inner->graph->sink};
  for (int i = 0; i < batch->body.input_count; i++) {
    value *whole = batch->inputs[i];
    patch_fail(&p, closure_capture(inner, batch->owner, &whole));
    sample.inputs[i] = emit_gather(&p, whole, in[LOOP_TRIPS], 0);
  }
  PASS(p.status);
  return add_scan(&sample, out + 1);
}

static ingot_status add_batched_scan(scan *job, value **outputs) {
  patch p = {job->owner->graph->sink};
  loop_recipe recipe = {job->name, emit_length(&p, job->inputs[0], 0),
                        .scanned_count = job->body.output_count, build_batch_step, job};
  PASS(p.status);
  return add_loop(job->scope, job->owner, &recipe, outputs);
}

static ingot_status check_operands(const body_source *body, value *const *inputs, int count) {
  REQUIRE(count && count == body->input_count, "it has %d inputs, but its body takes %d", count,
          body->input_count);
  for (int i = 0; i < count; i++) REQUIRE(inputs[i], "its input %d is missing", i);
  return INGOT_OK;
}

ingot_status read_scan(scope *s, const pending_node *p, const node *attributes) {
  scan job = {s, p->name, attributes, .owner = s->closure};
  int count;
  PASS(read_node_inputs(s, p, &job.inputs, &count));
  PASS(find_body(s, p, "body", &job.body));
  bool is_batched = s->opsets.onnx < 9;
  if (is_batched && count) {
    if (*job.inputs++)
      return fail(INGOT_UNSUPPORTED, "Ingot lacks 'sequence_lens'; export for opset 9 or later");
    count--;
  }
  PASS(check_operands(&job.body, job.inputs, count));
  int64_t scanned = attr_int(attributes, "num_scan_inputs", 0);
  REQUIRE(scanned >= 1 && scanned <= count && count - scanned <= job.body.output_count,
          "'num_scan_inputs' does not fit its %d inputs and %d outputs", count,
          job.body.output_count);
  job.states = count - (int)scanned;
  value **outputs = new_values(s, job.body.output_count);
  NEED_MEMORY(outputs);
  PASS(is_batched ? add_batched_scan(&job, outputs) : add_scan(&job, outputs));
  return define_node_outputs(s, p, outputs, job.body.output_count);
}

static ingot_status build_map_step(void *user, closure *inner, value **in, value **out) {
  const scan *job = user;
  value **operands = new_values(job->scope, job->body.input_count);
  NEED_MEMORY(operands);
  patch p = {inner->graph->sink};
  for (int i = 0; i < job->body.input_count; i++) {
    operands[i] = job->inputs[i];
    patch_fail(&p, closure_capture(inner, job->owner, &operands[i]));
    if (dtype_of(operands[i]) & SEQUENCE_OF)
      operands[i] = EMIT(&p, sequence_at, operands[i], in[LOOP_TRIPS]);
  }
  PASS(p.status);
  PASS(read_body(&job->body, inner, operands, out + 1));
  for (int i = 0; i < job->body.output_count; i++)
    out[1 + i] = EMIT(&p, sequence_insert, in[LOOP_CARRIED + i], out[1 + i]);
  return p.status;
}

ingot_status read_sequence_map(scope *s, const pending_node *p) {
  scan job = {s, .owner = s->closure};
  int count;
  PASS(read_node_inputs(s, p, &job.inputs, &count));
  PASS(find_body(s, p, "body", &job.body));
  PASS(check_operands(&job.body, job.inputs, count));
  count = job.body.output_count;
  value **empty = new_values(s, count), **outputs = new_values(s, count);
  NEED_MEMORY(empty && outputs);
  patch edits = {s->closure->graph->sink};
  for (int i = 0; i < count && !edits.status; i++) {
    ingot_dtype dtype;
    TRY(read_dtype(pb_get(body_info(&job.body, GRAPH_OUTPUT, i), INFO_TYPE).bytes, &dtype),
        "output %d of its body", i);
    empty[i] =
        patch_node(&edits, &op_sequence_empty, (value_list){0}, ATTRS(INT_ATTR("dtype", dtype)));
  }
  loop_recipe recipe = {p->name, EMIT(&edits, sequence_length, job.inputs[0]),
                        NULL,    {empty, count},
                        0,       build_map_step,
                        &job};
  PASS(edits.status);
  PASS(add_loop(s, s->closure, &recipe, outputs));
  return define_node_outputs(s, p, outputs, count);
}
