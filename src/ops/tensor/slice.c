// Slice and Split: parts of a tensor.
#include "graph/patch.h"
#include "ops/arguments.h"
#include "ops/elements.h"
#include "ops/ops.h"
#include "ops/view.h"

enum { STARTS = 1, ENDS, AXES, STEPS, SLICE_INPUTS };

// What is taken from one axis.
typedef struct {
  dim start, count;
  int64_t step;
} cut;

static ingot_status slice_import(node *n, int opset, patch *p) {
  patch_attribute_to_input(p, "starts", STARTS);
  patch_attribute_to_input(p, "ends", ENDS);
  patch_attribute_to_input(p, "axes", AXES);
  return INGOT_OK;
}

// A bound counted from the front, and limited to [lowest, length]; false if its sign is unknown.
static bool place_bound(dim *bound, dim length, int64_t lowest) {
  if (!dim_is_known(*bound)) {
    bool is_place = dim_is_nonnegative(*bound) || dim_same(*bound, length);
    *bound = dim_min(*bound, length);
    return is_place;
  }
  // Exporters write the ends of 32-bit or 64-bit integers for the edge of an axis of any length.
  int64_t given = dim_value(*bound), edge = dim_is_known(length) ? 2 * MAX_ELEMENTS : INT32_MAX;
  if (given >= edge)
    *bound = length;
  else if (given <= -edge)
    *bound = dim_of(lowest);
  else if (given < 0)
    *bound = dim_max(dim_add(length, *bound), dim_of(lowest));
  else if (given > 0)
    *bound = dim_min(*bound, length);
  return true;
}

static cut cut_axis(const node *n, dim length, dim start, dim end, dim stride) {
  int64_t step = clamp_i64(dim_value(stride), -MAX_ELEMENTS, MAX_ELEMENTS);
  if (!dim_is_known(stride) || !place_bound(&start, length, 0) ||
      !place_bound(&end, length, step < 0 ? -1 : 0))
    return (cut){.count = node_unknown_length(n)};
  if (step < 0) start = dim_min(start, dim_sub(length, dim_of(1)));
  dim distance = step < 0 ? dim_sub(start, end) : dim_sub(end, start);
  if (step < 0 || !dim_is(start, 0)) distance = dim_max(distance, dim_of(0));
  int64_t pace = step < 0 ? -step : step;
  return (cut){start, dim_floor_div(dim_add(distance, dim_of(pace - 1)), dim_of(pace)), step};
}

// Fills cuts[] for every axis of the input.
static ingot_status plan_slice(const node *n, const fact *in, cut *cuts) {
  static const char *const names[] = {"data", "starts", "ends", "axes", "steps"};
  const tensor_type *x = &in[0].type;
  int_list lists[SLICE_INPUTS];
  bool counts_known = true;
  for (int i = STARTS; i < SLICE_INPUTS; i++) {
    PASS(list_of_input(n, in, i, names[i], &lists[i]));
    counts_known &= lists[i].count != UNKNOWN_COUNT;
  }
  bool axes_known = counts_known && lists[AXES].known;
  for (int axis = 0; axis < x->rank; axis++)
    cuts[axis] = (cut){dim_of(0), axes_known ? x->dims[axis] : node_unknown_length(n), 1};
  if (!axes_known) return INGOT_OK;
  int count = lists[STARTS].count;
  for (int i = ENDS; i < SLICE_INPUTS; i++)
    REQUIRE(!node_input(n, i) || lists[i].count == count,
            "'starts' has %d elements, but '%s' has %d", count, names[i], lists[i].count);
  if (!node_input(n, AXES)) lists[AXES] = list_counting(count);
  axis_set sliced;
  PASS(list_to_axes(&lists[AXES], x->rank, &sliced));
  for (int i = 0; i < count; i++) {
    int64_t axis = dim_value(lists[AXES].at[i]);
    dim step = node_input(n, STEPS) ? lists[STEPS].at[i] : dim_of(1);
    REQUIRE(!dim_is(step, 0), "the step along axis %" PRId64 " is 0", axis);
    cuts[axis] = cut_axis(n, x->dims[axis], lists[STARTS].at[i], lists[ENDS].at[i], step);
  }
  return INGOT_OK;
}

static ingot_status slice_infer(const node *n, const fact *in, tensor_type *out) {
  cut cuts[MAX_RANK] = {0};
  PASS(plan_slice(n, in, cuts));
  out->rank = in[0].type.rank;
  for (int axis = 0; axis < out->rank; axis++) out->dims[axis] = cuts[axis].count;
  return INGOT_OK;
}

static bool slice_view(const node *n, const tensor *in, int index, tensor *out, int64_t *offset) {
  fact facts[SLICE_INPUTS] = {0};
  for (int i = 0; i < n->in_count; i++) facts[i] = fact_of_tensor(&in[i]);
  cut cuts[MAX_RANK] = {0};
  ingot_status_free(plan_slice(n, facts, cuts));  // Inference has accepted the same inputs.
  *offset = 0;
  for (int axis = 0; axis < in->rank; axis++) {
    // A step that is never taken may be large enough to overflow.
    out->strides[axis] =
        in->strides[axis] * (dim_value(cuts[axis].count) > 1 ? cuts[axis].step : 1);
    if (tensor_count(out)) *offset += dim_value(cuts[axis].start) * in->strides[axis];
  }
  return true;
}

const op op_slice = {
    "Slice",
    .since = 1,
    .min_inputs = 3,
    .max_inputs = SLICE_INPUTS,
    .attributes = "starts:I ends:I axes:I",
    .shape_inputs = ALL_INPUTS & ~INPUT_BIT(0),
    .import = slice_import,
    .infer = slice_infer,
    VIEW_OF_FIRST_INPUT(slice_view),
};

static ingot_status split_import(node *n, int opset, patch *p) {
  patch_attribute_to_input(p, "split", 1);
  if (opset < 18 && !node_input(n, 1))
    patch_set_attribute(p, INT_ATTR("num_outputs", n->out_count));
  return INGOT_OK;
}

// Without a list the parts are equal, except that the last may be shorter.
static dim equal_part(dim length, int parts, int index) {
  dim part = dim_floor_div(dim_add(length, dim_of(parts - 1)), dim_of(parts));
  return index < parts - 1 ? part : dim_sub(length, dim_mul(part, dim_of(parts - 1)));
}

static ingot_status check_split_parts(const node *n, const fact *parts) {
  int64_t declared = attr_int(n, "num_outputs", n->out_count);
  REQUIRE(declared == n->out_count, "'num_outputs' is %" PRId64 ", but it has %d outputs", declared,
          n->out_count);
  REQUIRE(!parts != !attr_find(n, "num_outputs"), "it needs either 'split' or 'num_outputs'");
  PASS(check_dtype(parts, INDEX_TYPES, "split"));
  REQUIRE(!parts || (parts->type.rank == 1 && !dim_differs(parts->type.dims[0], dim_of(declared))),
          "'split' has shape %s, but there are %d outputs", SHAPE(&parts->type), n->out_count);
  return INGOT_OK;
}

static ingot_status split_infer(const node *n, const fact *in, tensor_type *out) {
  const tensor_type *x = &in[0].type;
  const fact *parts = OPTIONAL_INPUT(n, in, 1);
  PASS(check_axis(attr_int(n, "axis", 0), x));
  PASS(check_split_parts(n, parts));
  int axis = axis_attribute(n, 0, x->rank);
  dim total = dim_of(0);
  for (int i = 0; i < n->out_count; i++) {
    out[i] = *x;
    if (parts)
      out[i].dims[axis] =
          fact_has_contents(parts) ? fact_element(parts, i) : node_unknown_length(n);
    else
      out[i].dims[axis] = equal_part(x->dims[axis], n->out_count, i);
    total = dim_add(total, out[i].dims[axis]);
  }
  REQUIRE(!parts || !dim_differs(total, x->dims[axis]),
          "the lengths in 'split' do not add up to axis %d of shape %s", axis, SHAPE(x));
  return INGOT_OK;
}

static bool split_view(const node *n, const tensor *in, int index, tensor *out, int64_t *offset) {
  int axis = axis_attribute(n, 0, in->rank);
  int64_t start = 0;
  if (node_input(n, 1))
    for (int i = 0; i < index; i++) start += tensor_get_int(&in[1], i);
  else
    start = index * ceil_div(in->shape[axis], n->out_count);
  memcpy(out->strides, in->strides, sizeof in->strides);
  *offset = tensor_count(out) ? start * in->strides[axis] : 0;
  return true;
}

const op op_split = {
    "Split",
    .since = 2,
    .min_inputs = 1,
    .max_inputs = 2,
    .max_outputs = ANY_NUMBER,
    .attributes = "axis:i split:I num_outputs:i",
    .shape_inputs = INPUT_BIT(1),
    .import = split_import,
    .infer = split_infer,
    VIEW_OF_FIRST_INPUT(split_view),
};
