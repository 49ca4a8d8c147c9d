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

bool mixes_every_axis(const node *n, int axis) { return true; }

bool mixes_all_but_batch(const node *n, int axis) { return axis >= 1; }

void pin_rank(patch *p, int input, int rank) {
  value *x = node_input(p->anchor, input);
  if (x) patch_set_input(p, input, emit_with_rank(p, x, rank));
}
