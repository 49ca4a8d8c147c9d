// Values that may be missing.
#include "ops/control/container.h"
#include "ops/emit.h"

static bool is_optional(const value *v) { return dtype_of(v) & OPTIONAL_OF; }

static ingot_dtype optional_dtype(const node *n, const fact *in, int output) {
  const attribute *stated = attr_find(n, "type");
  int64_t held = node_input(n, 0) ? in->type.dtype : stated ? stated->integer : 0;
  return held & OPTIONAL_OF ? INGOT_DTYPE_UNDEFINED : (ingot_dtype)(held | OPTIONAL_OF);
}

static ingot_status optional_evaluate(const node *n, const tensor *in, result_set *r) {
  if (!node_input(n, 0)) return give_container(r, NULL);
  if (dtype_is_container(in->dtype)) return give_container(r, sequence_in(in));
  sequence *one = sequence_create(r->heap, 1);
  NEED_MEMORY(one);
  PASS(sequence_set(r->heap, one, 0, in));
  return give_container(r, one);
}

const op op_optional = {
    "Optional",
    .since = 15,
    .max_inputs = 1,
    .attributes = "type:y",
    ON_CONTAINERS,
    .result_dtype = optional_dtype,
    .infer = infer_scalar,
    .evaluate = optional_evaluate,
};

static ingot_status has_element_import(node *n, int opset, patch *p) {
  PASS(check_before_replacing(n));
  if (!is_optional(node_input(n, 0)))
    patch_replace(p, n->out[0], patch_scalar(p, INGOT_BOOL, node_input(n, 0) != NULL));
  return INGOT_OK;
}

static ingot_dtype has_element_dtype(const node *n, const fact *in, int output) {
  return INGOT_BOOL;
}

static ingot_status has_element_reference(const node *n, const tensor *in, tensor *out) {
  tensor_set_int(out, 0, sequence_in(in) != NULL);
  return INGOT_OK;
}

const op op_optional_has_element = {
    "OptionalHasElement",
    .since = 15,
    .max_inputs = 1,
    ON_CONTAINERS,
    .import = has_element_import,
    .result_dtype = has_element_dtype,
    .infer = infer_scalar,
    .reference = has_element_reference,
};

static ingot_status get_element_import(node *n, int opset, patch *p) {
  PASS(check_before_replacing(n));
  if (!is_optional(n->in[0])) patch_replace(p, n->out[0], EMIT(p, identity, n->in[0]));
  return INGOT_OK;
}

static ingot_dtype get_element_dtype(const node *n, const fact *in, int output) {
  return (ingot_dtype)(in->type.dtype & ~OPTIONAL_OF);
}

static ingot_status get_element_infer(const node *n, const fact *in, tensor_type *out) {
  out->rank = dtype_is_container(out->dtype) ? 0 : UNKNOWN_RANK;
  return INGOT_OK;
}

static ingot_status get_element_evaluate(const node *n, const tensor *in, result_set *r) {
  const sequence *held = sequence_in(in);
  if (!held) return fail(INGOT_INVALID_ARGUMENT, "the optional has no value; give it one");
  if (dtype_is_container(r->out->dtype)) return give_container(r, held);
  *r->out = held->items[0];
  return INGOT_OK;
}

const op op_optional_get_element = {
    "OptionalGetElement",
    .since = 15,
    .min_inputs = 1,
    .max_inputs = 1,
    ON_CONTAINERS,
    .import = get_element_import,
    .result_dtype = get_element_dtype,
    .infer = get_element_infer,
    .evaluate = get_element_evaluate,
};
