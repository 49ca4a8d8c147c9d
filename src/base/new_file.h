// A file that appears under its name only once it is whole.
#pragma once

#include "base/buffer.h"

typedef struct {
  const char *path;
  buffer temporary_path;
  int fd;
} new_file;

// Always follow with new_file_finish().
ingot_status new_file_begin(new_file *f, const char *path);
ingot_status new_file_write(new_file *f, uint64_t offset, const void *data, size_t size);
// Given success, flushes the file and renames it; otherwise removes it. Returns the first failure.
ingot_status new_file_finish(new_file *f, ingot_status so_far);
