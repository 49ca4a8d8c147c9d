// Calibration caches, Ingot's and TensorRT's, and the INT8 engine that is made from one.
#include <string.h>

#include "base/checksum.h"
#include "harness.h"
#include "ingot_calibration.h"
#include "mutators.h"

enum { CHECKSUM_AT = 16, HEADER_BYTES = 24 };

static ingot_engine *model;
static ingot_options *options;
static ingot_calibration_options *calibration;

void harness_start(void) {
  if (ingot_options_create(&options) || ingot_options_set(options, "threads", "1") ||
      ingot_engine_load("calibrated.onnx", options, &model) ||
      ingot_calibration_options_create(&calibration) ||
      ingot_calibration_options_set(calibration, "calibration-cache", "input.cache"))
    broken("cannot load calibrated.onnx");
}

static ingot_status run(ingot_engine *engine) {
  static const float zeros[1 << 10];
  const ingot_tensor *input = ingot_engine_input(engine, 0);
  ingot_context *context = NULL;
  ingot_status status = ingot_context_create(engine, &context);
  if (!status)
    status = ingot_context_set_input(context, NULL, INGOT_FLOAT32, ingot_tensor_rank(input),
                                     ingot_tensor_shape(input), zeros);
  if (!status) status = ingot_context_run(context);
  ingot_context_free(context);
  return status;
}

void harness_try(const uint8_t *data, size_t size) {
  write_whole_file("input.cache", data, size);
  ingot_engine *engine = NULL;
  char *report = NULL;
  ingot_status status = ingot_engine_calibrate(model, NULL, calibration, options, &engine, &report);
  if (!status) status = run(engine);
  tell("%s", status ? ingot_status_message(status) : "ran");
  ingot_status_free(status);
  ingot_string_free(report);
  ingot_engine_free(engine);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed) {
  uint64_t random = seed;
  if (size < HEADER_BYTES || data[0] != 0x89 || !random_below(&random, 20))
    return LLVMFuzzerMutate(data, size, capacity);
  buffer made = {0};
  buffer_append(&made, data, HEADER_BYTES);
  protobuf_mutate(data + HEADER_BYTES, size - HEADER_BYTES, NULL, 0, &random, &made);
  if (!made.failed) {
    uint64_t sum = checksum(made.data + HEADER_BYTES, made.size - HEADER_BYTES);
    memcpy(made.data + CHECKSUM_AT, &sum, sizeof sum);
  }
  return mutation_deliver(&made, data, capacity);
}
