// The requests of one sequence go through an ensemble one at a time. Otherwise one could overtake
// another in an early step, and reach the step with the state out of order.
#pragma once

#include <pthread.h>

#include "scheduling/job.h"

enum { MOST_WAITING_TURNS = 4096 };

typedef struct {
  pthread_mutex_t lock;
  job_list newest;  // Of each sequence that has requests under way.
  atomic_size_t waiting;
} turns;

// A job that must wait is started by turns_pass(). One that finds too many waiting has no turn.
typedef enum { TURN_NOW, TURN_LATER, TURN_NEVER } turn;
turn turns_join(turns *t, job *j);
// For a job that has ended. Gives the next of its sequence, if there is one.
job *turns_leave(turns *t, job *j);
// Calls `start` before the thread leaves the scheduler, but never within another such call.
void turns_pass(job *next, void (*start)(job *));
