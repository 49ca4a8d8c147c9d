#include <stdio.h>

#include "commands.h"
#include "inputs.h"
#include "model.h"
#include "photo_options.h"
#include "run_photos.h"

typedef struct {
  ingot_engine *engine;
  ingot_context *context;
  input_set inputs;
  json_object *outputs, *summary;
} array_job;

static outcome run_once(const arguments *args, array_job *job) {
  PASS(model_load(args, (load_plan){0}, &job->engine));
  if (ingot_engine_input_count(job->engine) && args->operand_count == 1 &&
      !flag_value(args, "input"))
    return FAIL_USAGE("run needs photos, or --input NAME=FILE.npy\nUsage: %s", run_command.usage);
  PASS(inputs_read(args, job->engine, &job->inputs));
  PASS(check(ingot_context_create(job->engine, &job->context)));
  PASS(inputs_bind(&job->inputs, job->context));
  PASS(check(ingot_context_prepare(job->context)));
  double start = now_ms();
  PASS(check(model_run(job->context)));
  double inference_ms = now_ms() - start;
  const char *directory = flag_value(args, "output-dir");
  PASS(outputs_save(args, job->context, directory, &job->outputs));
  if (flag_value(args, "json")) {
    job->summary = json_object_new_object();
    put(job->summary, "outputs", json_object_get(job->outputs));
    put_number(job->summary, "inference_ms", inference_ms);
    return print_json(job->summary);
  }
  outputs_print(job->outputs, "");
  printf("Inference took %.2f ms.%s\n", inference_ms,
         directory ? "" : " --output-dir DIR saves the outputs.");
  return DONE;
}

static outcome run_arrays(const arguments *args) {
  array_job job = {0};
  outcome result = run_once(args, &job);
  json_object_put(job.summary);
  json_object_put(job.outputs);
  ingot_context_free(job.context);
  inputs_free(&job.inputs);
  ingot_engine_free(job.engine);
  return result;
}

static outcome run(const arguments *args) {
  const char *photo = NULL, *an_array = flag_value(args, "input");
  for (size_t i = 1; i < args->operand_count; i++)
    *(operand_is_array(args->operands[i]) ? &an_array : &photo) = args->operands[i];
  if (photo && an_array)
    return FAIL_USAGE(
        "give photos or arrays, not both: '%s' is taken for a photo, and '%s' for an array", photo,
        an_array);
  if (photo) return run_photos(args);
  const char *photo_flag = flag_value(args, "draw") ? "draw" : first_photo_flag(args);
  if (photo_flag)
    return FAIL_USAGE("--%s is for photos, and none was given; add one after MODEL", photo_flag);
  return run_arrays(args);
}

static const flag_group run_flags = {
    "Options", (const flag[]){
                   {"input", "NAME=FILE.npy",
                    "once for each input; a model with one input needs no NAME=, nor does an .npz "
                    "file of several inputs",
                    'i'},
                   {"output-dir", "DIR",
                    "write the outputs, in graph order, as DIR/output_0.npy and so on; with "
                    "several photos, under DIR/photo_0 and so on"},
                   {"draw", "OUT.jpg",
                    "save the photo with its results painted on, as .jpg or .png; several photos "
                    "become OUT_0.jpg and so on"},
                   {0},
               }};

const command run_command = {
    .name = "run",
    .summary = "Run a model on photos or .npy arrays",
    .usage =
        "ingot run MODEL PHOTO... [OPTIONS]\n"
        "       ingot run MODEL --input NAME=FILE.npy ... --output-dir DIR [OPTIONS]",
    .details =
        "On JPEG or PNG photos, prints how they were prepared, then each one's classes or boxes.\n"
        "On arrays, runs the model once and saves its outputs.\n\n"
        "  ingot run resnet50.onnx cat.jpg --labels classes.txt\n"
        "  ingot run yolov5s.onnx street.jpg --draw boxes.jpg\n"
        "  ingot run bert.ingot --input input_ids=ids.npy --input attention_mask=mask.npy "
        "--output-dir out",
    .groups = {&run_flags, &common_flags, &photo_flags},
    .needed_operand = "MODEL",
    .more_operands = true,
    .run = run,
};
