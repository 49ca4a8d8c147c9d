#include "runtime/control.h"

#include <string.h>

#include "base/clock.h"
#include "ops/control/flow.h"
#include "ops/ops.h"

static const double report_seconds = 0.05;

static ingot_status read_single(const tensor *t, const char *what, int64_t *x) {
  if (tensor_count(t) != 1)
    return fail(INGOT_INVALID_ARGUMENT, "%s must be one element, but has shape %s", what,
                tensor_shape_text(t).text);
  *x = tensor_get_int(t, 0);
  return INGOT_OK;
}

static void pass_captures(const node *n, int index, const tensor *in, workspace *body) {
  const graph *g = n->bodies[index];
  for (int i = 0, first = node_first_capture(n, index); i < g->capture_count; i++)
    body->inputs[g->input_count - g->capture_count + i] = in[first + i];
}

static ingot_status run_if(const node *n, workspace *bodies, const tensor *in, result_set *r) {
  int64_t holds;
  PASS(read_single(in, "its condition", &holds));
  workspace *branch = &bodies[!holds];
  pass_captures(n, !holds, in, branch);
  const plan *ran;
  PASS(workspace_run_body(branch, &ran));
  for (int i = 0; i < n->out_count; i++) r->out[i] = workspace_output(branch, ran, i);
  return INGOT_OK;
}

static ingot_status report_progress(run_state *state, int64_t iterations) {
  if (state->progress.report) {
    double now = monotonic_seconds();
    bool is_due = state->next_report && now >= state->next_report;
    if (is_due || !state->next_report) state->next_report = now + report_seconds;
    if (is_due && !state->progress.report(state->progress.user, "looping", (size_t)iterations, 0))
      state->cancelled = true;
  }
  TRY(check_cancelled(state), "after %" PRId64 " iterations", iterations);
  return INGOT_OK;
}

// Adds one iteration's result to a scanned output.
static ingot_status stack(result_set *r, int index, const tensor *slice, int64_t iteration) {
  tensor *whole = &r->out[index];
  if (slice->rank == MAX_RANK)
    return fail(INGOT_UNSUPPORTED, "its result has over %d axes", MAX_RANK);
  int64_t shape[MAX_RANK] = {iteration + 1};
  size_t shape_bytes = (size_t)slice->rank * sizeof *shape, bytes = tensor_bytes(slice);
  memcpy(shape + 1, slice->shape, shape_bytes);
  if (iteration &&
      (whole->rank != slice->rank + 1 || memcmp(whole->shape + 1, slice->shape, shape_bytes) != 0))
    return fail(INGOT_INVALID_ARGUMENT, "its scanned output %d is %s so far, and cannot take %s",
                index, tensor_shape_text(whole).text, tensor_shape_text(slice).text);
  block *memory = &r->blocks[index];
  size_t used = bytes * (size_t)iteration;
  if (!memory->data || used + bytes > memory->size) {
    block larger = {0};
    PASS(block_reserve(&larger, 2 * used + bytes));
    if (used && memory->data) memcpy(larger.data, memory->data, used);
    block_free(memory);
    *memory = larger;
  }
  if (bytes) memcpy((char *)memory->data + used, slice->data, bytes);
  *whole = tensor_dense(slice->dtype, slice->rank + 1, shape, memory->data);
  return INGOT_OK;
}

// A carried value changes blocks with the body's output, so it is not copied.
static ingot_status collect(const node *n, workspace *body, const plan *ran, int64_t iteration,
                            result_set *r) {
  for (int i = 0, carried = loop_carried_count(n); i < n->out_count; i++) {
    tensor result = workspace_output(body, ran, 1 + i);
    if (i >= carried) {
      PASS(stack(r, i, &result, iteration));
      continue;
    }
    block *written = &body->blocks[output_slot(body->program, 1 + i)], spare = r->blocks[i];
    r->blocks[i] = *written;
    *written = spare;
    r->out[i] = result;
  }
  return INGOT_OK;
}

static ingot_status finish_without_iterations(const node *n, const tensor *in, result_set *r) {
  int carried = loop_carried_count(n);
  for (int i = 0; i < carried; i++) {
    const tensor *initial = &in[LOOP_CARRIED + i];
    PASS(result_create(r, i, initial->rank, initial->shape));
    if (tensor_count(initial)) memcpy(r->out[i].data, initial->data, tensor_bytes(initial));
  }
  for (int i = carried; i < n->out_count; i++) {
    const tensor_type *type = &n->out[i]->fact.type;
    int64_t shape[MAX_RANK] = {0};
    for (int axis = 1; axis < type->rank; axis++)
      shape[axis] = dim_is_known(type->dims[axis]) ? dim_value(type->dims[axis]) : 0;
    PASS(result_create(r, i, type->rank == UNKNOWN_RANK ? 1 : type->rank, shape));
  }
  return INGOT_OK;
}

static ingot_status run_loop(const node *n, workspace *body, const tensor *in, result_set *r) {
  static const bool going_on = true;
  int64_t trips, holds, iteration = 0;
  PASS(read_single(&in[LOOP_TRIPS], "its trip count", &trips));
  PASS(read_single(&in[LOOP_CONDITION], "its condition", &holds));
  pass_captures(n, 0, in, body);
  body->inputs[LOOP_TRIPS] = tensor_dense(INGOT_INT64, 0, NULL, &iteration);
  body->inputs[LOOP_CONDITION] = tensor_dense(INGOT_BOOL, 0, NULL, &going_on);
  for (int carried = loop_carried_count(n); iteration < trips && holds; iteration++) {
    PASS(report_progress(body->state, iteration));
    for (int i = 0; i < carried; i++)
      body->inputs[LOOP_CARRIED + i] = iteration ? r->out[i] : in[LOOP_CARRIED + i];
    const plan *ran;
    TRY(workspace_run_body(body, &ran), "iteration %" PRId64, iteration);
    tensor condition = workspace_output(body, ran, 0);
    PASS(read_single(&condition, "its body's condition", &holds));
    PASS(collect(n, body, ran, iteration, r));
  }
  return iteration ? INGOT_OK : finish_without_iterations(n, in, r);
}

ingot_status run_control(const node *n, workspace *bodies, const tensor *in, result_set *r) {
  return n->op == &op_if ? run_if(n, bodies, in, r) : run_loop(n, bodies, in, r);
}
