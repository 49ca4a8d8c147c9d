#include "ops/arguments.h"

#include "graph/patch.h"
#include "ops/window.h"

double fact_real(const fact *f, int64_t index) {
  return tensor_get(&(tensor){.dtype = f->type.dtype, .data = (void *)f->data}, index);
}

dim length_of_scalar(const node *n, const fact *f) {
  return fact_has_contents(f) ? fact_element(f, 0) : node_unknown_length(n);
}

int axis_attribute(const node *n, int64_t otherwise, int rank) {
  return axis_from_front(attr_int(n, "axis", otherwise), rank);
}

ingot_status check_axis(int64_t axis, const tensor_type *type) {
  REQUIRE(axis >= -type->rank && axis < type->rank, "no axis %" PRId64 " in shape %s", axis,
          SHAPE(type));
  return INGOT_OK;
}

bool names_axis(const node *n, int64_t named, int axis) {
  int rank = n->in[0]->fact.type.rank;
  return named == axis || (named < 0 && (rank == UNKNOWN_RANK || named + rank == axis));
}

ingot_status check_result_rank(int64_t rank) {
  if (rank <= MAX_RANK) return INGOT_OK;
  return fail(INGOT_UNSUPPORTED, "its result has %" PRId64 " axes, but Ingot allows at most %d",
              rank, MAX_RANK);
}

static ingot_status check_list_length(int64_t count, const char *what) {
  if (count <= (int64_t)2 * MAX_RANK) return INGOT_OK;
  return fail(INGOT_UNSUPPORTED, "'%s' has %" PRId64 " elements, but Ingot allows at most %d axes",
              what, count, MAX_RANK);
}

ingot_status list_of_input(const node *n, const fact *in, int index, const char *what,
                           int_list *list) {
  *list = (int_list){.known = true};
  const fact *f = OPTIONAL_INPUT(n, in, index);
  if (!f) return INGOT_OK;
  PASS(check_dtype(f, INDEX_TYPES, what));
  REQUIRE(f->type.rank <= 1, "'%s' must be a list, but has shape %s", what, SHAPE(&f->type));
  dim count = type_span(&f->type, 0, f->type.rank);
  if (!dim_is_known(count)) {
    *list = (int_list){UNKNOWN_COUNT};
    return INGOT_OK;
  }
  PASS(check_list_length(dim_value(count), what));
  list->count = (int)dim_value(count);
  for (int i = 0; i < list->count; i++) {
    list->at[i] = fact_has_contents(f) ? fact_element(f, i) : dim_unknown(n->graph->symbols);
    list->known &= dim_is_known(list->at[i]);
  }
  return INGOT_OK;
}

ingot_status shape_of_input(const node *n, const fact *in, int index, tensor_type *shape) {
  int_list lengths;
  PASS(list_of_input(n, in, index, "shape", &lengths));
  PASS(check_result_rank(lengths.count));
  shape->rank = lengths.count == UNKNOWN_COUNT ? UNKNOWN_RANK : lengths.count;
  for (int axis = 0; axis < shape->rank; axis++) shape->dims[axis] = lengths.at[axis];
  return INGOT_OK;
}

ingot_status list_of_attribute(const node *n, const char *name, int_list *list) {
  const int64_t *ints;
  int count = attr_ints(n, name, &ints);
  *list = (int_list){.known = true};
  PASS(check_list_length(count, name));
  for (; list->count < count; list->count++) list->at[list->count] = dim_of(ints[list->count]);
  return INGOT_OK;
}

int_list list_counting(int count) {
  int_list list = {count, true};
  for (int i = 0; i < count; i++) list.at[i] = dim_of(i);
  return list;
}

ingot_status list_to_axes(int_list *list, int rank, axis_set *set) {
  *set = 0;
  for (int i = 0; i < list->count; i++) {
    int64_t named = dim_value(list->at[i]);
    REQUIRE(named >= -rank && named < rank, "no axis %" PRId64 " in a tensor of rank %d", named,
            rank);
    int axis = axis_from_front(named, rank);
    REQUIRE(!axis_in(axis, *set), "axis %d is named twice", axis);
    *set |= 1U << axis;
    list->at[i] = dim_of(axis);
  }
  return INGOT_OK;
}

ingot_status check_scalar(const fact *f, const char *what) {
  for (int axis = 0; f && axis < f->type.rank; axis++)
    REQUIRE(!dim_differs(f->type.dims[axis], dim_of(1)), "'%s' must be a scalar, but has shape %s",
            what, SHAPE(&f->type));
  return INGOT_OK;
}

ingot_status check_dtype(const fact *f, dtype_set allowed, const char *what) {
  REQUIRE(!f || dtype_in(f->type.dtype, allowed), "'%s' cannot be %s", what,
          ingot_dtype_name(f->type.dtype));
  return INGOT_OK;
}

ingot_status check_stretches_to(const fact *f, const tensor_type *target, const char *what) {
  if (!f) return INGOT_OK;
  int missing = target->rank - f->type.rank;
  bool fits = missing >= 0;
  for (int axis = 0; fits && axis < f->type.rank; axis++)
    fits = !dim_differs(f->type.dims[axis], dim_of(1)) ||
           !dim_differs(f->type.dims[axis], target->dims[missing + axis]);
  REQUIRE(fits, "'%s' has shape %s, which does not broadcast to %s", what, SHAPE(&f->type),
          SHAPE(target));
  return INGOT_OK;
}

ingot_status set_unknown_lengths(const node *n, int rank, tensor_type *out) {
  PASS(check_result_rank(rank));
  out->rank = rank;
  for (int axis = 0; axis < rank; axis++) out->dims[axis] = node_unknown_length(n);
  return INGOT_OK;
}

ingot_status infer_same_shape(const node *n, const fact *in, tensor_type *out) {
  ingot_dtype dtype = out->dtype;
  *out = in[0].type;
  out->dtype = dtype;
  return INGOT_OK;
}

ingot_status check_before_replacing(const node *n) {
  REQUIRE(n->in_count <= n->op->max_inputs, "it has %d inputs, but takes at most %d", n->in_count,
          n->op->max_inputs);
  for (int i = 0; i < n->op->min_inputs; i++)
    REQUIRE(node_input(n, i), "its input %d is missing", i);
  REQUIRE(n->out_count && n->out[0], "its output is missing");
  return INGOT_OK;
}

ingot_status check_before_expanding(const node *n) {
  PASS(check_before_replacing(n));
  int max_outputs = n->op->max_outputs ? n->op->max_outputs : 1;
  REQUIRE(n->out_count <= max_outputs, "it has %d outputs, but gives at most %d", n->out_count,
          max_outputs);
  for (int i = 0; i < n->in_count; i++) {
    REQUIRE(n->in[i] || n->op->max_inputs != ANY_NUMBER, "its input %d is missing", i);
    if (!n->in[i]) continue;
    ingot_dtype dtype = n->in[i]->fact.type.dtype, first = n->in[0]->fact.type.dtype;
    if (dtype_is_container(dtype) || (i == 0 && !dtype_in(dtype, n->op->types)))
      return fail(INGOT_UNSUPPORTED, "it does not take %s input", ingot_dtype_name(dtype));
    REQUIRE(dtype == first || !(n->op->same_type_inputs & INPUT_BIT(i)),
            "'%s' is %s, but '%s' is %s", n->in[0]->name, ingot_dtype_name(first), n->in[i]->name,
            ingot_dtype_name(dtype));
  }
  return INGOT_OK;
}

void drop_old_attribute(patch *p, const char *name, int opset, int gone) {
  if (opset >= gone && attr_find(p->anchor, name))
    patch_fail(p,
               fail(INGOT_INVALID_MODEL, "attribute '%s' exists only before opset %d", name, gone));
  patch_drop_attribute(p, name);
}

ingot_status import_without_hints(node *n, int opset, patch *p) {
  drop_old_attribute(p, "consumed_inputs", opset, 6);
  return INGOT_OK;
}

ingot_dtype dtype_attribute(const node *n, const char *name, ingot_dtype otherwise) {
  return attr_find(n, name) ? (ingot_dtype)clamp_i64(attr_int(n, name, 0), 0, SEQUENCE_OF - 1)
                            : otherwise;
}

ingot_status check_result_dtype(const tensor_type *out, dtype_set allowed, const char *name) {
  REQUIRE(dtype_in(out->dtype, allowed), "its result cannot be %s; set '%s' to another type",
          ingot_dtype_name(out->dtype), name);
  return INGOT_OK;
}

ingot_dtype result_is_index(const node *n, const fact *in, int output) { return INGOT_INT64; }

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
  REQUIRE(*count >= 1 && *count <= MAX_WINDOW_STEP,
          "'%s' cannot be %" PRId64 ": it is from 1 to 2^24", name, *count);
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

ingot_status check_output_count(const node *n) {
  int most = (int)max_i64(n->op->max_outputs, 1);
  if (n->out_count <= most) return INGOT_OK;
  return fail(INGOT_UNSUPPORTED, "it has %d outputs, but Ingot computes at most %d", n->out_count,
              most);
}

ingot_status check_float_inputs(const node *n) {
  PASS(check_before_replacing(n));
  PASS(check_output_count(n));
  if (is_float(n->in[0]->fact.type.dtype)) return INGOT_OK;
  return fail(INGOT_UNSUPPORTED, "it does not take %s input",
              ingot_dtype_name(n->in[0]->fact.type.dtype));
}
