// A model's own notes, as texts under keys.
#pragma once

#include "base/map.h"

// Start with {.texts = {arena}}.
typedef struct {
  const char **keys;  // In the order in which they came.
  size_t count, capacity;
  map texts;
} metadata;

// NULL if there is none.
const char *metadata_get(const metadata *m, const char *key);
// Copies both.
ingot_status metadata_set(metadata *m, const char *key, const char *text);
