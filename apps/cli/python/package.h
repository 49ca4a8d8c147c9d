// Commands whose work is done by the Python package.
#pragma once

#include "arguments.h"

typedef struct {
  const char *name;    // As the user knows it.
  const char *module;  // Its main() takes a list of words, and gives the exit status.
  const char *extra;   // The package's extra that it needs.
} package_command;

// Replaces this process with Python. main() gets `words`, then each flag's name and value. Returns
// only on failure.
outcome become_package(const package_command *half, const char *const *words, size_t word_count,
                       const arguments *args);
