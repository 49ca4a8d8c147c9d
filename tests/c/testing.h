// cmocka, and what all the C tests need with it.
#pragma once

// clang-format off
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <cmocka.h>
// clang-format on

#include "ingot.h"

// The library has a function of this name; the tests use fail_msg().
#undef fail
#undef fail_msg
#define fail_msg(...)          \
  do {                         \
    print_error(__VA_ARGS__);  \
    print_error("\n");         \
    _fail(__FILE__, __LINE__); \
    __builtin_trap();          \
  } while (0)

#define assert_ok(call)                                         \
  do {                                                          \
    ingot_status status_ = (call);                              \
    if (status_) fail_msg("%s", ingot_status_message(status_)); \
  } while (0)
