#include "scheduling/turns.h"

#include <string.h>

static bool share_sequence(const request_parameters *a, const request_parameters *b) {
  return a->sequence_number == b->sequence_number &&
         (a->sequence_number || !strcmp(a->sequence_name, b->sequence_name));
}

turn turns_join(turns *t, job *j) {
  pthread_mutex_lock(&t->lock);
  job *before = t->newest.first;
  while (before && !share_sequence(&before->request.parameters, &j->request.parameters))
    before = before->next;
  turn when = !before ? TURN_NOW : t->waiting < MOST_WAITING_TURNS ? TURN_LATER : TURN_NEVER;
  if (when == TURN_LATER) {
    t->waiting++;
    before->next_turn = j;
    job_list_remove(before);
  }
  j->takes_turns = when != TURN_NEVER;
  if (j->takes_turns) job_list_append(&t->newest, j);
  pthread_mutex_unlock(&t->lock);
  return when;
}

job *turns_leave(turns *t, job *j) {
  pthread_mutex_lock(&t->lock);
  job *next = j->next_turn;
  if (next)
    t->waiting--;
  else
    job_list_remove(j);
  pthread_mutex_unlock(&t->lock);
  return next;
}

// A long line of requests that each end at once would otherwise overflow the stack.
void turns_pass(job *next, void (*start)(job *)) {
  static _Thread_local job *due;
  static _Thread_local bool is_starting;
  next->next_ended = due;
  due = next;
  if (is_starting) return;
  is_starting = true;
  for (job *j; (j = due);) {
    due = j->next_ended;
    start(j);
  }
  is_starting = false;
}
