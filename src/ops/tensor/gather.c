// Operators that pick elements by indices.
#include "ops/arguments.h"
#include "ops/elements.h"
#include "ops/ops.h"

// Element `at` of the indices, as a place along `axis` of the data.
static ingot_status read_index(const tensor *in, int64_t at, int axis, int64_t *place) {
  int64_t index = tensor_get_int(&in[1], at), length = in->shape[axis];
  if (index < -length || index >= length)
    return fail(INGOT_INVALID_ARGUMENT, "index %" PRId64 " is outside axis %d of shape %s", index,
                axis, tensor_shape_text(in).text);
  *place = index < 0 ? index + length : index;
  return INGOT_OK;
}

static void append_axes(tensor_type *to, const tensor_type *from, int first, int end) {
  for (int axis = first; axis < end; axis++) to->dims[to->rank++] = from->dims[axis];
}

static bool gather_mixes_axis(const node *n, int axis) {
  return names_axis(n, attr_int(n, "axis", 0), axis);
}

static ingot_status gather_infer(const node *n, const fact *in, tensor_type *out) {
  const tensor_type *x = &in[0].type, *indices = &in[1].type;
  PASS(check_dtype(&in[1], INDEX_TYPES, "indices"));
  PASS(check_axis(attr_int(n, "axis", 0), x));
  PASS(check_result_rank(x->rank - 1 + indices->rank));
  int axis = axis_attribute(n, 0, x->rank);
  out->rank = 0;
  append_axes(out, x, 0, axis);
  append_axes(out, indices, 0, indices->rank);
  append_axes(out, x, axis + 1, x->rank);
  return INGOT_OK;
}

static ingot_status gather_reference(const node *n, const tensor *in, tensor *out) {
  int axis = axis_attribute(n, 0, in->rank);
  int64_t row = tensor_span(in, axis + 1, in->rank), count = tensor_count(&in[1]);
  size_t bytes = (size_t)row * ingot_dtype_size(in->dtype);
  char *to = out->data;
  for (int64_t outer = 0, outers = tensor_span(in, 0, axis); outer < outers; outer++) {
    for (int64_t i = 0; i < count; i++, to += bytes) {
      int64_t place = 0;
      PASS(read_index(in, i, axis, &place));
      memcpy(to, element_address(in, (outer * in->shape[axis] + place) * row), bytes);
    }
  }
  return INGOT_OK;
}

#define GATHERS .min_inputs = 2, .max_inputs = 2, .types = ALL_TYPES, .moved_inputs = INPUT_BIT(0)

const op op_gather = {
    "Gather",
    .since = 1,
    GATHERS,
    .attributes = "axis:i",
    .infer = gather_infer,
    .reference = gather_reference,
    .mixes_axis = gather_mixes_axis,
};

static ingot_status gather_elements_infer(const node *n, const fact *in, tensor_type *out) {
  const tensor_type *x = &in[0].type, *indices = &in[1].type;
  PASS(check_dtype(&in[1], INDEX_TYPES, "indices"));
  PASS(check_axis(attr_int(n, "axis", 0), x));
  bool fits = indices->rank == x->rank;
  for (int axis = 0; fits && axis < x->rank; axis++) {
    dim wanted = indices->dims[axis], length = x->dims[axis];
    fits = axis == axis_attribute(n, 0, x->rank) || !dim_is_known(wanted) ||
           !dim_is_known(length) || dim_value(wanted) <= dim_value(length);
  }
  REQUIRE(fits, "indices of shape %s do not fit data of shape %s", SHAPE(indices), SHAPE(x));
  return infer_same_shape(n, &in[1], out);
}

static ingot_status gather_elements_reference(const node *n, const tensor *in, tensor *out) {
  int axis = axis_attribute(n, 0, in->rank);
  int64_t size = (int64_t)ingot_dtype_size(in->dtype);
  // The data at each place of the output, with the index along `axis` left at 0.
  tensor origins = *out;
  memcpy(origins.strides, in->strides, sizeof in->strides);
  origins.strides[axis] = 0;
  for (int64_t i = 0, count = tensor_count(out); i < count; i++) {
    int64_t place = 0;
    PASS(read_index(in, i, axis, &place));
    int64_t from = strided_offset(&origins, origins.rank, i) + place * in->strides[axis];
    copy_element(element_address(out, i), element_address(in, from), size);
  }
  return INGOT_OK;
}

const op op_gather_elements = {
    "GatherElements",
    .since = 11,
    GATHERS,
    .attributes = "axis:i",
    .infer = gather_elements_infer,
    .reference = gather_elements_reference,
    .mixes_axis = gather_mixes_axis,
};

static ingot_status gather_nd_infer(const node *n, const fact *in, tensor_type *out) {
  const tensor_type *x = &in[0].type, *indices = &in[1].type;
  PASS(check_dtype(&in[1], INDEX_TYPES, "indices"));
  int64_t batch_axes = attr_int(n, "batch_dims", 0);
  bool fits = batch_axes >= 0 && batch_axes < x->rank && batch_axes < indices->rank;
  for (int axis = 0; fits && axis < batch_axes; axis++)
    fits = !dim_differs(x->dims[axis], indices->dims[axis]);
  dim depth = fits ? indices->dims[indices->rank - 1] : dim_of(0);
  if (!dim_is_known(depth)) return INGOT_OK;
  REQUIRE(dim_value(depth) >= 1 && dim_value(depth) <= x->rank - batch_axes,
          "indices of shape %s do not fit data of shape %s with %" PRId64 " batch axes",
          SHAPE(indices), SHAPE(x), batch_axes);
  int indexed = (int)(batch_axes + dim_value(depth));
  PASS(check_result_rank(indices->rank - 1 + x->rank - indexed));
  out->rank = 0;
  append_axes(out, indices, 0, indices->rank - 1);
  append_axes(out, x, indexed, x->rank);
  return INGOT_OK;
}

static ingot_status gather_nd_reference(const node *n, const tensor *in, tensor *out) {
  const tensor *indices = &in[1];
  int batch_axes = (int)attr_int(n, "batch_dims", 0), last = indices->rank - 1;
  int depth = (int)indices->shape[last];
  int64_t row = tensor_span(in, batch_axes + depth, in->rank);
  int64_t rows_in_batch = tensor_span(indices, batch_axes, last);
  size_t bytes = (size_t)row * ingot_dtype_size(in->dtype);
  for (int64_t i = 0, count = tensor_span(indices, 0, last); i < count; i++) {
    int64_t from = i / rows_in_batch;
    for (int level = 0; level < depth; level++) {
      int64_t place = 0;
      PASS(read_index(in, i * depth + level, batch_axes + level, &place));
      from = from * in->shape[batch_axes + level] + place;
    }
    memcpy(element_address(out, i * row), element_address(in, from * row), bytes);
  }
  return INGOT_OK;
}

static bool gather_nd_mixes_axis(const node *n, int axis) {
  const tensor_type *indices = &n->in[1]->fact.type;
  if (indices->rank < 1 || !dim_is_known(indices->dims[indices->rank - 1])) return true;
  int64_t first = attr_int(n, "batch_dims", 0);
  return axis >= first && axis < add_saturating(first, dim_value(indices->dims[indices->rank - 1]));
}

const op op_gather_nd = {
    "GatherND",
    .since = 11,
    GATHERS,
    .attributes = "batch_dims:i",
    .infer = gather_nd_infer,
    .reference = gather_nd_reference,
    .mixes_axis = gather_nd_mixes_axis,
};
