#include "runtime/replay.h"

#include "base/log.h"
#include "runtime/branches.h"

// Another thread's call can spoil a recording, so one failure is not final.
enum { MAX_FAILURES = 3 };

void replay_forget(bound_segment *s) {
  for (step_link *link = s->steps; link; link = link->next) {
    if (link->recording) recording_free(link->step.layer.device->accelerator, link->recording);
    link->recording = NULL;
  }
  s->replay.is_recorded = s->replay.is_rehearsed = false;
}

static bool has_moved(const workspace *w, void **known, int slot) {
  void *now = accelerator_pointer(w->program->device->accelerator, w->bases[slot]);
  bool moved = known[slot] != now;
  known[slot] = now;
  return moved;
}

// A recording holds real pointers. Arenas move only when they grow, but the caller may give other
// buffers for every run: once that is seen, the steps that touch them stay out of the recordings.
static void notice_moves(const workspace *w, bound_segment *s, int index) {
  const program *p = w->program;
  bool own_moved = false, ends_moved = false;
  for (int i = 0; i <= index; i++) {
    own_moved |= has_moved(w, s->replay.pointers, arena_slot(p, i, true));
    own_moved |= has_moved(w, s->replay.pointers, table_slot(p, i));
  }
  for (int slot = 0; slot < result_slot(p, 0) && !s->replay.ends_move; slot++)
    if (w->ends_on_device[slot]) ends_moved |= has_moved(w, s->replay.pointers, slot);
  if (!s->replay.is_recorded || !(own_moved || ends_moved)) return;
  replay_forget(s);
  s->replay.is_rehearsed = true;
  s->replay.ends_move |= ends_moved;
}

static bool is_recordable(const bound_segment *s, const step_link *link) {
  return link && link->kind == STEP_LAUNCH && !(s->replay.ends_move && link->touches_ends);
}

static ingot_status record_from(const bound_segment *s, step_link *first, const run_env *env) {
  PASS(queue_begin_recording(env->queue));
  first->after_recording = first;
  while (is_recordable(s, first->after_recording))
    first->after_recording = first->after_recording->next;
  // After a failure, the plainest recording is tried.
  const bool branches =
      !s->replay.failures && accelerator_branches(first->step.layer.device->accelerator);
  ingot_status status = record_steps(first, first->after_recording, env, branches);
  ingot_status ended = queue_end_recording(env->queue, &first->recording);
  if (status) ingot_status_free(ended);
  return status ? status : ended;
}

static ingot_status record(const bound_segment *s, const run_env *env) {
  for (step_link *link = s->steps; link;
       link = link->recording ? link->after_recording : link->next)
    if (is_recordable(s, link) && is_recordable(s, link->next)) PASS(record_from(s, link, env));
  return INGOT_OK;
}

ingot_status replay_prepare(workspace *w, bound_segment *s, int index, const run_env *env) {
  if (!s->replay.is_rehearsed || s->replay.failures == MAX_FAILURES ||
      !accelerator_replays(w->program->device->accelerator))
    return INGOT_OK;
  if (!s->replay.pointers)
    NEED_MEMORY(s->replay.pointers =
                    ARENA_NEW(&s->memory, void *, table_slot(w->program, index) + 1));
  notice_moves(w, s, index);
  if (s->replay.is_recorded) return INGOT_OK;
  ingot_status status = record(s, env);
  s->replay.is_recorded = true;
  if (!status) return INGOT_OK;
  bool gives_up = ++s->replay.failures == MAX_FAILURES;
  log_message(gives_up ? INGOT_LOG_WARNING : INGOT_LOG_INFO,
              "%s runs layer by layer, which is slower: %s",
              gives_up ? "this shape" : "this time the model", ingot_status_message(status));
  ingot_status_free(status);
  replay_forget(s);
  return INGOT_OK;
}
