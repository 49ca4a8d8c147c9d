// Stands in for libFuzzer: gives files to a harness, which prints what became of each.
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "harness.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity) { return size; }

int main(int argc, char **argv) {
  is_replaying = true;
  LLVMFuzzerInitialize(&argc, &argv);
  for (int i = 1; i < argc; i++) {
    struct stat info;
    FILE *file = fopen(argv[i], "rb");
    if (!file || fstat(fileno(file), &info)) broken("cannot open %s", argv[i]);
    uint8_t *data = malloc((size_t)info.st_size);
    if (!data) broken("out of memory");
    harness_try(data, fread(data, 1, (size_t)info.st_size, file));
    free(data);
    fclose(file);
  }
  return 0;
}
