// ONNX models.
#include "model_trial.h"
#include "mutators.h"

void harness_start(void) {}

void harness_try(const uint8_t *data, size_t size) { model_trial(data, size); }

size_t LLVMFuzzerCustomCrossOver(const uint8_t *first, size_t first_size, const uint8_t *second,
                                 size_t second_size, uint8_t *out, size_t capacity, unsigned seed) {
  buffer made = {0};
  protobuf_mutate(first, first_size, second, second_size, &(uint64_t){seed}, &made);
  return mutation_deliver(&made, out, capacity);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed) {
  return LLVMFuzzerCustomCrossOver(data, size, NULL, 0, data, capacity, seed);
}
