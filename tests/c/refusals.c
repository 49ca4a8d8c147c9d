#include "refusals.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "testing.h"

atomic_long allocations, live_allocations;
static atomic_long first_refused = -1;
static atomic_bool refusals_persist;

void refuse_from(long victim, bool persists) {
  allocations = 0;
  first_refused = victim;
  refusals_persist = persists;
}

static bool is_refused(void) {
  long number = allocations++;
  if (first_refused < 0 || number < first_refused) return false;
  if (number > first_refused && !refusals_persist) return false;
  errno = ENOMEM;
  return true;
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define WRAP(result, name, refusal, is_new, parameters, arguments)    \
  result __real_##name parameters;                                    \
  result __wrap_##name parameters;                                    \
  result __wrap_##name parameters {                                   \
    result made = is_refused() ? (refusal) : __real_##name arguments; \
    live_allocations += (is_new);                                     \
    return made;                                                      \
  }

WRAP(void *, malloc, NULL, !!made, (size_t size), (size))
WRAP(void *, calloc, NULL, !!made, (size_t count, size_t size), (count, size))
WRAP(void *, realloc, NULL, made && !old, (void *old, size_t size), (old, size))
WRAP(char *, strdup, NULL, !!made, (const char *text), (text))
WRAP(FILE *, open_memstream, NULL, !!made, (char **text, size_t *size), (text, size))
WRAP(int, posix_memalign, ENOMEM, !made, (void **to, size_t alignment, size_t size),
     (to, alignment, size))
WRAP(void *, mmap64, MAP_FAILED, 0,
     (void *at, size_t size, int access, int flags, int fd, off_t offset),
     (at, size, access, flags, fd, offset))
// NOLINTEND(bugprone-macro-parentheses)

void __real_free(void *memory);
void __wrap_free(void *memory);
void __wrap_free(void *memory) {
  live_allocations -= memory != NULL;
  __real_free(memory);
}

// Thousands of saves would each wait for the disk.
int __wrap_fsync(int descriptor);
int __wrap_fsync(int descriptor) { return 0; }

static int open_files(void) {
  int count = 0;
  for (int descriptor = 0; descriptor < 32; descriptor++) count += fcntl(descriptor, F_GETFD) >= 0;
  return count;
}

void refuse_each_allocation(ingot_status work(void), bool persists, long most_tries) {
  refuse_from(-1, false);
  assert_ok(work());
  const long total = allocations, held = live_allocations, step = total / most_tries + 1;
  const int files = open_files();
  assert_true(total > 10);
  for (long victim = 0; victim < total; victim += step) {
    refuse_from(victim, persists);
    ingot_status status = work();
    bool was_reached = allocations > victim;  // Tuning does not always choose alike.
    refuse_from(-1, false);
    ingot_code code = ingot_status_code(status);
    if (was_reached ? code != INGOT_OUT_OF_MEMORY && code != INGOT_IO_ERROR : code != INGOT_SUCCESS)
      fail_msg("allocation %ld of %ld: %s", victim, total,
               status ? ingot_status_message(status) : "no error");
    ingot_status_free(status);
    if (live_allocations != held || open_files() != files)
      fail_msg("allocation %ld of %ld: %ld blocks and %d files leak", victim, total,
               live_allocations - held, open_files() - files);
  }
  print_message("%ld allocations, refused in steps of %ld\n", total, step);
}
