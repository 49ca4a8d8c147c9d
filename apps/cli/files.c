#include "files.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

static outcome read_stream(FILE *file, const char *path, size_t max_size, file_bytes *bytes) {
  struct stat info;
  size_t expected =
      fstat(fileno(file), &info) == 0 && S_ISREG(info.st_mode) ? (size_t)info.st_size : 0;
  for (size_t capacity = expected + 4096; expected <= max_size && bytes->size <= max_size;
       capacity *= 2) {
    uint8_t *grown = realloc(bytes->data, capacity + 1);
    NEED_MEMORY(grown);
    bytes->data = grown;
    bytes->size += fread(grown + bytes->size, 1, capacity - bytes->size, file);
    grown[bytes->size] = 0;
    if (ferror(file))
      return FAIL("cannot read '%s': %s; %s", path, strerror(errno),
                  errno == EISDIR ? "name the files in it" : "check the file");
    if (feof(file)) return DONE;
  }
  return FAIL("cannot read '%s': it is over %s; check that it is the right file", path,
              bytes_phrase((double)max_size).text);
}

outcome read_file(const char *path, size_t max_size, file_bytes *bytes) {
  *bytes = (file_bytes){0};
  FILE *file = fopen(path, "rbe");
  if (!file) return FAIL("cannot read '%s': %s; check the path", path, strerror(errno));
  outcome result = read_stream(file, path, max_size, bytes);
  fclose(file);
  if (result == DONE && bytes->size == 0)
    result = FAIL("'%s' is empty; copy or save it again", path);
  else if (result == DONE && bytes_match(*bytes, 0, "version https://git-lfs"))
    result = FAIL("'%s' is a Git LFS pointer, not the file itself; run 'git lfs pull'", path);
  if (result != DONE) {
    free(bytes->data);
    *bytes = (file_bytes){0};
  }
  return result;
}

bool bytes_match(file_bytes bytes, size_t offset, const char *text) {
  size_t length = strlen(text);
  return bytes.size >= offset + length && memcmp(bytes.data + offset, text, length) == 0;
}

bool file_starts_with(const char *path, const char *text) {
  struct stat info;
  FILE *file = stat(path, &info) == 0 && S_ISREG(info.st_mode) ? fopen(path, "rbe") : NULL;
  if (!file) return false;
  while (*text && fgetc(file) == (unsigned char)*text) text++;
  fclose(file);
  return !*text;
}

phrase short_path(const char *path, size_t most) {
  size_t length = strlen(path);
  const char *start = length > most ? path + length - most + strlen("...") : path;
  while (start > path && (*start & 0xc0) == 0x80) start++;
  phrase shown = {0};
  phrase_append(&shown, "%s%s", start > path ? "..." : "", start);
  return shown;
}

bool has_suffix(const char *path, const char *suffix) {
  size_t length = strlen(path), suffix_length = strlen(suffix);
  return length >= suffix_length && strcasecmp(path + length - suffix_length, suffix) == 0;
}

outcome cannot_write(const char *path, int error) {
  const char *fix = "choose another path";
  if (error == ENOSPC || error == EDQUOT) fix = "free some space, or choose another disk";
  if (error == EFBIG) fix = "raise the limit on file size (ulimit -f), or choose another disk";
  if (error == ENOENT) fix = "create its folder first";
  return FAIL("cannot write '%s': %s; %s", path, strerror(error), fix);
}

// `word` is a path or NAME=PATH.
static bool names_file(const char *word, const struct stat *file) {
  for (const char *path = word; path; path = strchr(path, '=')) {
    path += *path == '=';
    struct stat info;
    if (stat(path, &info) == 0 && info.st_dev == file->st_dev && info.st_ino == file->st_ino)
      return true;
  }
  return false;
}

static bool command_reads(const arguments *args, const struct stat *file) {
  for (size_t i = 0; i < args->operand_count; i++)
    if (names_file(args->operands[i], file)) return true;
  static const char *const read[] = {
      "input", "labels", "keep", "calibrate", "calibration-cache", "samples", "expected", "plugin"};
  for (const given_flag *f = args->flags; f < args->flags + args->flag_count; f++)
    for (size_t i = 0; i < COUNT_OF(read); i++)
      if (strcmp(f->flag->name, read[i]) == 0 && names_file(f->value, file)) return true;
  return false;
}

outcome check_output_path(const arguments *args, const char *path) {
  struct stat info;
  if (stat(path, &info) == 0) {
    if (command_reads(args, &info))
      return FAIL("will not write '%s', as it is an input of this command; choose another path",
                  path);
    // A rename would replace a device or a pipe with a plain file.
    if (!S_ISREG(info.st_mode))
      return FAIL("cannot write '%s': it is %s; give the path of a plain file", path,
                  S_ISDIR(info.st_mode) ? "a folder" : "a device or a pipe");
  } else if (errno != ENOENT) {
    return cannot_write(path, errno);
  }
  if (has_suffix(path, "/")) return FAIL("cannot write '%s': it lacks a file name; add one", path);
  char copy[PATH_MAX];
  snprintf(copy, sizeof copy, "%s", path);
  return access(dirname(copy), W_OK) == 0 ? DONE : cannot_write(path, errno);
}

outcome make_directory(const char *path) {
  char part[PATH_MAX];
  if (strlen(path) >= sizeof part) return cannot_write(path, ENAMETOOLONG);
  for (size_t end = 1; end <= strlen(path); end++) {
    if (path[end] && path[end] != '/') continue;
    snprintf(part, sizeof part, "%.*s", (int)end, path);
    struct stat info;
    int error = mkdir(part, 0777) == 0 ? 0 : errno;
    if (error && !(stat(part, &info) == 0 && S_ISDIR(info.st_mode)))
      return FAIL("cannot create the folder '%s': %s; choose another path", part, strerror(error));
  }
  return DONE;
}

static mode_t creation_mask;

// The mask can be read only by changing it, so threads that did so at once could leave it changed.
static void read_creation_mask(void) { umask(creation_mask = umask(0)); }

// Returns 0 or an error number, and closes the descriptor.
static int fill(int descriptor, file_writer *write_content, const void *content) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, read_creation_mask);
  fchmod(descriptor, 0666 & ~creation_mask);  // mkstemp() makes private files.
  FILE *file = fdopen(descriptor, "wb");
  if (!file) {
    close(descriptor);
    return ENOMEM;
  }
  errno = 0;
  bool written = write_content(file, content) && fflush(file) == 0 && fsync(descriptor) == 0;
  int error = written ? 0 : errno ? errno : EIO;
  return fclose(file) != 0 && !error ? errno : error;
}

outcome write_file(const char *path, file_writer *write_content, const void *content) {
  char resolved[PATH_MAX], temporary[PATH_MAX + 16];
  const char *target = realpath(path, resolved) ? resolved : path;  // Writes through a link.
  const char *slash = strrchr(target, '/');
  snprintf(temporary, sizeof temporary, "%.*s.ingot-XXXXXX", slash ? (int)(slash + 1 - target) : 0,
           target);
  int descriptor = mkstemp(temporary);
  if (descriptor < 0) return cannot_write(path, errno);
  int error = fill(descriptor, write_content, content);
  if (!error && rename(temporary, target) != 0) error = errno;
  if (!error) return DONE;
  unlink(temporary);
  return cannot_write(path, error);
}
