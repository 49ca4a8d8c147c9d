// What the scheduler keeps with each request.
#pragma once

#include <stdatomic.h>

#include "config/config.h"
#include "scheduling/request.h"

typedef struct job job;

typedef struct {
  job *first, *last;
} job_list;

typedef struct {
  uint64_t input_ns, infer_ns, output_ns;
} compute_times;

struct job {
  infer_request request;

  // From whoever made it, for a request of the server's own.
  job *parent;
  size_t number;    // Among its parent's children.
  bool is_part;     // Some rows of its parent, which is the one that statistics count.
  bool is_warm_up;  // Counted nowhere.
  bool is_filler;   // Stands in for a sequence that has no request in this batch.
  bool may_exceed_batch;
  bool is_admitted;  // Its parent was accepted, so no queue's limit turns it away.
  job *next_sibling, *next_ended;
  struct brood *_Atomic brood;  // Its own children.

  // For a request that a Python instance waits for, itself or through parents (python/waits.h).
  struct waiter *caller;
  const struct waiter *runs_on;
  job *next_awaited;

  // From checking. The two arrays are in the order of the model's ports.
  const model_config *face;     // The model's configuration, or else that of photos.
  serve_tensor *feed;           // In the model's own shapes. One that is left out has no type.
  serve_tensor *results;        // In the client's shapes.
  const wanted_output **wants;  // For each result; NULL where nobody needs it.
  int64_t rows;                 // 1 for a model that does not batch.
  uint64_t work;                // Input elements, as a measure of time and memory.
  size_t held_bytes;            // The memory that its waiting ties up.
  const serve_tensor *photo;
  int photo_width, photo_height;
  const uint8_t *pixels;  // While its batch runs, if they are to be preprocessed on the device.
  uint8_t *decoded;       // The same, if they came from a file.

  // While it waits, under the batcher's lock.
  job *next, *previous;
  job_list *waits_in;
  void *lane;  // Its priority level or its sequence.
  uint64_t deadline_ns;

  int64_t rows_that_fit;  // Not 0 if a run found that it must be cut into parts.
  atomic_bool cancelled;
  bool keeps_order, is_finished;
  job *next_in_order;
  bool takes_turns;  // In an ensemble, with the others of its sequence (turns.h).
  job *next_turn;
  struct cache_key *cache_key;
  bool is_cache_hit;

  uint64_t submitted_ns, queue_ns, cache_ns;
  compute_times compute;

  struct job_cleanup *cleanups;
  char *free_space, *end_of_space;
};

static inline job *job_of(infer_request *request) { return (job *)request; }

static inline bool job_names_sequence(const job *j) {
  const request_parameters *p = &j->request.parameters;
  return p->sequence_number || (p->sequence_name && *p->sequence_name);
}

// Calls `release` when the request is freed or, if there is no memory to note that, at once.
serve_error *job_hold(job *j, void (*release)(void *), void *held);
// request_free(), for job_hold().
void job_free(void *j);

serve_error *cancelled_error(void);
// Counts it and answers it. `error` may be NULL. Nothing may touch the job afterwards.
void job_finish(job *j, serve_error *error);
void job_add_times(job *j, const job *child);

// `after` may be NULL, for the front.
void job_list_insert(job_list *list, job *after, job *j);
static inline void job_list_append(job_list *list, job *j) { job_list_insert(list, list->last, j); }
void job_list_remove(job *j);
