// Runs a model with nothing but libc, for tests under an emulator, and prints the engine's report.
// Tensors are raw files in the working directory, named as they are.
//   run_on_files MODEL [OPTION VALUE]...
#include <stdio.h>
#include <stdlib.h>

#include "ingot.h"

static void stop(const char *what, const char *why) {
  fprintf(stderr, "%s: %s\n", what, why);
  exit(1);
}

static void check(ingot_status status) {
  if (status) stop("ingot", ingot_status_message(status));
}

static void *read_input(const ingot_tensor *t) {
  const size_t bytes = ingot_tensor_bytes(t);
  void *data = malloc(bytes);
  FILE *file = fopen(ingot_tensor_name(t), "rb");
  if (!data || !file || fread(data, 1, bytes, file) != bytes || fclose(file))
    stop(ingot_tensor_name(t), "cannot be read");
  return data;
}

static void write_output(const ingot_tensor *t) {
  const size_t bytes = ingot_tensor_bytes(t);
  FILE *file = fopen(ingot_tensor_name(t), "wb");
  if (!file || fwrite(ingot_tensor_data(t), 1, bytes, file) != bytes || fclose(file))
    stop(ingot_tensor_name(t), "cannot be written");
}

int main(int argc, char **argv) {
  if (argc % 2) stop("usage", "run_on_files MODEL [OPTION VALUE]...");
  ingot_options *options;
  ingot_engine *engine;
  ingot_context *context;
  check(ingot_options_create(&options));
  for (int i = 2; i < argc; i += 2) check(ingot_options_set(options, argv[i], argv[i + 1]));
  check(ingot_engine_load(argv[1], options, &engine));
  check(ingot_context_create(engine, &context));

  enum { MAX_INPUTS = 16 };
  void *inputs[MAX_INPUTS] = {0};
  for (size_t i = 0; i < ingot_engine_input_count(engine) && i < MAX_INPUTS; i++) {
    const ingot_tensor *t = ingot_engine_prepared_input(engine, i);
    inputs[i] = read_input(t);
    check(ingot_context_set_input(context, ingot_tensor_name(t), ingot_tensor_dtype(t),
                                  ingot_tensor_rank(t), ingot_tensor_shape(t), inputs[i]));
  }
  check(ingot_context_run(context));
  for (size_t i = 0; i < ingot_engine_output_count(engine); i++)
    write_output(ingot_context_output(context, i));

  char *report;
  check(ingot_engine_describe(engine, &report));
  puts(report);
  ingot_string_free(report);
  ingot_context_free(context);
  ingot_engine_free(engine);
  ingot_options_free(options);
  for (size_t i = 0; i < MAX_INPUTS; i++) free(inputs[i]);
  return 0;
}
