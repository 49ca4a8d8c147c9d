// Keeps outputs from overwriting inputs, or each other.
#include <limits.h>
#include <sys/stat.h>

#include "files.h"
#include "settings/settings.h"

// The same for every spelling of a path, whether or not the file exists yet.
static const char *identity(const char *path) {
  struct stat info;
  if (stat(path, &info) == 0)
    return lasting("%ju:%ju", (uintmax_t)info.st_dev, (uintmax_t)info.st_ino);
  const char *slash = strrchr(path, '/');
  char folder[PATH_MAX];
  if (!realpath(slash ? lasting("%.*s/", (int)(slash - path), path) : ".", folder)) return path;
  return lasting("%s/%s", folder, slash ? slash + 1 : path);
}

static outcome claim(text_list *taken, const char *path) {
  struct stat info;
  if (!path || (stat(path, &info) == 0 && S_ISCHR(info.st_mode))) return DONE;
  const char *own = identity(path);
  EACH (other, *taken) {
    if (same(*other, own))
      return FAIL_USAGE("'%s' is an input or another output as well; give each its own path", path);
  }
  *APPEND(*taken) = own;
  return DONE;
}

static outcome claim_outputs(const video_settings *s, text_list *taken) {
  const char *single[] = {s->jsonl, s->pixels, s->tiled, s->movie_source ? s->movie : NULL};
  const char *for_each[] = {s->mot, s->movie_source ? NULL : s->movie};
  for (size_t i = 0; i < COUNT_OF(single); i++) PASS(claim(taken, single[i]));
  for (size_t i = 0; i < COUNT_OF(for_each); i++)
    for (size_t stream = 0; for_each[i] && stream < s->sources.count; stream++)
      PASS(claim(taken, settings_stream_path(s, for_each[i], stream)));
  return DONE;
}

outcome settings_check_outputs(const video_settings *s, const arguments *args) {
  text_list taken = {0};
  EACH (source, s->sources) {
    *APPEND(taken) = identity(source->address);
    if (source->tls_ca) *APPEND(taken) = identity(source->tls_ca);
  }
  EACH (stage, s->stages) {
    const char *inputs[] = {stage->model, option_value(&stage->photo_options, "labels"),
                            stage->nvinfer.label_file, stage->nvinfer.engine_file};
    for (size_t i = 0; i < COUNT_OF(inputs); i++)
      if (inputs[i]) *APPEND(taken) = identity(inputs[i]);
  }
  for (size_t i = 0; i < args->operand_count; i++) *APPEND(taken) = identity(args->operands[i]);
  for (size_t i = 0; i < args->flag_count; i++)
    if (same(args->flags[i].flag->name, "config")) *APPEND(taken) = identity(args->flags[i].value);
  outcome result = claim_outputs(s, &taken);
  if (result == DONE) result = claim(&taken, flag_value(args, "trace"));
  free((void *)taken.items);
  return result;
}
