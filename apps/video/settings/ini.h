// INI files, as GLib reads them: whole-line comments, lines of any length, and the last value wins.
// Keys and kinds of group are turned to lower case.
#pragma once

#include "settings/values.h"

typedef struct {
  const char *key, *value;
  int line;
  bool used;
} ini_entry;

typedef struct {
  const char *path, *name;
  int line;
  LIST(ini_entry) entries;
} ini_group;

typedef LIST(ini_group) ini_file;

// Its text lasts. Free the file whatever the outcome.
outcome ini_read(const char *path, ini_file *file);
void ini_free(ini_file *file);
// NULL if there is none.
ini_group *ini_group_named(const ini_file *file, const char *name);
// The number that follows `prefix` in a group's name; -1 if the name is not of that form.
int ini_group_number(const ini_group *group, const char *prefix);

// Marks the entry as used. NULL if it, or the group, is absent.
const char *ini_text(ini_group *group, const char *key);
// Reads the table's keys that the group has, which may be NULL.
outcome ini_fill(ini_group *group, const key_spec *table, void *owner);
// Leaves `number` alone if the key is absent.
outcome ini_whole(ini_group *group, const char *key, double low, double high, int64_t *number);
// Whether the group has enable=1. One that has not counts as used.
bool ini_is_enabled(ini_group *group);
// Names the keys that nothing has used.
void ini_warn_of_unused(const ini_file *file);

// Runs `call`, and puts the file and the line before its complaint.
#define AT_LINE(group, line, call) (hold_complaints(true), ini_locate((group)->path, line, call))
outcome ini_locate(const char *path, int line, outcome result);
