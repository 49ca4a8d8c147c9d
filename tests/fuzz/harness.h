// What the harnesses share. Each runs in a folder that fuzzing.py has filled with models.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// A harness defines these two. The second gets each input.
void harness_start(void);
void harness_try(const uint8_t *data, size_t size);

extern bool is_replaying;
// Prints a line of what became of the input, when replaying.
__attribute__((format(printf, 1, 2))) void tell(const char *format, ...);
// Makes a finding of a promise that was broken.
__attribute__((format(printf, 1, 2), noreturn)) void broken(const char *format, ...);
// Reads each byte, so that ASan sees whether it may be read.
void touch(const void *data, size_t size);
void write_whole_file(const char *path, const void *data, size_t size);
// Advances `state`, and gives a number below `limit`, or 0 for a limit of 0.
size_t random_below(uint64_t *state, size_t limit);

// libFuzzer's interface.
int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed);
size_t LLVMFuzzerCustomCrossOver(const uint8_t *first, size_t first_size, const uint8_t *second,
                                 size_t second_size, uint8_t *out, size_t capacity, unsigned seed);
