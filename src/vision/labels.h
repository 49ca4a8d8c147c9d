// Class names, as people and exporters write them.
#pragma once

#include "ingot.h"

typedef struct {
  char **names;  // Point into `storage`.
  size_t count;
  char *storage;
} label_list;

// Takes one name a line, one line split by ';', or a JSON or Python list or dictionary. After a
// failure there is nothing to free.
ingot_status labels_parse(const char *text, label_list *labels);
void labels_free(label_list *labels);
// Whether the text opens as a list or dictionary does.
bool labels_are_literal(const char *text);

// Reads a file in any common encoding as UTF-8, which the caller frees.
ingot_status label_file_read(const char *path, char **text);
