// Making, editing and reading sequences.
#include "ops/control/container.h"
#include "ops/emit.h"

static ingot_dtype empty_dtype(const node *n, const fact *in, int output) {
  return (ingot_dtype)(clamp_i64(attr_int(n, "dtype", INGOT_FLOAT32), 0, 0xff) | SEQUENCE_OF);
}

static ingot_status construct_evaluate(const node *n, const tensor *in, result_set *r) {
  sequence *s = sequence_create(r->heap, n->in_count);
  NEED_MEMORY(s);
  for (int i = 0; i < n->in_count; i++) PASS(sequence_set(r->heap, s, i, &in[i]));
  return give_container(r, s);
}

const op op_sequence_empty = {
    "SequenceEmpty",         .since = 11,
    .attributes = "dtype:i", .result_dtype = empty_dtype,
    .infer = infer_scalar,   .evaluate = construct_evaluate,
};

const op op_sequence_construct = {
    "SequenceConstruct",
    .since = 11,
    .min_inputs = 1,
    .max_inputs = ANY_NUMBER,
    .types = ALL_TYPES,
    .same_type_inputs = ALL_INPUTS,
    .traits = OP_KEEPS_TYPES | OP_TAKES_ANY_RANK,
    .result_dtype = result_is_sequence,
    .infer = infer_scalar,
    .evaluate = construct_evaluate,
};

static ingot_status check_position(const node *n, const fact *in, int index) {
  PASS(check_sequence(in));
  PASS(check_dtype(OPTIONAL_INPUT(n, in, index), INDEX_TYPES, "position"));
  return check_scalar(OPTIONAL_INPUT(n, in, index), "position");
}

// A position from -count to `last`, counted from the front. Without one, it is `last`.
static ingot_status read_position(const tensor *position, int64_t count, int64_t last,
                                  int64_t *place) {
  *place = position ? tensor_get_int(position, 0) : last;
  if (*place < -count || *place > last || last < 0)
    return fail(INGOT_INVALID_ARGUMENT,
                "position %" PRId64 " is out of range for a sequence of %" PRId64 " tensors",
                *place, count);
  if (*place < 0) *place += count;
  return INGOT_OK;
}

// Appending to a list whose items are all known makes another such list.
static ingot_status insert_import(node *n, int opset, patch *p) {
  enum { LONGEST_LIST = 64 };
  PASS(check_before_replacing(n));
  const node *list = producer_if(n->in[0], &op_sequence_construct);
  if (!list) list = producer_if(n->in[0], &op_sequence_empty);
  if (!list || list->in_count >= LONGEST_LIST || node_input(n, 2) ||
      dtype_element(dtype_of(n->in[0])) != dtype_of(n->in[1]))
    return INGOT_OK;
  value *items[LONGEST_LIST];
  for (int i = 0; i < list->in_count; i++) items[i] = list->in[i];
  items[list->in_count] = n->in[1];
  value_list longer = {items, list->in_count + 1};
  patch_replace(p, n->out[0], patch_node(p, &op_sequence_construct, longer, NO_ATTRS));
  return INGOT_OK;
}

static ingot_status insert_infer(const node *n, const fact *in, tensor_type *out) {
  PASS(check_position(n, in, 2));
  PASS(check_dtype(&in[1], DTYPE_BIT(dtype_element(in->type.dtype)), "tensor"));
  return infer_scalar(n, in, out);
}

static ingot_status insert_evaluate(const node *n, const tensor *in, result_set *r) {
  const sequence *s = sequence_in(in);
  int64_t place;
  PASS(read_position(OPTIONAL_INPUT(n, in, 2), s->count, s->count, &place));
  sequence *wider = sequence_widen(r->heap, s, place);
  NEED_MEMORY(wider);
  PASS(sequence_set(r->heap, wider, place, &in[1]));
  return give_container(r, wider);
}

const op op_sequence_insert = {
    "SequenceInsert",      .since = 11,
    .min_inputs = 2,       .max_inputs = 3,
    ON_CONTAINERS,         .import = insert_import,
    .infer = insert_infer, .evaluate = insert_evaluate,
};

static ingot_status erase_infer(const node *n, const fact *in, tensor_type *out) {
  PASS(check_position(n, in, 1));
  return infer_scalar(n, in, out);
}

static ingot_status erase_evaluate(const node *n, const tensor *in, result_set *r) {
  const sequence *s = sequence_in(in);
  int64_t place;
  PASS(read_position(OPTIONAL_INPUT(n, in, 1), s->count, s->count - 1, &place));
  sequence *rest = sequence_create(r->heap, s->count - 1);
  NEED_MEMORY(rest);
  for (int64_t i = 0; i < rest->count; i++) rest->items[i] = s->items[i + (i >= place)];
  return give_container(r, rest);
}

const op op_sequence_erase = {
    "SequenceErase",
    .since = 11,
    .min_inputs = 1,
    .max_inputs = 2,
    ON_CONTAINERS,
    .infer = erase_infer,
    .evaluate = erase_evaluate,
};

// A known item of a known list needs no list, and keeps its shape.
static ingot_status at_import(node *n, int opset, patch *p) {
  PASS(check_before_replacing(n));
  const node *list = producer_if(n->in[0], &op_sequence_construct);
  const node *split = producer_if(n->in[0], &op_split_to_sequence);
  double position;
  if (!value_scalar(n->in[1], &position) || !dtype_in(dtype_of(n->in[1]), INDEX_TYPES))
    return INGOT_OK;
  value *item = NULL;
  if (list && position >= -list->in_count && position < list->in_count)
    item = EMIT(p, identity, list->in[axis_from_front((int64_t)position, list->in_count)]);
  if (split && position >= 0 && position <= INT32_MAX)
    item = emit_split_item(p, split, (int64_t)position);
  if (item) patch_replace(p, n->out[0], item);
  return INGOT_OK;
}

static ingot_status at_infer(const node *n, const fact *in, tensor_type *out) {
  return check_position(n, in, 1);
}

static ingot_status at_evaluate(const node *n, const tensor *in, result_set *r) {
  const sequence *s = sequence_in(in);
  int64_t place;
  PASS(read_position(&in[1], s->count, s->count - 1, &place));
  *r->out = s->items[place];
  return INGOT_OK;
}

const op op_sequence_at = {
    "SequenceAt",
    .since = 11,
    .min_inputs = 2,
    .max_inputs = 2,
    ON_CONTAINERS,
    .import = at_import,
    .result_dtype = result_is_item,
    .infer = at_infer,
    .evaluate = at_evaluate,
};

static ingot_dtype length_dtype(const node *n, const fact *in, int output) { return INGOT_INT64; }

static ingot_status length_infer(const node *n, const fact *in, tensor_type *out) {
  PASS(check_sequence(in));
  return infer_scalar(n, in, out);
}

static ingot_status length_reference(const node *n, const tensor *in, tensor *out) {
  tensor_set_int(out, 0, sequence_in(in)->count);
  return INGOT_OK;
}

const op op_sequence_length = {
    "SequenceLength",      .since = 11,
    .min_inputs = 1,       .max_inputs = 1,
    ON_CONTAINERS,         .result_dtype = length_dtype,
    .infer = length_infer, .reference = length_reference,
};
