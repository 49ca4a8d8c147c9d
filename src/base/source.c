#include "base/source.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/buffer.h"

static source *add_source(source **list) {
  source *s = malloc(sizeof *s);
  if (!s) return NULL;
  *s = (source){.next = *list, .fd = -1};
  return *list = s;
}

static ingot_status read_stream(source *s) {
  static const size_t largest_stream = (size_t)4 << 30;
  buffer contents = {0};
  char chunk[16384];
  ssize_t got;
  do {
    got = read(s->fd, chunk, sizeof chunk);
    if (got >= 0) buffer_append(&contents, chunk, (size_t)got);
  } while ((got > 0 || (got < 0 && errno == EINTR)) && !contents.failed &&
           contents.size <= largest_stream);
  s->memory = contents.data;
  s->size = contents.size;
  if (got < 0) return fail(INGOT_IO_ERROR, "cannot read it: %s", strerror(errno));
  NEED_MEMORY(!contents.failed);
  if (got > 0) return fail(INGOT_UNSUPPORTED, "the stream is over 4 GiB; save it as a file");
  close(s->fd);
  s->fd = -1;
  return INGOT_OK;
}

ingot_status source_open(source **list, const char *path, bool may_be_pipe) {
  source *s = add_source(list);
  NEED_MEMORY(s && (s->path = strdup(path)));
  // Opening a pipe would otherwise wait for a writer.
  s->fd = open(path, O_RDONLY | O_CLOEXEC | (may_be_pipe ? 0 : O_NONBLOCK));
  struct stat info;
  if (s->fd < 0 && errno == EMFILE)
    return fail(INGOT_IO_ERROR, "cannot open it, as too many files are open; raise `ulimit -n`");
  if (s->fd < 0 || fstat(s->fd, &info))
    return fail(INGOT_IO_ERROR, "cannot open it: %s; check the %s", strerror(errno),
                errno == EACCES ? "permissions" : "path");
  if (S_ISDIR(info.st_mode)) return fail(INGOT_IO_ERROR, "it is a folder; name a file in it");
  if (may_be_pipe && S_ISFIFO(info.st_mode)) return read_stream(s);
  if (!S_ISREG(info.st_mode)) return fail(INGOT_IO_ERROR, "it is not a file; check the path");
  s->size = (uint64_t)info.st_size;
  s->modified = info.st_mtim;
  return INGOT_OK;
}

ingot_status source_copy(source **list, const void *data, size_t size) {
  source *s = add_source(list);
  NEED_MEMORY(s && (s->memory = malloc(size ? size : 1)));
  if (size) memcpy(s->memory, data, size);
  s->size = size;
  return INGOT_OK;
}

void source_close_all(source *list) {
  for (source *s = list, *next; s; s = next) {
    next = s->next;
    if (s->fd >= 0) close(s->fd);
    free(s->memory);
    free(s->path);
    free(s);
  }
}

static bool is_unchanged(const source *s) {
  struct stat info;
  return !fstat(s->fd, &info) && (uint64_t)info.st_size == s->size &&
         info.st_mtim.tv_sec == s->modified.tv_sec && info.st_mtim.tv_nsec == s->modified.tv_nsec;
}

ingot_status source_read(const source *s, uint64_t offset, size_t size, void *to) {
  if (offset > s->size || size > s->size - offset)
    return fail(INGOT_INVALID_MODEL, "the file is cut short; copy or download it again");
  if (s->fd < 0) {
    if (size) memcpy(to, s->memory + offset, size);
    return INGOT_OK;
  }
  size_t done = 0;
  while (done < size) {
    ssize_t got = pread(s->fd, (char *)to + done, size - done, (off_t)(offset + done));
    if (got == 0) break;
    if (got > 0)
      done += (size_t)got;
    else if (errno != EINTR)
      return fail(INGOT_IO_ERROR, "cannot read '%s': %s", s->path, strerror(errno));
  }
  if (done < size || !is_unchanged(s))
    return fail(INGOT_IO_ERROR, "'%s' was rewritten after it was opened; load it again", s->path);
  return INGOT_OK;
}

ingot_status source_map(const source *s, bool copy, const uint8_t **bytes) {
  if (s->fd < 0 || !s->size) {
    *bytes = (const uint8_t *)(s->memory ? s->memory : "");
    return INGOT_OK;
  }
  void *mapping =
      copy ? mmap(NULL, s->size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
           : mmap(NULL, s->size, PROT_READ, MAP_PRIVATE, s->fd, 0);
  if (mapping == MAP_FAILED) return fail(INGOT_IO_ERROR, "cannot map it: %s", strerror(errno));
  *bytes = mapping;
  ingot_status status = copy ? source_read(s, 0, s->size, mapping) : INGOT_OK;
  if (status) munmap(mapping, s->size);
  return status;
}

void source_unmap(const source *s, const uint8_t *bytes) {
  if (s->fd >= 0 && s->size) munmap((void *)bytes, s->size);
}
