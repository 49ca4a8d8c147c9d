// Many allocations that are released together.
#pragma once

#include <stddef.h>

#include "base/status.h"

#define CACHE_LINE 64

// A zeroed struct is an empty arena. It is not thread-safe.
typedef struct arena {
  struct arena_chunk *chunks;
  char *next, *end;
  size_t bytes;  // Handed out so far.
} arena;

// Zeroed memory, aligned to a cache line if it is as large as one. NULL on overflow or exhaustion.
void *arena_alloc(arena *a, size_t count, size_t size);
#define ARENA_NEW(a, type, count) ((type *)arena_alloc(a, (size_t)(count), sizeof(type)))
void *arena_copy(arena *a, const void *data, size_t size);
// A NUL-terminated copy of `length` bytes.
char *arena_string(arena *a, const char *text, size_t length);
PRINTF_LIKE(2) char *arena_printf(arena *a, const char *format, ...);
void arena_free(arena *a);

// Zeroed memory aligned to a cache line. Large blocks come straight from the system, so that they
// cost nothing until touched, can use huge pages, and are really given back.
typedef struct {
  void *data;
  size_t size;
} block;

// Makes the block at least `size` bytes; growing loses the contents.
ingot_status block_reserve(block *b, size_t size);
void block_free(block *b);
