#include "ops/types/quantized.h"

ingot_status check_quantized_node(const node *n, uint32_t needed_inputs) {
  PASS(check_before_expanding(n));
  for (int i = 0; i < 31; i++)
    REQUIRE(!(needed_inputs & INPUT_BIT(i)) || node_input(n, i), "its input %d is missing", i);
  return INGOT_OK;
}

value *emit_scalar_of(patch *p, value *x) {
  if (!x || rank_of(x) == 0) return x;
  if (rank_of(x) != UNKNOWN_RANK) patch_fail(p, check_scalar(&x->fact, x->name));
  return EMIT(p, reshape, x, patch_ints(p, NULL, 0));
}

value *emit_dequantize(patch *p, quantized x) {
  value *scale = emit_scalar_of(p, x.scale), *zero = emit_scalar_of(p, x.zero);
  return EMIT(p, dequantize_linear, x.codes, scale, zero);
}

value *emit_quantize(patch *p, value *x, value *scale, value *zero, ingot_dtype dtype) {
  zero = zero ? emit_scalar_of(p, zero) : patch_scalar(p, dtype, 0);
  return EMIT(p, quantize_linear, x, emit_scalar_of(p, scale), zero);
}

bool take_channels_last(patch *p) {
  bool last = attr_int(p->anchor, "channels_last", 0);
  patch_drop_attribute(p, "channels_last");
  return last;
}

// Turns all the axes but the first one place to the left, or to the right.
static value *rotate_axes(patch *p, value *x, bool left) {
  patch_fail(p, require_rank(x));
  int rank = rank_of(x);
  if (rank < 3) return x;
  int64_t perm[MAX_RANK] = {0};
  for (int i = 0; i < rank - 1; i++) perm[1 + i] = 1 + (i + (left ? 1 : rank - 2)) % (rank - 1);
  return emit_transpose(p, x, perm, rank);
}

value *emit_channels_first(patch *p, value *x) { return rotate_axes(p, x, false); }
value *emit_channels_last(patch *p, value *x) { return rotate_axes(p, x, true); }
