// Rotary position embeddings: ONNX's, and ONNX Runtime's older form.
#include "ops/attention/heads.h"

static value *along_depth(patch *p, value *x, value *start, value *end, int64_t step) {
  return EMIT(p, slice, x, start, end, INTS(p, 3), INTS(p, step));
}

value *emit_rotation(patch *p, value *heads, value *cosines, value *sines, value *width,
                     bool interleaved) {
  value *end = width ? width : emit_lengths(p, heads, 3, 4), *half = EMIT(p, div, end, INTS(p, 2));
  value *a = along_depth(p, heads, INTS(p, 0), interleaved ? end : half, interleaved ? 2 : 1);
  value *b = along_depth(p, heads, interleaved ? INTS(p, 1) : half, end, interleaved ? 2 : 1);
  // Besides adding the heads' axis, this checks the number of pairs.
  value *shape = emit_concat(p, VALUES(INTS(p, 0, 0, 1), half), 0);
  value *c = TRANSPOSE(p, EMIT(p, reshape, cosines, shape), 0, 2, 1, 3);
  value *s = TRANSPOSE(p, EMIT(p, reshape, sines, shape), 0, 2, 1, 3);
  value *real = EMIT(p, sub, EMIT(p, mul, a, c), EMIT(p, mul, b, s));
  value *imaginary = EMIT(p, add, EMIT(p, mul, a, s), EMIT(p, mul, b, c));
  value *rest = width ? along_depth(p, heads, end, INTS(p, INT64_MAX), 1) : NULL;
  if (rest && dim_is(rest->fact.type.dims[3], 0)) rest = NULL;
  if (!interleaved) return emit_concat(p, VALUES(real, imaginary, rest), 3);
  value *pairs = emit_concat(
      p, VALUES(EMIT(p, unsqueeze, real, INTS(p, 4)), EMIT(p, unsqueeze, imaginary, INTS(p, 4))),
      4);
  return emit_concat(p, VALUES(EMIT(p, reshape, pairs, INTS(p, 0, 0, 0, -1)), rest), 3);
}

// The input as heads. `depth`, if it is not NULL, stands in for a missing number of heads.
static ingot_status heads_of_input(const node *n, patch *p, value *depth, value **heads) {
  value *x = *heads = n->in[0];
  PASS(require_rank(x));
  if (rank_of(x) != 3) return check_rank(&x->fact, 4, "input");
  if (depth && !attr_int(n, "num_heads", 0)) {
    value *shape = emit_concat(p, VALUES(INTS(p, 0, 0, -1), depth), 0);
    *heads = TRANSPOSE(p, EMIT(p, reshape, x, shape), 0, 2, 1, 3);
    return INGOT_OK;
  }
  int64_t count;
  PASS(count_attribute(n, "num_heads", 0, &count));
  *heads = emit_split_heads(p, x, count);
  return INGOT_OK;
}

// `tables` are the cosines and the sines, which `places` picks from unless it is NULL.
static ingot_status rotate(const node *n, patch *p, value *heads, value *const *tables,
                           value *places) {
  if (p->status) return INGOT_OK;
  int64_t width = attr_int(n, "rotary_embedding_dim", 0);
  dim depth = heads->fact.type.dims[3], turned = width ? dim_of(width) : depth;
  REQUIRE(!dim_is_known(turned) || (dim_value(turned) > 0 && dim_value(turned) % 2 == 0 &&
                                    (!dim_is_known(depth) || width <= dim_value(depth))),
          "%" PRId64 " elements of heads of shape %s cannot be turned in pairs", dim_value(turned),
          SHAPE(&heads->fact.type));
  value *picked[2];
  for (int i = 0; i < 2; i++) {
    PASS(check_rank(&tables[i]->fact, places ? 2 : 3, i ? "sin_cache" : "cos_cache"));
    picked[i] = places ? emit_gather(p, tables[i], places, 0) : tables[i];
  }
  value *y = emit_rotation(p, heads, picked[0], picked[1], width ? INTS(p, width) : NULL,
                           attr_int(n, "interleaved", 0));
  patch_replace(p, n->out[0], rank_of(n->in[0]) == 3 ? emit_merge_heads(p, y) : y);
  return INGOT_OK;
}

static ingot_status rotary_import(node *n, int opset, patch *p) {
  value *heads;
  PASS(check_float_inputs(n));
  PASS(check_rank(input_fact(n, 3), 2, "position_ids"));
  PASS(heads_of_input(n, p, NULL, &heads));
  return rotate(n, p, heads, &n->in[1], node_input(n, 3));
}

const op op_rotary_embedding = {
    "RotaryEmbedding",
    .since = 23,
    .min_inputs = 3,
    .max_inputs = 4,
    .attributes = "interleaved:i num_heads:i rotary_embedding_dim:i",
    .types = FLOAT_TYPES,
    .import = rotary_import,
};

static ingot_status ms_rotary_import(node *n, int opset, patch *p) {
  PASS(check_float_inputs(n));
  PASS(refuse_flag(n, "is_packed_batching"));
  if (attr_float(n, "scale", 1) != 1)
    return fail(INGOT_UNSUPPORTED, "Ingot has it only with scale=1");
  value *heads, *places = n->in[1];
  PASS(require_rank(places));
  PASS(heads_of_input(n, p, EMIT(p, mul, emit_lengths(p, n->in[2], 1, 2), INTS(p, 2)), &heads));
  if (rank_of(places) > 1) {
    PASS(check_rank(&places->fact, 2, "position_ids"));
  } else {  // It is the first one's place.
    places = EMIT(p, reshape, emit_cast(p, places, INGOT_INT64), INTS(p, 1, 1));
    places = EMIT(p, add, places, emit_places(p, emit_length(p, heads, 2)));
  }
  return rotate(n, p, heads, &n->in[2], places);
}

const op op_ms_rotary_embedding = {
    "RotaryEmbedding",
    MICROSOFT_DOMAIN,
    .since = 1,
    .notes = "No `is_packed_batching`, and no `scale`.",
    .min_inputs = 4,
    .max_inputs = 4,
    .attributes = "interleaved:i is_packed_batching:i num_heads:i rotary_embedding_dim:i scale:f",
    .types = FLOAT_TYPES,
    .import = ms_rotary_import,
};
