#include "testing.h"

#include "base/numbers.h"
#include "graph/dim.h"

static void proves_what_fusion_needs(void **state) {
  arena memory = {0};
  symbol_table *table = symbol_table_create(&memory);
  dim batch = dim_symbol(table, "batch"), side = dim_symbol(table, "side"), joined;
  assert_true(dim_same(batch, dim_symbol(table, "batch")));
  assert_false(dim_same(batch, side) || dim_differs(batch, side));

  // The -1 of a Reshape from [batch, side, 768] to [batch, side, -1, 64].
  dim all = dim_mul(dim_mul(batch, side), dim_of(768));
  assert_true(dim_is(dim_floor_div(all, dim_mul(side, dim_mul(dim_of(64), batch))), 12));
  // Two spellings of the length after a stride of 2.
  assert_true(dim_same(dim_add(dim_floor_div(dim_sub(side, dim_of(1)), dim_of(2)), dim_of(1)),
                       dim_floor_div(dim_add(side, dim_of(1)), dim_of(2))));
  assert_true(dim_broadcast(dim_min(side, dim_of(512)), side, &joined) && dim_same(joined, side));
  assert_true(dim_differs(side, dim_of(-1)));
  assert_false(dim_differs(dim_unknown(table), dim_of(-1)));
  assert_false(dim_broadcast(dim_of(2), dim_of(3), &joined));
  assert_true(dim_is(dim_mul(dim_of(INT64_MAX), dim_of(2)), INT64_MAX));
  arena_free(&memory);
}

static int64_t next_random(uint64_t *state, int64_t limit) {
  *state = *state * 6364136223846793005U + 1442695040888963407U;
  return (int64_t)(*state >> 33) % limit;
}

// Random expressions are built on symbols and on their values alike; what is proven must be true.
static void never_proves_a_falsehood(void **state) {
  enum { COUNT = 24, SYMBOLS = 3, NUMBERS = 3 };
  static dim (*const operations[])(dim, dim) = {dim_add,       dim_sub, dim_mul,
                                                dim_floor_div, dim_min, dim_max};
  for (uint64_t seed = 0; seed < 3000; seed++) {
    arena memory = {0};
    symbol_table *table = symbol_table_create(&memory);
    uint64_t random = seed;
    dim symbolic[COUNT], actual[COUNT];
    for (int i = 0; i < COUNT; i++) {
      if (i < SYMBOLS) {
        symbolic[i] = dim_symbol(table, NULL);
        actual[i] = dim_of(next_random(&random, 7));
        dim_expect(symbolic[i], dim_value(actual[i]));
      } else if (i < SYMBOLS + NUMBERS) {
        symbolic[i] = actual[i] = dim_of(next_random(&random, 8) - 2);
      } else {
        int64_t a = next_random(&random, i), b = next_random(&random, i),
                which = next_random(&random, COUNT_OF(operations));
        // A model that divides by zero is refused when it is bound.
        if (operations[which] == dim_floor_div && dim_is(actual[b], 0)) which = 0;
        symbolic[i] = operations[which](symbolic[a], symbolic[b]);
        actual[i] = operations[which](actual[a], actual[b]);
      }
      if (dim_is_known(symbolic[i])) assert_true(dim_same(symbolic[i], actual[i]));
      if (dim_is_nonnegative(symbolic[i])) assert_true(dim_value(actual[i]) >= 0);
      for (int j = 0; j < i; j++) {
        if (dim_same(symbolic[i], symbolic[j])) assert_true(dim_same(actual[i], actual[j]));
        if (dim_differs(symbolic[i], symbolic[j])) assert_false(dim_same(actual[i], actual[j]));
      }
    }
    arena_free(&memory);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(proves_what_fusion_needs),
      cmocka_unit_test(never_proves_a_falsehood),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
