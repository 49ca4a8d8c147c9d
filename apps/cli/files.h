// Reading whole files, and writing them so that a failure loses nothing.
#pragma once

#include <stdio.h>

#include "arguments.h"

typedef struct {
  uint8_t *data;  // From malloc(), with a zero byte after the end.
  size_t size;
} file_bytes;

// Pipes are read too. On failure there is nothing to free.
outcome read_file(const char *path, size_t max_size, file_bytes *bytes);
bool bytes_match(file_bytes bytes, size_t offset, const char *text);
// False for anything but a plain file, as looking into a pipe would use up its first bytes.
bool file_starts_with(const char *path, const char *text);
bool has_suffix(const char *path, const char *suffix);
// For a message with little room: the path, or "..." and its end, in at most so many bytes.
phrase short_path(const char *path, size_t most);

// Says why, given the error number, and what to do.
outcome cannot_write(const char *path, int error);
// Refuses a path that cannot be written, or that is a file which the command line reads.
outcome check_output_path(const arguments *args, const char *path);
// With any missing parents.
outcome make_directory(const char *path);

// Returns false, with errno set, if a write failed.
typedef bool file_writer(FILE *file, const void *content);
// Writes to a temporary name, and renames that once all of it is on the disk.
outcome write_file(const char *path, file_writer *write_content, const void *content);
