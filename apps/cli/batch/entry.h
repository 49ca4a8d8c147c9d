// What became of one file, as a line of JSON: its name, and its results or an "error".
#pragma once

#include <limits.h>

#include "json_text.h"

typedef struct {
  char text[PATH_MAX];
} entry_name;

// A name that is not UTF-8 also goes in as hexadecimal, so that it can be told from its like.
json_object *entry_create(const char *name);
// Empty if it has none.
entry_name entry_file(json_object *entry);
// Valid as long as the entry, and with no line ending. NULL if memory runs out.
const char *entry_text(json_object *entry);
