// Where a model's requests wait. The batcher calls these under its lock.
#pragma once

#include "scheduling/forming.h"

typedef struct queue queue;

typedef struct {
  serve_error *(*add)(queue *q, job *j, uint64_t now);
  // Says what an instance could run, and changes nothing.
  void (*plan)(queue *q, size_t instance, batch_plan *plan);
  // Takes out a job of a plan, or one that is cancelled.
  void (*remove)(queue *q, job *j);
  // Moves those that waited too long to `refused`, and sets `next_deadline_ns`.
  void (*expire)(queue *q, uint64_t now, job_list *refused);
  // After a job's run. May be NULL.
  void (*finish)(queue *q, job *j, uint64_t now);
  void (*free)(queue *q);
  bool pins_instances;  // Each job is for one instance, and cannot be cancelled.
} queue_kind;

struct queue {
  const queue_kind *kind;
  batch_rules rules;
  size_t waiting, most_waiting;  // The limit is for where the configuration sets none.
  size_t bytes, most_bytes;
  uint64_t next_deadline_ns;
  bool is_draining;
};

// These give something to free whatever the outcome, unless there was no memory for it.
serve_error *priority_queue_create(served_model *model, queue **made);
serve_error *sequence_queue_create(served_model *model, size_t instances, queue **made);

// It starts with Triton's words, which clients look for.
static inline serve_error *queue_full_error(size_t most, const char *unit, const char *fix) {
  return error_new(SERVE_UNAVAILABLE, "Exceeds maximum queue size of %zu %s; retry later, or %s",
                   most, unit, fix);
}

static inline serve_error *queue_check_bytes(const queue *q, const job *j) {
  // An empty queue takes a request of any size.
  if (!q->waiting || q->bytes + j->held_bytes <= q->most_bytes) return NULL;
  return queue_full_error(q->most_bytes, "bytes", "raise the parameter " QUEUE_BYTES_PARAMETER);
}

static inline serve_error *queue_too_long_error(size_t most) {
  return queue_full_error(most, "requests", "raise the parameter " QUEUE_SIZE_PARAMETER);
}
