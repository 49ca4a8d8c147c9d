// A driver's queue, spoken to in device addresses.
#include <assert.h>
#include <stdlib.h>

#include "backends/gpu/accelerator_state.h"

ingot_status queue_create(accelerator *a, device_queue **queue) {
  PASS(check_drivers_usable());
  device_queue *q = calloc(1, sizeof *q);
  NEED_MEMORY(q);
  q->owner = a;
  ingot_status status = a->driver->create_queue(a->handle, &q->handle);
  if (status)
    free(q);
  else
    *queue = q;
  return status;
}

void queue_free(device_queue *q) {
  if (q && !drivers_are_inherited()) {
    ingot_status_free(queue_wait(q));
    for (int i = 0; i < MAX_ATTACHMENTS && q->attachments[i].kind; i++)
      q->attachments[i].kind->destroy(q->owner, q->attachments[i].state);
    q->owner->driver->free_queue(q->handle);
  }
  free(q);
}

ingot_status queue_attachment(device_queue *q, const attachment_kind *kind, void **state) {
  int i = 0;
  while (i < MAX_ATTACHMENTS - 1 && q->attachments[i].kind && q->attachments[i].kind != kind) i++;
  if (!q->attachments[i].kind) {
    PASS(kind->create(q->owner, q, &q->attachments[i].state));
    q->attachments[i].kind = kind;
  }
  assert(q->attachments[i].kind == kind);
  *state = q->attachments[i].state;
  return INGOT_OK;
}

ingot_status queue_upload(device_queue *q, void *address, const void *from, size_t bytes) {
  PASS(check_drivers_usable());
  if (!bytes) return INGOT_OK;
  driver_place to;
  PASS(accelerator_locate(q->owner, address, bytes, &to));
  return q->owner->driver->upload(q->handle, to, from, bytes);
}

ingot_status queue_download(device_queue *q, void *to, const void *address, size_t bytes) {
  PASS(check_drivers_usable());
  if (!bytes) return INGOT_OK;
  driver_place from;
  PASS(accelerator_locate(q->owner, address, bytes, &from));
  return q->owner->driver->download(q->handle, to, from, bytes);
}

ingot_status queue_launch(device_queue *q, driver_kernel *loaded, const launch *l) {
  PASS(check_drivers_usable());
  assert(l->operand_count <= MAX_LAUNCH_OPERANDS && l->argument_bytes <= MAX_ARGUMENT_BYTES);
  if (!l->groups[0] || !l->groups[1] || !l->groups[2]) return INGOT_OK;
  // OpenCL would take more, and so hide from the tests what other drivers refuse.
  if (l->groups[0] > INT32_MAX || l->groups[1] > UINT16_MAX || l->groups[2] > UINT16_MAX)
    return fail(INGOT_UNSUPPORTED,
                "a grid of %" PRId64 " x %" PRId64 " x %" PRId64
                " groups is too large to launch; use a smaller batch",
                l->groups[0], l->groups[1], l->groups[2]);
  driver_place places[MAX_LAUNCH_OPERANDS] = {0};
  for (int i = 0; i < l->operand_count; i++)
    if (l->operands[i]) PASS(accelerator_locate(q->owner, l->operands[i], 0, &places[i]));
  driver_launch located = {{(size_t)l->groups[0], (size_t)l->groups[1], (size_t)l->groups[2]},
                           (size_t)l->threads,
                           places,
                           l->operand_count,
                           l->arguments,
                           l->argument_bytes,
                           l->shared_bytes,
                           l->starts_early,
                           l->cluster};
  return q->owner->driver->launch(q->handle, loaded, &located);
}

ingot_status queue_submit(device_queue *q) {
  PASS(check_drivers_usable());
  return q->owner->driver->submit(q->handle);
}

ingot_status queue_wait(device_queue *q) {
  PASS(check_drivers_usable());
  return q->owner->driver->wait(q->handle);
}

ingot_status queue_start_timer(device_queue *q) {
  PASS(check_drivers_usable());
  return q->owner->driver->start_timer(q->handle);
}

ingot_status queue_stop_timer(device_queue *q, double *seconds) {
  PASS(check_drivers_usable());
  return q->owner->driver->stop_timer(q->handle, seconds);
}

ingot_status queue_delay(device_queue *q) {
  if (!q->owner->driver->delay) return INGOT_OK;
  driver_kernel *delay;
  bool was_compiled;
  PASS(accelerator_kernel(q->owner, q->owner->driver->delay, &delay, &was_compiled));
  return queue_launch(q, delay, &(launch){{1, 1, 1}, 1});
}

ingot_status queue_order(device_queue *q, void *stream, bool stream_first) {
  PASS(check_drivers_usable());
  if (q->owner->driver->order) return q->owner->driver->order(q->handle, stream, stream_first);
  return fail(INGOT_UNSUPPORTED, "%s has no CUDA streams; use ingot_context_start()",
              q->owner->name);
}

bool accelerator_replays(const accelerator *a) { return a->replays; }

ingot_status queue_begin_recording(device_queue *q) {
  PASS(check_drivers_usable());
  return q->owner->driver->begin_recording(q->handle);
}

ingot_status queue_end_recording(device_queue *q, driver_recording **made) {
  return q->owner->driver->end_recording(q->handle, made);
}

ingot_status queue_replay(device_queue *q, driver_recording *r) {
  PASS(check_drivers_usable());
  return q->owner->driver->replay(q->handle, r);
}

void recording_free(accelerator *a, driver_recording *r) {
  if (!drivers_are_inherited()) a->driver->free_recording(a->handle, r);
}

bool accelerator_branches(const accelerator *a) {
  return a->facts.records_branches && !accelerator_skips("branches");
}

ingot_status queue_last_recorded(device_queue *q, void *const **nodes, size_t *count) {
  return q->owner->driver->last_recorded(q->handle, nodes, count);
}

ingot_status queue_record_after(device_queue *q, void **nodes, size_t count) {
  return q->owner->driver->record_after(q->handle, nodes, count);
}

// A queue for brief work. The device keeps it for the next such work.
static ingot_status queue_take_spare(accelerator *a, device_queue **queue) {
  PASS(check_drivers_usable());
  pthread_mutex_lock(&a->lock);
  if ((*queue = a->spare_queues)) a->spare_queues = (*queue)->next_spare;
  pthread_mutex_unlock(&a->lock);
  return *queue ? INGOT_OK : queue_create(a, queue);
}

// Waits for it, and gives the first failure of the work and the wait.
static ingot_status queue_finish_spare(device_queue *q, ingot_status work) {
  ingot_status status = work ? work : queue_wait(q);
  if (status) {
    queue_free(q);
    return status;
  }
  accelerator *a = q->owner;
  pthread_mutex_lock(&a->lock);
  q->next_spare = a->spare_queues;
  a->spare_queues = q;
  pthread_mutex_unlock(&a->lock);
  return INGOT_OK;
}

ingot_status copy_and_wait(accelerator *a, bool to_device, void *to, const void *from,
                           size_t bytes) {
  device_queue *q;
  PASS(queue_take_spare(a, &q));
  return queue_finish_spare(
      q, to_device ? queue_upload(q, to, from, bytes) : queue_download(q, to, from, bytes));
}
