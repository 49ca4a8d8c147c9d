// Loading and unloading. New versions are made beside the old ones, which serve until one swap.
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#include "base/monotonic.h"
#include "base/server_log.h"
#include "repository/loading.h"
#include "repository/table.h"

enum { MAX_ENSEMBLE_DEPTH = 16 };

// One model's load. `outer` is that of the ensemble which needs it.
typedef struct load_job {
  repository *repo;
  const struct load_job *outer;
  bool retries;
  model_origin origin;
  model_entry *entry;
  uint64_t fingerprint;
  model_config *config;  // Only to find the steps and the versions.
} load_job;

static bool holds_model(const version_slots *versions, const served_model *model) {
  for (size_t i = 0; i < versions->count; i++)
    if (versions->items[i].model == model) return true;
  return false;
}

// Frees the slots, and those of their models that the entry does not serve.
static void retire(const repository *repo, const model_entry *entry, version_slots *versions) {
  bool has_freed = false;
  for (size_t i = 0; i < versions->count; i++) {
    served_model *model = versions->items[i].model;
    if (!model || holds_model(&entry->versions, model)) continue;
    served_model_close(model);
    has_freed = true;
  }
  free(versions->items);
#ifdef __GLIBC__
  // It walks the whole heap, which for each of many models would make stopping slow.
  if (has_freed && !repo->is_stopping) malloc_trim(0);
#endif
}

static void log_ready(const served_model *model, uint64_t start_ns) {
  const model_source *source = served_model_source(model);
  const model_config *config = source->config;
  buffer how = {0};
  for (size_t i = 0; i < source->placement_count; i++) {
    const model_placement *p = &source->placements[i];
    buffer_printf(&how, "%s %d instance%s on %s", i ? "," : ":", p->instances,
                  p->instances == 1 ? "" : "s", p->device);
  }
  if (config->max_batch_size && source->placement_count)
    buffer_printf(&how, ", %sbatches of up to %" PRId32, config->dynamic_batching ? "dynamic " : "",
                  config->max_batch_size);
  serve_log(SERVE_INFO, "loaded '%s' version %" PRId64 " in %" PRIu64 " ms%s", config->name,
            source->version, (monotonic_ns() - start_ns) / 1000000, buffer_text(&how));
  if (source->vision)
    serve_log(SERVE_INFO, "'%s' takes photos: %s", config->name,
              ingot_vision_description(source->vision));
  buffer_free(&how);
}

// A version whose files are unchanged is kept, with its statistics and its sequences.
static serve_error *make_version(load_job *job, bool logs_notes, version_slot *slot) {
  slot->fingerprint = origin_fingerprint(&job->origin, slot->number);
  const version_slots *before = &job->entry->versions;
  for (size_t i = 0; i < before->count && slot->fingerprint; i++)
    if (before->items[i].number == slot->number &&
        before->items[i].fingerprint == slot->fingerprint)
      slot->model = before->items[i].model;
  if (slot->model) return NULL;
  uint64_t start_ns = monotonic_ns();
  model_source *source;
  served_model *model;
  SERVE_PASS(model_source_load(&job->origin, slot->number, logs_notes, &source));
  SERVE_PASS(served_model_create(source, &job->repo->environment, &model));
  log_ready(slot->model = model, start_ns);
  return NULL;
}

static int compare_slots(const void *a, const void *b) {
  int64_t x = ((const version_slot *)a)->number, y = ((const version_slot *)b)->number;
  return (x > y) - (x < y);
}

static serve_error *make_versions(load_job *job, const version_list *wanted, version_slots *made) {
  const version_slots *before = &job->entry->versions;
  SERVE_NEED(made->items = calloc(wanted->count + before->count, sizeof(version_slot)));
  for (size_t i = 0; i < wanted->count; i++) {
    version_slot *slot = &made->items[made->count++];
    slot->number = wanted->items[i];
    SERVE_TRY(make_version(job, !i, slot), "version %" PRId64, slot->number);
  }
  for (size_t i = 0; i < before->count; i++)
    if (before->items[i].model && !bsearch(&before->items[i], made->items, wanted->count,
                                           sizeof(version_slot), compare_slots))
      made->items[made->count++].number = before->items[i].number;
  qsort(made->items, made->count, sizeof(version_slot), compare_slots);
  return NULL;
}

static serve_error *replace_versions(load_job *job) {
  version_list wanted = {0};
  version_slots versions = {0};
  serve_error *error = origin_versions(&job->origin, job->config, &wanted);
  if (!error) error = make_versions(job, &wanted, &versions);
  if (!error) error = table_publish(job->repo, job->entry, &versions);
  const version_slots *served = &job->entry->versions;
  for (size_t i = 0; job->repo->is_stopping && i < served->count; i++)
    if (served->items[i].model) served_model_drain(served->items[i].model);
  retire(job->repo, job->entry, &versions);
  free(wanted.items);
  return error;
}

static serve_error *load_named(repository *repo, const load_request *request, const load_job *outer,
                               bool retries);

static serve_error *load_step(const load_job *job, const config_step *step) {
  int depth = 0;
  for (const load_job *outer = job; outer; outer = outer->outer, depth++)
    if (!strcmp(outer->origin.name, step->model_name))
      return error_invalid("'%s' would be a step of itself; break the cycle", step->model_name);
  if (depth > MAX_ENSEMBLE_DEPTH)
    return error_invalid("ensembles may nest at most %d deep", MAX_ENSEMBLE_DEPTH);
  repository *repo = job->repo;
  pthread_rwlock_rdlock(&repo->lock);
  const model_entry *entry = table_find(repo, step->model_name);
  bool is_kept = entry_is_ready(entry) && entry->is_from_request;
  pthread_rwlock_unlock(&repo->lock);
  serve_error *error =
      is_kept ? NULL : load_named(repo, &(load_request){step->model_name}, job, job->retries);
  // A step whose new files failed still serves its old ones.
  served_model *model;
  serve_error *absence = repository_acquire(repo, step->model_name, step->model_version, &model);
  if (!absence) served_model_release(model);
  if (absence && error) {
    error_free(absence);
    return error;
  }
  error_free(error);
  if (absence && !step->model_version)
    return error_wrap(absence, "model_version is 0 unless it is given, and -1 takes the latest");
  return absence;
}

static serve_error *read_and_load_steps(load_job *job) {
  mapped_settings mapped;
  SERVE_PASS(origin_read_config(&job->origin, LATEST_VERSION, &job->config, &mapped));
  if (!job->config->ensemble_scheduling) return NULL;
  CONFIG_EACH (step, job->config->ensemble_scheduling->step)
    SERVE_TRY(load_step(job, step), "%s", config_locate(job->config, step, NULL).text);
  return NULL;
}

// Whether the last load's outcome still stands, and if so what it was. It needs the lock.
static bool outcome_stands(const load_job *job, const model_entry *entry, serve_error **outcome) {
  if (!entry || !entry->is_wanted || entry->is_loading || !job->fingerprint ||
      entry->fingerprint != job->fingerprint)
    return false;
  // Asking again for an ensemble also looks at its steps.
  if (job->retries &&
      (entry->failure || (entry_steps(entry) && (!job->outer || entry->missing_step))))
    return false;
  if (entry->failure && entry->generation && entry->generation != job->repo->environment.generation)
    return false;
  *outcome = error_copy(entry->failure);
  return true;
}

static bool is_up_to_date(const load_job *job, serve_error **outcome) {
  pthread_rwlock_wrlock(&job->repo->lock);
  model_entry *entry = table_find(job->repo, job->origin.name);
  bool stands = outcome_stands(job, entry, outcome);
  if (stands && !job->outer) entry->is_only_step = false;
  pthread_rwlock_unlock(&job->repo->lock);
  return stands;
}

static void mark_loading(const load_job *job) {
  pthread_rwlock_wrlock(&job->repo->lock);
  job->entry->is_wanted = job->entry->is_loading = true;
  job->entry->is_only_step &= job->outer != NULL;
  pthread_rwlock_unlock(&job->repo->lock);
}

static void record_outcome(const load_job *job, const serve_error *error) {
  model_entry *entry = job->entry;
  pthread_rwlock_wrlock(&job->repo->lock);
  error_free(entry->failure);
  entry->failure = error_copy(error);
  entry->fingerprint = job->fingerprint;
  // Another model's load may be all that an ensemble lacks.
  entry->generation =
      job->config && job->config->ensemble_scheduling ? job->repo->environment.generation : 0;
  if (!error) entry->is_from_request = job->origin.config_json;
  entry->is_loading = false;
  bool still_serves = entry_is_ready(entry);
  pthread_rwlock_unlock(&job->repo->lock);
  if (error)
    serve_log(SERVE_ERROR, "failed to load '%s'%s: %s", entry->name,
              still_serves ? ", which goes on as it was" : "", error->message);
}

// The steps come before the claim, so that no thread waits for one claim while it holds another.
static serve_error *run_job(load_job *job) {
  serve_error *error = NULL, *outcome = NULL;
  job->fingerprint = origin_fingerprint(&job->origin, LATEST_VERSION);
  if (is_up_to_date(job, &outcome)) return outcome;
  error = read_and_load_steps(job);
  outcome = table_claim(job->repo, job->origin.name, &job->entry);
  if (outcome) {
    error_free(error);
    return outcome;
  }
  if (is_up_to_date(job, &outcome)) {
    error_free(error);
    error = outcome;
  } else {
    mark_loading(job);
    if (!error) error = replace_versions(job);
    record_outcome(job, error);
  }
  table_unclaim(job->repo, job->entry);
  return error;
}

static serve_error *load_named(repository *repo, const load_request *request, const load_job *outer,
                               bool retries) {
  load_job *job = calloc(1, sizeof *job);
  SERVE_NEED(job);
  *job = (load_job){repo, outer, retries};
  serve_error *error = origin_open(repo->settings, request, &job->origin);
  if (error && !outer)
    serve_log(SERVE_ERROR, "failed to load '%.255s': %s", request->name, error->message);
  if (!error) error = run_job(job);
  origin_close(&job->origin);
  config_free(job->config);
  free(job);
  return error ? error_wrap(error, "failed to load '%.255s'", request->name) : NULL;
}

serve_error *control_load(repository *repo, const load_request *request, bool retries) {
  return load_named(repo, request, NULL, retries);
}

static void set_unloading(repository *repo, model_entry *entry, bool is_unloading) {
  pthread_rwlock_wrlock(&repo->lock);
  entry->is_unloading = is_unloading;
  entry->is_wanted = entry->is_from_request = false;
  entry->is_only_step = true;
  error_free(entry->failure);
  entry->failure = NULL;
  pthread_rwlock_unlock(&repo->lock);
}

static void unload_entry(repository *repo, model_entry *entry) {
  if (!entry->is_wanted) return;
  // Without memory, the index only forgets which versions there were.
  version_slots versions = {calloc(entry->versions.count + 1, sizeof(version_slot))};
  for (size_t i = 0; versions.items && i < entry->versions.count; i++)
    versions.items[versions.count++].number = entry->versions.items[i].number;
  set_unloading(repo, entry, true);
  error_free(table_publish(repo, entry, &versions));
  retire(repo, entry, &versions);
  set_unloading(repo, entry, false);
  serve_log(repo->is_stopping ? SERVE_VERBOSE : SERVE_INFO, "unloaded '%s'", entry->name);
}

static bool is_spare_step(repository *repo, const char *name) {
  pthread_rwlock_rdlock(&repo->lock);
  const model_entry *entry = table_find(repo, name);
  bool is_spare = entry && entry->is_only_step;
  for (size_t i = 0; is_spare && i < repo->count; i++) {
    const config_ensemble *steps = entry_steps(repo->entries[i]);
    if (!steps) continue;
    CONFIG_EACH (step, steps->step) is_spare &= strcmp(step->model_name, name) != 0;
  }
  pthread_rwlock_unlock(&repo->lock);
  return is_spare;
}

void control_unload(repository *repo, const char *name, bool with_steps) {
  pthread_rwlock_rdlock(&repo->lock);
  model_entry *entry = table_find(repo, name);
  pthread_rwlock_unlock(&repo->lock);
  if (!entry) return;
  error_free(table_claim(repo, name, &entry));  // It cannot fail for an entry that exists.
  name_list step_names = {0};
  const config_ensemble *steps = with_steps ? entry_steps(entry) : NULL;
  if (steps) {
    CONFIG_EACH (step, steps->step) error_free(name_list_add(&step_names, step->model_name));
  }
  unload_entry(repo, entry);
  table_unclaim(repo, entry);
  for (size_t i = 0; i < step_names.count; i++)
    if (is_spare_step(repo, step_names.items[i])) control_unload(repo, step_names.items[i], true);
  name_list_free(&step_names);
}
