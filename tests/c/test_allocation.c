// Allocations are counted, and refused in turn. Under ASan each use of an arena is one. Builds and
// calibration make so many that each chain of callers is tried once, unless the argument is --all.
// Given the absolute path of a model with small inputs, it takes that instead of the sample.
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "testing.h"

#include "ingot_calibration.h"
#include "ingot_profile.h"
#include "refusals.h"
#include "sample_model.h"

static bool refuses_all;
static buffer sample;
static char folder[] = "/tmp/ingot-test-XXXXXX";
static const char engine_path[] = "engine", cache_path[] = "cache";
static float x[4 * SAMPLE_INPUT];

static void run_batch(ingot_context *context, int64_t batch) {
  assert_ok(set_sample_input(context, x, batch));
  assert_ok(ingot_context_run(context));
}

static void a_repeated_run_allocates_nothing(void **state) {
  ingot_engine *engine;
  ingot_context *context;
  assert_ok(ingot_engine_load_memory(sample.data, sample.size, NULL, &engine));
  assert_ok(ingot_context_create(engine, &context));
  long before = allocations;
  run_batch(context, 1);
  run_batch(context, 4);
  assert_true(allocations > before);
  before = allocations;
  for (int round = 0; round < 10; round++) run_batch(context, round % 2 ? 4 : 1);
  assert_int_equal(allocations, before);
  ingot_context_free(context);
  ingot_engine_free(engine);
}

static const char *given_model;

static ingot_status set_inputs_to_zeros(const ingot_engine *engine, ingot_context *context) {
  static const int64_t zeros[1 << 16];
  ingot_status status = INGOT_OK;
  const ingot_tensor *t;
  for (size_t i = 0; !status && (t = ingot_engine_prepared_input(engine, i)); i++) {
    assert_true(ingot_tensor_bytes(t) <= sizeof zeros);
    status = ingot_tensor_is_sequence(t)
                 ? ingot_context_set_input_sequence(context, ingot_tensor_name(t), 0)
                 : ingot_context_set_input(context, ingot_tensor_name(t), ingot_tensor_dtype(t),
                                           ingot_tensor_rank(t), ingot_tensor_shape(t), zeros);
  }
  return status;
}

static ingot_status live_a_whole_life(void) {
  ingot_engine *built = NULL, *loaded = NULL;
  ingot_context *context = NULL;
  char *json = NULL;
  ingot_status status = given_model
                            ? ingot_engine_load(given_model, NULL, &built)
                            : ingot_engine_load_memory(sample.data, sample.size, NULL, &built);
  if (!status) status = ingot_engine_export(built, engine_path);
  if (!status) status = ingot_engine_save(built, engine_path);
  if (!status) status = ingot_engine_load(engine_path, NULL, &loaded);
  if (!status) status = ingot_engine_describe(loaded, &json);
  if (!status) status = ingot_context_create(loaded, &context);
  if (!status)
    status = given_model ? set_inputs_to_zeros(loaded, context) : set_sample_input(context, x, 2);
  if (!status) status = ingot_context_run(context);
  ingot_string_free(json);
  ingot_context_free(context);
  ingot_engine_free(loaded);
  ingot_engine_free(built);
  return status;
}

static bool fill_sample(void *user, size_t index, ingot_sample *filled) {
  sample_input(x, (int64_t)index, 1);
  ingot_sample_add_array(filled, NULL, INGOT_FLOAT32, 4, (int64_t[]){1, 3, 12, 12}, x);
  return true;
}

// Keys and values in turn, which the test in hand has set.
static const char *const *settings;
#define SETTINGS(...) ((const char *const[]){__VA_ARGS__, NULL})

static ingot_status build_with_settings(void) {
  ingot_options *options = NULL;
  ingot_engine *engine = NULL;
  ingot_status status = ingot_options_create(&options);
  for (const char *const *s = settings; !status && *s; s += 2)
    status = ingot_options_set(options, s[0], s[1]);
  if (!status) status = ingot_engine_load_memory(sample.data, sample.size, options, &engine);
  if (!status) status = ingot_engine_save(engine, engine_path);
  ingot_engine_free(engine);
  ingot_options_free(options);
  return status;
}

static ingot_status run_what_was_saved(void) {
  ingot_engine *engine = NULL;
  ingot_context *context = NULL;
  ingot_status status = ingot_engine_load(engine_path, NULL, &engine);
  if (!status) status = ingot_context_create(engine, &context);
  if (!status) status = set_inputs_to_zeros(engine, context);
  if (!status) status = ingot_context_run(context);
  ingot_context_free(context);
  ingot_engine_free(engine);
  return status;
}

static ingot_engine *original;

static ingot_status calibrate_with_settings(void) {
  ingot_engine *made = NULL;
  ingot_samples *samples = NULL;
  ingot_calibration_options *options = NULL;
  char *json = NULL;
  bool is_search = !strcmp(settings[0], "max-error");
  ingot_status status = ingot_samples_create(is_search ? 8 : 2, fill_sample, NULL, &samples);
  if (!status) status = ingot_calibration_options_create(&options);
  for (const char *const *s = settings; !status && *s; s += 2)
    status = ingot_calibration_options_set(options, s[0], s[1]);
  if (!status) status = ingot_engine_calibrate(original, samples, options, NULL, &made, &json);
  if (!status) status = ingot_engine_save(made, engine_path);
  ingot_string_free(json);
  ingot_calibration_options_free(options);
  ingot_samples_free(samples);
  ingot_engine_free(made);
  return status;
}

static void refuse_both_ways(ingot_status work(void)) { refuse_in_children(work, refuses_all); }

static void each_failed_allocation_is_an_error(void **state) {
  if (!given_model) refuse_each_allocation(live_a_whole_life);
  refuse_both_ways(live_a_whole_life);
}

static void each_failed_allocation_in_a_build_is_an_error(void **state) {
  const char *const *builds[] = {
      SETTINGS("precision", "fp16", "keep", "fp32:Gemm", "input-type", "x=float16", "output", "h"),
      SETTINGS("optimize", "0", "batch", "2"), SETTINGS("tune", "1", "shape", "x=1x3x12x12")};
  for (size_t i = 0; i < sizeof builds / sizeof *builds; i++) {
    settings = builds[i];
    refuse_both_ways(build_with_settings);
    refuse_both_ways(run_what_was_saved);
  }
}

static void each_failed_allocation_in_calibration_is_an_error(void **state) {
  assert_ok(ingot_engine_load_memory(sample.data, sample.size, NULL, &original));
  settings = SETTINGS("save-calibration", cache_path, "calibration-method", "percentile");
  refuse_both_ways(calibrate_with_settings);
  refuse_both_ways(run_what_was_saved);
  settings = SETTINGS("calibration-cache", cache_path);
  refuse_both_ways(calibrate_with_settings);
  settings = SETTINGS("max-error", "0.001", "error-measure", "relative");
  refuse_both_ways(calibrate_with_settings);
  ingot_engine_free(original);
}

static ingot_status take_a_profile(ingot_context *context) {
  char *json = NULL;
  ingot_status status = ingot_context_profile(context, 1, &json);
  assert_true(status ? !json : !strcmp(json + strlen(json) - 2, "]}"));
  ingot_string_free(json);
  return status;
}

static ingot_status trace_a_run(ingot_context *context) {
  assert_ok(ingot_trace_start(0));
  ingot_status status = ingot_context_run(context);
  assert_ok(ingot_trace_stop(NULL));
  return status;
}

// These do without what they can, such as a level of memory or an event's details.
static void fail_each_allocation_while_watching(ingot_status watch(ingot_context *context)) {
  ingot_engine *engine;
  assert_ok(ingot_engine_load_memory(sample.data, sample.size, NULL, &engine));
  long failures = 0;
  for (long victim = 0, made = 1; made >= victim; victim++) {
    ingot_context *context;
    assert_ok(ingot_context_create(engine, &context));
    assert_ok(set_sample_input(context, x, 1));
    refuse_only(victim);
    ingot_status status = watch(context);
    made = allocations;
    refuse_only(-1);
    if (status && ingot_status_code(status) != INGOT_OUT_OF_MEMORY)
      fail_msg("allocation %ld: %s", victim, ingot_status_message(status));
    failures += status != INGOT_OK;
    ingot_status_free(status);
    run_batch(context, 1);
    ingot_context_free(context);
  }
  assert_true(failures > 0);
  ingot_engine_free(engine);
}

static void a_profile_survives_each_failed_allocation(void **state) {
  fail_each_allocation_while_watching(take_a_profile);
}

static void a_traced_run_survives_each_failed_allocation(void **state) {
  fail_each_allocation_while_watching(trace_a_run);
}

int main(int argc, char **argv) {
  if (argc > 1 && !strcmp(argv[1], "--all"))
    refuses_all = true;
  else if ((given_model = argv[1]))
    cmocka_set_test_filter("each_failed_allocation_is_an_error");
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_repeated_run_allocates_nothing),
      cmocka_unit_test(each_failed_allocation_is_an_error),
      cmocka_unit_test(each_failed_allocation_in_a_build_is_an_error),
      cmocka_unit_test(each_failed_allocation_in_calibration_is_an_error),
      cmocka_unit_test(a_profile_survives_each_failed_allocation),
      cmocka_unit_test(a_traced_run_survives_each_failed_allocation),
  };
  // On one core the library starts no threads, which a child process would lack.
  cpu_set_t core;
  CPU_ZERO(&core);
  CPU_SET(sched_getcpu(), &core);
  if (sched_setaffinity(0, sizeof core, &core) || !mkdtemp(folder) || chdir(folder)) return 1;
  sample = sample_model();
  int failures = cmocka_run_group_tests(tests, NULL, NULL);
  buffer_free(&sample);
  unlink(engine_path);
  unlink(cache_path);
  if (!rmdir(folder)) return failures;
  print_error("a failure left a temporary file in %s\n", folder);
  return 1;
}
