#include <math.h>
#include <pthread.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "testing.h"

#include "base/numbers.h"
#include "sample_model.h"

enum { SAMPLES = 6 };
static float expected[SAMPLES][SAMPLE_OUTPUT];

static ingot_status try_load(const char *key, const char *text, ingot_progress_fn *progress,
                             ingot_engine **engine) {
  buffer bytes = sample_model();
  ingot_options *options;
  assert_ok(ingot_options_create(&options));
  assert_ok(ingot_options_set(options, key, text));
  ingot_options_set_progress(options, progress, NULL);
  ingot_status status = ingot_engine_load_memory(bytes.data, bytes.size, options, engine);
  ingot_options_free(options);
  buffer_free(&bytes);
  return status;
}

// The context is then the engine's only owner.
static ingot_context *open_context(const char *key, const char *text) {
  ingot_engine *engine;
  ingot_context *context;
  assert_ok(try_load(key, text, NULL, &engine));
  assert_ok(ingot_context_create(engine, &context));
  ingot_engine_free(engine);
  return context;
}

static int run_reference_kernels(void **state) {
  static float x[SAMPLES * SAMPLE_INPUT];
  ingot_context *context = open_context("optimize", "0");
  sample_input(x, 0, SAMPLES);
  assert_ok(set_sample_input(context, x, SAMPLES));
  assert_ok(ingot_context_set_output(context, NULL, expected, sizeof expected));
  assert_ok(ingot_context_run(context));
  ingot_context_free(context);
  return expected[0][0] == expected[1][0];
}

static bool runs_right(ingot_context *context, int64_t first, int64_t batch) {
  float x[SAMPLES * SAMPLE_INPUT];
  sample_input(x, first, batch);
  if (set_sample_input(context, x, batch) || ingot_context_run(context)) return false;
  const float *y = ingot_tensor_data(ingot_context_output(context, 0));
  for (int64_t i = 0; i < batch * SAMPLE_OUTPUT; i++)
    if (!(fabsf(y[i] - expected[first + i / SAMPLE_OUTPUT][i % SAMPLE_OUTPUT]) < 1e-5F))
      return false;
  return true;
}

static void assert_refused(ingot_status status, ingot_code code, const char *words) {
  assert_int_equal(ingot_status_code(status), code);
  if (!strstr(ingot_status_message(status), words)) fail_msg("%s", ingot_status_message(status));
  ingot_status_free(status);
}

static void describes_inputs_and_outputs(void **state) {
  ingot_engine *engine;
  assert_ok(try_load("batch", "4", NULL, &engine));
  const ingot_tensor *input = ingot_engine_input(engine, 0),
                     *output = ingot_engine_output(engine, 0);
  assert_null(ingot_engine_input(engine, 1));
  assert_string_equal(ingot_tensor_name(input), "x");
  assert_memory_equal(ingot_tensor_shape(input), ((int64_t[]){INGOT_VARIABLE, 3, 12, 12}),
                      4 * sizeof(int64_t));
  assert_int_equal(ingot_tensor_bytes(input), 0);
  assert_int_equal(ingot_tensor_bytes(ingot_engine_prepared_input(engine, 0)),
                   sizeof(float[4][SAMPLE_INPUT]));
  assert_string_equal(ingot_tensor_axis_name(output, 0), "batch");
  assert_null(ingot_tensor_axis_name(output, 1));
  ingot_engine_free(engine);
}

static void writes_into_the_callers_buffer(void **state) {
  ingot_context *context = open_context("threads", "2");
  float x[2 * SAMPLE_INPUT] = {0}, y[2 * SAMPLE_OUTPUT];
  assert_ok(set_sample_input(context, x, 2));
  assert_ok(ingot_context_prepare(context));
  assert_int_equal(ingot_tensor_bytes(ingot_context_output(context, 0)), sizeof y);
  assert_null(ingot_tensor_data(ingot_context_output(context, 0)));
  assert_ok(ingot_context_set_output(context, "y", y, sizeof y - 1));
  assert_refused(ingot_context_run(context), INGOT_INVALID_ARGUMENT, "needs 128 bytes");
  assert_ok(ingot_context_set_output(context, "y", y, sizeof y));
  assert_true(runs_right(context, 1, 2));
  assert_ptr_equal(ingot_tensor_data(ingot_context_output(context, 0)), y);
  assert_ok(ingot_context_set_output(context, "y", NULL, 0));
  assert_true(runs_right(context, 0, 3));
  ingot_context_free(context);
}

static void stays_usable_after_misuse(void **state) {
  ingot_context *context = open_context("threads", "1");
  float x[SAMPLE_INPUT + 1] = {0};
  assert_refused(ingot_context_run(context), INGOT_INVALID_ARGUMENT, "'x'");
  assert_refused(set_sample_input(context, NULL, 1), INGOT_INVALID_ARGUMENT, "NULL");
  assert_refused(set_sample_input(context, x, -1), INGOT_INVALID_ARGUMENT, "negative");
  assert_refused(ingot_context_set_output(context, "y", (char *)x + 1, 64), INGOT_INVALID_ARGUMENT,
                 "aligned");
  assert_refused(ingot_context_set_output(context, "z", x, 64), INGOT_INVALID_ARGUMENT,
                 "it has 'y'");
  assert_true(runs_right(context, 0, 1));
  ingot_context_free(context);
}

static void *run_in_own_context(void *engine) {
  ingot_context *context = NULL;
  bool right = !ingot_context_create(engine, &context);
  for (int round = 0; right && round < 100; round++)
    right = runs_right(context, round % 3, round % 4);
  ingot_context_free(context);
  return right ? engine : NULL;
}

static void one_engine_serves_many_threads(void **state) {
  ingot_engine *engine;
  assert_ok(try_load("threads", "3", NULL, &engine));
  pthread_t threads[4];
  for (size_t i = 0; i < COUNT_OF(threads); i++)
    assert_int_equal(pthread_create(&threads[i], NULL, run_in_own_context, engine), 0);
  for (size_t i = 0; i < COUNT_OF(threads); i++) {
    void *result;
    pthread_join(threads[i], &result);
    assert_non_null(result);
  }
  ingot_engine_free(engine);
}

static void runs_in_a_forked_child(void **state) {
  ingot_context *context = open_context("threads", "2");
  assert_true(runs_right(context, 0, SAMPLES));
  pid_t child = fork();
  if (!child) _exit(!runs_right(context, 0, SAMPLES));
  int status = -1;
  waitpid(child, &status, 0);
  assert_int_equal(status, 0);
  ingot_context_free(context);
}

static bool stop_tuning(void *user, const char *stage, size_t done, size_t total) {
  return strcmp(stage, "tuning") != 0;
}

static void progress_can_cancel(void **state) {
  ingot_engine *engine;
  assert_refused(try_load("tune", "1", stop_tuning, &engine), INGOT_CANCELLED, "tuning");
  assert_null(engine);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(describes_inputs_and_outputs),
      cmocka_unit_test(writes_into_the_callers_buffer),
      cmocka_unit_test(stays_usable_after_misuse),
      cmocka_unit_test(one_engine_serves_many_threads),
      cmocka_unit_test(runs_in_a_forked_child),
      cmocka_unit_test(progress_can_cancel),
  };
  return cmocka_run_group_tests(tests, run_reference_kernels, NULL);
}
