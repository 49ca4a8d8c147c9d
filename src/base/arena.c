#include "base/arena.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/cores.h"

// AddressSanitizer sees an overrun only between separate calls to malloc.
#ifdef __SANITIZE_ADDRESS__
enum { SEPARATE_ALLOCATIONS = 1 };
#else
enum { SEPARATE_ALLOCATIONS = 0 };
#endif

static const size_t huge_page = (size_t)2 << 20, smallest_mapping = (size_t)1 << 20;
static const size_t smallest_chunk = (size_t)16 << 10, largest_chunk = (size_t)64 << 20;

struct arena_chunk {
  struct arena_chunk *next;
  block memory;
};

static size_t align_size(size_t size, size_t alignment) {
  return (size + alignment - 1) & ~(alignment - 1);
}

static bool is_mapped(size_t size) { return !SEPARATE_ALLOCATIONS && size >= smallest_mapping; }

static void *map_aligned(size_t size) {
  size = align_size(size, (size_t)sysconf(_SC_PAGESIZE));
  char *start =
      mmap(NULL, size + huge_page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return NULL;
  size_t lead = align_size((uintptr_t)start, huge_page) - (uintptr_t)start;
  if (lead) munmap(start, lead);
  munmap(start + lead + size, huge_page - lead);
  madvise(start + lead, size, MADV_HUGEPAGE);
  return start + lead;
}

// The system may promise more than it has, and end the process when that is touched.
static ingot_status check_within_reach(size_t size) {
  double most = size > largest_chunk ? available_memory() : (double)size;
  if ((double)size <= most) return INGOT_OK;
  return fail(
      INGOT_OUT_OF_MEMORY,
      "cannot allocate %zu MiB, as the limit on this machine or container is %.0f MiB; use a "
      "smaller batch or model",
      size >> 20, most / (1 << 20));
}

ingot_status block_reserve(block *b, size_t size) {
  if (b->data && size <= b->size) return INGOT_OK;
  block_free(b);
  PASS(check_within_reach(size));
  void *data = NULL;
  if (is_mapped(size)) {
    data = map_aligned(size);
  } else if (posix_memalign(&data, CACHE_LINE, size ? size : 1) == 0) {
    memset(data, 0, size);
  }
  if (!data)
    return fail(INGOT_OUT_OF_MEMORY,
                "cannot allocate %zu MiB; use a smaller batch or model, or free some memory",
                size >> 20);
  *b = (block){data, size};
  return INGOT_OK;
}

void block_free(block *b) {
  if (is_mapped(b->size))
    munmap(b->data, b->size);
  else
    free(b->data);
  *b = (block){0};
}

static bool add_chunk(arena *a, size_t needed) {
  // Doubling keeps a small model small, and gives a large one whole huge pages.
  size_t size = a->bytes < smallest_chunk  ? smallest_chunk
                : a->bytes < huge_page / 2 ? a->bytes
                                           : largest_chunk;
  if (needed > size || SEPARATE_ALLOCATIONS) size = needed;
  struct arena_chunk *chunk = calloc(1, sizeof *chunk);
  if (!chunk) return false;
  ingot_status status = block_reserve(&chunk->memory, size);
  if (status) {
    ingot_status_free(status);
    free(chunk);
    return false;
  }
  chunk->next = a->chunks;
  a->chunks = chunk;
  a->next = chunk->memory.data;
  a->end = a->next + size;
  return true;
}

void *arena_alloc(arena *a, size_t count, size_t size) {
  size_t bytes;
  if (__builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 2) return NULL;
  size_t alignment = bytes >= CACHE_LINE ? CACHE_LINE : _Alignof(max_align_t);
  size_t skip = align_size((uintptr_t)a->next, alignment) - (uintptr_t)a->next;
  if (!a->next || SEPARATE_ALLOCATIONS || skip + bytes > (size_t)(a->end - a->next)) {
    if (!add_chunk(a, bytes)) return NULL;
    skip = 0;
  }
  void *memory = a->next + skip;
  a->next += skip + bytes;
  a->bytes += bytes;
  return memory;
}

void *arena_copy(arena *a, const void *data, size_t size) {
  void *copy = arena_alloc(a, size, 1);
  if (copy && size) memcpy(copy, data, size);
  return copy;
}

char *arena_string(arena *a, const char *text, size_t length) {
  char *copy = arena_alloc(a, length + 1, 1);
  if (copy && length) memcpy(copy, text, length);
  return copy;
}

char *arena_printf(arena *a, const char *format, ...) {
  va_list args;
  va_start(args, format);
  int length = vsnprintf(NULL, 0, format, args);
  va_end(args);
  char *text = length < 0 ? NULL : arena_alloc(a, (size_t)length + 1, 1);
  if (!text) return NULL;
  va_start(args, format);
  vsnprintf(text, (size_t)length + 1, format, args);
  va_end(args);
  return text;
}

void arena_free(arena *a) {
  for (struct arena_chunk *chunk = a->chunks, *next; chunk; chunk = next) {
    next = chunk->next;
    block_free(&chunk->memory);
    free(chunk);
  }
  *a = (arena){0};
}
