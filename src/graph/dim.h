// Symbolic lengths. They exist to prove two lengths equal while compiling. Each run's shapes are
// inferred again from numbers, and arithmetic on numbers touches no table, so it is thread-safe.
#pragma once

#include "base/map.h"

// A symbol, a product, or an operation that does not simplify. Equal terms are the same pointer.
typedef struct term term;

// scale * term + offset; a plain number has no term. Arithmetic saturates instead of overflowing.
typedef struct {
  int64_t offset, scale;
  const term *term;
} dim;

typedef struct symbol_table symbol_table;
symbol_table *symbol_table_create(arena *a);
// Whether memory ran out, after which results are meaningless.
bool symbol_table_failed(const symbol_table *table);

static inline dim dim_of(int64_t number) { return (dim){.offset = number}; }
static inline bool dim_is_known(dim d) { return !d.term; }
// The number that a known dim is.
static inline int64_t dim_value(dim d) { return d.offset; }
static inline bool dim_is(dim d, int64_t number) { return !d.term && d.offset == number; }
// Provably equal, and provably unequal. Both are false when it depends on the inputs.
static inline bool dim_same(dim a, dim b) {
  return a.term == b.term && a.scale == b.scale && a.offset == b.offset;
}
bool dim_differs(dim a, dim b);
bool dim_is_nonnegative(dim d);

// A length of an input. The same name gives the same symbol; NULL gives a new one.
dim dim_symbol(symbol_table *table, const char *name);
// A new integer of which nothing is known, not even its sign.
dim dim_unknown(symbol_table *table);
// Marks a length that only an operator's `evaluate` can tell. It takes no part in arithmetic, and
// inference replaces it with a new symbol.
dim dim_from_data(void);
// The name of a dim that is exactly one named symbol, else NULL.
const char *dim_name(dim d);

dim dim_add(dim a, dim b);
dim dim_sub(dim a, dim b);
dim dim_mul(dim a, dim b);
// Rounds down. Dividing by zero gives zero.
dim dim_floor_div(dim a, dim b);
dim dim_min(dim a, dim b);
dim dim_max(dim a, dim b);
// The length that two broadcast to; false if they cannot.
bool dim_broadcast(dim a, dim b, dim *result);
// For two lengths that must be equal: the better known one; false if they differ.
bool dim_merge(dim a, dim b, dim *result);

// Sets the value that a symbol is expected to have. Tactics are chosen for such estimates.
void dim_expect(dim symbol, int64_t value);
int64_t dim_estimate(dim d);
bool dim_depends_on(dim d, dim symbol);
