// The queue of `sequence_batching`. Each live sequence has a seat on one instance, or waits for
// one, and only its oldest request is ever ready.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "base/monotonic.h"
#include "scheduling/queue.h"
#include "scheduling/sequence_feed.h"

enum { BUCKETS = 4096, MOST_ID_BYTES = 256, DEFAULT_IDLE_US = 1000000 };

typedef struct sequence {
  LIST_ENTRY(sequence) in_bucket;
  TAILQ_ENTRY(sequence) in_line;  // Of those that are idle, or of those without a seat.
  uint64_t number, idle_until_ns;
  char *name;
  struct bench *bench;  // NULL while it has no seat.
  size_t row;
  job_list later;  // Behind the one that is ready or running.
  bool is_idle, has_ended;
  sequence_state states[];
} sequence;

// One instance's seats.
typedef struct bench {
  size_t seated;
  bool *is_row_taken;  // For the direct strategy.
  job_list ready;      // Oldest first.
  job filler;
} bench;

typedef struct {
  queue queue;
  served_model *model;
  const config_sequence_batching *config;
  serve_tensor *initial_states;
  bench *benches;
  size_t bench_count, seats;
  uint64_t idle_ns, seed;
  TAILQ_HEAD(, sequence) idle, unseated;
  LIST_HEAD(sequence_bucket, sequence) buckets[BUCKETS];
} sequence_queue;

static struct sequence_bucket *bucket_of(sequence_queue *q, const request_parameters *p) {
  static const uint64_t mixer = 0x9e3779b97f4a7c15;
  uint64_t hash = (q->seed ^ p->sequence_number) * mixer;
  for (const char *c = p->sequence_name; !p->sequence_number && *c; c++)
    hash = (hash ^ hash >> 32 ^ (uint8_t)*c) * mixer;
  return &q->buckets[((hash ^ hash >> 32) * mixer >> 32) % BUCKETS];
}

static sequence *find_sequence(sequence_queue *q, const request_parameters *p) {
  for (sequence *s = LIST_FIRST(bucket_of(q, p)); s; s = LIST_NEXT(s, in_bucket))
    if (s->number == p->sequence_number && (s->number || !strcmp(s->name, p->sequence_name)))
      return s;
  return NULL;
}

static sequence *create_sequence(sequence_queue *q, const request_parameters *p) {
  size_t states = q->config->state.count * sizeof(sequence_state),
         name = p->sequence_number ? 0 : strlen(p->sequence_name);
  sequence *s = calloc(1, sizeof *s + states + name + 1);
  if (!s) return NULL;
  s->number = p->sequence_number;
  s->name = (char *)s->states + states;
  if (name) memcpy(s->name, p->sequence_name, name + 1);
  LIST_INSERT_HEAD(bucket_of(q, p), s, in_bucket);
  TAILQ_INSERT_TAIL(&q->unseated, s, in_line);
  return s;
}

static void free_sequence(sequence_queue *q, sequence *s) {
  LIST_REMOVE(s, in_bucket);
  for (size_t i = 0; i < q->config->state.count; i++) free(s->states[i].memory.data);
  free(s);
}

// ---- Seats -------------------------------------------------------------------------------------

static void make_next_ready(sequence_queue *q, sequence *s) {
  job *j = s->later.first, *after = s->bench->ready.last;
  job_list_remove(j);
  for (size_t i = 0; j->request.parameters.sequence_start && i < q->config->state.count; i++)
    s->states[i].tensor.dtype = INGOT_DTYPE_UNDEFINED;
  feed_states(q->model, q->initial_states, s->states, j);
  while (after && after->submitted_ns > j->submitted_ns) after = after->previous;
  job_list_insert(&s->bench->ready, after, j);
}

static void seat_those_waiting(sequence_queue *q) {
  for (sequence *s; (s = TAILQ_FIRST(&q->unseated));) {
    bench *emptiest = q->benches;
    for (size_t i = 1; i < q->bench_count; i++)
      if (q->benches[i].seated < emptiest->seated) emptiest = &q->benches[i];
    if (emptiest->seated == q->seats) return;
    TAILQ_REMOVE(&q->unseated, s, in_line);
    s->bench = emptiest;
    emptiest->seated++;
    if (emptiest->is_row_taken) {
      for (s->row = 0; emptiest->is_row_taken[s->row];) s->row++;
      emptiest->is_row_taken[s->row] = true;
    }
    make_next_ready(q, s);
  }
}

static void leave_seat(sequence_queue *q, sequence *s) {
  s->bench->seated--;
  if (s->bench->is_row_taken) s->bench->is_row_taken[s->row] = false;
  s->bench = NULL;
  if (s->later.first)
    TAILQ_INSERT_TAIL(&q->unseated, s, in_line);  // Its ID has been started again.
  else
    free_sequence(q, s);
  seat_those_waiting(q);
}

// ---- The queue ---------------------------------------------------------------------------------

static serve_error *not_started(const sequence_queue *q, const request_parameters *p) {
  char id[MOST_ID_BYTES + 1];
  if (p->sequence_number)
    snprintf(id, sizeof id, "%" PRIu64, p->sequence_number);
  else
    snprintf(id, sizeof id, "%s", p->sequence_name);
  return error_invalid(
      "inference request for sequence %s to model '%s' must specify the START "
      "flag on the first request of the sequence; it may have ended, or been idle "
      "for over max_sequence_idle_microseconds",
      id, q->model->ports.config->name);
}

static serve_error *add(queue *base, job *j, uint64_t now) {
  sequence_queue *q = (sequence_queue *)base;
  const request_parameters *p = &j->request.parameters;
  if (!job_names_sequence(j))
    return error_invalid(
        "inference request to model '%s' must specify a non-zero or non-empty correlation ID",
        q->model->ports.config->name);
  if (!p->sequence_number && strlen(p->sequence_name) > MOST_ID_BYTES)
    return error_invalid("sequence_id may have up to %d bytes", MOST_ID_BYTES);
  sequence *s = find_sequence(q, p);
  if ((!s || s->has_ended) && !p->sequence_start) return not_started(q, p);
  // Those that wait for a seat must not keep a seated sequence from ending.
  if (!s || !s->bench || s->later.first) {
    if (base->waiting >= base->most_waiting) return queue_too_long_error(base->most_waiting);
    SERVE_PASS(queue_check_bytes(base, j));
  }
  SERVE_PASS(feed_controls(q->model, j));
  if (!s) SERVE_NEED(s = create_sequence(q, p));
  s->has_ended = p->sequence_end;
  j->lane = s;
  job_list_append(&s->later, j);
  base->waiting++;
  base->bytes += j->held_bytes;
  if (s->is_idle) {
    s->is_idle = false;
    TAILQ_REMOVE(&q->idle, s, in_line);
    make_next_ready(q, s);
  }
  seat_those_waiting(q);
  if (base->is_draining) base->next_deadline_ns = 0;
  return NULL;
}

static void remove_job(queue *base, job *j) {
  job_list_remove(j);
  base->waiting--;
  base->bytes -= j->held_bytes;
}

static void finish(queue *base, job *j, uint64_t now) {
  sequence_queue *q = (sequence_queue *)base;
  sequence *s = j->lane;
  if (j->request.parameters.sequence_end) {
    leave_seat(q, s);
    return;
  }
  if (!j->request.error) j->request.error = keep_states(q->model, j, s->states);
  if (s->later.first) {
    make_next_ready(q, s);
    return;
  }
  s->is_idle = true;
  s->idle_until_ns = now + q->idle_ns;
  TAILQ_INSERT_TAIL(&q->idle, s, in_line);
  uint64_t due = base->is_draining ? 0 : s->idle_until_ns;
  if (due < base->next_deadline_ns) base->next_deadline_ns = due;
}

static void expire(queue *base, uint64_t now, job_list *refused) {
  sequence_queue *q = (sequence_queue *)base;
  sequence *s = TAILQ_FIRST(&q->idle);
  while (s && (s->idle_until_ns <= now || (base->is_draining && !TAILQ_EMPTY(&q->unseated)))) {
    sequence *next = TAILQ_NEXT(s, in_line);
    TAILQ_REMOVE(&q->idle, s, in_line);
    leave_seat(q, s);
    s = next;
  }
  base->next_deadline_ns = s ? s->idle_until_ns : UINT64_MAX;
}

static void plan_oldest(queue *base, size_t instance, batch_plan *p) {
  batch_former f = forming_start(&base->rules, p);
  job *j = ((sequence_queue *)base)->benches[instance].ready.first;
  while (j && forming_add(&f, j)) j = j->next;
  forming_end(&f);
}

// Each request goes in its sequence's row, and a filler in each row before it that has none.
static void plan_direct(queue *base, size_t instance, batch_plan *p) {
  sequence_queue *q = (sequence_queue *)base;
  bench *b = &q->benches[instance];
  const job *leader = b->ready.first;
  size_t ready = 0;
  p->count = 0;
  p->ready_at_ns = UINT64_MAX;
  if (!leader) return;
  for (job *j = b->ready.first; j; j = j->next) {
    if (!ports_can_join(&q->model->ports, leader, j, !q->model->cannot_trim)) continue;
    size_t row = ((const sequence *)j->lane)->row;
    while (p->count <= row) p->jobs[p->count++] = &b->filler;
    p->jobs[row] = j;
    ready++;
  }
  feed_filler(q->model, leader, &b->filler);
  float least = q->config->direct ? q->config->direct->minimum_slot_utilization : 0;
  uint64_t due = leader->submitted_ns + base->rules.delay_ns;
  if (p->may_wait && p->now < due && (float)ready < least * (float)q->seats) {
    p->count = 0;
    p->ready_at_ns = due;
  }
}

static void free_queue(queue *base) {
  sequence_queue *q = (sequence_queue *)base;
  for (sequence *s = TAILQ_FIRST(&q->idle), *next; s; s = next) {
    next = TAILQ_NEXT(s, in_line);
    free_sequence(q, s);
  }
}

static serve_error *set_up_direct(sequence_queue *q) {
  served_model *model = q->model;
  int32_t rows = model->ports.config->max_batch_size;
  q->seats = rows < 1 ? 1 : rows < MOST_JOBS_IN_BATCH ? (size_t)rows : MOST_JOBS_IN_BATCH;
  if (q->config->direct)
    q->queue.rules.delay_ns = microseconds_to_ns(q->config->direct->max_queue_delay_microseconds);
  for (bench *b = q->benches; b < q->benches + q->bench_count; b++) {
    b->filler.is_filler = true;
    b->filler.rows = 1;
    SERVE_NEED(b->is_row_taken = ARENA_NEW(&model->memory, bool, q->seats));
    SERVE_NEED(b->filler.feed =
                   ARENA_NEW(&model->memory, serve_tensor, model->ports.input_count + 1));
  }
  return NULL;
}

serve_error *sequence_queue_create(served_model *model, size_t instances, queue **made) {
  static const queue_kind direct = {add, plan_direct, remove_job, expire, finish, free_queue, true},
                          oldest = {add, plan_oldest, remove_job, expire, finish, free_queue, true};
  const model_config *config = model->ports.config;
  sequence_queue *q = ARENA_NEW(&model->memory, sequence_queue, 1);
  SERVE_NEED(q);
  q->model = model;
  q->config = config->sequence_batching;
  q->queue = (queue){q->config->oldest ? &oldest : &direct, {model, config->max_batch_size}};
  uint64_t idle_us = q->config->max_sequence_idle_microseconds;
  q->idle_ns = microseconds_to_ns(idle_us ? idle_us : DEFAULT_IDLE_US);
  q->seed = monotonic_ns();
  TAILQ_INIT(&q->idle);
  TAILQ_INIT(&q->unseated);
  *made = &q->queue;
  q->bench_count = instances;
  SERVE_NEED(q->benches = ARENA_NEW(&model->memory, bench, instances));
  SERVE_PASS(initial_states_create(model, &q->initial_states));
  const config_oldest *rules = q->config->oldest;
  if (!rules) return set_up_direct(q);
  int32_t seats =
      rules->max_candidate_sequences > 0 ? rules->max_candidate_sequences : config->max_batch_size;
  q->seats = seats > 0 ? (size_t)seats : 1;
  q->queue.rules.preferred = rules->preferred_batch_size;
  q->queue.rules.delay_ns = microseconds_to_ns(rules->max_queue_delay_microseconds);
  return NULL;
}
