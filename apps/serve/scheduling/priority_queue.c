// The queue of `dynamic_batching`: priority levels, each with its limit and timeout. A model that
// names no scheduler has one level, and batches of one request.
#include <stdlib.h>

#include "scheduling/queue.h"

// Levels may be many, so only those that are in use exist.
typedef struct level {
  struct level *next;  // Of lower priority.
  uint64_t number;
  const config_queue_policy *policy;
  job_list timely, delayed;
  size_t count;
} level;

typedef struct {
  queue queue;
  const config_dynamic_batching *config;
  level *levels, *spare;
} priority_queue;

static const config_queue_policy *policy_of(const config_dynamic_batching *config,
                                            uint64_t number) {
  static const config_queue_policy plain;
  CONFIG_EACH (entry, config->priority_queue_policy) {
    if (entry->key == number) return entry->value;
  }
  return config->default_queue_policy ? config->default_queue_policy : &plain;
}

static uint64_t timeout_us(const config_queue_policy *policy, uint64_t asked) {
  uint64_t usual = policy->default_timeout_microseconds;
  return policy->allow_timeout_override && asked && asked < usual ? asked : usual;
}

static serve_error *check_room(const queue *q, const config_queue_policy *policy, size_t at_level,
                               const job *j) {
  SERVE_PASS(queue_check_bytes(q, j));
  size_t most = policy->max_queue_size;
  if (most)
    return at_level < most ? NULL : queue_full_error(most, "requests", "raise max_queue_size");
  if (at_level >= q->most_waiting) return queue_too_long_error(q->most_waiting);
  // A flood at one level leaves room at the others, up to twice the limit in all.
  return q->waiting / 2 < q->most_waiting ? NULL : queue_too_long_error(2 * q->most_waiting);
}

static serve_error *add(queue *base, job *j, uint64_t now) {
  priority_queue *q = (priority_queue *)base;
  uint64_t number = j->request.parameters.priority;
  if (!number || number > q->config->priority_levels) number = q->config->default_priority_level;
  level **link = &q->levels;
  while (*link && (*link)->number < number) link = &(*link)->next;
  level *l = *link && (*link)->number == number ? *link : NULL;
  const config_queue_policy *policy = l ? l->policy : policy_of(q->config, number);
  if (!j->is_admitted) SERVE_PASS(check_room(base, policy, l ? l->count : 0, j));
  if (!l) {
    SERVE_NEED(l = q->spare ? q->spare : malloc(sizeof *l));
    q->spare = NULL;
    *l = (level){*link, number, policy};
    *link = l;
  }
  uint64_t timeout = timeout_us(policy, j->request.parameters.timeout_us);
  j->deadline_ns = timeout ? now + microseconds_to_ns(timeout) : UINT64_MAX;
  if (j->deadline_ns < base->next_deadline_ns) base->next_deadline_ns = j->deadline_ns;
  j->lane = l;
  job_list_append(&l->timely, j);
  l->count++;
  base->waiting++;
  base->bytes += j->held_bytes;
  return NULL;
}

static void remove_job(queue *base, job *j) {
  priority_queue *q = (priority_queue *)base;
  level *l = j->lane, **link = &q->levels;
  job_list_remove(j);
  base->waiting--;
  base->bytes -= j->held_bytes;
  if (--l->count) return;
  while (*link != l) link = &(*link)->next;
  *link = l->next;
  free(q->spare);
  q->spare = l;
}

static bool add_all(batch_former *f, const job_list *list) {
  for (job *j = list->first; j; j = j->next)
    if (!forming_add(f, j)) return false;
  return true;
}

static void plan(queue *base, size_t instance, batch_plan *p) {
  batch_former f = forming_start(&base->rules, p);
  const level *l = ((priority_queue *)base)->levels;
  while (l && add_all(&f, &l->timely) && add_all(&f, &l->delayed)) l = l->next;
  forming_end(&f);
}

static void expire(queue *base, uint64_t now, job_list *refused) {
  base->next_deadline_ns = UINT64_MAX;
  for (level *l = ((priority_queue *)base)->levels, *next_level; l; l = next_level) {
    next_level = l->next;
    for (job *j = l->timely.first, *next; j; j = next) {
      next = j->next;
      if (j->deadline_ns > now) {
        if (j->deadline_ns < base->next_deadline_ns) base->next_deadline_ns = j->deadline_ns;
      } else if (l->policy->timeout_action == TIMEOUT_DELAY) {
        job_list_remove(j);
        job_list_append(&l->delayed, j);
      } else {
        remove_job(base, j);
        job_list_append(refused, j);
      }
    }
  }
}

static void free_queue(queue *base) {
  free(((priority_queue *)base)->spare);
  free(base);
}

serve_error *priority_queue_create(served_model *model, queue **made) {
  static const queue_kind kind = {add, plan, remove_job, expire, NULL, free_queue};
  static const config_dynamic_batching one_by_one;
  const model_config *config = model->ports.config;
  priority_queue *q = calloc(1, sizeof *q);
  SERVE_NEED(q);
  q->config = config->dynamic_batching ? config->dynamic_batching : &one_by_one;
  q->queue = (queue){&kind,
                     {model, config->dynamic_batching ? config->max_batch_size : 0,
                      q->config->preferred_batch_size,
                      microseconds_to_ns(q->config->max_queue_delay_microseconds)}};
  *made = &q->queue;
  return NULL;
}
