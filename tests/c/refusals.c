#include "refusals.h"

#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "testing.h"

atomic_long allocations;
static atomic_long live_allocations, doomed = -1;
static enum { NOWHERE, AT_NEW_CALLERS, EVERYWHERE } forking;
static enum { PARENT, REFUSED_ONCE, REFUSED_FOR_GOOD } role;
static long children, failed_children;

// A fork takes as long as the process is large, and ASan would hold on to 256 MB of freed memory.
const char *__asan_default_options(void);
__attribute__((visibility("default"))) const char *__asan_default_options(void) {
  return "quarantine_size_mb=1:malloc_context_size=4";
}

void refuse_only(long victim) {
  allocations = 0;
  doomed = victim;
}

static bool has_new_callers(void) {
  enum { FRAMES = 10, HASH_BITS = 22 };  // The first five or so are the allocators' own.
  static bool seen[1 << HASH_BITS];
  void *frames[FRAMES];
  uint64_t hash = 0;
  for (int i = 0, count = backtrace(frames, FRAMES); i < count; i++)
    hash = (hash ^ (uintptr_t)frames[i]) * 0x9e3779b97f4a7c15U;
  bool is_new = !seen[hash >> (64 - HASH_BITS)];
  seen[hash >> (64 - HASH_BITS)] = true;
  return is_new;
}

// True in the children.
static bool fork_children(void) {
  for (int way = REFUSED_ONCE; way <= REFUSED_FOR_GOOD; way++) {
    pid_t child = fork();
    if (!child) {
      role = way;
      return true;
    }
    int status = 1;
    children++;
    if (child < 0 || waitpid(child, &status, 0) != child || status) failed_children++;
  }
  return false;
}

static bool is_refused(void) {
  bool refuses = allocations++ == doomed || role == REFUSED_FOR_GOOD;
  if (role == PARENT && forking && (forking == EVERYWHERE || has_new_callers()))
    refuses = fork_children();
  if (refuses) errno = ENOMEM;
  return refuses;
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

// A child must leave alone the temporary file that its parent is writing.
int __real_unlink(const char *path);
int __wrap_unlink(const char *path);
int __wrap_unlink(const char *path) { return role == PARENT ? __real_unlink(path) : 0; }

static int open_files(void) {
  int count = 0;
  for (int descriptor = 0; descriptor < 32; descriptor++) count += fcntl(descriptor, F_GETFD) >= 0;
  return count;
}

// Frees the status.
static bool failed_cleanly(ingot_status status, long blocks, int files) {
  ingot_code code = ingot_status_code(status);
  bool is_apt = code == INGOT_OUT_OF_MEMORY || code == INGOT_IO_ERROR;
  if (!is_apt)
    fprintf(stderr, "a refusal gave: %s\n", status ? ingot_status_message(status) : "no error");
  ingot_status_free(status);
  blocks = live_allocations - blocks;
  files = open_files() - files;
  if (blocks || files) fprintf(stderr, "a refusal left %ld blocks and %d files\n", blocks, files);
  return is_apt && !blocks && !files;
}

void refuse_each_allocation(ingot_status work(void)) {
  refuse_only(-1);
  assert_ok(work());
  const long total = allocations, blocks = live_allocations;
  const int files = open_files();
  assert_true(total > 50);
  for (long victim = 0; victim < total; victim++) {
    refuse_only(victim);
    ingot_status status = work();
    refuse_only(-1);
    if (!failed_cleanly(status, blocks, files)) fail_msg("at allocation %ld", victim);
  }
}

void refuse_in_children(ingot_status work(void), bool everywhere) {
  assert_ok(work());  // Whatever lasts as long as the process is made now.
  const long blocks = live_allocations;
  const int files = open_files();
  failed_children = 0;
  forking = everywhere ? EVERYWHERE : AT_NEW_CALLERS;
  ingot_status status = work();
  forking = NOWHERE;
  if (role != PARENT) _exit(!failed_cleanly(status, blocks, files));
  assert_ok(status);
  print_message("%ld refusals so far\n", children);
  assert_true(children > 0);
  assert_int_equal(failed_children, 0);
}
