#include "batch/scorer.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "file_list.h"
#include "inputs.h"
#include "model.h"
#include "npy.h"
#include "photo_options.h"

outcome batch_model_begin(batch_model *model, const arguments *args) {
  model->args = args;
  const char *folder = args->operands[1], *outputs = flag_value(args, "output-dir");
  if (!realpath(folder, model->folder))
    return FAIL("cannot read the folder '%s': %s; check the path", folder, strerror(errno));
  if (!is_folder(folder))
    return FAIL("'%s' is not a folder; `ingot run` takes single files", folder);
  if (!outputs) return DONE;
  PASS(make_directory(outputs));
  if (!realpath(outputs, model->output_folder)) return cannot_write(outputs, errno);
  size_t length = strlen(model->folder);
  if (strncmp(model->output_folder, model->folder, length) == 0 &&
      strchr("/", model->output_folder[length]))
    return FAIL_USAGE(
        "--output-dir lies within '%s', so its arrays would be scored in turn; choose another",
        folder);
  return DONE;
}

static outcome load(batch_model *model, int64_t threads, bool anywhere, ingot_options **options) {
  PASS(model_options(model->args, (load_plan){0}, options));
  if (threads) PASS(check(ingot_options_set(*options, "threads", shape_phrase(1, &threads).text)));
  if (anywhere) {
    PASS(check(ingot_options_set(*options, "device", "cpu")));
    PASS(check(ingot_options_set(*options, "memory-limit", "0")));
  }
  return check(ingot_engine_load(model->args->operands[0], *options, &model->engine));
}

outcome batch_model_load(batch_model *model, int64_t threads, bool anywhere) {
  ingot_options *options = NULL;
  outcome result = load(model, threads, anywhere, &options);
  ingot_options_free(options);
  return result;
}

outcome batch_model_expect_photos(batch_model *model) {
  if (model->vision) return DONE;
  ingot_vision_options *options = NULL;
  outcome result = photo_options_read(model->args, &options);
  if (result == DONE)
    result = check_about(model->args->operands[0],
                         ingot_vision_create(model->engine, options, &model->vision));
  ingot_vision_options_free(options);
  if (result == DONE && gives_raw_outputs(model->vision) && !*model->output_folder)
    return FAIL_USAGE("the model's outputs are not decoded; add --output-dir DIR to save them");
  return result;
}

outcome batch_model_expect_arrays(const batch_model *model) {
  size_t count = ingot_engine_input_count(model->engine);
  if (count != 1)
    return FAIL(
        "a .npy file is one input, and the model has %zu; run it with `ingot run`, or from Python",
        count);
  if (!*model->output_folder)
    return FAIL_USAGE("an array's outputs are arrays; add --output-dir DIR to save them");
  return DONE;
}

void batch_model_free(batch_model *model) {
  ingot_vision_free(model->vision);
  ingot_engine_free(model->engine);
  model->vision = NULL;
  model->engine = NULL;
}

bool is_array_name(const char *name) { return has_suffix(name, ".npy"); }

static outcome save_outputs(const scorer *s, const char *name, json_object *entry) {
  if (!*s->model->output_folder) return DONE;
  char folder[2 * PATH_MAX];
  snprintf(folder, sizeof folder, "%s/%s", s->model->output_folder, name);
  json_object *outputs = NULL;
  outcome result = outputs_save(s->model->args, s->run.context, folder, &outputs);
  put(entry, "outputs", outputs);
  return result;
}

static outcome run_array(const scorer *s, const char *path, input_set *inputs) {
  PASS(batch_model_expect_arrays(s->model));
  PASS(inputs_create(s->model->engine, inputs));
  inputs->paths[0] = path;
  PASS(npy_read(path, inputs->arrays));
  PASS(inputs_bind(inputs, s->run.context));
  return check_about(path, ingot_context_run(s->run.context));
}

static outcome run_photo(scorer *s, const char *path, json_object *entry) {
  picture photo = {0};
  s->run.vision = s->model->vision;
  s->run.run = ingot_context_run;
  outcome result = photo_run_file(&s->run, path, &photo, entry);
  free(photo.rgb);
  if (result == DONE) put(entry, "results", photo_results_json(&s->run));
  return result;
}

static outcome score(scorer *s, const char *name, json_object *entry) {
  if (!s->run.context) PASS(check(ingot_context_create(s->model->engine, &s->run.context)));
  if (!s->run.results) PASS(check(ingot_vision_results_create(&s->run.results)));
  char path[2 * PATH_MAX];
  snprintf(path, sizeof path, "%s/%s", s->model->folder, name);
  input_set inputs = {0};
  outcome result = is_array_name(name) ? run_array(s, path, &inputs) : run_photo(s, path, entry);
  if (result == DONE) result = save_outputs(s, name, entry);
  inputs_free(&inputs);
  return result;
}

json_object *scorer_score(scorer *s, const char *name) {
  json_object *entry = entry_create(name);
  hold_complaints(true);
  if (score(s, name, entry) != DONE) {
    json_object_put(entry);
    entry = entry_create(name);
    put_text(entry, "error", last_complaint());
  }
  hold_complaints(false);
  return entry;
}

void scorer_free(scorer *s) {
  ingot_vision_results_free(s->run.results);
  ingot_context_free(s->run.context);
}
