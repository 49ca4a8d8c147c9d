// Files and folders of a repository.
#pragma once

#include <limits.h>

#include "base/buffer.h"
#include "base/error.h"

// A path that is too long is empty, and so names nothing.
typedef struct {
  char text[PATH_MAX];
} file_path;

PRINTF_LIKE(1) file_path path_of(const char *format, ...);
bool is_folder(const char *path);
bool path_exists(const char *path);
// Whether the path, with its links followed, lies in the folder.
bool lies_in(const char *path, const char *folder);

// A zeroed struct is empty.
typedef struct {
  char **items;
  size_t count;
} name_list;

serve_error *name_list_add(name_list *names, const char *name);
// Sorts them, and drops repeats.
void name_list_sort(name_list *names);
void name_list_free(name_list *names);
// Adds the names of a folder's folders, or of its other files. Hidden ones are left out.
serve_error *list_folder(const char *path, bool folders, name_list *names);

// Appends a regular file's contents.
serve_error *read_whole_file(const char *path, size_t max_bytes, buffer *contents);
// Replaces a file's contents by what ingot_text_decode() makes of them.
serve_error *decode_text(const char *path, buffer *text);
// Does both.
serve_error *read_text_file(const char *path, size_t max_bytes, buffer *text);

// Changes when the file does, or a file in the folder to this depth. It is never 0.
uint64_t fingerprint(const char *path, int depth);
