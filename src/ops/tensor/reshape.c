// Operators that keep their input's elements in order, and change at most the shape.
#include "graph/patch.h"
#include "ops/arguments.h"
#include "ops/ops.h"
#include "ops/view.h"

// Works from the last axis, cutting each output axis off a run of evenly spaced input elements.
static bool reshape_view(const node *n, const tensor *in, int index, tensor *out, int64_t *offset) {
  *offset = 0;
  if (!tensor_count(out) || !tensor_count(in)) {
    for (int axis = 0; axis < out->rank; axis++)
      out->strides[axis] = tensor_span(out, axis + 1, out->rank);
    return true;
  }
  int64_t run = 1, stride = 1;
  int from = in->rank;
  for (int axis = out->rank - 1; axis >= 0; axis--) {
    while (run % out->shape[axis]) {
      if (--from < 0) return false;
      if (in->shape[from] == 1) continue;
      if (run == 1) stride = in->strides[from];
      if (in->strides[from] != stride * run) return false;
      run *= in->shape[from];
    }
    out->strides[axis] = stride;
    stride *= out->shape[axis];
    run /= out->shape[axis];
  }
  return true;
}

#define RESHAPES .traits = OP_RESHAPES, VIEW_OF_FIRST_INPUT(reshape_view)

// Whether an element of a target shape is surely a length, and not -1.
static bool is_length(dim element, const tensor_type *x) {
  for (int axis = 0; axis < x->rank; axis++)
    if (dim_same(element, x->dims[axis])) return true;
  return dim_is_nonnegative(element);
}

// The length of axis `open` that keeps the element count. Lengths on both sides cancel first, so
// that it stays simple and an empty batch does not hide it.
static dim remaining_length(tensor_type x, const tensor_type *target, int open) {
  dim rest = dim_of(1);
  for (int axis = 0; axis < target->rank; axis++) {
    if (axis == open) continue;
    int twin = 0;
    while (twin < x.rank && !dim_same(x.dims[twin], target->dims[axis])) twin++;
    if (twin < x.rank)
      x.dims[twin] = dim_of(1);
    else
      rest = dim_mul(rest, target->dims[axis]);
  }
  return dim_floor_div(type_span(&x, 0, x.rank), rest);
}

static ingot_status reshape_infer(const node *n, const fact *in, tensor_type *out) {
  const tensor_type *x = &in[0].type;
  tensor_type target = {out->dtype};
  PASS(shape_of_input(n, in, 1, &target));
  if (target.rank == UNKNOWN_RANK) return INGOT_OK;
  *out = target;
  if (x->rank == UNKNOWN_RANK) {
    for (int axis = 0; axis < out->rank; axis++)
      if (!dim_is_known(out->dims[axis]) || dim_value(out->dims[axis]) < 1)
        out->dims[axis] = node_unknown_length(n);
    return INGOT_OK;
  }
  bool allow_zero = attr_int(n, "allowzero", 0), has_zero = false;
  int open = 0, open_count = 0, minus_ones = 0;
  for (int axis = 0; axis < out->rank; axis++) {
    dim element = target.dims[axis];
    has_zero |= dim_is(element, 0);
    minus_ones += dim_is(element, -1);
    if (dim_is(element, 0) && !allow_zero) {
      REQUIRE(axis < x->rank, "the 0 in %s has no length to copy from %s", SHAPE(&target),
              SHAPE(x));
      out->dims[axis] = x->dims[axis];
    } else if (!is_length(element, x)) {
      REQUIRE(!dim_is_known(element) || dim_is(element, -1), "shape %s has a negative length",
              SHAPE(&target));
      open = axis;
      open_count++;
    }
  }
  REQUIRE(minus_ones + (allow_zero && has_zero) <= 1, "the -1 in shape %s is ambiguous",
          SHAPE(&target));
  // One element of unknown sign has to be the remaining length, whether it is -1 or not.
  if (open_count == 1) out->dims[open] = remaining_length(*x, out, open);
  for (int axis = 0; open_count > 1 && axis < out->rank; axis++)
    if (!is_length(out->dims[axis], x)) out->dims[axis] = node_unknown_length(n);
  REQUIRE(!dim_differs(type_span(x, 0, x->rank), type_span(out, 0, out->rank)),
          "shape %s cannot be reshaped to %s", SHAPE(x), SHAPE(&target));
  return INGOT_OK;
}

static ingot_status reshape_import(node *n, int opset, patch *p) {
  if (opset < 5) patch_attribute_to_input(p, "shape", 1);
  drop_old_attribute(p, "shape", opset, 5);
  drop_old_attribute(p, "consumed_inputs", opset, 5);
  return INGOT_OK;
}

const op op_reshape = {
    "Reshape",
    .since = 1,
    .min_inputs = 2,
    .max_inputs = 2,
    .attributes = "allowzero:i shape:I consumed_inputs:I",
    .shape_inputs = INPUT_BIT(1),
    .traits = OP_RESHAPES | OP_TAKES_ANY_RANK,
    .import = reshape_import,
    .infer = reshape_infer,
    VIEW_OF_FIRST_INPUT(reshape_view),
};

static ingot_status flatten_infer(const node *n, const fact *in, tensor_type *out) {
  const tensor_type *x = &in->type;
  if (attr_int(n, "axis", 1) != x->rank) PASS(check_axis(attr_int(n, "axis", 1), x));
  int axis = axis_attribute(n, 1, x->rank);
  *out = (tensor_type){x->dtype, 2, {type_span(x, 0, axis), type_span(x, axis, x->rank)}};
  return INGOT_OK;
}

const op op_flatten = {
    "Flatten",
    .since = 1,
    .min_inputs = 1,
    .max_inputs = 1,
    .attributes = "axis:i",
    .infer = flatten_infer,
    RESHAPES,
};

static ingot_status import_axes(node *n, int opset, patch *p) {
  patch_attribute_to_input(p, "axes", 1);
  return INGOT_OK;
}

static ingot_status squeeze_infer(const node *n, const fact *in, tensor_type *out) {
  const tensor_type *x = &in[0].type;
  int_list axes;
  axis_set dropped;
  PASS(list_of_input(n, in, 1, "axes", &axes));
  if (axes.count == UNKNOWN_COUNT) return INGOT_OK;
  REQUIRE(axes.count <= x->rank, "%d axes cannot be dropped from shape %s", axes.count, SHAPE(x));
  if (!axes.known) return set_unknown_lengths(n, x->rank - axes.count, out);
  PASS(list_to_axes(&axes, x->rank, &dropped));
  int rank = 0;
  for (int axis = 0; axis < x->rank; axis++) {
    bool may_be_one = !dim_differs(x->dims[axis], dim_of(1));
    if (!node_input(n, 1) && may_be_one) {
      if (!dim_is_known(x->dims[axis])) return INGOT_OK;
    } else if (axis_in(axis, dropped)) {
      REQUIRE(may_be_one, "axis %d of shape %s does not have length 1", axis, SHAPE(x));
    } else {
      out->dims[rank++] = x->dims[axis];
    }
  }
  out->rank = rank;
  return INGOT_OK;
}

const op op_squeeze = {
    "Squeeze",
    .since = 1,
    .min_inputs = 1,
    .max_inputs = 2,
    .attributes = "axes:I",
    .shape_inputs = INPUT_BIT(1),
    .import = import_axes,
    .infer = squeeze_infer,
    RESHAPES,
};

static ingot_status unsqueeze_infer(const node *n, const fact *in, tensor_type *out) {
  const tensor_type *x = &in[0].type;
  int_list axes;
  axis_set added;
  PASS(list_of_input(n, in, 1, "axes", &axes));
  if (axes.count == UNKNOWN_COUNT) return INGOT_OK;
  int rank = x->rank + axes.count;
  if (!axes.known) return set_unknown_lengths(n, rank, out);
  PASS(check_result_rank(rank));
  PASS(list_to_axes(&axes, rank, &added));
  out->rank = rank;
  for (int axis = 0, from = 0; axis < rank; axis++)
    out->dims[axis] = axis_in(axis, added) ? dim_of(1) : x->dims[from++];
  return INGOT_OK;
}

const op op_unsqueeze = {
    "Unsqueeze",
    .since = 1,
    .min_inputs = 2,
    .max_inputs = 2,
    .attributes = "axes:I",
    .shape_inputs = INPUT_BIT(1),
    .import = import_axes,
    .infer = unsqueeze_infer,
    RESHAPES,
};

const op op_identity = {
    "Identity",
    .since = 1,
    .min_inputs = 1,
    .max_inputs = 1,
    .traits = OP_RESHAPES | OP_TAKES_CONTAINERS,
    .infer = infer_same_shape,
    VIEW_OF_FIRST_INPUT(reshape_view),
};
