// Reads values into a struct's fields, as a table says.
#pragma once

#include <stddef.h>

#include "settings/settings.h"

typedef enum {
  AS_TEXT,
  AS_PATH,
  AS_CHOICE,
  AS_SWITCH,
  AS_WHOLE,
  AS_REAL,
  AS_SIZE,
  AS_NUMBERS,
  AS_WORDS,
} value_kind;

typedef struct {
  const char *key;  // NULL ends a table.
  value_kind kind;
  size_t offset;
  double low, high;
  const char *choices;  // "a, b, c"
} key_spec;

// NULL if the table lacks it.
const key_spec *find_key(const key_spec *table, const char *key);
outcome read_value(const key_spec *spec, const char *value, const char *beside, void *owner);
// Whether it is 0, false, no or off, in any letter case.
bool means_off(const char *value);
// "a, b, c"
const char *key_names(const key_spec *table);
