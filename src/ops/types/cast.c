// Conversions between element types.
#include "ops/types/cast.h"

#include "graph/minifloat.h"
#include "graph/patch.h"
#include "ops/elements.h"
#include "ops/elementwise.h"
#include "ops/ops.h"

static bool rounds(const node *n, const char *how) {
  return attr_string_is(n, "round_mode", "up", how);
}

// Leaves the attributes that matter to `to`, and gives the form of Cast that can do the work.
static const op *settle_cast(const node *n, ingot_dtype to, patch *p) {
  if (!dtype_in(to, TINY_FLOAT_TYPES)) patch_drop_attribute(p, "saturate");
  if (to != INGOT_FLOAT8_E8M0FNU) patch_drop_attribute(p, "round_mode");
  if (!rounds(n, "up") && !rounds(n, "down") && !rounds(n, "nearest"))
    patch_fail(p, fail(INGOT_INVALID_MODEL, "'round_mode' cannot be '%s'",
                       attr_string(n, "round_mode", "")));
  return to == INGOT_STRING || n->in[0]->fact.type.dtype == INGOT_STRING ? &op_cast_text : &op_cast;
}

static ingot_status cast_import(node *n, int opset, patch *p) {
  PASS(check_before_replacing(n));
  REQUIRE(attr_find(n, "to"), "attribute 'to' is missing");
  n->op = settle_cast(n, dtype_attribute(n, "to", 0), p);
  return INGOT_OK;
}

ingot_dtype cast_dtype(const node *n, const fact *in, int output) {
  return dtype_attribute(n, "to", 0);
}

static ingot_status cast_infer(const node *n, const fact *in, tensor_type *out) {
  REQUIRE(out->dtype != INGOT_STRING, "a number is needed in place of a string");
  return infer_same_shape(n, in, out);
}

static bool cast_track(const node *n, const fact *in, const tensor_type *out, dim *elements) {
  if (!dtype_in(in->type.dtype, TRACKED_TYPES)) return false;
  for (int64_t i = 0; i < tracked_count(out); i++) {
    elements[i] = fact_element(in, i);
    if (!tracked_narrow(&elements[i], out->dtype)) return false;
  }
  return true;
}

void cast_store(const node *n, const tensor *y, int64_t first, int64_t count, const double *from) {
  if (!dtype_in(y->dtype, TINY_FLOAT_TYPES)) {
    tensor_store(y, first, 1, count, from);
    return;
  }
  bool saturate = attr_int(n, "saturate", 1);
  exponent_rounding rounding = rounds(n, "up")     ? ROUND_UP
                               : rounds(n, "down") ? ROUND_DOWN
                                                   : ROUND_NEAREST;
  uint8_t *codes = (uint8_t *)y->data + first;
  for (int64_t i = 0; i < count; i++)
    codes[i] = y->dtype == INGOT_FLOAT8_E8M0FNU ? exponent_encode(from[i], rounding, saturate)
                                                : minifloat_encode(y->dtype, from[i], saturate);
}

static ingot_status cast_reference(const node *n, const tensor *in, tensor *out) {
  dtype_set reals = FLOAT_TYPES | TINY_FLOAT_TYPES;
  bool integers = !dtype_in(in->dtype, reals) && !dtype_in(out->dtype, reals);
  chunk c;
  for (int64_t first = 0, total = tensor_count(out); first < total; first += CHUNK) {
    int64_t count = min_i64(CHUNK, total - first);
    chunk_load(in, out, first, count, integers, &c);
    if (dtype_in(out->dtype, TINY_FLOAT_TYPES))
      cast_store(n, out, first, count, c.real);
    else
      chunk_store(out, first, count, integers, &c);
  }
  return INGOT_OK;
}

const op op_cast = {
    "Cast",
    .since = 6,
    .notes =
        "A float outside an integer type's range saturates, and NaN becomes 0; 4- and 2-bit "
        "integers wrap. With `saturate`, infinity becomes the largest 8-bit float in every "
        "opset. Floats are written as text with 8 digits, and float64 with as many as it "
        "needs. Text that is not a number is an error.",
    .min_inputs = 1,
    .max_inputs = 1,
    .attributes = "to:i saturate:i round_mode:s",
    .types = ALL_TYPES & ~DTYPE_BIT(INGOT_STRING),
    .traits = OP_ELEMENTWISE,
    .import = cast_import,
    .result_dtype = cast_dtype,
    .infer = cast_infer,
    .track = cast_track,
    .reference = cast_reference,
};

static ingot_status cast_like_import(node *n, int opset, patch *p) {
  PASS(check_before_expanding(n));
  ingot_dtype to = n->in[1]->fact.type.dtype;
  const op *cast = settle_cast(n, to, p);
  patch_replace(p, n->out[0],
                patch_node_like(p, cast, n, VALUES(n->in[0]), ATTRS(INT_ATTR("to", to))));
  return INGOT_OK;
}

const op op_cast_like = {
    "CastLike",
    .since = 15,
    .notes = "As `Cast`.",
    .min_inputs = 2,
    .max_inputs = 2,
    .attributes = "saturate:i round_mode:s",
    .types = ALL_TYPES,
    .import = cast_like_import,
};
