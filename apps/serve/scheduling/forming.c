#include "scheduling/forming.h"

// One long request must not make a batch of short ones many times their size.
enum { MOST_PADDING_RATIO = 8, FREE_PADDING = 1 << 14 };

static uint64_t row_work(const job *j) {
  return (j->work + (uint64_t)j->rows - 1) / (uint64_t)j->rows;
}

static uint64_t larger(uint64_t a, uint64_t b) { return a > b ? a : b; }

uint64_t batch_work(job *const *jobs, size_t count) {
  uint64_t rows = 0, most = 0;
  for (size_t i = 0; i < count; i++) {
    rows += (uint64_t)jobs[i]->rows;
    most = larger(most, row_work(jobs[i]));
  }
  return rows * most;
}

uint64_t microseconds_to_ns(uint64_t microseconds) {
  return microseconds < INT64_MAX / 2000 ? microseconds * 1000 : INT64_MAX / 2;
}

batch_former forming_start(const batch_rules *rules, batch_plan *plan) {
  plan->count = 0;
  plan->ready_at_ns = UINT64_MAX;
  return (batch_former){rules, plan, .oldest_ns = UINT64_MAX};
}

static bool forming_fits(const batch_former *f, const job *j) {
  if (!f->plan->count) return true;
  const served_model *model = f->rules->model;
  int64_t rows = f->rows + j->rows;
  uint64_t padded = (uint64_t)rows * larger(f->most_row_work, row_work(j));
  if (rows > f->rules->most_rows || padded > f->plan->most_work) return false;
  if (model->ports.pads && padded > FREE_PADDING + MOST_PADDING_RATIO * (f->work + j->work))
    return false;
  return ports_can_join(&model->ports, f->plan->jobs[0], j, !model->cannot_trim);
}

bool forming_add(batch_former *f, job *j) {
  f->is_closed = !forming_fits(f, j);
  if (f->is_closed) return false;
  f->plan->jobs[f->plan->count++] = j;
  f->rows += j->rows;
  f->work += j->work;
  f->most_row_work = larger(f->most_row_work, row_work(j));
  if (j->submitted_ns < f->oldest_ns) f->oldest_ns = j->submitted_ns;
  CONFIG_EACH (size, f->rules->preferred) {
    if (*size == f->rows) f->preferred_count = f->plan->count;
  }
  f->is_closed = f->rows >= f->rules->most_rows || f->plan->count == MOST_JOBS_IN_BATCH;
  return !f->is_closed;
}

void forming_end(batch_former *f) {
  batch_plan *plan = f->plan;
  if (f->preferred_count) {
    plan->count = f->preferred_count;
  } else if (plan->count && !f->is_closed && plan->may_wait && f->rules->delay_ns &&
             plan->now < f->oldest_ns + f->rules->delay_ns) {
    plan->count = 0;
    plan->ready_at_ns = f->oldest_ns + f->rules->delay_ns;
  }
}
