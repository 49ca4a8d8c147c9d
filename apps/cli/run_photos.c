#include "run_photos.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "draw.h"
#include "files.h"
#include "model.h"
#include "photo_options.h"
#include "photo_run.h"
#include "tensors.h"

typedef struct {
  const arguments *args;
  ingot_vision_options *options;
  ingot_engine *engine;
  ingot_vision *vision;
  ingot_context *context;
  ingot_vision_results *results;
  json_object *summary;
  bool lacks_labels;
} photo_job;

static outcome start(photo_job *job) {
  const char *drawing = flag_value(job->args, "draw");
  if (drawing) PASS(picture_check_name(drawing));
  PASS(photo_options_read(job->args, &job->options));
  PASS(model_load(job->args, (load_plan){0}, &job->engine));
  PASS(check_about(job->args->operands[0],
                   ingot_vision_create(job->engine, job->options, &job->vision)));
  PASS(check(ingot_context_create(job->engine, &job->context)));
  return check(ingot_vision_results_create(&job->results));
}

static void print_results(const photo_job *job) {
  size_t count = ingot_vision_results_count(job->results);
  if (!count) puts("  nothing reaches the threshold; --threshold lowers it");
  for (size_t i = 0; i < count; i++) {
    const ingot_vision_result *r = ingot_vision_results_get(job->results, i);
    phrase name = class_name(job->vision, r->class_id);
    if (ingot_vision_detects(job->vision))
      printf("  %.3f  %-16s  (%.0f, %.0f) to (%.0f, %.0f)\n", r->score, name.text, r->left, r->top,
             r->right, r->bottom);
    else
      printf("  %.3f  %s\n", r->score, name.text);
  }
}

static outcome save_drawing(const photo_job *job, size_t index, picture *photo,
                            json_object *entry) {
  const char *path = flag_value(job->args, "draw");
  if (!path) return DONE;
  char numbered[PATH_MAX + 32];
  if (job->args->operand_count > 2) {
    const char *suffix = strrchr(path, '.');
    snprintf(numbered, sizeof numbered, "%.*s_%zu%s", (int)(suffix - path), path, index, suffix);
    path = numbered;
  }
  PASS(check_output_path(job->args, path));
  draw_results(photo, job->vision, job->results);
  PASS(picture_write(path, photo));
  put_text(entry, "drawing", path);
  if (!flag_value(job->args, "json")) printf("  drawn in %s\n", path);
  return DONE;
}

static outcome save_outputs(const photo_job *job, size_t index, json_object *entry) {
  const char *directory = flag_value(job->args, "output-dir");
  char numbered[PATH_MAX + 32];
  if (directory && job->args->operand_count > 2) {
    snprintf(numbered, sizeof numbered, "%s/photo_%zu", directory, index);
    directory = numbered;
  }
  json_object *outputs = NULL;
  outcome result = outputs_save(job->args, job->context, directory, &outputs);
  if (result == DONE && !flag_value(job->args, "json")) outputs_print(outputs, "  ");
  put(entry, "outputs", outputs);
  return result;
}

static outcome run_photo(photo_job *job, size_t index, picture *photo, json_object *entry) {
  const char *path = job->args->operands[1 + index];
  put_text(entry, "file", path);
  photo_run run = {job->vision, job->context, job->results, model_run};
  PASS(photo_run_file(&run, path, photo, entry));
  put_number(entry, "inference_ms", run.inference_ms);
  put(entry, "results", photo_results_json(&run));
  job->lacks_labels |= run.lacks_labels;
  bool raw = gives_raw_outputs(job->vision);
  if (!flag_value(job->args, "json")) {
    printf("%s (%dx%d): inference took %.1f ms\n", path, photo->width, photo->height,
           run.inference_ms);
    if (!raw) print_results(job);
  }
  if (raw || flag_value(job->args, "output-dir")) PASS(save_outputs(job, index, entry));
  return save_drawing(job, index, photo, entry);
}

static outcome run_all(photo_job *job) {
  PASS(start(job));
  bool as_json = flag_value(job->args, "json");
  if (!as_json) printf("Using %s\n", ingot_vision_description(job->vision));
  job->summary = json_object_new_object();
  put(job->summary, "settings", photo_settings_json(job->vision));
  put(job->summary, "photos", json_object_new_array());
  NEED_MEMORY(field(job->summary, "photos"));
  size_t count = job->args->operand_count - 1, failures = 0;
  for (size_t i = 0; i < count; i++) {
    picture photo = {0};
    json_object *entry = json_object_new_object();
    if (run_photo(job, i, &photo, entry) != DONE) {
      put_text(entry, "error", last_complaint());
      failures++;
    }
    free(photo.rgb);
    if (!as_json || json_object_array_add(field(job->summary, "photos"), entry) != 0)
      json_object_put(entry);
    fflush(stdout);
  }
  if (as_json) PASS(print_json(job->summary));
  size_t labels = ingot_vision_label_count(job->vision);
  if (job->lacks_labels && labels)
    note(
        "warning: the model gave classes beyond its %zu label%s; check that --labels belongs to it",
        labels, plural(labels));
  else if (job->lacks_labels)
    note("the model does not name its classes; --labels FILE does, with one name a line");
  if (failures && count > 1) complain("%zu of %zu photos failed", failures, count);
  return failures ? FAILED : DONE;
}

outcome run_photos(const arguments *args) {
  photo_job job = {.args = args};
  outcome result = run_all(&job);
  json_object_put(job.summary);
  ingot_vision_results_free(job.results);
  ingot_context_free(job.context);
  ingot_vision_free(job.vision);
  ingot_engine_free(job.engine);
  ingot_vision_options_free(job.options);
  return result;
}
