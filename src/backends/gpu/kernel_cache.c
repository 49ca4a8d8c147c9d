// An entry is a file: a header, the whole key, and the binary. Its name is the key's checksum, and
// its time of modification is that of its last use. Entries appear by renaming and are never
// changed, so processes need no lock.
#include "backends/gpu/kernel_cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/checksum.h"
#include "base/log.h"
#include "base/new_file.h"

#define ENTRY_SUFFIX ".kernel"
#define ENTRY_PATTERN "????????????????" ENTRY_SUFFIX
enum { DEFAULT_LIMIT = 256 << 20, LARGEST_ENTRY = 256 << 20, ABANDONED_SECONDS = 3600 };

typedef struct {
  char magic[8];
  uint64_t key_bytes, binary_bytes, binary_checksum;
} entry_header;

static entry_header header_for(const buffer *key, const void *binary, size_t bytes) {
  return (entry_header){"INGOTK1", key->size, bytes, checksum(binary, bytes)};
}

static const char *setting(const char *name) {
  const char *text = secure_getenv(name);
  return text && *text ? text : NULL;
}

static uint64_t size_limit(void) {
  const char *text = setting("INGOT_CACHE_BYTES");
  if (!text) return DEFAULT_LIMIT;
  if (!text[strspn(text, "0123456789")]) return strtoull(text, NULL, 10);
  log_message(INGOT_LOG_WARNING, "INGOT_CACHE_BYTES is '%s'; give a whole number of bytes", text);
  return DEFAULT_LIMIT;
}

// False if there is to be no cache.
static bool entry_path(const buffer *key, buffer *path) {
  const char *own = setting("INGOT_CACHE_DIR"), *shared = setting("XDG_CACHE_HOME"),
             *home = setting("HOME");
  if (own)
    buffer_printf(path, "%s", own);
  else if (shared && *shared == '/')  // The XDG specification has a relative path ignored.
    buffer_printf(path, "%s/ingot", shared);
  else if (home)
    buffer_printf(path, "%s/.cache/ingot", home);
  else
    return false;
  buffer_printf(path, "/kernels/%016" PRIx64 ENTRY_SUFFIX, checksum(key->data, key->size));
  return !path->failed;
}

static bool is_sound(const char *entry, size_t size, const buffer *key) {
  size_t start = sizeof(entry_header) + key->size;
  if (size <= start) return false;
  entry_header expected = header_for(key, entry + start, size - start);
  return !memcmp(entry, &expected, sizeof expected) &&
         !memcmp(entry + sizeof expected, key->data, key->size);
}

static bool read_entry(int fd, const buffer *key, buffer *binary) {
  struct stat file;
  if (fstat(fd, &file) || !S_ISREG(file.st_mode) || file.st_size > LARGEST_ENTRY) return false;
  // An entry is code that will run, so another user's is not trusted.
  if (file.st_uid != geteuid() && file.st_uid != 0) return false;
  size_t size = (size_t)file.st_size, start = sizeof(entry_header) + key->size;
  char *entry = malloc(size + 1);
  bool is_usable = entry && read(fd, entry, size) == file.st_size && is_sound(entry, size, key);
  if (is_usable) buffer_append(binary, entry + start, size - start);
  free(entry);
  return is_usable && !binary->failed;
}

bool kernel_cache_find(const buffer *key, buffer *binary) {
  buffer path = {0};
  bool found = false;
  int fd = size_limit() && entry_path(key, &path)
               ? open(path.data, O_RDONLY | O_CLOEXEC | O_NONBLOCK)
               : -1;
  if (fd >= 0) {
    found = read_entry(fd, key, binary);
    if (found)
      futimens(fd, NULL);
    else
      log_message(INGOT_LOG_INFO, "'%s' is damaged or not yours; compiling anew", path.data);
    close(fd);
  }
  buffer_free(&path);
  return found;
}

typedef struct {
  char name[sizeof ENTRY_PATTERN];
  struct timespec used;
  uint64_t bytes;
} listed_entry;

static int newest_first(const void *left, const void *right) {
  struct timespec a = ((const listed_entry *)left)->used, b = ((const listed_entry *)right)->used;
  if (a.tv_sec != b.tv_sec) return a.tv_sec > b.tv_sec ? -1 : 1;
  return (a.tv_nsec < b.tv_nsec) - (a.tv_nsec > b.tv_nsec);
}

// It also removes what writers left when they were killed.
static void list_entries(DIR *folder, buffer *entries) {
  for (const struct dirent *item; (item = readdir(folder));) {
    struct stat file;
    if (fstatat(dirfd(folder), item->d_name, &file, AT_SYMLINK_NOFOLLOW)) continue;
    if (!fnmatch(".ingot-*.part", item->d_name, 0) &&
        file.st_mtime < time(NULL) - ABANDONED_SECONDS)
      unlinkat(dirfd(folder), item->d_name, 0);
    listed_entry entry = {.used = file.st_mtim, .bytes = (uint64_t)file.st_size};
    if (strlen(item->d_name) != sizeof entry.name - 1 || fnmatch(ENTRY_PATTERN, item->d_name, 0))
      continue;
    memcpy(entry.name, item->d_name, sizeof entry.name);
    buffer_append(entries, &entry, sizeof entry);
  }
}

static void trim(const char *path, uint64_t limit) {
  DIR *folder = opendir(path);
  if (!folder) return;
  buffer listing = {0};
  list_entries(folder, &listing);
  listed_entry *entries = (listed_entry *)listing.data;
  size_t count = listing.size / sizeof *entries;
  if (count) qsort(entries, count, sizeof *entries, newest_first);
  uint64_t total = 0;
  for (size_t i = 0; i < count; i++) {
    total += entries[i].bytes;
    if (total > limit) unlinkat(dirfd(folder), entries[i].name, 0);
  }
  buffer_free(&listing);
  closedir(folder);
}

// A failure shows when the file is written.
static void make_folders_above(char *path) {
  for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
    *slash = '\0';
    mkdir(path, 0700);
    *slash = '/';
  }
}

static ingot_status write_entry(char *path, const buffer *key, const buffer *binary) {
  entry_header header = header_for(key, binary->data, binary->size);
  make_folders_above(path);
  new_file f;
  ingot_status status = new_file_begin(&f, path);
  if (!status) status = new_file_write(&f, 0, &header, sizeof header);
  if (!status) status = new_file_write(&f, sizeof header, key->data, key->size);
  if (!status) status = new_file_write(&f, sizeof header + key->size, binary->data, binary->size);
  return new_file_finish(&f, status);
}

void kernel_cache_store(const buffer *key, const buffer *binary) {
  uint64_t limit = size_limit();
  buffer path = {0};
  if (sizeof(entry_header) + key->size + binary->size <= limit && entry_path(key, &path)) {
    ingot_status status = write_entry(path.data, key, binary);
    *strrchr(path.data, '/') = '\0';
    if (status)
      log_message(INGOT_LOG_INFO, "not keeping a kernel in '%s' (INGOT_CACHE_DIR moves it): %s",
                  path.data, ingot_status_message(status));
    else
      trim(path.data, limit);
    ingot_status_free(status);
  }
  buffer_free(&path);
}
