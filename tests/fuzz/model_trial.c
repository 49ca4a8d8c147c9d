#include "model_trial.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/arena.h"
#include "base/numbers.h"
#include "graph/tensor.h"

enum { MOST_ELEMENTS = 1 << 14, MOST_INPUTS = 32 };

static bool succeeds(const char *stage, ingot_status status) {
  if (!status) return true;
  if (!*ingot_status_message(status)) broken("%s failed with no message", stage);
  tell("%s: %s", stage, ingot_status_message(status));
  ingot_status_free(status);
  return false;
}

// Small numbers make sense as lengths and indices. With `has_edges`, some are extreme.
static void fill(const tensor *t, bool has_edges, uint64_t *random) {
  static const char *const words[] = {"",   "a",      "monday",           "1.5",
                                      "-7", "a b  c", "\xc3\x89t\xc3\xa9"};
  static const double reals[] = {NAN, INFINITY, -INFINITY, 3e38, -1e19, 3e9, 1e-40, -1};
  static const int64_t integers[] = {INT64_MAX, INT64_MIN, INT32_MAX, INT32_MIN, 1 << 20, -1, 7};
  for (int64_t i = 0; i < tensor_count(t); i++) {
    bool is_edge = has_edges && !random_below(random, 3);
    if (t->dtype == INGOT_STRING)
      ((const char **)t->data)[i] = words[random_below(random, COUNT_OF(words))];
    else if (dtype_in(t->dtype, FLOAT_TYPES | TINY_FLOAT_TYPES))
      tensor_set(t, i,
                 is_edge ? reals[random_below(random, COUNT_OF(reals))]
                         : (double)random_below(random, 8) / 4);
    else
      tensor_set_int(t, i,
                     is_edge ? integers[random_below(random, COUNT_OF(integers))]
                             : (int64_t)random_below(random, 3));
  }
}

// False if the input is too large, or was refused.
static bool feed(ingot_context *context, const ingot_tensor *input, int round, uint64_t *random,
                 arena *memory) {
  const char *name = ingot_tensor_name(input);
  if (ingot_tensor_is_optional(input) && round) return true;
  int rank = ingot_tensor_rank(input);
  tensor t = {.dtype = ingot_tensor_dtype(input), .rank = rank < 0 ? 1 + round : rank};
  int64_t count = 1, variable = round ? (int64_t)random_below(random, 6) : 2;
  for (int axis = 0; axis < t.rank; axis++) {
    int64_t length = rank < 0 ? INGOT_VARIABLE : ingot_tensor_shape(input)[axis];
    t.shape[axis] = length == INGOT_VARIABLE ? variable : length;
    if (__builtin_mul_overflow(count, t.shape[axis], &count) || count > MOST_ELEMENTS) return false;
  }
  if (!(t.data = arena_alloc(memory, (size_t)count, ingot_dtype_size(t.dtype)))) return false;
  if (count) fill(&t, round, random);
  if (!ingot_tensor_is_sequence(input))
    return succeeds("input",
                    ingot_context_set_input(context, name, t.dtype, t.rank, t.shape, t.data));
  bool is_set = succeeds("input", ingot_context_set_input_sequence(context, name, 2));
  for (size_t i = 0; is_set && i < 2; i++)
    is_set = succeeds(
        "input", ingot_context_set_input_item(context, name, i, t.dtype, t.rank, t.shape, t.data));
  return is_set;
}

static void read_output(const ingot_tensor *t) {
  for (size_t i = 0; i < ingot_tensor_item_count(t); i++) read_output(ingot_tensor_item(t, i));
  const void *data = ingot_tensor_data(t);
  if (!data) return;
  size_t bytes = ingot_tensor_bytes(t);
  if (bytes) touch((const char *)data + bytes - 1, 1);
  for (size_t i = 0; ingot_tensor_dtype(t) == INGOT_STRING && i < bytes / sizeof(char *); i++) {
    const char *text = ((const char *const *)data)[i];
    touch(text, strlen(text));
  }
}

static bool end_long_loop(void *user, const char *stage, size_t done, size_t total) {
  return false;
}

static void run(ingot_engine *engine, uint64_t random) {
  size_t input_count = ingot_engine_input_count(engine);
  ingot_context *context = NULL;
  if (input_count > MOST_INPUTS || !succeeds("context", ingot_context_create(engine, &context)))
    return;
  ingot_context_set_progress(context, end_long_loop, NULL);
  arena memory = {0};
  bool is_fed = true;
  for (int round = 0; is_fed && round < 2; round++) {
    for (size_t i = 0; is_fed && i < input_count; i++)
      is_fed = feed(context, ingot_engine_input(engine, i), round, &random, &memory);
    if (!is_fed || !succeeds("run", ingot_context_run(context))) continue;
    const ingot_tensor *output;
    for (size_t i = 0; (output = ingot_context_output(context, i)); i++) read_output(output);
    tell("ran");
  }
  ingot_context_free(context);
  arena_free(&memory);
}

static void save_and_load(const ingot_engine *engine, const ingot_options *options) {
  if (!succeeds("save", ingot_engine_save(engine, "saved.ingot"))) return;
  ingot_engine *again = NULL;
  ingot_status status = ingot_engine_load("saved.ingot", options, &again);
  if (status && ingot_status_code(status) != INGOT_OUT_OF_MEMORY)
    broken("an engine was saved and does not open: %s", ingot_status_message(status));
  if (succeeds("reload", status)) tell("reloaded");
  ingot_engine_free(again);
}

void model_trial(const uint8_t *data, size_t size) {
  ingot_options *options = NULL;
  if (ingot_options_create(&options) || ingot_options_set(options, "threads", "1") ||
      (size % 4 == 2 && ingot_options_set(options, "optimize", "0")))
    broken("cannot set options");
  ingot_engine *engine = NULL;
  if (succeeds("load", ingot_engine_load_memory(data, size, options, &engine))) {
    tell("loaded");
    char *json = NULL;
    succeeds("describe", ingot_engine_describe(engine, &json));
    ingot_string_free(json);
    run(engine, size);
    if (size % 4 == 3) save_and_load(engine, options);
  }
  ingot_engine_free(engine);
  ingot_options_free(options);
}
