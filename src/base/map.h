// A hash table from byte strings to pointers, living in an arena.
#pragma once

#include "base/arena.h"

// Start with (map){.arena = ...}.
typedef struct {
  arena *arena;
  struct map_entry *entries;
  size_t count, capacity;
} map;

// NULL if the key is absent.
void *map_get(const map *m, const void *key, size_t key_size);
// Adds or replaces. The key is not copied, and must outlive the map.
ingot_status map_put(map *m, const void *key, size_t key_size, void *item);
