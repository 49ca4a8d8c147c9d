#include <string.h>

#include "batch/workers.h"
#include "commands.h"
#include "model.h"
#include "photo_options.h"

enum { ACCELERATOR_WORKERS = 4 };

static outcome count_cores(int64_t *cores) {
  ingot_device_list *list = NULL;
  double units = 1;
  PASS(check(ingot_device_list_create("cpu", &list)));
  ingot_device_list_number(list, 0, "compute_units", &units);
  ingot_device_list_free(list);
  *cores = (int64_t)units;
  return DONE;
}

// A file for each core is fastest, as reading and decoding then run in parallel too.
static outcome share_cores(const arguments *args, int64_t *workers, int64_t *threads) {
  int64_t cores = 0;
  PASS(flag_count(args, "threads", 0, &cores));
  if (!cores) PASS(count_cores(&cores));
  const char *device = flag_value(args, "device");
  bool on_cpu = !device || strcmp(device, "cpu") == 0;
  *workers = on_cpu || cores < ACCELERATOR_WORKERS ? cores : ACCELERATOR_WORKERS;
  PASS(flag_count(args, "workers", 1, workers));
  *threads = cores > *workers ? cores / *workers : 1;
  return DONE;
}

// Refuses at once what would fail for every file.
static outcome prepare(batch_model *model, const ledger *l) {
  for (size_t i = 0; i < l->count; i++) {
    if (is_array_name(l->files[i].name)) continue;
    PASS(batch_model_expect_photos(model));
    note("using %s", ingot_vision_description(model->vision));
    return DONE;
  }
  const char *photo_flag = first_photo_flag(model->args);
  if (photo_flag) return FAIL_USAGE("--%s is for photos, and the folder has none", photo_flag);
  return batch_model_expect_arrays(model);
}

static outcome print_json_summary(const ledger *l, size_t left) {
  json_object *summary = json_object_new_object(), *failed = json_object_new_array();
  for (size_t i = 0; failed && i < l->count; i++)
    if (l->files[i].failure) json_object_array_add(failed, json_object_get(l->files[i].failure));
  put_text(summary, "results", l->results_path);
  put_integer(summary, "files", (int64_t)l->count);
  put_integer(summary, "resumed", (int64_t)l->resumed);
  put_integer(summary, "scored", (int64_t)l->scored);
  put_integer(summary, "left", (int64_t)left);
  put(summary, "failed", failed);
  outcome result = print_json(summary);
  json_object_put(summary);
  return result;
}

static void print_failure(const batch_file *file) {
  printf("  %s: ", printable(file->name).text);
  for (const char *c = json_object_get_string(field(file->failure, "error")); *c; c++)
    putchar((unsigned char)*c < ' ' ? ' ' : *c);
  putchar('\n');
}

static void print_summary(const ledger *l) {
  printf("%s has the results of %zu of %zu file%s", l->results_path, l->resumed + l->scored,
         l->count, plural(l->count));
  if (l->resumed) printf(", %zu of them from earlier runs", l->resumed);
  puts(l->failed ? ". These failed:" : ".");
  for (size_t i = 0; i < l->count; i++)
    if (l->files[i].failure) print_failure(&l->files[i]);
}

static outcome conclude(const arguments *args, const ledger *l) {
  size_t left = l->count - l->resumed - l->scored - l->failed;
  if (flag_value(args, "json"))
    PASS(print_json_summary(l, left));
  else
    print_summary(l);
  if (left)
    return FAIL("stopped with %zu file%s left; the same command resumes", left, plural(left));
  if (l->failed)
    return FAIL("%zu file%s failed; the same command tries again", l->failed, plural(l->failed));
  return DONE;
}

static outcome score_folder(batch_model *model, ledger *l) {
  const arguments *args = model->args;
  const char *results = flag_value(args, "output");
  bool on_ray = flag_value(args, "ray");
  int64_t workers = 1, threads = 1;
  PASS(share_cores(args, &workers, &threads));
  PASS(ledger_list(l, model->folder));
  PASS(batch_model_load(model, threads, on_ray));
  PASS(prepare(model, l));
  PASS(ledger_resume(l, model, results ? results : "results.jsonl"));
  outcome result = l->resumed == l->count ? DONE
                   : on_ray               ? score_on_ray(model, l)
                                          : score_in_threads(model, l, workers);
  end_progress();
  if (result == DONE) result = ledger_sync(l);
  outcome concluded = conclude(args, l);
  return result != DONE ? result : concluded;
}

static outcome check_flags(const arguments *args) {
  if (args->operand_count != 2)
    return FAIL_USAGE("batch takes a model and one folder\nUsage: %s", batch_command.usage);
  static const char *const whole_folder_flags[] = {"output", "ray", "workers", "json"};
  for (size_t i = 0; flag_value(args, "pipe") && i < COUNT_OF(whole_folder_flags); i++)
    if (flag_value(args, whole_folder_flags[i]))
      return FAIL_USAGE("--pipe does not go with --%s; leave one out", whole_folder_flags[i]);
  const char *device = flag_value(args, "device");
  if (flag_value(args, "ray") && device && strncmp(device, "cuda:", 5) == 0)
    return FAIL_USAGE("Ray chooses each worker's card; give --device cuda, with no number");
  return DONE;
}

static outcome batch(const arguments *args) {
  PASS(check_flags(args));
  batch_model model = {0};
  ledger l = {0};
  outcome result = batch_model_begin(&model, args);
  if (result == DONE)
    result = flag_value(args, "pipe") ? score_from_pipe(&model) : score_folder(&model, &l);
  ledger_free(&l);
  batch_model_free(&model);
  return result;
}

static const flag_group batch_flags = {
    "Options",
    (const flag[]){
        {"output", "FILE", "the results, a line of JSON for each file (default: results.jsonl)",
         'o'},
        {"output-dir", "DIR",
         "also save each file's raw outputs, as DIR/NAME/output_0.npy and so on"},
        {"workers", "N",
         "how many files are scored at once (default: one for each thread, up to 4 on an "
         "accelerator; on Ray, as many as the cluster has room for)"},
        {"ray", "ADDRESS",
         "score on the Ray cluster at HOST:PORT, whose nodes all see DIR at the same path. "
         "--threads is then each worker's (default: 1)"},
        {"pipe", NULL,
         "score only the files that standard input names, each ended by a zero byte, and print "
         "their lines; for a scheduler of your own"},
        {0},
    }};

const command batch_command = {
    .name = "batch",
    .summary = "Score a folder of photos or .npy arrays, here or on a Ray cluster",
    .usage = "ingot batch MODEL DIR [-o RESULTS.jsonl] [--ray ADDRESS] [OPTIONS]",
    .details =
        "Scores every JPEG, PNG and .npy file under DIR, and lists those that failed. After a "
        "kill,\n"
        "the same command resumes, and each file gets one result.\n\n"
        "  ingot batch resnet50.onnx photos --labels classes.txt -o classes.jsonl\n"
        "  ingot batch yolov5s.ingot /mnt/photos --ray auto --device cuda",
    .groups = {&batch_flags, &common_flags, &photo_flags},
    .needed_operand = "MODEL",
    .more_operands = true,
    .run = batch,
};
