#include "ops/attention/heads.h"

#include <math.h>

#include "ops/view.h"

value *emit_split_heads(patch *p, value *x, int64_t heads) {
  return TRANSPOSE(p, EMIT(p, reshape, x, INTS(p, 0, 0, heads, -1)), 0, 2, 1, 3);
}

value *emit_merge_heads(patch *p, value *x) {
  return EMIT(p, reshape, TRANSPOSE(p, x, 0, 2, 1, 3), INTS(p, 0, 0, -1));
}

value *emit_after_past(patch *p, value *past, value *x) {
  return past ? emit_concat(p, VALUES(emit_with_rank(p, past, 4), x), 2) : x;
}

value *emit_places(patch *p, value *count) {
  return EMIT(p, range, emit_index(p, 0), count, emit_index(p, 1));
}

value *emit_bias_sum(patch *p, value *a, value *b) {
  return a && b ? EMIT(p, add, a, b) : a ? a : b;
}

value *emit_bias_where(patch *p, value *allowed, const value *like, double otherwise) {
  return EMIT(p, where, allowed, emit_number(p, like, 0), emit_number(p, like, otherwise));
}

value *emit_bias_padded(patch *p, value *bias, value *keys) {
  if (!bias || rank_of(bias) == 0) return bias;
  value *missing =
      EMIT(p, max, EMIT(p, sub, keys, emit_lengths(p, bias, -1, MAX_RANK)), INTS(p, 0));
  if (!missing || (fact_has_contents(&missing->fact) && dim_is(fact_element(&missing->fact, 0), 0)))
    return bias;
  value *shape = emit_concat(p, VALUES(emit_lengths(p, bias, 0, -1), missing), 0);
  return emit_concat(p, VALUES(bias, EMIT(p, expand, emit_number(p, bias, -INFINITY), shape)), -1);
}

// A scalar as it is, and a list along the batch axis of the scores.
static value *for_each_sample(patch *p, value *x) {
  x = emit_cast(p, x, INGOT_INT64);
  return rank_of(x) ? EMIT(p, reshape, x, INTS(p, -1, 1, 1, 1)) : x;
}

value *emit_keys_before(patch *p, value *k, value *counts) {
  return EMIT(p, less, emit_places(p, emit_length(p, k, 2)), for_each_sample(p, counts));
}

value *emit_band_bias(patch *p, value *q, value *k, value *offset, int64_t before, int64_t after) {
  if (before == NO_LIMIT && after == NO_LIMIT) return NULL;
  value *keys = emit_places(p, emit_length(p, k, 2)), *allowed = NULL;
  value *queries = EMIT(p, unsqueeze, emit_places(p, emit_length(p, q, 2)), INTS(p, 1));
  queries = EMIT(p, add, queries, for_each_sample(p, offset));
  if (after != NO_LIMIT) {
    value *last = EMIT(p, add, queries, emit_index(p, min_i64(after, MAX_ELEMENTS)));
    allowed = EMIT(p, less_or_equal, keys, last);
  }
  if (before != NO_LIMIT) {
    value *first = EMIT(p, sub, queries, emit_index(p, min_i64(before, MAX_ELEMENTS)));
    value *late_enough = EMIT(p, greater_or_equal, keys, first);
    allowed = allowed ? EMIT(p, and, allowed, late_enough) : late_enough;
  }
  return emit_bias_where(p, allowed, q, -INFINITY);
}

// Cuts the heads' axis in two, [heads of k, those that share each], so that k and v need no copies.
static value *in_groups(patch *p, value *x, const attention *a) {
  if (!x || (rank_of(x) != UNKNOWN_RANK && rank_of(x) < 3)) return x;
  value *heads = emit_lengths(p, a->q, 1, 2), *groups = emit_lengths(p, a->k, 1, 2);
  if (rank_of(x) != UNKNOWN_RANK && dim_is(x->fact.type.dims[rank_of(x) - 3], 1))
    return EMIT(p, unsqueeze, x, INTS(p, -3));
  if (x != a->q)
    x = EMIT(p, expand, x, emit_concat(p, VALUES(INTS(p, 1), heads, INTS(p, 1, 1)), 0));
  return emit_reshape_to(p, x,
                         VALUES(emit_lengths(p, x, 0, 1), groups, EMIT(p, div, heads, groups),
                                emit_lengths(p, x, 2, 4)));
}

static value *out_of_groups(patch *p, value *x, value *q) {
  return emit_reshape_to(p, x, VALUES(emit_lengths(p, q, 0, 3), emit_lengths(p, x, 4, 5)));
}

static value *scaled_scores(patch *p, const attention *a) {
  dim depth = a->q->fact.type.dims[rank_of(a->q) - 1];
  value *q = a->q;
  value *k = rank_of(q) == 4 ? TRANSPOSE(p, a->k, 0, 1, 3, 2) : TRANSPOSE(p, a->k, 0, 1, 2, 4, 3);
  if (a->scale == 0 && !dim_is_known(depth)) {
    value *root = EMIT(p, sqrt, emit_cast(p, emit_length(p, q, -1), dtype_of(q)));
    return EMIT(p, matmul, EMIT(p, div, q, root), k);
  }
  double scale = a->scale != 0 ? a->scale : 1 / sqrt((double)max_i64(dim_value(depth), 1));
  return EMIT(p, mul, EMIT(p, matmul, q, k), emit_number(p, q, scale));
}

static value *weights_of(patch *p, const attention *a, value *scores) {
  if (a->sinks) {
    value *column = emit_concat(p, VALUES(emit_lengths(p, scores, 0, -1), INTS(p, 1)), 0);
    scores = emit_concat(p, VALUES(scores, EMIT(p, expand, a->sinks, column)), -1);
    return emit_slice(p, EMIT(p, softmax, scores), -1, 0, -1);
  }
  value *weights = EMIT(p, softmax, scores);
  if (!a->may_hide_all) return weights;
  return EMIT(p, where, EMIT(p, is_nan, weights), emit_number(p, weights, 0), weights);
}

static ingot_status check_heads(const attention *a) {
  const tensor_type *q = &a->q->fact.type, *k = &a->k->fact.type, *v = &a->v->fact.type;
  bool fits = q->rank == 4 && k->rank == 4 && v->rank == 4 && !dim_is(k->dims[1], 0) &&
              !dim_differs(q->dims[0], k->dims[0]) && !dim_differs(q->dims[3], k->dims[3]);
  for (int axis = 0; fits && axis < 3; axis++) fits = !dim_differs(k->dims[axis], v->dims[axis]);
  if (fits && dim_is_known(q->dims[1]) && dim_is_known(k->dims[1]))
    fits = dim_value(q->dims[1]) % dim_value(k->dims[1]) == 0;
  REQUIRE(fits, "heads of queries %s, keys %s and values %s do not fit one another", SHAPE(q),
          SHAPE(k), SHAPE(v));
  if (!a->bias || rank_of(a->bias) == UNKNOWN_RANK) return INGOT_OK;
  tensor_type scores = {q->dtype, 4, {q->dims[0], q->dims[1], q->dims[2], k->dims[2]}};
  return check_stretches_to(&a->bias->fact, &scores, "mask");
}

value *emit_attention(patch *p, attention a, attention_stage stage, value **kept) {
  if (!p->status) patch_fail(p, check_heads(&a));
  if (p->status) return NULL;
  value *q = a.q = emit_widened(p, a.q);
  a.k = emit_widened(p, a.k);
  a.v = emit_cast(p, a.v, dtype_of(q));
  if (a.bias) a.bias = emit_cast(p, a.bias, dtype_of(q));
  if (a.sinks) a.sinks = EMIT(p, reshape, emit_cast(p, a.sinks, dtype_of(q)), INTS(p, -1, 1, 1));
  if (p->status) return NULL;
  bool shares = !dim_same(q->fact.type.dims[1], a.k->fact.type.dims[1]);
  if (shares) {
    a.bias = in_groups(p, a.bias, &a);
    a.sinks = in_groups(p, a.sinks, &a);
    a.q = in_groups(p, q, &a);
    a.k = EMIT(p, unsqueeze, a.k, INTS(p, 2));
    a.v = EMIT(p, unsqueeze, a.v, INTS(p, 2));
    if (p->status) return NULL;
  }
  value *stages[STAGES];
  stages[RAW_SCORES] = stages[CAPPED_SCORES] = scaled_scores(p, &a);
  if (a.softcap > 0) {
    value *cap = emit_number(p, q, a.softcap);
    stages[CAPPED_SCORES] = EMIT(p, mul, EMIT(p, tanh, EMIT(p, div, stages[RAW_SCORES], cap)), cap);
  }
  stages[BIASED_SCORES] = emit_bias_sum(p, stages[CAPPED_SCORES], a.bias);
  stages[WEIGHTS] = weights_of(p, &a, stages[BIASED_SCORES]);
  if (kept) *kept = shares ? out_of_groups(p, stages[stage], q) : stages[stage];
  value *y = EMIT(p, matmul, stages[WEIGHTS], a.v);
  return shares ? out_of_groups(p, y, q) : y;
}

ingot_status refuse_input(const node *n, int index, const char *name) {
  return node_input(n, index) ? fail(INGOT_UNSUPPORTED, "Ingot lacks its input '%s'", name)
                              : INGOT_OK;
}

ingot_status refuse_flag(const node *n, const char *name) {
  return attr_int(n, name, 0) ? fail(INGOT_UNSUPPORTED, "Ingot has it only with %s=0", name)
                              : INGOT_OK;
}
