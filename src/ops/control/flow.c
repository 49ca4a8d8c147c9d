// If and Loop, which the runtime runs itself. The reader builds them, and writes Scan and
// SequenceMap as Loops.
//
//   If(condition, captures...)                   body(captures...) -> results...
//   Loop(trips, condition, carried..., captures...) -> carried..., scanned...
//     body(iteration, condition, carried..., captures...) -> condition, carried..., scanned...
#include "ops/control/flow.h"

#include "ops/arguments.h"
#include "ops/ops.h"

static const tensor_type *body_result(const node *n, int body, int index) {
  return &n->bodies[body]->sink->in[index]->fact.type;
}

// What holds of a tensor that has one type or the other.
static tensor_type either_type(const tensor_type *a, const tensor_type *b) {
  tensor_type type = {a->dtype, a->rank == b->rank ? a->rank : UNKNOWN_RANK};
  for (int axis = 0; axis < type.rank; axis++)
    type.dims[axis] = dim_same(a->dims[axis], b->dims[axis]) ? a->dims[axis] : dim_from_data();
  return type;
}

static ingot_status check_single(const fact *f, ingot_dtype dtype, const char *what) {
  PASS(check_dtype(f, DTYPE_BIT(dtype), what));
  return check_scalar(f, what);
}

static ingot_dtype if_dtype(const node *n, const fact *in, int output) {
  return body_result(n, 0, output)->dtype;
}

static ingot_status if_infer(const node *n, const fact *in, tensor_type *out) {
  PASS(check_single(in, INGOT_BOOL, "cond"));
  for (int i = 0; i < n->out_count; i++) {
    const tensor_type *a = body_result(n, 0, i), *b = body_result(n, 1, i);
    REQUIRE(a->dtype == b->dtype, "its output %d is %s in one branch, but %s in the other", i,
            ingot_dtype_name(a->dtype), ingot_dtype_name(b->dtype));
    out[i] = either_type(a, b);
  }
  return INGOT_OK;
}

#define RUNS_BODIES                                                        \
  .max_inputs = ANY_NUMBER, .max_outputs = ANY_NUMBER, .types = ALL_TYPES, \
  .traits = OP_KEEPS_TYPES | OP_TAKES_CONTAINERS | OP_TAKES_ANY_RANK

const op op_if = {
    "If",
    .since = 1,
    .notes =
        "Where the model's shapes or constants settle the condition, only that branch is read. "
        "A branch that does not fit the model's shapes fails only in a run that takes it.",
    .min_inputs = 1,
    .attributes = "then_branch:g else_branch:g",
    RUNS_BODIES,
    .result_dtype = if_dtype,
    .infer = if_infer,
};

static ingot_dtype loop_dtype(const node *n, const fact *in, int output) {
  return body_result(n, 0, 1 + output)->dtype;
}

static ingot_status loop_infer(const node *n, const fact *in, tensor_type *out) {
  PASS(check_single(&in[LOOP_TRIPS], INGOT_INT64, "M"));
  PASS(check_single(&in[LOOP_CONDITION], INGOT_BOOL, "cond"));
  PASS(check_single(&n->bodies[0]->sink->in[0]->fact, INGOT_BOOL, "the body's condition"));
  int carried = loop_carried_count(n);
  for (int i = 0; i < carried; i++)
    out[i] = either_type(&in[LOOP_CARRIED + i].type, body_result(n, 0, 1 + i));
  for (int i = carried; i < n->out_count; i++) {
    const tensor_type *slice = body_result(n, 0, 1 + i);
    REQUIRE(!dtype_is_container(slice->dtype), "its scanned output %d is not a tensor", i);
    if (slice->rank == UNKNOWN_RANK) continue;
    PASS(check_result_rank(out[i].rank = slice->rank + 1));
    out[i].dims[0] = dim_from_data();
    for (int axis = 0; axis < slice->rank; axis++)
      out[i].dims[axis + 1] = dim_is_known(slice->dims[axis]) ? slice->dims[axis] : dim_from_data();
  }
  return INGOT_OK;
}

const op op_loop = {
    "Loop",
    .since = 1,
    .notes =
        "Without a `cond` input, the body's condition is ignored. After no iterations, a "
        "scanned output has length 0 on each axis that the model does not fix.",
    .min_inputs = 2,
    .attributes = "body:g",
    RUNS_BODIES,
    .result_dtype = loop_dtype,
    .infer = loop_infer,
};

const op op_scan = {
    "Scan",
    .since = 8,
    .notes = "No `sequence_lens` in opset 8.",
    .attributes =
        "body:g num_scan_inputs:i directions:I scan_input_axes:I scan_input_directions:I "
        "scan_output_axes:I scan_output_directions:I",
};

const op op_sequence_map = {"SequenceMap", .since = 17, .attributes = "body:g"};
