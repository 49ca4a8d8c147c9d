// Decides which waiting requests make a batch, and whether it goes now.
#pragma once

#include "scheduling/served.h"

enum { MOST_JOBS_IN_BATCH = 4096 };

typedef struct {
  served_model *model;
  int64_t most_rows;  // 0 if requests are never merged.
  config_integers preferred;
  uint64_t delay_ns;
} batch_rules;

// What an instance could run.
typedef struct {
  // The caller sets these.
  job **jobs;  // With room for the most that a batch may have.
  uint64_t most_work, now;
  bool may_wait;

  size_t count;          // 0 if nothing can go now.
  uint64_t ready_at_ns;  // When to ask again; UINT64_MAX for not until something changes.
} batch_plan;

typedef struct {
  const batch_rules *rules;
  batch_plan *plan;
  int64_t rows;
  uint64_t work, most_row_work, oldest_ns;
  size_t preferred_count;
  bool is_closed;
} batch_former;

batch_former forming_start(const batch_rules *rules, batch_plan *plan);
// Returns false once the batch can take no more.
bool forming_add(batch_former *f, job *j);
// Cuts the plan back to a preferred size, or to nothing if it should wait.
void forming_end(batch_former *f);

// With padding.
uint64_t batch_work(job *const *jobs, size_t count);
// Saturates, at a time that may be added to any reading of the clock.
uint64_t microseconds_to_ns(uint64_t microseconds);
