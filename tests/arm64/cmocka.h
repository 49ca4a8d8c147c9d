// As much of cmocka as test_microkernels uses. The first failure ends the program.
#pragma once

#include <fnmatch.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

struct CMUnitTest {
  const char *name;
  void (*test_func)(void **state);
  void *initial_state;
};

static const char *only_tests = "*", *except_tests = "";
static bool was_skipped;

static inline void cmocka_set_test_filter(const char *pattern) { only_tests = pattern; }
static inline void cmocka_set_skip_filter(const char *pattern) { except_tests = pattern; }

#define print_error(...) fprintf(stderr, __VA_ARGS__)

static inline void _fail(const char *file, int line) {
  print_error("%s:%d: failed\n", file, line);
  exit(1);
}

#define assert_true(condition) ((condition) ? (void)0 : _fail(__FILE__, __LINE__))
#define assert_int_equal(a, b) assert_true((uintmax_t)(a) == (uintmax_t)(b))
#define skip()          \
  do {                  \
    was_skipped = true; \
    return;             \
  } while (0)

static inline int _cmocka_run_group_tests(const char *group, const struct CMUnitTest *tests,
                                          size_t count, void *setup, void *teardown) {
  for (const struct CMUnitTest *t = tests; t < tests + count; t++) {
    if (fnmatch(only_tests, t->name, 0) || !fnmatch(except_tests, t->name, 0)) continue;
    printf("%s ", t->name);
    fflush(stdout);
    void *state = t->initial_state;
    was_skipped = false;
    t->test_func(&state);
    puts(was_skipped ? "skipped" : "passed");
  }
  return 0;
}
