#include "scheduling/executor.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/monotonic.h"
#include "base/server_log.h"
#include "ingot_profile.h"
#include "scheduling/forming.h"
#include "scheduling/photo_runs.h"

static const uint64_t ceiling_lasts_ns = 60000000000;

uint64_t ceiling_work(memory_ceiling *ceiling, uint64_t now) {
  return now < ceiling->until_ns ? ceiling->work : UINT64_MAX;
}

serve_error *executor_init(executor *e, served_model *model, runner *r, memory_ceiling *ceiling) {
  const model_ports *ports = &model->ports;
  *e = (executor){model, r, ceiling};
  SERVE_NEED(e->inputs = ARENA_NEW(&model->memory, serve_tensor, ports->input_count + 1));
  SERVE_NEED(e->outputs = ARENA_NEW(&model->memory, serve_tensor, ports->output_count + 1));
  SERVE_NEED(e->joined = ARENA_NEW(&model->memory, scratch, ports->input_count + 1));
  return error_from_status(ingot_vision_results_create(&e->found));
}

void executor_free(executor *e) {
  if (e->runner) e->runner->free(e->runner);
  for (size_t i = 0; e->joined && i < e->model->ports.input_count; i++) free(e->joined[i].data);
  ingot_vision_results_free(e->found);
}

static bool is_out(const job *j) { return j->request.error != NULL; }
static bool is_filler(const job *j) { return j->is_filler; }

// Moves the jobs that pass the test to the end, and gives the number of the others.
static size_t set_aside(job **jobs, size_t count, bool (*test)(const job *)) {
  size_t kept = 0;
  for (size_t i = 0; i < count; i++) {
    job *j = jobs[i];
    if (test(j)) continue;
    jobs[i] = jobs[kept];
    jobs[kept++] = j;
  }
  return kept;
}

static void read_photo_results(executor *e, job **jobs, size_t count) {
  size_t row = 0;
  for (size_t i = 0; i < count; row += (size_t)jobs[i++]->rows) {
    job *j = jobs[i];
    if (!j->photo) continue;
    j->request.error = e->runner->decode(e->runner, row, j->photo_width, j->photo_height, e->found);
    if (!j->request.error) j->request.error = photo_set_results(j, e->found);
  }
}

static void trace_batch(const executor *e, int64_t rows, uint64_t start_ns) {
  char name[128];
  snprintf(name, sizeof name, "%s: batch of %" PRId64, e->model->ports.config->name, rows);
  ingot_trace_work("batch", name, start_ns);
}

static void count_run(executor *e, job **jobs, size_t count, uint64_t start, compute_times times) {
  int64_t rows = 0;
  for (size_t i = 0; i < count; i++) {
    if (jobs[i]->is_filler) continue;
    uint64_t decoding_ns = jobs[i]->compute.input_ns;
    jobs[i]->compute = times;
    jobs[i]->compute.input_ns += decoding_ns;
    if (!jobs[i]->is_warm_up) rows += jobs[i]->rows;
  }
  if (rows) tally_run(&e->model->tally, rows, times);
  if (ingot_trace_now()) trace_batch(e, rows, start);
}

static serve_error *run_together(executor *e, job **jobs, size_t count, run_io *io, uint64_t *ns) {
  uint64_t start = monotonic_ns();
  bool has_pixels = e->runner->run_pixels && jobs[0]->pixels;
  if (!has_pixels) SERVE_PASS(join_inputs(e, jobs, count));
  uint64_t joined = monotonic_ns();
  SERVE_PASS(has_pixels ? e->runner->run_pixels(e->runner, jobs, count, io)
                        : e->runner->run(e->runner, io));
  uint64_t ran = monotonic_ns();
  SERVE_PASS(share_outputs(e, jobs, count, io->outputs_are_held));
  read_photo_results(e, jobs, count);
  uint64_t end = monotonic_ns();
  count_run(e, jobs, count, start, (compute_times){joined - start, ran - joined, end - ran});
  *ns = end - start;
  return NULL;
}

static void run_unjoined(executor *e, batch *b) {
  if (!b->count) return;
  uint64_t start = monotonic_ns();
  e->runner->run_each(e->runner, b->jobs, b->count);
  b->ns = monotonic_ns() - start;
  count_run(e, b->jobs, b->count, start, (compute_times){.infer_ns = b->ns});
}

static void lower_ceiling(executor *e, uint64_t failed_work, const serve_error *error) {
  uint64_t now = monotonic_ns(), ceiling = ceiling_work(e->ceiling, now);
  if (ceiling == UINT64_MAX)
    serve_log(SERVE_WARNING, "model '%s' will run smaller batches: %s",
              e->model->ports.config->name, error->message);
  uint64_t lower = failed_work - (failed_work + 3) / 4;
  e->ceiling->work = lower < ceiling ? lower : ceiling;
  e->ceiling->until_ns = now + ceiling_lasts_ns;
}

// Whether one request has too many rows for the device, in which case it is told how many fit.
static bool must_be_cut(executor *e, job *j) {
  if (j->rows < 2 || j->is_warm_up) return false;
  uint64_t ceiling = ceiling_work(e->ceiling, monotonic_ns());
  if (j->work <= ceiling) return false;
  int64_t rows = (int64_t)(ceiling / (j->work / (uint64_t)j->rows + 1));
  j->rows_that_fit = rows < 1 ? 1 : rows;
  return true;
}

// A batch that fails is run again in halves, until the request at fault stands alone.
static void run_or_halve(executor *e, batch *b) {
  if (!b->count || (b->count == 1 && must_be_cut(e, b->jobs[0]))) return;
  run_io io = {e->inputs, e->outputs, b->count == 1 ? b->jobs[0] : NULL, b->must_be_brief};
  serve_error *error = run_together(e, b->jobs, b->count, &io, &b->ns);
  if (!error) return;
  // A large photo may not fit on the device, where the input that is made of it does.
  if (b->count == 1 && b->jobs[0]->pixels && io.was_too_large) {
    error_free(error);
    if (!(b->jobs[0]->request.error = photo_fill_feed(b->jobs[0]))) run_or_halve(e, b);
    return;
  }
  if (io.was_too_large) lower_ceiling(e, batch_work(b->jobs, b->count), error);
  b->was_too_long = b->must_be_brief && io.was_too_long;
  if (b->count == 1 && !b->was_too_long && !(io.was_too_large && must_be_cut(e, b->jobs[0]))) {
    b->jobs[0]->request.error = error;
    return;
  }
  error_free(error);
  if (b->count == 1 || b->was_too_long) return;
  size_t count = set_aside(b->jobs, b->count, is_filler), half = count / 2;
  run_or_halve(e, &(batch){b->jobs, half});
  run_or_halve(e, &(batch){b->jobs + half, count - half});
}

void executor_run(executor *e, batch *b) {
  // A sequence's requests are never dropped, as those after them count on their state.
  bool may_cancel = !e->model->ports.config->sequence_batching;
  for (size_t i = 0; i < b->count && may_cancel; i++)
    if (b->jobs[i]->cancelled) b->jobs[i]->request.error = cancelled_error();
  photo_read_batch(b->jobs, b->count, e->runner->run_pixels != NULL);
  batch sound = {b->jobs, set_aside(b->jobs, b->count, is_out), b->must_be_brief};
  (e->runner->run_each ? run_unjoined : run_or_halve)(e, &sound);
  for (size_t i = 0; i < sound.count; i++) photo_drop_pixels(sound.jobs[i]);
  b->ns = sound.count == b->count ? sound.ns : 0;
  b->was_too_long = sound.was_too_long;
  if (!b->was_too_long) b->count = set_aside(b->jobs, b->count, is_filler);
}

serve_error *executor_prepare(executor *e, int64_t rows) {
  const model_ports *ports = &e->model->ports;
  if (!e->runner->prepare || ports->input_count != ports->first_control) return NULL;
  size_t most_bytes = 1;
  for (size_t i = 0; i < ports->input_count; i++) {
    const config_tensor *declared = ports->inputs[i].declared;
    serve_tensor *t = &e->inputs[i];
    *t = declared_tensor(declared, ports->batched);
    if (ports->batched) t->shape[0] = rows;
    for (int axis = 0; axis < t->rank; axis++)
      if (t->shape[axis] < 0) return NULL;
    if (ports->inputs[i].is_ragged || t->dtype == INGOT_STRING) return NULL;
    if (declared->reshape)
      reshape_tensor(t, ports->batched, &declared->dims, &declared->reshape->shape);
    t->bytes = least_bytes(t);
    if (t->bytes > most_bytes) most_bytes = t->bytes;
  }
  if (most_bytes > INT32_MAX) return NULL;
  // Planning reads only inputs that settle shapes, so most of these pages are never touched.
  void *zeros = calloc(1, most_bytes);
  SERVE_NEED(zeros);
  for (size_t i = 0; i < ports->input_count; i++) e->inputs[i].data = zeros;
  serve_error *error = e->runner->prepare(e->runner, e->inputs);
  free(zeros);
  return error;
}
