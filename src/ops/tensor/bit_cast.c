// BitCast: the same bits as another type.
#include <string.h>

#include "ops/arguments.h"
#include "ops/ops.h"

#define PLAIN_TYPES (ALL_TYPES & ~DTYPE_BIT(INGOT_STRING))

static ingot_dtype bit_cast_dtype(const node *n, const fact *in, int output) {
  return dtype_attribute(n, "to", INGOT_DTYPE_UNDEFINED);
}

static ingot_status bit_cast_import(node *n, int opset, patch *p) {
  REQUIRE(attr_find(n, "to"), "attribute 'to' is missing");
  return INGOT_OK;
}

static ingot_status bit_cast_infer(const node *n, const fact *in, tensor_type *out) {
  PASS(check_result_dtype(out, PLAIN_TYPES, "to"));
  REQUIRE(dtype_bits(out->dtype) == dtype_bits(in->type.dtype), "%s and %s differ in width",
          ingot_dtype_name(in->type.dtype), ingot_dtype_name(out->dtype));
  return infer_same_shape(n, in, out);
}

static ingot_status bit_cast_reference(const node *n, const tensor *in, tensor *out) {
  memcpy(out->data, in->data, tensor_bytes(out));
  return INGOT_OK;
}

const op op_bit_cast = {
    "BitCast",
    .since = 26,
    .min_inputs = 1,
    .max_inputs = 1,
    .attributes = "to:i",
    .types = PLAIN_TYPES,
    .traits = OP_KEEPS_TYPES,
    .import = bit_cast_import,
    .result_dtype = bit_cast_dtype,
    .infer = bit_cast_infer,
    .reference = bit_cast_reference,
};
