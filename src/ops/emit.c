#include "ops/emit.h"

ingot_status require_rank(const value *v) {
  if (!v || rank_of(v) != UNKNOWN_RANK) return INGOT_OK;
  return fail(INGOT_UNSUPPORTED,
              "the number of axes of '%s' is not known; export the model with its inputs' shapes",
              v->name);
}

value *emit_with_rank(patch *p, value *x, int rank) {
  static const int64_t same_lengths[MAX_RANK];
  if (rank_of(x) != UNKNOWN_RANK || rank < 0 || rank > MAX_RANK) return x;
  return EMIT(p, reshape, x, patch_ints(p, same_lengths, rank));
}

value *emit_number(patch *p, const value *like, double x) {
  return like ? patch_scalar(p, dtype_of(like), x) : NULL;
}

value *emit_index(patch *p, int64_t index) { return patch_tensor(p, INGOT_INT64, 0, NULL, &index); }

value *emit_cast(patch *p, value *x, ingot_dtype dtype) {
  return dtype_of(x) == dtype ? x
                              : patch_node(p, &op_cast, VALUES(x), ATTRS(INT_ATTR("to", dtype)));
}

value *emit_transpose(patch *p, value *x, const int64_t *perm, int rank) {
  return patch_node(p, &op_transpose, VALUES(x), ATTRS(INTS_ATTR("perm", perm, rank)));
}

value *emit_concat(patch *p, value_list parts, int64_t axis) {
  return patch_node(p, &op_concat, parts, ATTRS(INT_ATTR("axis", axis)));
}

value *emit_gather(patch *p, value *x, value *indices, int64_t axis) {
  return patch_node(p, &op_gather, VALUES(x, indices), ATTRS(INT_ATTR("axis", axis)));
}

value *emit_slice(patch *p, value *x, int64_t axis, int64_t start, int64_t end) {
  return EMIT(p, slice, x, INTS(p, start), INTS(p, end), INTS(p, axis));
}

value *emit_lengths(patch *p, value *x, int64_t from, int64_t to) {
  return patch_node(p, &op_shape, VALUES(x), ATTRS(INT_ATTR("start", from), INT_ATTR("end", to)));
}

value *emit_length(patch *p, value *x, int64_t axis) {
  return emit_gather(p, EMIT(p, shape, x), emit_index(p, axis), 0);
}

value *emit_reshape_like(patch *p, value *x, value *like) {
  return patch_node(p, &op_reshape, VALUES(x, EMIT(p, shape, like)),
                    ATTRS(INT_ATTR("allowzero", 1)));
}

void pin_rank(patch *p, int input, int rank) {
  value *x = node_input(p->anchor, input);
  if (x) patch_set_input(p, input, emit_with_rank(p, x, rank));
}

value *emit_widened(patch *p, value *x) {
  bool is_narrow = dtype_of(x) == INGOT_FLOAT16 || dtype_of(x) == INGOT_BFLOAT16;
  return is_narrow ? emit_cast(p, x, INGOT_FLOAT32) : x;
}

void replace_output(patch *p, int output, value *y, const value *like) {
  value *old = node_output(p->anchor, output);
  if (old) patch_replace(p, old, emit_cast(p, y, dtype_of(like)));
}

value *emit_axes(patch *p, int from, int to) {
  int64_t axes[MAX_RANK];
  for (int axis = from; axis < to; axis++) axes[axis - from] = axis;
  return patch_ints(p, axes, to > from ? to - from : 0);
}

value *emit_per_channel(patch *p, value *values, value *x) {
  static const int64_t ones[MAX_RANK] = {1, 1, 1, 1, 1, 1, 1, 1};
  value *trailing = patch_ints(p, ones, (int)max_i64(rank_of(x) - 2, 0));
  return EMIT(p, reshape, values, emit_concat(p, VALUES(emit_lengths(p, x, 1, 2), trailing), 0));
}
