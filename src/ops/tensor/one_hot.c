// OneHot and EyeLike: one value everywhere, and another at chosen places.
#include "ops/arguments.h"
#include "ops/elements.h"
#include "ops/emit.h"

enum { INDICES, DEPTH, OFF_AND_ON };

// Before opset 11 a negative index was out of range, and did not count from the end.
static ingot_status one_hot_import(node *n, int opset, patch *p) {
  value *indices = node_input(n, INDICES);
  if (opset >= 11 || !dtype_in(dtype_of(indices), FLOAT_TYPES | SIGNED_TYPES)) return INGOT_OK;
  indices = emit_cast(p, indices, INGOT_INT64);
  value *is_negative = EMIT(p, less, indices, emit_index(p, 0));
  patch_set_input(p, INDICES, EMIT(p, where, is_negative, emit_index(p, INT64_MAX), indices));
  return INGOT_OK;
}

static ingot_dtype one_hot_dtype(const node *n, const fact *in, int output) {
  return in[OFF_AND_ON].type.dtype;
}

static ingot_status one_hot_infer(const node *n, const fact *in, tensor_type *out) {
  const tensor_type *indices = &in[INDICES].type;
  PASS(check_dtype(&in[DEPTH], NUMBER_TYPES, "depth"));
  PASS(check_scalar(&in[DEPTH], "depth"));
  PASS(check_shape(&in[OFF_AND_ON], DIMS(dim_of(2)), "values"));
  int rank = indices->rank + 1;
  PASS(check_result_rank(rank));
  int64_t named = attr_int(n, "axis", -1);
  REQUIRE(named >= -rank && named < rank, "no axis %" PRId64 " in a result of rank %d", named,
          rank);
  out->rank = rank;
  for (int axis = 0, from = 0; axis < rank; axis++)
    out->dims[axis] = axis == axis_from_front(named, rank) ? length_of_scalar(n, &in[DEPTH])
                                                           : indices->dims[from++];
  return INGOT_OK;
}

static ingot_status one_hot_reference(const node *n, const tensor *in, tensor *out) {
  tensor off = tensor_dense(out->dtype, 0, NULL, in[OFF_AND_ON].data);
  tensor_copy(out, &off);
  int axis = axis_attribute(n, -1, out->rank);
  int64_t depth = out->shape[axis], size = (int64_t)ingot_dtype_size(out->dtype);
  for (int64_t i = 0, count = tensor_count(in); i < count; i++) {
    int64_t index = tensor_get_int(in, i);
    if (integer_less(index, 0, in->dtype)) index += depth;
    if (index >= 0 && index < depth)
      copy_element(element_address(out, lane_place(lane_at(out, axis, i), index)),
                   element_address(&in[OFF_AND_ON], 1), size);
  }
  return INGOT_OK;
}

const op op_one_hot = {
    "OneHot",
    .since = 9,
    .min_inputs = 3,
    .max_inputs = 3,
    .attributes = "axis:i",
    .types = NUMBER_TYPES,
    .shape_inputs = INPUT_BIT(DEPTH),
    .import = one_hot_import,
    .result_dtype = one_hot_dtype,
    .infer = one_hot_infer,
    .reference = one_hot_reference,
};

static ingot_dtype eye_dtype(const node *n, const fact *in, int output) {
  return dtype_attribute(n, "dtype", in->type.dtype);
}

static ingot_status eye_infer(const node *n, const fact *in, tensor_type *out) {
  PASS(check_result_dtype(out, n->op->types, "dtype"));
  PASS(check_rank(in, 2, "input"));
  return infer_same_shape(n, in, out);
}

static ingot_status eye_reference(const node *n, const tensor *in, tensor *out) {
  int64_t height = out->shape[0], width = out->shape[1];
  int64_t diagonal = clamp_i64(attr_int(n, "k", 0), -height, width);
  memset(out->data, 0, tensor_bytes(out));
  for (int64_t row = max_i64(-diagonal, 0); row < min_i64(height, width - diagonal); row++)
    tensor_set(out, row * width + row + diagonal, 1);
  return INGOT_OK;
}

const op op_eye_like = {
    "EyeLike",
    .since = 9,
    .min_inputs = 1,
    .max_inputs = 1,
    .attributes = "dtype:i k:i",
    .types = NUMBER_TYPES | DTYPE_BIT(INGOT_BOOL),
    .result_dtype = eye_dtype,
    .infer = eye_infer,
    .reference = eye_reference,
    .mixes_axis = mixes_every_axis,
};
