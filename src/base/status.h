// Making and passing on errors. Each caller adds only what it knows.
#pragma once

#include <inttypes.h>

#include "ingot.h"

#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))
#define NEVER_NULL __attribute__((returns_nonnull, warn_unused_result))

NEVER_NULL PRINTF_LIKE(2) ingot_status fail(ingot_code code, const char *format, ...);
// Needs no memory itself.
NEVER_NULL ingot_status fail_out_of_memory(void);
// Consumes a failure and puts "CONTEXT: " before its message.
NEVER_NULL PRINTF_LIKE(2) ingot_status status_wrap(ingot_status status, const char *format, ...);
// Consumes a failure and gives it another code, where the caller knows better whose fault it is.
NEVER_NULL ingot_status status_recode(ingot_status status, ingot_code code);

// clang-tidy's analyzer ignores returns_nonnull, and would follow a failure as if it were success.
#ifdef __clang_analyzer__
static inline ingot_status known_failure(ingot_status status) {
  if (!status) __builtin_unreachable();
  return status;
}
#ifndef DEFINES_STATUS
#define fail(...) known_failure(fail(__VA_ARGS__))
#define fail_out_of_memory() known_failure(fail_out_of_memory())
#define status_wrap(...) known_failure(status_wrap(__VA_ARGS__))
#endif
#endif

// Returns a failure as it is.
#define PASS(call)                 \
  do {                             \
    ingot_status passed_ = (call); \
    if (passed_) return passed_;   \
  } while (0)

// Returns a failure with context.
#define TRY(call, ...)                                   \
  do {                                                   \
    ingot_status tried_ = (call);                        \
    if (tried_) return status_wrap(tried_, __VA_ARGS__); \
  } while (0)

#define NEED_MEMORY(pointer)                     \
  do {                                           \
    if (!(pointer)) return fail_out_of_memory(); \
  } while (0)
