// Lays out buffers in one arena, so that those which are never alive together share memory.
#pragma once

#include "base/arena.h"
#include "base/tree.h"

// Memory for one tensor and its views.
typedef struct storage {
  int slot;  // Which of the workspace's base pointers it is counted from.
  size_t offset, bytes;
  int first_step, last_step;
  struct storage *next;  // In order of first_step.
  // The planner's own: its live neighbours, and its places in two orders.
  struct storage *below, *above;
  tree_link life, gap;
} storage;

// Sets each offset, and returns the arena's size.
size_t memory_plan(storage *first);
