#include "base/new_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static ingot_status write_failure(int error) {
  const char *fix = "choose another place";
  if (error == ENOSPC || error == EDQUOT) fix = "free some disk space, or choose another place";
  if (error == EFBIG) fix = "raise the limit on file size, or choose another place";
  if (error == ENOENT) fix = "create its folder first";
  return fail(INGOT_IO_ERROR, "%s; %s", strerror(error), fix);
}

ingot_status new_file_begin(new_file *f, const char *path) {
  static atomic_uint serial;
  *f = (new_file){.path = path, .fd = -1};
  struct stat existing;
  // Renaming would replace a device such as /dev/null, not write to it.
  if (!stat(path, &existing) && !S_ISREG(existing.st_mode))
    return fail(INGOT_IO_ERROR, "it is a %s; name a file",
                S_ISDIR(existing.st_mode) ? "folder" : "device or a pipe");
  const char *slash = strrchr(path, '/');
  do {
    buffer_free(&f->temporary_path);
    buffer_printf(&f->temporary_path, "%.*s.ingot-%d-%u.part", slash ? (int)(slash + 1 - path) : 0,
                  path, (int)getpid(), atomic_fetch_add(&serial, 1));
    NEED_MEMORY(!f->temporary_path.failed);
    f->fd = open(f->temporary_path.data, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  } while (f->fd < 0 && errno == EEXIST);
  return f->fd < 0 ? write_failure(errno) : INGOT_OK;
}

ingot_status new_file_write(new_file *f, uint64_t offset, const void *data, size_t size) {
  for (size_t done = 0; done < size;) {
    ssize_t wrote = pwrite(f->fd, (const char *)data + done, size - done, (off_t)(offset + done));
    if (wrote >= 0)
      done += (size_t)wrote;
    else if (errno != EINTR)
      return write_failure(errno);
  }
  return INGOT_OK;
}

ingot_status new_file_finish(new_file *f, ingot_status so_far) {
  ingot_status status = so_far;
  if (f->fd >= 0) {
    if (!status && fsync(f->fd) && errno != EINVAL) status = write_failure(errno);
    if (close(f->fd) && !status) status = write_failure(errno);
    if (!status && rename(f->temporary_path.data, f->path)) status = write_failure(errno);
    if (status) unlink(f->temporary_path.data);
  }
  buffer_free(&f->temporary_path);
  return status;
}
