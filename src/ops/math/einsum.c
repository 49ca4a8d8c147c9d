// Einsum, as matrix products of two operands at a time, from left to right.
#include <string.h>

#include "ops/arguments.h"
#include "ops/emit.h"
#include "ops/view.h"

// A label is a letter's place in A-Za-z, plus MAX_RANK. Those below stand for the ellipsis.
typedef uint64_t label_set;
#define LABEL_BIT(label) ((label_set)1 << (label))
enum { LABEL_COUNT = MAX_RANK + 52 };

typedef struct {
  int count, at[MAX_RANK];
} label_list;

typedef struct {
  value *v;
  label_list axes;
} operand;

static label_set set_of(const label_list *list) {
  label_set set = 0;
  for (int i = 0; i < list->count; i++) set |= LABEL_BIT(list->at[i]);
  return set;
}

static int place_of(const label_list *list, int label) {
  int place = 0;
  while (place < list->count && list->at[place] != label) place++;
  return place;
}

static label_list only(const label_list *list, label_set wanted) {
  label_list kept = {0};
  for (int i = 0; i < list->count; i++)
    if (wanted & LABEL_BIT(list->at[i])) kept.at[kept.count++] = list->at[i];
  return kept;
}

static label_list joined(patch *p, label_list a, label_list b) {
  patch_fail(p, check_result_rank(a.count + b.count));
  for (int i = 0; i < b.count && a.count < MAX_RANK; i++) a.at[a.count++] = b.at[i];
  return a;
}

// ---- The equation

typedef struct {
  label_list letters;
  int ellipsis;  // How many letters come before it; -1 without one.
} subscripts;

// Reads up to the next comma or arrow.
static ingot_status read_subscripts(const char **text, subscripts *s) {
  *s = (subscripts){.ellipsis = -1};
  for (; **text && **text != ',' && **text != '-'; ++*text) {
    char c = **text;
    if (c == ' ') continue;
    if (s->ellipsis < 0 && !strncmp(*text, "...", 3)) {
      s->ellipsis = s->letters.count;
      *text += 2;
      continue;
    }
    bool is_upper = c >= 'A' && c <= 'Z';
    REQUIRE(is_upper || (c >= 'a' && c <= 'z'), "a term may hold only letters and one '...'");
    PASS(check_result_rank(s->letters.count + 1));
    s->letters.at[s->letters.count++] = MAX_RANK + (is_upper ? c - 'A' : c - 'a' + 26);
  }
  return INGOT_OK;
}

// With `hidden` axes in place of the ellipsis. Those of all operands line up at their ends.
static ingot_status spell_out(const subscripts *s, int hidden, label_list *axes) {
  PASS(check_result_rank(s->letters.count + hidden));
  axes->count = 0;
  for (int i = 0; i <= s->letters.count; i++) {
    for (int j = 0; i == s->ellipsis && j < hidden; j++)
      axes->at[axes->count++] = MAX_RANK - hidden + j;
    if (i < s->letters.count) axes->at[axes->count++] = s->letters.at[i];
  }
  return INGOT_OK;
}

static ingot_status read_operand(patch *p, const char **text, value *v, operand *x) {
  subscripts s;
  PASS(read_subscripts(text, &s));
  if (s.ellipsis >= 0) PASS(require_rank(v));
  int hidden = rank_of(v) == UNKNOWN_RANK ? 0 : rank_of(v) - s.letters.count;
  REQUIRE(s.ellipsis < 0 ? !hidden : hidden >= 0, "a term of %d letters does not fit shape %s",
          s.letters.count, SHAPE(&v->fact.type));
  x->v = emit_with_rank(p, v, s.letters.count);
  return spell_out(&s, hidden, &x->axes);
}

static ingot_status read_equation(const node *n, patch *p, operand *operands, label_list *result) {
  const char *text = attr_string(n, "equation", "");
  label_set seen = 0, repeated = 0;
  for (int i = 0; i < n->in_count; i++) {
    REQUIRE(!i || *text++ == ',', "it has fewer terms than the %d inputs", n->in_count);
    PASS(read_operand(p, &text, n->in[i], &operands[i]));
    for (int axis = 0; axis < operands[i].axes.count; axis++) {
      repeated |= seen & LABEL_BIT(operands[i].axes.at[axis]);
      seen |= LABEL_BIT(operands[i].axes.at[axis]);
    }
  }
  REQUIRE(*text != ',', "it has more terms than the %d inputs", n->in_count);
  subscripts s = {0};
  if (*text) {
    REQUIRE(text[1] == '>', "'-' must be followed by '>'");
    text += 2;
    PASS(read_subscripts(&text, &s));
    REQUIRE(!*text, "there must be one term after '->'");
  } else {
    for (int label = MAX_RANK; label < LABEL_COUNT; label++)
      if (seen & ~repeated & LABEL_BIT(label))
        s.letters = joined(p, s.letters, (label_list){1, {label}});
  }
  int hidden = __builtin_popcountll(seen & (LABEL_BIT(MAX_RANK) - 1));
  PASS(spell_out(&s, s.ellipsis < 0 ? 0 : hidden, result));
  REQUIRE(__builtin_popcountll(set_of(result) & seen) == result->count,
          "each letter of the result must appear once in it, and in an input");
  return INGOT_OK;
}

// ---- Steps on one operand. After a failure its value is NULL.

static dim length_of(const operand *x, int label) {
  return x->v ? x->v->fact.type.dims[place_of(&x->axes, label)] : dim_of(1);
}

// The product of those axes' lengths, as a list of one.
static value *emit_span(patch *p, const operand *x, const label_list *labels) {
  value *span = labels->count ? NULL : INTS(p, 1);
  for (int i = 0; i < labels->count; i++) {
    int axis = place_of(&x->axes, labels->at[i]);
    value *length = emit_lengths(p, x->v, axis, axis + 1);
    span = i ? EMIT(p, mul, span, length) : length;
  }
  return span;
}

// The places in `list` of the labels in `wanted`, as a constant.
static value *emit_places(patch *p, const label_list *list, label_set wanted) {
  int64_t places[MAX_RANK];
  int count = 0;
  for (int i = 0; i < list->count; i++)
    if (wanted & LABEL_BIT(list->at[i])) places[count++] = i;
  return patch_ints(p, places, count);
}

// Gives `x` the axes in `order`, which has all of its own. The others get length 1.
static operand arranged(patch *p, operand x, label_list order) {
  label_set own = set_of(&x.axes);
  label_list present = only(&order, own);
  int64_t perm[MAX_RANK];
  bool moves = false;
  for (int i = 0; i < present.count; i++) {
    perm[i] = place_of(&x.axes, present.at[i]);
    moves |= perm[i] != i;
  }
  if (moves) x.v = emit_transpose(p, x.v, perm, present.count);
  if (present.count < order.count) x.v = EMIT(p, unsqueeze, x.v, emit_places(p, &order, ~own));
  return (operand){x.v, order};
}

static operand summed_over(patch *p, operand x, label_set labels) {
  if (!(labels & set_of(&x.axes))) return x;
  value *axes = emit_places(p, &x.axes, labels);
  return (operand){patch_node(p, &op_reduce_sum, VALUES(x.v, axes), ATTRS(INT_ATTR("keepdims", 0))),
                   only(&x.axes, ~labels)};
}

// Replaces two axes of one label with their diagonal, which goes last.
static operand diagonal(patch *p, operand x, int first, int second) {
  if (x.v && dim_differs(x.v->fact.type.dims[first], x.v->fact.type.dims[second]))
    patch_fail(p,
               fail(INGOT_INVALID_MODEL, "axes %d and %d of shape %s have one letter, but differ",
                    first, second, SHAPE(&x.v->fact.type)));
  int64_t perm[MAX_RANK];
  label_list axes = {0};
  for (int i = 0; i < x.axes.count; i++) {
    if (i == first || i == second) continue;
    perm[axes.count] = i;
    axes.at[axes.count++] = x.axes.at[i];
  }
  int last = axes.count++;
  perm[last] = first;
  perm[last + 1] = second;
  axes.at[last] = x.axes.at[first];
  value *squares = emit_transpose(p, x.v, perm, x.axes.count),
        *side = emit_length(p, squares, last);
  value *sides = emit_lengths(p, squares, last, last + 1), *one = emit_index(p, 1);
  value *flat = emit_reshape_to(
      p, squares, VALUES(emit_lengths(p, squares, 0, last), EMIT(p, mul, sides, sides)));
  value *places =
      EMIT(p, mul, EMIT(p, range, emit_index(p, 0), side, one), EMIT(p, add, side, one));
  return (operand){emit_gather(p, flat, places, last), axes};
}

static operand without_repeats(patch *p, operand x) {
  for (int i = 1; i < x.axes.count; i++) {
    int first = place_of(&x.axes, x.axes.at[i]);
    if (first == i) continue;
    x = diagonal(p, x, first, i);
    i = 0;
  }
  return x;
}

// ---- Products

// Drops those of the axes in `labels` that `x` would broadcast along `other`'s.
static operand without_broadcasts(patch *p, operand x, const operand *other, label_set labels) {
  label_list shared = only(&x.axes, labels & set_of(&other->axes));
  label_set ones = 0;
  for (int i = 0; i < shared.count; i++)
    if (dim_is(length_of(&x, shared.at[i]), 1) && !dim_is(length_of(other, shared.at[i]), 1))
      ones |= LABEL_BIT(shared.at[i]);
  if (!ones) return x;
  return (operand){EMIT(p, squeeze, x.v, emit_places(p, &x.axes, ones)), only(&x.axes, ~ones)};
}

// Merging axes would hide that their lengths differ, so each that may is broadcast first.
static operand stretched_to(patch *p, operand x, const operand *other, const label_list *merged) {
  value *lengths[MAX_RANK];
  bool may_differ = false;
  for (int i = 0; i < x.axes.count; i++) {
    label_list label = only(merged, LABEL_BIT(x.axes.at[i]));
    may_differ |= label.count && !dim_same(length_of(&x, *label.at), length_of(other, *label.at));
  }
  for (int i = 0; may_differ && i < x.axes.count; i++) {
    label_list label = only(merged, LABEL_BIT(x.axes.at[i]));
    lengths[i] = emit_span(p, other, &label);
  }
  if (may_differ)
    x.v = EMIT(p, expand, x.v, emit_concat(p, (value_list){lengths, x.axes.count}, 0));
  return x;
}

static value *as_matrices(patch *p, operand x, label_list batch, label_list rows,
                          label_list columns) {
  x = arranged(p, x, joined(p, joined(p, batch, rows), columns));
  if (rows.count == 1 && columns.count == 1) return x.v;
  return emit_reshape_to(p, x.v,
                         VALUES(emit_lengths(p, x.v, 0, batch.count), emit_span(p, &x, &rows),
                                emit_span(p, &x, &columns)));
}

// The product of `a` and `b`, summed over the axes that both have and that are not `needed`.
static operand matrix_product(patch *p, operand a, operand b, label_set needed) {
  label_set shared = set_of(&a.axes) & set_of(&b.axes);
  label_list batch = only(&a.axes, shared & needed), depth = only(&a.axes, shared & ~needed);
  label_list rows = only(&a.axes, ~shared), columns = only(&b.axes, ~shared);
  label_list axes = joined(p, joined(p, batch, rows), columns);
  if (depth.count > 1) {
    operand given = a;
    a = stretched_to(p, a, &b, &depth);
    b = stretched_to(p, b, &given, &depth);
  }
  // Against a single matrix, the rows can keep their axes.
  int loose = !batch.count && rows.count > 1 ? rows.count - 1 : 0;
  label_list outer = batch, inner = rows;
  if (loose) {
    outer = only(&rows, ~LABEL_BIT(rows.at[loose]));
    inner = only(&rows, LABEL_BIT(rows.at[loose]));
  }
  value *y = EMIT(p, matmul, as_matrices(p, a, outer, inner, depth),
                  as_matrices(p, b, batch, depth, columns));
  if (inner.count == 1 && columns.count == 1) return (operand){y, axes};
  value *lengths[MAX_RANK + 1] = {emit_lengths(p, y, 0, outer.count)};
  int count = 1;
  for (int i = outer.count; i < axes.count; i++)
    lengths[count++] =
        emit_span(p, i < batch.count + rows.count ? &a : &b, &(label_list){1, {axes.at[i]}});
  return (operand){emit_reshape_to(p, y, (value_list){lengths, count}), axes};
}

static operand product(patch *p, operand a, operand b, label_set needed) {
  a = without_broadcasts(p, a, &b, ~needed);
  b = without_broadcasts(p, b, &a, ~needed);
  a = summed_over(p, a, ~(needed | set_of(&b.axes)));
  b = summed_over(p, b, ~(needed | set_of(&a.axes)));
  if (set_of(&a.axes) & ~needed)  // Weights are packed ahead only as the second factor.
    return a.v && a.v->constant ? matrix_product(p, b, a, needed) : matrix_product(p, a, b, needed);
  label_list axes = joined(p, a.axes, only(&b.axes, ~set_of(&a.axes)));
  return (operand){EMIT(p, mul, arranged(p, a, axes).v, arranged(p, b, axes).v), axes};
}

static ingot_status einsum_import(node *n, int opset, patch *p) {
  PASS(check_before_expanding(n));
  REQUIRE(attr_find(n, "equation"), "attribute 'equation' is missing");
  operand *operands = ARENA_NEW(n->graph->arena, operand, n->in_count);
  label_set *needed_after = ARENA_NEW(n->graph->arena, label_set, n->in_count);
  NEED_MEMORY(operands && needed_after);
  label_list result;
  TRY(read_equation(n, p, operands, &result), "equation '%.100s'", attr_string(n, "equation", ""));
  needed_after[n->in_count - 1] = set_of(&result);
  for (int i = n->in_count - 1; i; i--)
    needed_after[i - 1] = needed_after[i] | set_of(&operands[i].axes);
  // Narrow integers wrap to the same result.
  ingot_dtype dtype = dtype_of(n->in[0]),
              wide = dtype_in(dtype, WIDE_NUMBER_TYPES) ? dtype : INGOT_INT32;
  operand y = {0};
  for (int i = 0; i < n->in_count && !p->status; i++) {
    operand x = without_repeats(p, (operand){emit_cast(p, operands[i].v, wide), operands[i].axes});
    y = i ? product(p, y, x, needed_after[i]) : x;
  }
  y = arranged(p, summed_over(p, y, ~set_of(&result)), result);
  patch_replace(p, n->out[0], y.v == n->in[0] ? EMIT(p, identity, y.v) : emit_cast(p, y.v, dtype));
  return INGOT_OK;
}

const op op_einsum = {
    "Einsum",
    .since = 12,
    .notes =
        "Operands are multiplied from left to right, and no partial result may have over 8 axes. "
        "A summed axis broadcasts only if the model fixes its length at 1.",
    .min_inputs = 1,
    .max_inputs = ANY_NUMBER,
    .attributes = "equation:s",
    .types = NUMBER_TYPES,
    .same_type_inputs = ALL_INPUTS,
    .import = einsum_import,
};
