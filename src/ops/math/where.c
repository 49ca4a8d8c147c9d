// Where: each element from one of two tensors, as a condition says.
#include "graph/walk.h"
#include "ops/elements.h"
#include "ops/elementwise.h"
#include "ops/ops.h"

static ingot_dtype where_dtype(const node *n, const fact *in, int output) {
  return in[1].type.dtype;
}

// `moved_inputs` alone would need a constant condition, and exporters compute theirs from shapes.
static bool where_track(const node *n, const fact *in, const tensor_type *out, dim *elements) {
  for (int64_t i = 0; i < tracked_count(out); i++) {
    dim condition = tracked_operand(&in[0], out, i);
    if (!dim_is_known(condition)) return false;
    elements[i] = tracked_operand(&in[dim_value(condition) ? 1 : 2], out, i);
  }
  return true;
}

static ingot_status where_reference(const node *n, const tensor *in, tensor *out) {
  walk w = walk_over((const tensor *[]){out, &in[0], &in[1], &in[2]}, 4);
  int64_t size = (int64_t)ingot_dtype_size(out->dtype), length = walk_row_length(&w);
  int64_t condition_step = walk_row_stride(&w, 1);
  int64_t true_step = walk_row_stride(&w, 2) * size, false_step = walk_row_stride(&w, 3) * size;
  for (int64_t row = 0, rows = walk_row_count(&w); row < rows; row++) {
    int64_t at[WALK_OPERANDS];
    walk_row_offsets(&w, row, at);
    char *to = element_address(out, at[0]);
    const char *condition = element_address(&in[0], at[1]);
    const char *if_true = element_address(&in[1], at[2]);
    const char *if_false = element_address(&in[2], at[3]);
    for (int64_t i = 0; i < length; i++) {
      bool holds = condition[i * condition_step];
      copy_element(to + i * size, holds ? if_true + i * true_step : if_false + i * false_step,
                   size);
    }
  }
  return INGOT_OK;
}

const op op_where = {
    "Where",
    .since = 9,
    .min_inputs = 3,
    .max_inputs = 3,
    .types = DTYPE_BIT(INGOT_BOOL),
    .same_type_inputs = INPUT_BIT(1) | INPUT_BIT(2),
    .moved_inputs = INPUT_BIT(1) | INPUT_BIT(2),
    .traits = OP_ELEMENTWISE,
    .result_dtype = where_dtype,
    .infer = infer_broadcast,
    .track = where_track,
    .reference = where_reference,
};
