// GroupedMatMul: each row times the matrices of the experts that it picks.
#include "ops/arguments.h"
#include "ops/elements.h"

enum { WEIGHTS = 1, PICKS, BIAS };

static ingot_status grouped_matmul_infer(const node *n, const fact *in, tensor_type *out) {
  PASS(check_rank(in, 2, "input"));
  PASS(check_rank(&in[WEIGHTS], 3, "weights"));
  PASS(check_rank(&in[PICKS], 2, "group_indices"));
  PASS(check_dtype(&in[PICKS], INDEX_TYPES, "group_indices"));
  bool turned = attr_int(n, "transB", 0);
  const dim *weights = in[WEIGHTS].type.dims;
  dim rows = in[PICKS].type.dims[0], columns = weights[2 - turned];
  PASS(check_shape(in, DIMS(rows, weights[1 + turned]), "input"));
  *out = (tensor_type){out->dtype, 3, {in->type.dims[0], in[PICKS].type.dims[1], columns}};
  return check_shape(OPTIONAL_INPUT(n, in, BIAS), DIMS(weights[0], columns), "bias");
}

// Columns [first, first + count) of one row times one expert.
static void multiply_row(const node *n, const tensor *in, int64_t row, int64_t expert,
                         int64_t first, int64_t count, double *sums) {
  bool turned = attr_int(n, "transB", 0);
  int64_t depth = in->shape[1], columns = in[WEIGHTS].shape[2 - turned];
  int64_t column_stride = turned ? depth : 1, depth_stride = turned ? 1 : columns;
  double weights[CHUNK];
  memset(sums, 0, (size_t)count * sizeof *sums);
  if (node_input(n, BIAS)) tensor_load(&in[BIAS], expert * columns + first, 1, count, sums);
  for (int64_t k = 0; k < depth; k++) {
    double x = tensor_get(in, row * depth + k);
    tensor_load(&in[WEIGHTS], expert * depth * columns + k * depth_stride + first * column_stride,
                column_stride, count, weights);
    for (int64_t j = 0; j < count; j++) sums[j] += x * weights[j];
  }
}

static ingot_status grouped_matmul_reference(const node *n, const tensor *in, tensor *out) {
  int64_t columns = out->shape[2], experts = in[WEIGHTS].shape[0];
  double sums[CHUNK];
  for (int64_t pick = 0, picks = tensor_count(&in[PICKS]); pick < picks; pick++) {
    int64_t expert = tensor_get_int(&in[PICKS], pick);
    if (expert < 0 || expert >= experts)
      return fail(INGOT_INVALID_ARGUMENT,
                  "'group_indices' holds %" PRId64 ", but there are %" PRId64 " groups", expert,
                  experts);
    for (int64_t first = 0; first < columns; first += CHUNK) {
      int64_t count = min_i64(CHUNK, columns - first);
      multiply_row(n, in, pick / out->shape[1], expert, first, count, sums);
      tensor_store(out, pick * columns + first, 1, count, sums);
    }
  }
  return INGOT_OK;
}

static double grouped_matmul_flops(const node *n, const tensor *in, const tensor *out) {
  return 2 * (double)tensor_count(out) * (double)in->shape[1];
}

const op op_grouped_matmul = {
    "GroupedMatMul",
    .since = 29,
    .notes = "An index out of range fails the run.",
    .min_inputs = 3,
    .max_inputs = 4,
    .attributes = "transB:i",
    .types = FLOAT_TYPES,
    .same_type_inputs = ALL_INPUTS & ~INPUT_BIT(PICKS),
    .infer = grouped_matmul_infer,
    .reference = grouped_matmul_reference,
    .mixes_axis = mixes_all_but_batch,
    .flops = grouped_matmul_flops,
};
