#include "graph/dim.h"

#include <string.h>

#include "base/numbers.h"

// Past these an expression becomes an unknown, which is always sound and bounds every recursion.
enum { MAX_FACTORS = 6, MAX_TERM_SIZE = 256 };

typedef enum { SYMBOL, PRODUCT, SUM, QUOTIENT, MINIMUM, MAXIMUM, BROADCAST } term_kind;

// The key by which terms are shared, so it has no padding.
typedef struct {
  int64_t kind, count;
  dim operands[MAX_FACTORS];
} formula;

struct term {
  formula formula;
  symbol_table *table;
  const char *name;
  int64_t id, size, expected;
  bool nonnegative;
};

struct symbol_table {
  arena *arena;
  map by_name, by_formula;
  int64_t count;
  bool failed;
  term stand_in;  // Returned when there is no memory for a real one.
};

symbol_table *symbol_table_create(arena *a) {
  symbol_table *table = ARENA_NEW(a, symbol_table, 1);
  if (table) *table = (symbol_table){a, {a}, {a}, .stand_in = {.table = table}};
  return table;
}

bool symbol_table_failed(const symbol_table *table) { return table->failed; }

static dim dim_from(const term *t) { return (dim){.scale = 1, .term = t}; }

dim dim_from_data(void) {
  static const term marker;
  return dim_from(&marker);
}

static dim linear(const term *t, int64_t scale, int64_t offset) {
  return scale && t ? (dim){offset, scale, t} : dim_of(offset);
}

static term *new_term(symbol_table *table, bool nonnegative) {
  term *t = ARENA_NEW(table->arena, term, 1);
  if (!t) {
    table->failed = true;
    return &table->stand_in;
  }
  *t = (term){.table = table, .id = ++table->count, .size = 1, .expected = 16};
  t->nonnegative = nonnegative;
  return t;
}

static void remember(symbol_table *table, map *m, const void *key, size_t size, term *t) {
  ingot_status status = map_put(m, key, size, t);
  table->failed |= status != INGOT_OK;
  ingot_status_free(status);
}

dim dim_symbol(symbol_table *table, const char *name) {
  term *t = name ? map_get(&table->by_name, name, strlen(name)) : NULL;
  if (t) return dim_from(t);
  t = new_term(table, true);
  t->name = name;
  if (name) remember(table, &table->by_name, name, strlen(name), t);
  return dim_from(t);
}

dim dim_unknown(symbol_table *table) { return dim_from(new_term(table, false)); }

const char *dim_name(dim d) { return d.term && d.scale == 1 && !d.offset ? d.term->name : NULL; }

bool dim_is_nonnegative(dim d) {
  return d.offset >= 0 && (!d.term || (d.scale > 0 && d.term->nonnegative));
}

// Provably a <= b.
static bool at_most(dim a, dim b) {
  if (a.offset > b.offset) return false;
  if (a.term == b.term && a.scale == b.scale) return true;
  return !a.term && b.term && b.scale > 0 && b.term->nonnegative;
}

bool dim_differs(dim a, dim b) {
  return a.offset < b.offset ? at_most(a, b) : a.offset > b.offset && at_most(b, a);
}

static dim intern(symbol_table *table, const formula *f) {
  term *t = map_get(&table->by_formula, f, sizeof *f);
  if (t) return dim_from(t);
  int64_t size = 1, nonnegative = 0;
  for (int i = 0; i < f->count; i++) {
    size += f->operands[i].term ? f->operands[i].term->size : 0;
    nonnegative += dim_is_nonnegative(f->operands[i]);
  }
  t = new_term(table, nonnegative == f->count || f->kind == BROADCAST ||
                          (f->kind == MAXIMUM && nonnegative));
  if (size > MAX_TERM_SIZE || table->failed) return dim_from(t);
  t->formula = *f;
  t->size = size;
  remember(table, &table->by_formula, &t->formula, sizeof *f, t);
  return dim_from(t);
}

static int64_t id_of(dim d) { return d.term ? d.term->id : INT64_MAX; }

// At least one operand is symbolic. Those of a symmetric operation are sorted, numbers last.
static dim apply(term_kind kind, dim a, dim b) {
  symbol_table *table = (a.term ? a.term : b.term)->table;
  bool swap = kind != QUOTIENT && id_of(a) > id_of(b);
  return intern(table, &(formula){kind, 2, {swap ? b : a, swap ? a : b}});
}

dim dim_add(dim a, dim b) {
  int64_t offset = add_saturating(a.offset, b.offset);
  if (!a.term || !b.term || a.term == b.term)
    return linear(a.term ? a.term : b.term, add_saturating(a.scale, b.scale), offset);
  return linear(apply(SUM, linear(a.term, a.scale, 0), linear(b.term, b.scale, 0)).term, 1, offset);
}

dim dim_sub(dim a, dim b) { return dim_add(a, dim_mul(b, dim_of(-1))); }

// A dim as a number times a sorted list of factors.
typedef struct {
  int64_t coefficient;
  formula factors;
} monomial;

static monomial monomial_of(dim d) {
  if (!d.term) return (monomial){d.offset, {PRODUCT}};
  if (d.offset) return (monomial){1, {PRODUCT, 1, {d}}};
  if (d.term->formula.kind == PRODUCT) return (monomial){d.scale, d.term->formula};
  return (monomial){d.scale, {PRODUCT, 1, {dim_from(d.term)}}};
}

static dim scaled(dim d, int64_t factor) {
  return linear(d.term, mul_saturating(d.scale, factor), mul_saturating(d.offset, factor));
}

static dim dim_of_monomial(const monomial *m) {
  const formula *f = &m->factors;
  if (!f->count) return dim_of(m->coefficient);
  return scaled(f->count == 1 ? f->operands[0] : intern(f->operands[0].term->table, f),
                m->coefficient);
}

dim dim_mul(dim a, dim b) {
  if (!a.term) return scaled(b, a.offset);
  if (!b.term) return scaled(a, b.offset);
  monomial product = monomial_of(a), other = monomial_of(b);
  formula *f = &product.factors;
  if (f->count + other.factors.count > MAX_FACTORS) return dim_unknown(a.term->table);
  product.coefficient = mul_saturating(product.coefficient, other.coefficient);
  for (int i = 0; i < other.factors.count; i++) {
    int64_t at = f->count++;
    for (; at > 0 && id_of(f->operands[at - 1]) > id_of(other.factors.operands[i]); at--)
      f->operands[at] = f->operands[at - 1];
    f->operands[at] = other.factors.operands[i];
  }
  return dim_of_monomial(&product);
}

static int64_t floor_div(int64_t a, int64_t b) {
  if (b == 0 || b == -1) return mul_saturating(a, b);
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

static bool cancel_factor(formula *f, dim factor) {
  for (int i = 0; i < f->count; i++) {
    if (!dim_same(f->operands[i], factor)) continue;
    memmove(&f->operands[i], &f->operands[i + 1], (size_t)(f->count - i - 1) * sizeof(dim));
    f->operands[--f->count] = dim_of(0);
    return true;
  }
  return false;
}

static dim divide_by_number(dim a, int64_t divisor) {
  if (!a.term || !divisor) return dim_of(floor_div(a.offset, divisor));
  if (divisor < 0) return apply(QUOTIENT, a, dim_of(divisor));
  int64_t whole = floor_div(a.offset, divisor), rest = (a.offset % divisor + divisor) % divisor;
  if (a.scale % divisor == 0) return linear(a.term, a.scale / divisor, whole);
  // Moving whole multiples out makes (h - 1) / 2 + 1 and (h + 1) / 2 the same term.
  return linear(apply(QUOTIENT, linear(a.term, a.scale, rest), dim_of(divisor)).term, 1, whole);
}

dim dim_floor_div(dim a, dim b) {
  if (!b.term) return divide_by_number(a, b.offset);
  monomial top = monomial_of(a), bottom = monomial_of(b);
  for (int i = 0; i < bottom.factors.count; i++)
    if (!cancel_factor(&top.factors, bottom.factors.operands[i])) return apply(QUOTIENT, a, b);
  return divide_by_number(dim_of_monomial(&top), bottom.coefficient);
}

dim dim_min(dim a, dim b) { return at_most(a, b) ? a : at_most(b, a) ? b : apply(MINIMUM, a, b); }

dim dim_max(dim a, dim b) { return at_most(a, b) ? b : at_most(b, a) ? a : apply(MAXIMUM, a, b); }

static const formula *formula_if(dim d, term_kind kind) {
  bool matches = d.term && d.scale == 1 && !d.offset && d.term->formula.kind == kind;
  return matches ? &d.term->formula : NULL;
}

// Whether broadcasting `wide` with `other` gives `wide` whenever it is legal.
static bool absorbs(dim wide, dim other) {
  if (dim_same(wide, other) || dim_is(other, 1)) return true;
  // A table of positions cut to the sequence's length: min(length, limit).
  const formula *cut = formula_if(other, MINIMUM);
  if (cut && dim_same(cut->operands[0], wide) && at_most(dim_of(1), cut->operands[1])) return true;
  const formula *parts = formula_if(wide, BROADCAST);
  return parts && (absorbs(parts->operands[0], other) || absorbs(parts->operands[1], other));
}

bool dim_broadcast(dim a, dim b, dim *result) {
  if (absorbs(a, b))
    *result = a;
  else if (absorbs(b, a))
    *result = b;
  else if (a.term && b.term)
    *result = apply(BROADCAST, a, b);
  else
    *result = a.term ? b : a;
  return a.term || b.term || a.offset == b.offset || a.offset == 1 || b.offset == 1;
}

bool dim_merge(dim a, dim b, dim *result) {
  *result = !b.term || (a.term && b.term->size < a.term->size) ? b : a;
  return !dim_differs(a, b);
}

void dim_expect(dim symbol, int64_t value) {
  if (symbol.term) ((term *)symbol.term)->expected = value;
}

static int64_t estimate_term(const term *t) {
  const formula *f = &t->formula;
  if (f->kind == SYMBOL) return t->expected;
  int64_t a = dim_estimate(f->operands[0]), b = dim_estimate(f->operands[1]);
  switch (f->kind) {
    case SUM: return add_saturating(a, b);
    case QUOTIENT: return floor_div(a, b);
    case MINIMUM: return min_i64(a, b);
    case PRODUCT:
      for (int i = 2; i < f->count; i++) b = mul_saturating(b, dim_estimate(f->operands[i]));
      return mul_saturating(a, b);
    default: return max_i64(a, b);
  }
}

int64_t dim_estimate(dim d) {
  if (!d.term) return d.offset;
  return add_saturating(mul_saturating(d.scale, estimate_term(d.term)), d.offset);
}

bool dim_depends_on(dim d, dim symbol) {
  if (!d.term || d.term == symbol.term) return d.term != NULL;
  for (int i = 0; i < d.term->formula.count; i++)
    if (dim_depends_on(d.term->formula.operands[i], symbol)) return true;
  return false;
}
