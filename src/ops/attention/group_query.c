// ONNX Runtime's GroupQueryAttention. Each sample has filled its own share of the cache.
#include <math.h>

#include "ops/attention/heads.h"
#include "ops/network/norms.h"

enum {
  QUERY,
  KEY,
  VALUE,
  PAST_KEYS,
  PAST_VALUES,
  LAST_PLACES,
  TOTAL_LENGTH,
  COSINES,
  SINES,
  POSITIONS,
  SCORE_BIAS,
  SINKS,
  KEY_SCALE,
  VALUE_SCALE,
  QUERY_NORM,
  KEY_NORM,
  QUERY_LENGTHS,
  INPUT_COUNT
};

static ingot_status check_features(const node *n) {
  PASS(refuse_input(n, KEY_SCALE, "k_scale"));
  PASS(refuse_input(n, VALUE_SCALE, "v_scale"));
  PASS(refuse_input(n, QUERY_LENGTHS, "query_seqlens"));
  PASS(refuse_flag(n, "sliding_window_cache"));
  PASS(refuse_flag(n, "qk_output"));
  REQUIRE(node_input(n, LAST_PLACES) && node_input(n, TOTAL_LENGTH),
          "it needs 'seqlens_k' and 'total_sequence_length'");
  REQUIRE(!node_input(n, KEY) == !node_input(n, VALUE) &&
              !node_input(n, PAST_KEYS) == !node_input(n, PAST_VALUES),
          "it has keys without values, or values without keys");
  REQUIRE(!attr_int(n, "do_rotary", 0) || (node_input(n, COSINES) && node_input(n, SINES)),
          "do_rotary needs 'cos_cache' and 'sin_cache'");
  for (int i = QUERY; i <= VALUE; i++)
    PASS(check_rank(input_fact(n, i), 3, (const char *[]){"query", "key", "value"}[i]));
  return INGOT_OK;
}

static ingot_status heads_of_inputs(const node *n, patch *p, value *heads[3]) {
  int64_t own, shared;
  PASS(count_attribute(n, "num_heads", 0, &own));
  PASS(count_attribute(n, "kv_num_heads", 0, &shared));
  if (node_input(n, KEY)) {
    for (int i = QUERY; i <= VALUE; i++)
      heads[i] = emit_split_heads(p, emit_with_rank(p, n->in[i], 3), i ? shared : own);
    return INGOT_OK;
  }
  value *all = emit_split_heads(p, emit_with_rank(p, n->in[QUERY], 3), own + 2 * shared);
  patch_node_outputs(p, &op_split, VALUES(all, INTS(p, own, shared, shared)),
                     ATTRS(INT_ATTR("axis", 1)), heads, 3);
  return INGOT_OK;
}

// Normalises and turns the queries and the keys.
static void prepare_heads(const node *n, patch *p, value *heads[2], value *filled) {
  for (int i = QUERY; i <= KEY; i++) {
    if (!node_input(n, QUERY_NORM + i)) continue;
    float epsilon = attr_float(n, i ? "k_norm_epsilon" : "q_norm_epsilon",
                               attr_float(n, "qk_norm_epsilon", 1e-6F));
    heads[i] = emit_rms_norm(p, heads[i], n->in[QUERY_NORM + i], -1, epsilon, NULL);
  }
  if (!attr_int(n, "do_rotary", 0)) return;
  value *places = node_input(n, POSITIONS);
  if (!places)
    places = EMIT(p, add, EMIT(p, unsqueeze, filled, INTS(p, 1)),
                  emit_places(p, emit_length(p, heads[QUERY], 2)));
  value *cosines = emit_gather(p, n->in[COSINES], places, 0);
  value *sines = emit_gather(p, n->in[SINES], places, 0);
  value *width = EMIT(p, mul, emit_lengths(p, n->in[COSINES], 1, 2), INTS(p, 2));
  for (int i = QUERY; i <= KEY; i++)
    heads[i] =
        emit_rotation(p, heads[i], cosines, sines, width, attr_int(n, "rotary_interleaved", 0));
}

// For each place in the new cache, its row among [the past, the new keys, a row of zeroes].
static value *cache_rows(patch *p, value *k, value *filled, value *past_length, value *length) {
  value *places = emit_places(p, length), *added = emit_length(p, k, 2);
  value *start = EMIT(p, reshape, filled, INTS(p, -1, 1, 1));
  value *new_rows = EMIT(p, add, EMIT(p, min, EMIT(p, sub, places, start), added), past_length);
  value *rows = EMIT(p, where, EMIT(p, less, places, start), places, new_rows);
  rows = EMIT(p, expand, rows, emit_concat(p, VALUES(emit_lengths(p, k, 0, 2), INTS(p, 1)), 0));
  return EMIT(p, unsqueeze, rows, INTS(p, 3));
}

static value *new_cache(patch *p, value *past, value *added, value *rows) {
  value *shape = emit_concat(
      p, VALUES(emit_lengths(p, added, 0, 2), INTS(p, 1), emit_lengths(p, added, 3, 4)), 0);
  value *zeroes = EMIT(p, expand, emit_number(p, added, 0), shape);
  value *all = past ? emit_concat(p, VALUES(past, added, zeroes), 2)
                    : emit_concat(p, VALUES(added, zeroes), 2);
  return patch_node(p, &op_gather_nd, VALUES(all, rows), ATTRS(INT_ATTR("batch_dims", 2)));
}

static ingot_status add_biases(const node *n, patch *p, value *filled, value *counts,
                               attention *a) {
  int64_t window = attr_int(n, "local_window_size", NO_LIMIT);
  REQUIRE(window == NO_LIMIT || window > 0, "'local_window_size' cannot be %" PRId64, window);
  a->bias = attr_int(n, "causal", 1)
                ? emit_band_bias(p, a->q, a->k, filled, window > 0 ? window - 1 : NO_LIMIT, 0)
                : emit_bias_where(p, emit_keys_before(p, a->k, counts), a->q, -INFINITY);
  if (node_input(n, SCORE_BIAS))
    a->bias =
        EMIT(p, add, a->bias, emit_bias_padded(p, n->in[SCORE_BIAS], emit_length(p, a->k, 2)));
  a->sinks = node_input(n, SINKS);
  if (!a->sinks && attr_int(n, "smooth_softmax", 0) == 1) a->sinks = emit_number(p, a->q, 0);
  return INGOT_OK;
}

static ingot_status group_query_import(node *n, int opset, patch *p) {
  value *heads[3];
  PASS(check_float_inputs(n));
  PASS(check_features(n));
  PASS(heads_of_inputs(n, p, heads));
  pin_rank(p, PAST_KEYS, 4);
  if (node_input(n, PAST_VALUES) && !p->status) {
    const tensor_type *type = &n->in[PAST_KEYS]->fact.type;
    PASS(check_shape(input_fact(n, PAST_VALUES), (dim_list){type->dims, type->rank}, "past_value"));
    // Both caches are read at the same rows, so a run must find them alike too.
    patch_set_input(p, PAST_VALUES, emit_reshape_like(p, n->in[PAST_VALUES], n->in[PAST_KEYS]));
  }
  value *past = node_input(n, PAST_KEYS), *added = emit_length(p, heads[KEY], 2);
  value *past_length = past ? emit_length(p, past, 2) : emit_index(p, 0);
  value *total =
      EMIT(p, reshape, emit_cast(p, n->in[TOTAL_LENGTH], INGOT_INT64), emit_axes(p, 0, 0));
  value *length = EMIT(p, max, total, past_length);
  value *counts = EMIT(p, reshape, emit_cast(p, n->in[LAST_PLACES], INGOT_INT64),
                       emit_lengths(p, heads[KEY], 0, 1));
  counts = EMIT(p, add, counts, emit_index(p, 1));
  // A first prompt may be padded, and so be longer than its count. Looking the rest up among the
  // possible values fails the run if the cache does not hold that many, or has no room after them.
  value *most = EMIT(p, min, past_length, EMIT(p, sub, length, added));
  value *filled = emit_gather(p, emit_places(p, EMIT(p, add, most, emit_index(p, 1))),
                              EMIT(p, max, EMIT(p, sub, counts, added), emit_index(p, 0)), 0);
  prepare_heads(n, p, heads, filled);
  value *rows = cache_rows(p, heads[KEY], filled, past_length, length);
  attention a = {heads[QUERY], new_cache(p, past, heads[KEY], rows),
                 new_cache(p, node_input(n, PAST_VALUES), heads[VALUE], rows),
                 .scale = attr_float(n, "scale", 0), .softcap = attr_float(n, "softcap", 0)};
  PASS(add_biases(n, p, filled, counts, &a));
  replace_output(p, 1, a.k, a.k);
  replace_output(p, 2, a.v, a.v);
  replace_output(p, 0, emit_merge_heads(p, emit_attention(p, a, WEIGHTS, NULL)), a.q);
  return INGOT_OK;
}

const op op_ms_group_query_attention = {
    "GroupQueryAttention",
    MICROSOFT_DOMAIN,
    .since = 1,
    .notes =
        "The cache is copied at each run. No quantised or sliding cache, no `query_seqlens` and no "
        "`qk_output`. `local_window_size` counts the query's own place.",
    .min_inputs = 1,
    .max_inputs = INPUT_COUNT,
    .max_outputs = 3,
    .attributes =
        "causal:i do_rotary:i k_norm_epsilon:f k_quant_type:s kv_cache_bit_width:i kv_num_heads:i "
        "local_window_size:i num_heads:i q_norm_epsilon:f qk_norm_epsilon:f qk_output:i "
        "rotary_interleaved:i scale:f sliding_window_cache:i smooth_softmax:i softcap:f "
        "v_quant_type:s",
    .types = FLOAT_TYPES,
    .import = group_query_import,
};
