#include "batch/ledger.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "batch/job_record.h"

enum { SYNC_MS = 5000 };

static int by_name(const void *a, const void *b) {
  return strcmp(((const batch_file *)a)->name, ((const batch_file *)b)->name);
}

static batch_file *find_file(const ledger *l, const char *name) {
  return bsearch(&(batch_file){name}, l->files, l->count, sizeof *l->files, by_name);
}

outcome ledger_list(ledger *l, const char *folder) {
  static const char *const suffixes[] = {PHOTO_SUFFIXES, ".npy", NULL};
  *l = (ledger){.lock = PTHREAD_MUTEX_INITIALIZER};
  PASS(file_list_add(&l->paths, folder, suffixes));
  if (!l->paths.count)
    return FAIL("the folder '%s' has no .jpg, .jpeg, .png or .npy file; check the path", folder);
  note_skipped(l->paths.skipped, "the photos and arrays");
  NEED_MEMORY(l->files = calloc(l->paths.count, sizeof *l->files));
  size_t prefix = strlen(folder) + !has_suffix(folder, "/");
  for (; l->count < l->paths.count; l->count++)
    l->files[l->count].name = l->paths.paths[l->count] + prefix;
  qsort(l->files, l->count, sizeof *l->files, by_name);
  return DONE;
}

static bool recall(ledger *l, const char *line, size_t size) {
  if (strspn(line, " \t\r\n") == size) return true;
  json_object *entry = strlen(line) == size ? json_tokener_parse(line) : NULL;
  entry_name name = entry_file(entry);
  json_object_put(entry);
  batch_file *file = find_file(l, name.text);
  if (file && !file->has_result) {
    file->has_result = true;
    l->resumed++;
  }
  return *name.text;
}

static outcome read_results(ledger *l) {
  char *line = NULL;
  size_t capacity = 0, number = 1;
  off_t whole = 0;
  ssize_t size;
  for (; (size = getline(&line, &capacity, l->results)) > 0 && line[size - 1] == '\n'; number++) {
    if (!recall(l, line, (size_t)size)) break;
    whole += size;
  }
  // Lines that end in CR alone must not pass for one that was cut short.
  bool is_damaged = size > 0 && (line[size - 1] == '\n' || strchr(line, '\r'));
  free(line);
  if (is_damaged)
    return FAIL(
        "line %zu of '%s' is not a result; if an editor saved it, save it as UTF-8 with no "
        "byte-order mark. Or delete that line, to have its file scored again",
        number, l->results_path);
  if (!feof(l->results))
    return FAIL("cannot read '%s': %s; check the file", l->results_path, strerror(errno));
  // A kill may have left a last line without its end.
  if (size > 0 && ftruncate(fileno(l->results), whole) != 0)
    return cannot_write(l->results_path, errno);
  return DONE;
}

outcome ledger_resume(ledger *l, const batch_model *model, const char *results_path) {
  l->results_path = results_path;
  PASS(check_output_path(model->args, results_path));
  struct stat info;
  if (!(l->results = fopen(results_path, "a+e"))) return cannot_write(results_path, errno);
  // Some network file systems have no locks, which is no reason to stop.
  if (flock(fileno(l->results), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
    return FAIL("another run is writing '%s'; wait for it, or choose another file with -o",
                results_path);
  if (fstat(fileno(l->results), &info) != 0) return cannot_write(results_path, errno);
  PASS(job_record_settle(model, results_path, info.st_size > 0));
  rewind(l->results);
  PASS(read_results(l));
  l->bar = (progress_bar){.total = l->count, .done = l->resumed};
  l->synced_ms = now_ms();
  return DONE;
}

outcome ledger_sync(ledger *l) {
  l->synced_ms = now_ms();
  return fdatasync(fileno(l->results)) == 0 ? DONE : cannot_write(l->results_path, errno);
}

static outcome append(ledger *l, json_object *entry) {
  const char *text = entry_text(entry);
  NEED_MEMORY(text);
  if (dprintf(fileno(l->results), "%s\n", text) < 0) return cannot_write(l->results_path, errno);
  return now_ms() - l->synced_ms > SYNC_MS ? ledger_sync(l) : DONE;
}

static outcome take(ledger *l, json_object *entry) {
  batch_file *file = find_file(l, entry_file(entry).text);
  if (!file) return FAIL("a worker's answer names no file of the folder; run the command again");
  if (file->has_result || file->failure) return DONE;
  if (field(entry, "error")) {
    file->failure = json_object_get(entry);
    l->failed++;
  } else {
    PASS(append(l, entry));
    file->has_result = true;
    l->scored++;
  }
  progress_bar_advance(&l->bar);
  return DONE;
}

outcome ledger_take(ledger *l, json_object *entry) {
  pthread_mutex_lock(&l->lock);
  outcome result = l->is_broken ? FAILED : take(l, entry);
  l->is_broken = result != DONE;
  pthread_mutex_unlock(&l->lock);
  return result;
}

void ledger_free(ledger *l) {
  if (l->results) fclose(l->results);
  for (size_t i = 0; i < l->count; i++) json_object_put(l->files[i].failure);
  free(l->files);
  file_list_free(&l->paths);
}
