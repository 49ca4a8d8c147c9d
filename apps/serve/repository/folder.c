#include "repository/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

file_path path_of(const char *format, ...) {
  file_path path;
  va_list args;
  va_start(args, format);
  if (vsnprintf(path.text, sizeof path.text, format, args) >= (int)sizeof path.text) *path.text = 0;
  va_end(args);
  return path;
}

bool is_folder(const char *path) {
  struct stat info;
  return !stat(path, &info) && S_ISDIR(info.st_mode);
}

bool path_exists(const char *path) {
  struct stat info;
  return !lstat(path, &info);
}

bool lies_in(const char *path, const char *folder) {
  file_path inner, outer;
  if (!realpath(path, inner.text) || !realpath(folder, outer.text)) return false;
  size_t length = strlen(outer.text);
  return !strncmp(inner.text, outer.text, length) && (length == 1 || inner.text[length] == '/');
}

serve_error *name_list_add(name_list *names, const char *name) {
  if (!(names->count & (names->count - 1))) {
    char **larger = (char **)reallocarray((void *)names->items, names->count ? names->count * 2 : 1,
                                          sizeof(char *));
    SERVE_NEED(larger);
    names->items = larger;
  }
  SERVE_NEED(names->items[names->count] = strdup(name));
  names->count++;
  return NULL;
}

static int compare_names(const void *a, const void *b) {
  return strcmp(*(char *const *)a, *(char *const *)b);
}

void name_list_sort(name_list *names) {
  if (!names->count) return;
  qsort((void *)names->items, names->count, sizeof(char *), compare_names);
  size_t kept = 1;
  for (size_t i = 1; i < names->count; i++) {
    if (strcmp(names->items[i], names->items[kept - 1]) != 0)
      names->items[kept++] = names->items[i];
    else
      free(names->items[i]);
  }
  names->count = kept;
}

void name_list_free(name_list *names) {
  for (size_t i = 0; i < names->count; i++) free(names->items[i]);
  free((void *)names->items);
  *names = (name_list){0};
}

static serve_error *unreadable(const char *path) {
  return error_invalid("cannot read '%s': %s; check the %s", path, strerror(errno),
                       errno == EACCES ? "permissions" : "path");
}

serve_error *list_folder(const char *path, bool folders, name_list *names) {
  DIR *folder = opendir(path);
  if (!folder) return unreadable(path);
  serve_error *error = NULL;
  for (const struct dirent *item; !error && (item = readdir(folder));)
    if (*item->d_name != '.' && is_folder(path_of("%s/%s", path, item->d_name).text) == folders)
      error = name_list_add(names, item->d_name);
  closedir(folder);
  return error;
}

static serve_error *read_open_file(int fd, const char *path, size_t max_bytes, buffer *contents) {
  struct stat info;
  if (fstat(fd, &info)) return unreadable(path);
  if (!S_ISREG(info.st_mode)) return error_invalid("'%s' is not a regular file", path);
  char chunk[16384];
  for (ssize_t got; (got = read(fd, chunk, sizeof chunk));) {
    if (got < 0 && errno != EINTR) return unreadable(path);
    if (got > 0) buffer_append(contents, chunk, (size_t)got);
    SERVE_NEED(!contents->failed);
    if (contents->size > max_bytes || (uint64_t)info.st_size > max_bytes)
      return error_invalid("'%s' is over the limit of %zu MiB", path, max_bytes >> 20);
  }
  return NULL;
}

serve_error *read_whole_file(const char *path, size_t max_bytes, buffer *contents) {
  // Opening a pipe would otherwise wait for a writer.
  int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (fd < 0) return unreadable(path);
  serve_error *error = read_open_file(fd, path, max_bytes, contents);
  close(fd);
  return error;
}

serve_error *decode_text(const char *path, buffer *text) {
  char *decoded = NULL;
  SERVE_TRY(error_from_status(ingot_text_decode(text->data, text->size, &decoded)), "'%s'", path);
  text->size = 0;
  buffer_append(text, decoded, strlen(decoded));
  ingot_string_free(decoded);
  SERVE_NEED(!text->failed);
  return NULL;
}

serve_error *read_text_file(const char *path, size_t max_bytes, buffer *text) {
  SERVE_PASS(read_whole_file(path, max_bytes, text));
  return decode_text(path, text);
}

static uint64_t mix(uint64_t hash, int64_t fact) {
  hash = (hash ^ (uint64_t)fact) * 0x9e3779b97f4a7c15;
  return hash ^ hash >> 32;
}

// A file's times move in ticks, so a second write in the same tick would not show. Waits it out.
static bool stat_settled(const char *path, struct stat *info) {
  enum { TICK_NS = 10000000 };
  struct timespec now;
  if (stat(path, info)) return false;
  clock_gettime(CLOCK_REALTIME_COARSE, &now);
  if (now.tv_sec != info->st_ctim.tv_sec || now.tv_nsec > info->st_ctim.tv_nsec) return true;
  nanosleep(&(struct timespec){.tv_nsec = TICK_NS}, NULL);
  return !stat(path, info);
}

uint64_t fingerprint(const char *path, int depth) {
  uint64_t hash = 0;
  for (const char *at = path; *at; at++) hash = mix(hash, *at);
  struct stat info;
  if (!stat_settled(path, &info)) return hash | 1;
  // The time of the last change cannot be set, as that of the last write can by `cp -p`.
  if (!S_ISDIR(info.st_mode)) {
    hash = mix(mix(hash, (int64_t)info.st_ino), info.st_size);
    return mix(mix(hash, info.st_ctim.tv_sec), info.st_ctim.tv_nsec) | 1;
  }
  DIR *folder = depth ? opendir(path) : NULL;
  if (!folder) return hash | 1;
  for (const struct dirent *item; (item = readdir(folder));)
    if (*item->d_name != '.')
      hash += fingerprint(path_of("%s/%s", path, item->d_name).text, depth - 1) * 2;
  closedir(folder);
  return hash | 1;
}
