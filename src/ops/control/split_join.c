// Cutting a tensor into a sequence, and joining one into a tensor.
#include "ops/control/container.h"
#include "ops/elements.h"
#include "ops/emit.h"

static bool drops_axis(const node *split) {
  return !node_input(split, 1) && !attr_int(split, "keepdims", 1);
}

value *emit_split_item(patch *p, const node *split, int64_t place) {
  value *x = split->in[0], *sizes = node_input(split, 1);
  int64_t axis = attr_int(split, "axis", 0);
  if (!sizes)
    return emit_gather(p, x, drops_axis(split) ? emit_index(p, place) : INTS(p, place), axis);
  if (rank_of(x) == UNKNOWN_RANK || !fact_has_contents(&sizes->fact)) return NULL;
  if (rank_of(sizes) == 0) {
    dim size = fact_element(&sizes->fact, 0), start = dim_mul(size, dim_of(place));
    dim length = x->fact.type.dims[axis_from_front(axis, rank_of(x))];
    if (dim_is_known(size) && dim_value(size) < 1) return NULL;
    if (dim_is_known(start) && dim_is_known(length) && dim_value(start) >= dim_value(length))
      return NULL;
    value *step = EMIT(p, unsqueeze, emit_cast(p, sizes, INGOT_INT64), INTS(p, 0));
    return EMIT(p, slice, x, EMIT(p, mul, step, INTS(p, place)),
                EMIT(p, mul, step, INTS(p, place + 1)), INTS(p, axis));
  }
  int64_t count = dim_value(sizes->fact.type.dims[0]);
  value **parts =
      place < count && count <= 256 ? ARENA_NEW(split->graph->arena, value *, count) : NULL;
  if (!parts) return NULL;
  patch_node_outputs(p, &op_split, VALUES(x, emit_cast(p, sizes, INGOT_INT64)),
                     ATTRS(INT_ATTR("axis", axis)), parts, (int)count);
  return parts[place];
}

// PyTorch writes unbind() with a `split` of 1, and counts on ONNX Runtime's obeying keepdims=0.
static ingot_status split_import(node *n, int opset, patch *p) {
  const value *sizes = node_input(n, 1);
  double size;
  if (rank_of(sizes) == 0 && dtype_in(dtype_of(sizes), INDEX_TYPES) && value_scalar(sizes, &size) &&
      size == 1)
    patch_set_input(p, 1, NULL);
  return INGOT_OK;
}

static ingot_status split_infer(const node *n, const fact *in, tensor_type *out) {
  const fact *sizes = OPTIONAL_INPUT(n, in, 1);
  if (in->type.rank != UNKNOWN_RANK) PASS(check_axis(attr_int(n, "axis", 0), &in->type));
  PASS(check_dtype(sizes, INDEX_TYPES, "split"));
  REQUIRE(!sizes || sizes->type.rank <= 1, "'split' must be a number or a list, but has shape %s",
          SHAPE(&sizes->type));
  return infer_scalar(n, in, out);
}

static ingot_status count_parts(const tensor *sizes, int64_t length, int64_t *count) {
  if (!sizes || !sizes->rank) {
    int64_t size = sizes ? tensor_get_int(sizes, 0) : 1;
    if (size < 1) return fail(INGOT_INVALID_ARGUMENT, "'split' is %" PRId64 ", below 1", size);
    *count = ceil_div(length, size);
    return INGOT_OK;
  }
  *count = sizes->shape[0];
  int64_t total = 0;
  for (int64_t i = 0; i < *count; i++) {
    int64_t size = tensor_get_int(sizes, i);
    total = add_saturating(total, size < 0 ? INT64_MAX : size);
  }
  if (total == length) return INGOT_OK;
  return fail(INGOT_INVALID_ARGUMENT, "the lengths in 'split' do not add up to %" PRId64, length);
}

static ingot_status split_evaluate(const node *n, const tensor *in, result_set *r) {
  const tensor *sizes = OPTIONAL_INPUT(n, in, 1);
  int axis = axis_attribute(n, 0, in->rank);
  int64_t count;
  PASS(count_parts(sizes, in->shape[axis], &count));
  sequence *s = sequence_create(r->heap, count);
  NEED_MEMORY(s);
  for (int64_t i = 0, start = 0; i < count; i++) {
    tensor part = *in;
    int64_t size = sizes ? tensor_get_int(sizes, sizes->rank ? i : 0) : 1;
    part.shape[axis] = min_i64(size, in->shape[axis] - start);
    if (tensor_count(&part)) part.data = element_address(in, start * in->strides[axis]);
    start += part.shape[axis];
    PASS(sequence_set(r->heap, s, i, &part));
    if (!drops_axis(n)) continue;
    for (int later = axis + 1; later < part.rank; later++)
      part.shape[later - 1] = part.shape[later];
    s->items[i] = tensor_dense(part.dtype, part.rank - 1, part.shape, s->items[i].data);
  }
  return give_container(r, s);
}

const op op_split_to_sequence = {
    "SplitToSequence",
    .since = 11,
    .min_inputs = 1,
    .max_inputs = 2,
    .notes = "`keepdims` also counts when `split` is the constant 1, as in ONNX Runtime.",
    .attributes = "axis:i keepdims:i",
    .types = ALL_TYPES,
    .traits = OP_KEEPS_TYPES | OP_TAKES_ANY_RANK,
    .import = split_import,
    .result_dtype = result_is_sequence,
    .infer = split_infer,
    .evaluate = split_evaluate,
};

static ingot_status join_import(node *n, int opset, patch *p) {
  PASS(check_before_replacing(n));
  REQUIRE(attr_find(n, "axis"), "attribute 'axis' is missing");
  const node *list = producer_if(n->in[0], &op_sequence_construct);
  if (!list) return INGOT_OK;
  int64_t axis = attr_int(n, "axis", 0);
  value **parts = ARENA_NEW(n->graph->arena, value *, list->in_count);
  NEED_MEMORY(parts);
  for (int i = 0; i < list->in_count; i++)
    parts[i] =
        attr_int(n, "new_axis", 0) ? EMIT(p, unsqueeze, list->in[i], INTS(p, axis)) : list->in[i];
  patch_replace(p, n->out[0], emit_concat(p, (value_list){parts, list->in_count}, axis));
  return INGOT_OK;
}

static ingot_status join_infer(const node *n, const fact *in, tensor_type *out) {
  return check_sequence(in);
}

static tensor with_new_axis(const tensor *t, int axis) {
  int64_t shape[MAX_RANK];
  for (int i = 0; i <= t->rank; i++) shape[i] = i == axis ? 1 : t->shape[i - (i > axis)];
  return tensor_dense(t->dtype, t->rank + 1, shape, t->data);
}

static ingot_status join_evaluate(const node *n, const tensor *in, result_set *r) {
  const sequence *s = sequence_in(in);
  if (!s->count) return fail(INGOT_INVALID_ARGUMENT, "the sequence is empty");
  bool stacks = attr_int(n, "new_axis", 0);
  int rank = s->items->rank + stacks;
  int64_t named = attr_int(n, "axis", 0);
  PASS(check_result_rank(rank));
  REQUIRE(named >= -rank && named < rank, "no axis %" PRId64 " in a result of rank %d", named,
          rank);
  int axis = axis_from_front(named, rank);
  tensor whole = stacks ? with_new_axis(s->items, axis) : *s->items;
  whole.shape[axis] = 0;
  for (const tensor *item = s->items; item < s->items + s->count; item++) {
    bool fits = item->rank == s->items->rank;
    for (int i = 0; fits && i < item->rank; i++)
      fits = item->shape[i] == s->items->shape[i] || (i == axis && !stacks);
    if (!fits)
      return fail(INGOT_INVALID_ARGUMENT, "shapes %s and %s cannot be joined on axis %d",
                  tensor_shape_text(s->items).text, tensor_shape_text(item).text, axis);
    whole.shape[axis] = add_saturating(whole.shape[axis], stacks ? 1 : item->shape[axis]);
  }
  PASS(result_create(r, 0, rank, whole.shape));
  tensor room = *r->out;
  for (const tensor *item = s->items; item < s->items + s->count; item++) {
    if (!tensor_count(item)) continue;
    tensor part = stacks ? with_new_axis(item, axis) : *item;
    room.shape[axis] = part.shape[axis];
    tensor_copy(&room, &part);
    room.data = element_address(&room, part.shape[axis] * room.strides[axis]);
  }
  return INGOT_OK;
}

const op op_concat_from_sequence = {
    "ConcatFromSequence",
    .since = 11,
    .min_inputs = 1,
    .max_inputs = 1,
    .attributes = "axis:i new_axis:i",
    ON_CONTAINERS,
    .import = join_import,
    .result_dtype = result_is_item,
    .infer = join_infer,
    .evaluate = join_evaluate,
};
