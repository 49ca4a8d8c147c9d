// Conversions between element types.
#include "graph/patch.h"
#include "ops/elements.h"
#include "ops/elementwise.h"
#include "ops/ops.h"

static ingot_status cast_import(node *n, int opset, patch *p) {
  REQUIRE(attr_find(n, "to"), "attribute 'to' is missing");
  // These two concern only 8-bit floats.
  patch_drop_attribute(p, "saturate");
  patch_drop_attribute(p, "round_mode");
  return INGOT_OK;
}

static ingot_dtype cast_dtype(const node *n, const fact *in, int output) {
  return (ingot_dtype)clamp_i64(attr_int(n, "to", 0), 0, INT32_MAX);
}

static bool cast_track(const node *n, const fact *in, const tensor_type *out, dim *elements) {
  if (!dtype_in(in->type.dtype, TRACKED_TYPES)) return false;
  for (int64_t i = 0; i < tracked_count(out); i++) {
    elements[i] = fact_element(in, i);
    if (!tracked_narrow(&elements[i], out->dtype)) return false;
  }
  return true;
}

static ingot_status cast_reference(const node *n, const tensor *in, tensor *out) {
  bool integers = !is_float(in->dtype) && !is_float(out->dtype);
  chunk c;
  for (int64_t first = 0, total = tensor_count(out); first < total; first += CHUNK) {
    int64_t count = min_i64(CHUNK, total - first);
    chunk_load(in, out, first, count, integers, &c);
    chunk_store(out, first, count, integers, &c);
  }
  return INGOT_OK;
}

const op op_cast = {
    "Cast",
    .since = 6,
    .min_inputs = 1,
    .max_inputs = 1,
    .attributes = "to:i saturate:i round_mode:s",
    .types = ALL_TYPES,
    .traits = OP_ELEMENTWISE,
    .import = cast_import,
    .result_dtype = cast_dtype,
    .infer = infer_same_shape,
    .track = cast_track,
    .reference = cast_reference,
};

static ingot_status cast_like_import(node *n, int opset, patch *p) {
  PASS(check_before_replacing(n));
  attribute to = INT_ATTR("to", n->in[1]->fact.type.dtype);
  patch_replace(p, n->out[0], patch_node(p, &op_cast, VALUES(n->in[0]), ATTRS(to)));
  return INGOT_OK;
}

const op op_cast_like = {
    "CastLike",
    .since = 15,
    .min_inputs = 2,
    .max_inputs = 2,
    .attributes = "saturate:i round_mode:s",
    .types = ALL_TYPES,
    .import = cast_like_import,
};
