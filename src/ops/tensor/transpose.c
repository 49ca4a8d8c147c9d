// Transpose and Expand, which change only strides.
#include <string.h>

#include "ops/arguments.h"
#include "ops/ops.h"
#include "ops/view.h"

// The input's axis that becomes `axis` of the output.
static int transpose_source(const node *n, int rank, int axis) {
  const int64_t *perm;
  return attr_ints(n, "perm", &perm) ? (int)perm[axis] : rank - 1 - axis;
}

static ingot_status transpose_infer(const node *n, const fact *in, tensor_type *out) {
  const tensor_type *x = &in->type;
  int_list perm;
  axis_set seen;
  PASS(list_of_attribute(n, "perm", &perm));
  REQUIRE(!attr_find(n, "perm") || perm.count == x->rank,
          "'perm' has %d axes, but the input has shape %s", perm.count, SHAPE(x));
  for (int i = 0; i < perm.count; i++)
    REQUIRE(dim_value(perm.at[i]) >= 0, "'perm' has a negative axis");
  PASS(list_to_axes(&perm, x->rank, &seen));
  out->rank = x->rank;
  for (int axis = 0; axis < x->rank; axis++)
    out->dims[axis] = x->dims[transpose_source(n, x->rank, axis)];
  return INGOT_OK;
}

static bool transpose_view(const node *n, const tensor *in, int index, tensor *out,
                           int64_t *offset) {
  for (int axis = 0; axis < in->rank; axis++)
    out->strides[axis] = in->strides[transpose_source(n, in->rank, axis)];
  *offset = 0;
  return true;
}

const op op_transpose = {
    "Transpose",
    .since = 1,
    .min_inputs = 1,
    .max_inputs = 1,
    .attributes = "perm:I",
    .infer = transpose_infer,
    VIEW_OF_FIRST_INPUT(transpose_view),
};

static ingot_status expand_infer(const node *n, const fact *in, tensor_type *out) {
  tensor_type target = {out->dtype};
  PASS(shape_of_input(n, in, 1, &target));
  if (target.rank == UNKNOWN_RANK) return INGOT_OK;
  PASS(type_check_size(&target));
  *out = in[0].type;
  return type_broadcast(out, &target);
}

static bool expand_view(const node *n, const tensor *in, int index, tensor *out, int64_t *offset) {
  tensor seen = tensor_broadcast(in, out);
  memcpy(out->strides, seen.strides, sizeof seen.strides);
  *offset = 0;
  return true;
}

const op op_expand = {
    "Expand",
    .since = 8,
    .min_inputs = 2,
    .max_inputs = 2,
    .shape_inputs = INPUT_BIT(1),
    .infer = expand_infer,
    VIEW_OF_FIRST_INPUT(expand_view),
};
