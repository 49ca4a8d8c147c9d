#include "harness.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

bool is_replaying;

// The linker sends tensors' memory through here. Refusing large ones keeps each run short.
int __real_posix_memalign(void **made, size_t alignment, size_t size);
int __wrap_posix_memalign(void **made, size_t alignment, size_t size);
int __wrap_posix_memalign(void **made, size_t alignment, size_t size) {
  return size > 1 << 20 ? ENOMEM : __real_posix_memalign(made, alignment, size);
}

void tell(const char *format, ...) {
  if (!is_replaying) return;
  va_list arguments;
  va_start(arguments, format);
  vprintf(format, arguments);
  va_end(arguments);
  putchar('\n');
}

void broken(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  fputs("ERROR: broken promise: ", stderr);
  vfprintf(stderr, format, arguments);
  va_end(arguments);
  fputc('\n', stderr);
  abort();
}

void touch(const void *data, size_t size) {
  for (size_t i = 0; i < size; i++) (void)((const volatile char *)data)[i];
}

void write_whole_file(const char *path, const void *data, size_t size) {
  remove(path);  // Truncating would make some file systems wait for the disk.
  FILE *file = fopen(path, "wb");
  if (!file || fwrite(data, 1, size, file) != size || fclose(file)) broken("cannot write %s", path);
}

size_t random_below(uint64_t *state, size_t limit) {
  *state = *state * 6364136223846793005U + 1442695040888963407U;
  return limit ? (size_t)(*state >> 33) % limit : 0;
}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
  // The one set whose kernels are instrumented, and no device but the CPU, whatever an input asks.
  setenv("INGOT_CPU_ISA", "portable", 1);
  setenv("CUDA_VISIBLE_DEVICES", "", 1);
  setenv("OCL_ICD_VENDORS", "/nonexistent", 1);
  harness_start();
  return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  harness_try(data, size);
  return 0;
}
