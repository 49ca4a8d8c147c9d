#include "ops/network/layer.h"

#include "ops/window.h"

ingot_status check_rank(const fact *f, int rank, const char *what) {
  REQUIRE(!f || f->type.rank == UNKNOWN_RANK || f->type.rank == rank,
          "'%s' has shape %s, but needs %d axes", what, SHAPE(&f->type), rank);
  return INGOT_OK;
}

ingot_status check_shape(const fact *f, dim_list wanted, const char *what) {
  if (!f || f->type.rank == UNKNOWN_RANK) return INGOT_OK;
  tensor_type needed = {.rank = wanted.count};
  bool fits = f->type.rank == wanted.count;
  for (int axis = 0; axis < wanted.count; axis++) {
    needed.dims[axis] = wanted.at[axis];
    fits = fits && !dim_differs(f->type.dims[axis], wanted.at[axis]);
  }
  REQUIRE(fits, "'%s' has shape %s, but needs shape %s", what, SHAPE(&f->type), SHAPE(&needed));
  return INGOT_OK;
}

ingot_status count_attribute(const node *n, const char *name, int64_t otherwise, int64_t *count) {
  REQUIRE(otherwise || attr_find(n, name), "attribute '%s' is missing", name);
  *count = attr_int(n, name, otherwise);
  REQUIRE(*count >= 1 && *count <= MAX_WINDOW_STEP, "'%s' cannot be %" PRId64, name, *count);
  return INGOT_OK;
}

int choice_attribute(const node *n, const char *name, const char *const *names) {
  for (int i = 0; names[i]; i++)
    if (attr_string_is(n, name, names[0], names[i])) return i;
  return -1;
}

ingot_status check_choice(const node *n, const char *name, const char *const *names) {
  REQUIRE(choice_attribute(n, name, names) >= 0, "'%s' cannot be '%s'", name,
          attr_string(n, name, ""));
  return INGOT_OK;
}

static bool reaches_only_constants(const value *v, int *visits_left) {
  if (!v || v->constant) return true;
  if (!v->producer || --*visits_left < 0) return false;
  for (int i = 0; i < v->producer->in_count; i++)
    if (!reaches_only_constants(v->producer->in[i], visits_left)) return false;
  return true;
}

bool comes_from_constants(const value *v) { return reaches_only_constants(v, &(int){32}); }

bool mixes_every_axis(const node *n, int axis) { return true; }

bool mixes_all_but_batch(const node *n, int axis) { return axis >= 1; }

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

ingot_status check_output_count(const node *n) {
  int most = (int)max_i64(n->op->max_outputs, 1);
  if (n->out_count <= most) return INGOT_OK;
  return fail(INGOT_UNSUPPORTED, "it has %d outputs, but Ingot computes at most %d", n->out_count,
              most);
}

ingot_status check_float_inputs(const node *n) {
  PASS(check_before_replacing(n));
  PASS(check_output_count(n));
  if (is_float(dtype_of(n->in[0]))) return INGOT_OK;
  return fail(INGOT_UNSUPPORTED, "it does not take %s input", ingot_dtype_name(dtype_of(n->in[0])));
}
