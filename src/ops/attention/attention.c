// ONNX's Attention.
#include <math.h>

#include "ops/attention/heads.h"

enum { QUERY, KEY, VALUE, MASK, PAST_KEYS, PAST_VALUES, KEY_COUNTS };
enum { PRESENT_KEYS = 1, PRESENT_VALUES, SCORES };

// The rank that the queries, keys and values share.
static int input_rank(const node *n) {
  int rank = UNKNOWN_RANK;
  for (int i = 0; i < 3 && rank == UNKNOWN_RANK; i++) rank = rank_of(n->in[i]);
  return rank;
}

static ingot_status heads_of_inputs(const node *n, patch *p, value *heads[3]) {
  int rank = input_rank(n);
  if (rank == UNKNOWN_RANK && attr_find(n, "q_num_heads")) PASS(require_rank(n->in[QUERY]));
  for (int i = 0; i < 3; i++) {
    PASS(check_rank(input_fact(n, i), rank == 3 ? 3 : 4, (const char *[]){"Q", "K", "V"}[i]));
    int64_t count = 0;
    if (rank == 3) PASS(count_attribute(n, i ? "kv_num_heads" : "q_num_heads", 0, &count));
    heads[i] = count ? emit_split_heads(p, emit_with_rank(p, n->in[i], 3), count)
                     : emit_with_rank(p, n->in[i], 4);
  }
  return INGOT_OK;
}

static value *mask_bias(patch *p, value *mask, const attention *a, int opset) {
  value *bias = dtype_of(mask) == INGOT_BOOL ? emit_bias_where(p, mask, a->q, -INFINITY)
                                             : emit_cast(p, mask, dtype_of(a->q));
  return opset >= 24 ? emit_bias_padded(p, bias, emit_length(p, a->k, 2)) : bias;
}

static ingot_status add_biases(const node *n, int opset, patch *p, attention *a) {
  value *mask = node_input(n, MASK), *counts = node_input(n, KEY_COUNTS);
  value *past = node_input(n, PAST_KEYS);
  int64_t before = attr_int(n, "left_window_size", NO_LIMIT);
  int64_t after = attr_int(n, "right_window_size", NO_LIMIT);
  REQUIRE(before >= NO_LIMIT && after >= NO_LIMIT, "a window's size cannot be below -1");
  REQUIRE(!counts || !past, "it has both 'nonpad_kv_seqlen' and 'past_key'");
  PASS(check_dtype(input_fact(n, KEY_COUNTS), INDEX_TYPES, "nonpad_kv_seqlen"));
  PASS(check_rank(input_fact(n, KEY_COUNTS), 1, "nonpad_kv_seqlen"));
  a->may_hide_all = mask || counts || before != NO_LIMIT;
  value *offset = past ? emit_length(p, past, 2) : emit_index(p, 0);
  if (counts) offset = EMIT(p, sub, emit_cast(p, counts, INGOT_INT64), emit_length(p, a->q, 2));
  a->bias = emit_band_bias(p, a->q, a->k, offset, before, attr_int(n, "is_causal", 0) ? 0 : after);
  if (mask) a->bias = emit_bias_sum(p, a->bias, mask_bias(p, mask, a, opset));
  if (counts)
    a->bias = emit_bias_sum(p, a->bias,
                            emit_bias_where(p, emit_keys_before(p, a->k, counts), a->q, -INFINITY));
  return INGOT_OK;
}

static ingot_status attention_import(node *n, int opset, patch *p) {
  PASS(check_float_inputs(n));
  REQUIRE(!node_input(n, PAST_KEYS) == !node_input(n, PAST_VALUES),
          "it needs both 'past_key' and 'past_value', or neither");
  int64_t stage = attr_int(n, "qk_matmul_output_mode", RAW_SCORES);
  REQUIRE(stage >= 0 && stage < STAGES, "'qk_matmul_output_mode' cannot be %" PRId64, stage);
  value *heads[3], *scores = NULL;
  PASS(heads_of_inputs(n, p, heads));
  attention a = {heads[QUERY], emit_after_past(p, node_input(n, PAST_KEYS), heads[KEY]),
                 emit_after_past(p, node_input(n, PAST_VALUES), heads[VALUE]),
                 .scale = attr_float(n, "scale", 0), .softcap = attr_float(n, "softcap", 0)};
  if (attr_find(n, "scale") && a.scale == 0) a.q = EMIT(p, mul, a.q, emit_number(p, a.q, 0));
  PASS(add_biases(n, opset, p, &a));
  value *y = emit_attention(p, a, (attention_stage)stage, node_output(n, SCORES) ? &scores : NULL);
  replace_output(p, SCORES, scores, a.q);
  replace_output(p, PRESENT_KEYS, a.k, a.k);
  replace_output(p, PRESENT_VALUES, a.v, a.v);
  replace_output(p, 0, input_rank(n) == 3 ? emit_merge_heads(p, y) : y, a.q);
  return INGOT_OK;
}

const op op_attention = {
    "Attention",
    .since = 23,
    .notes =
        "Softmax is computed in `float32`, or in `float64` for such input, whatever "
        "`softmax_precision` says. A query that sees no key gives zeroes. With `nonpad_kv_seqlen`, "
        "`is_causal` aligns the last query with the last key that is not padding.",
    .min_inputs = 3,
    .max_inputs = 7,
    .max_outputs = 4,
    .attributes =
        "is_causal:i kv_num_heads:i left_window_size:i q_num_heads:i qk_matmul_output_mode:i "
        "right_window_size:i scale:f softcap:f softmax_precision:i",
    .types = FLOAT_TYPES,
    .import = attention_import,
};
