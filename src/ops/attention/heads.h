// The pieces that the attention operators are spelled out with. Heads are tensors of
// [batch, heads, length, depth]. Lengths are int64 scalars.
#pragma once

#include "ops/arguments.h"
#include "ops/emit.h"

// [batch, length, heads * depth] to heads, and back.
value *emit_split_heads(patch *p, value *x, int64_t heads);
value *emit_merge_heads(patch *p, value *x);
// The heads `past`, which may be NULL, followed by `x`.
value *emit_after_past(patch *p, value *past, value *x);

// [0, 1, ..., count - 1]
value *emit_places(patch *p, value *count);

// A bias is added to the scores [batch, heads, queries, keys], to which it broadcasts. NULL is
// none.
value *emit_bias_sum(patch *p, value *a, value *b);
// 0 where `allowed` holds, and `otherwise` elsewhere.
value *emit_bias_where(patch *p, value *allowed, const value *like, double otherwise);
// Lengthens the last axis to `keys`, hiding the added ones. A scalar serves any number.
value *emit_bias_padded(patch *p, value *bias, value *keys);
// Whether each key of the heads `k` comes before its sample's element of `counts`, a list.
value *emit_keys_before(patch *p, value *k, value *counts);

#define NO_LIMIT (-1)
// Query i sees the keys from i + offset - before to i + offset + after. `offset` is a scalar, or a
// list with an element for each sample.
value *emit_band_bias(patch *p, value *q, value *k, value *offset, int64_t before, int64_t after);

typedef enum { RAW_SCORES, CAPPED_SCORES, BIASED_SCORES, WEIGHTS, STAGES } attention_stage;

typedef struct {
  value *q, *k, *v;  // Several heads of `q` in a row may share one of `k` and `v`.
  value *bias;
  value *sinks;       // Or NULL. For each head, the score of one more key, whose value is zero.
  double scale;       // 0 stands for 1 / sqrt(depth).
  double softcap;     // 0 is none.
  bool may_hide_all;  // The bias may leave a query no key, and its result is then zero.
} attention;

// Gives the heads of the result, and one stage in `*kept` if that is not NULL. Without a cap, sinks
// or a kept stage, it is the pattern that passes/composites.c fuses.
value *emit_attention(patch *p, attention a, attention_stage stage, value **kept);

// Turns pairs among the first `width` elements of each head, or among all if that is NULL.
// `cosines` and `sines` are [batch or 1, length, pairs].
value *emit_rotation(patch *p, value *heads, value *cosines, value *sines, value *width,
                     bool interleaved);

// These refuse a feature that Ingot lacks, if the node uses it.
ingot_status refuse_input(const node *n, int index, const char *name);
ingot_status refuse_flag(const node *n, const char *name);
