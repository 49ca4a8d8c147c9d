// A bar on a terminal; elsewhere, a line now and then.
#pragma once

#include <stddef.h>

typedef struct {
  size_t total, done;
  size_t timed;  // Of those done, how many came after `started_ms`.
  double started_ms, shown_ms;
} progress_bar;

// Counts one more file.
void progress_bar_advance(progress_bar *bar);
