// What the operators on sequences and optionals share.
#pragma once

#include "graph/sequence.h"
#include "ops/arguments.h"

#define ON_CONTAINERS \
  .types = ALL_TYPES, .traits = OP_KEEPS_TYPES | OP_TAKES_CONTAINERS | OP_TAKES_ANY_RANK

static inline ingot_status check_sequence(const fact *f) {
  REQUIRE((f->type.dtype & (SEQUENCE_OF | OPTIONAL_OF)) == SEQUENCE_OF,
          "its input must be a sequence, not %s", ingot_dtype_name(f->type.dtype));
  return INGOT_OK;
}

// An `infer` hook for a result that is a scalar, as every container is.
static inline ingot_status infer_scalar(const node *n, const fact *in, tensor_type *out) {
  out->rank = 0;
  return INGOT_OK;
}

static inline ingot_status give_container(result_set *r, const sequence *s) {
  PASS(result_create(r, 0, 0, NULL));
  *(const sequence **)r->out->data = s;
  return INGOT_OK;
}

static inline ingot_dtype result_is_sequence(const node *n, const fact *in, int output) {
  return (ingot_dtype)(in->type.dtype | SEQUENCE_OF);
}

static inline ingot_dtype result_is_item(const node *n, const fact *in, int output) {
  return dtype_element(in->type.dtype);
}

// Item `place` of a SplitToSequence, cut straight from its input; NULL if it may not exist.
value *emit_split_item(patch *p, const node *split, int64_t place);
