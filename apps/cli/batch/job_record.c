#include "batch/job_record.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "text_file.h"

// Flags that say where and how fast the work is done, which a resumed run may change.
static const char *const free_flags[] = {"output", "ray",     "workers",     "json",
                                         "device", "threads", "no-fallback", "memory-limit"};
static const char *const file_flags[] = {"labels", "keep", "plugin"};

static bool is_among(const char *name, const char *const *names, size_t count) {
  while (count && strcmp(names[count - 1], name) != 0) count--;
  return count;
}

// FNV-1a of a plain file's bytes; empty for anything else.
static phrase fingerprint(const char *path) {
  phrase p = {0};
  struct stat info;
  FILE *file = stat(path, &info) == 0 && S_ISREG(info.st_mode) ? fopen(path, "rbe") : NULL;
  if (!file) return p;
  uint64_t hash = 0xcbf29ce484222325;
  uint8_t block[1 << 16];
  for (size_t size; (size = fread(block, 1, sizeof block, file));)
    for (size_t i = 0; i < size; i++) hash = (hash ^ block[i]) * 0x100000001b3;
  fclose(file);
  phrase_append(&p, "%016" PRIx64, hash);
  return p;
}

static void add_flag(json_object *record, const given_flag *given) {
  phrase key = {0}, contents = {0};
  phrase_append(&key, "--%s", given->flag->name);
  if (is_among(given->flag->name, file_flags, COUNT_OF(file_flags)))
    contents = fingerprint(given->value);
  if (!field(record, key.text)) put(record, key.text, json_object_new_array());
  json_object *values = field(record, key.text);
  if (values)
    json_object_array_add(values, text_json(*contents.text ? contents.text : given->value));
}

static json_object *describe_job(const batch_model *model) {
  const arguments *args = model->args;
  json_object *record = json_object_new_object();
  // Exporters keep large weights in MODEL.data, and training changes only those.
  char weights[PATH_MAX + 8];
  snprintf(weights, sizeof weights, "%s.data", args->operands[0]);
  phrase contents = fingerprint(args->operands[0]);
  phrase_append(&contents, "%s", fingerprint(weights).text);
  put_text(record, "model", contents.text);
  put_text(record, "folder", model->folder);
  if (*model->output_folder) put_text(record, "--output-dir", model->output_folder);
  for (const given_flag *f = args->flags; record && f < args->flags + args->flag_count; f++)
    if (!is_among(f->flag->name, free_flags, COUNT_OF(free_flags)) &&
        strcmp(f->flag->name, "output-dir") != 0)
      add_flag(record, f);
  return record;
}

static const char *first_change(json_object *record, json_object *other) {
  json_object_object_foreach(record, key, value) {
    if (!json_object_equal(value, field(other, key))) return key;
  }
  return NULL;
}

static outcome compare(json_object *record, const char *path, const char *results_path) {
  char *text = NULL;
  if (access(path, F_OK) == 0) PASS(read_text(path, &text));
  json_object *former = text ? json_tokener_parse(text) : NULL;
  free(text);
  outcome result = DONE;
  if (!json_object_is_type(former, json_type_object)) {
    result = FAIL(
        "will not add to '%s', as '%s', which says what it was made with, is missing or damaged; "
        "choose another file with -o",
        results_path, path);
  } else {
    const char *change = first_change(record, former);
    if (!change) change = first_change(former, record);
    if (change)
      result = FAIL(
          "'%s' was begun with another %s; to resume, run the same command. To start anew, "
          "delete that file, or choose another with -o",
          results_path, printable(change).text);
  }
  json_object_put(former);
  return result;
}

static bool write_record(FILE *file, const void *text) {
  return fprintf(file, "%s\n", (const char *)text) > 0;
}

static outcome settle(json_object *record, const arguments *args, const char *results_path,
                      bool has_results) {
  char path[PATH_MAX + 8];
  snprintf(path, sizeof path, "%s.job", results_path);
  const char *text = entry_text(record);
  NEED_MEMORY(text);
  if (has_results) return compare(record, path, results_path);
  PASS(check_output_path(args, path));
  return write_file(path, write_record, text);
}

outcome job_record_settle(const batch_model *model, const char *results_path, bool has_results) {
  json_object *record = describe_job(model);
  outcome result = settle(record, model->args, results_path, has_results);
  json_object_put(record);
  return result;
}
