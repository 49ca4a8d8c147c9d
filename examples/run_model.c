// Runs a model that has one float32 input on ones, and prints the start of its first output.
//   cc run_model.c $(pkg-config --cflags --libs ingot) && ./a.out model.onnx
#include <ingot.h>
#include <stdio.h>
#include <stdlib.h>

static void check(ingot_status status) {
  if (!status) return;
  fprintf(stderr, "%s\n", ingot_status_message(status));
  exit(1);
}

int main(int argc, char **argv) {
  ingot_engine *engine;
  ingot_context *context;
  check(ingot_engine_load(argc > 1 ? argv[1] : "model.onnx", NULL, &engine));
  check(ingot_context_create(engine, &context));

  const ingot_tensor *input = ingot_engine_prepared_input(engine, 0);
  float *pixels = malloc(ingot_tensor_bytes(input));
  for (size_t i = 0; pixels && i < ingot_tensor_bytes(input) / sizeof(float); i++) pixels[i] = 1;
  check(ingot_context_set_input(context, ingot_tensor_name(input), INGOT_FLOAT32,
                                ingot_tensor_rank(input), ingot_tensor_shape(input), pixels));
  check(ingot_context_run(context));

  const ingot_tensor *output = ingot_context_output(context, 0);
  printf("%s[0] = %g\n", ingot_tensor_name(output), *(const float *)ingot_tensor_data(output));
  ingot_context_free(context);
  ingot_engine_free(engine);
  free(pixels);
  return 0;
}
