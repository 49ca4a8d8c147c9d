#include "outputs/log_file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "files.h"

phrase write_failure(const char *path, int error) {
  bool full = error == ENOSPC || error == EDQUOT || error == EFBIG;
  phrase text = {0};
  phrase_append(&text, "cannot write '%s': %s; %s", short_path(path, 140).text, strerror(error),
                full              ? "what it has is kept, but free some space for more"
                : error == ENOENT ? "create its folder first"
                                  : "choose another path");
  return text;
}

outcome log_file_open(log_file *file, const char *path) {
  if (!path) return DONE;
  int descriptor = strcmp(path, "-") == 0
                       ? dup(STDOUT_FILENO)
                       : open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
  if (descriptor < 0) return FAIL("%s", write_failure(path, errno).text);
  *file = (log_file){path, descriptor};
  return DONE;
}

int log_file_append(log_file *file, const void *record, size_t size) {
  for (size_t done = 0; file->path && !file->failed && done < size;) {
    ssize_t written = write(file->descriptor, (const char *)record + done, size - done);
    if (written > 0) done += (size_t)written;
    if (written >= 0 || errno == EINTR) continue;
    int error = errno;
    file->failed = true;
    off_t end = lseek(file->descriptor, 0, SEEK_CUR);
    bool cut_back = end >= (off_t)done && ftruncate(file->descriptor, end - (off_t)done) == 0;
    (void)cut_back;  // A pipe cannot take its bytes back.
    return error;
  }
  return 0;
}

void log_file_close(log_file *file) {
  if (file->path) close(file->descriptor);
  file->path = NULL;
}
