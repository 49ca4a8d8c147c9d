// Runs batches on an engine.
#include <stdlib.h>
#include <string.h>

#include "base/server_log.h"
#include "ingot_frames.h"
#include "scheduling/buffer_pool.h"
#include "scheduling/runner.h"
#include "scheduling/tensors.h"

// A context plans afresh when an input or output changes sides, so each choice of sides has one.
enum { MOST_CONTEXTS = 3 };

typedef struct {
  const ingot_tensor *info;  // NULL for a control that the model does not read.
  scratch copy;
} engine_input;

typedef struct {
  size_t index;
  bool is_sized_by_data;
  ingot_buffer *buffer;  // Where this run puts it, if it stays on the device.
  scratch copy;
} engine_output;

typedef struct {
  runner runner;
  const model_ports *ports;
  const model_placement *placement;
  const ingot_vision *vision;
  buffer_pool *buffers;  // NULL on the CPU.
  ingot_context *contexts[MOST_CONTEXTS], *current;
  uint64_t sides[MOST_CONTEXTS];
  ingot_context *for_pixels;
  engine_input *inputs;
  engine_output *outputs;
  bool must_be_brief;
} engine_runner;

static bool may_go_on(void *user, const char *stage, size_t done, size_t total) {
  return !((const engine_runner *)user)->must_be_brief;
}

static bool stays_on_device(const engine_runner *r, const run_io *io, size_t port) {
  const job *j = io->only;
  return r->buffers && j && !j->photo && j->wants[port] && j->wants[port]->may_stay_on_device &&
         r->ports->outputs[port].dtype != INGOT_STRING && !r->outputs[port].is_sized_by_data;
}

static serve_error *ensure_context(engine_runner *r, ingot_context **context) {
  if (*context) return NULL;
  SERVE_PASS(error_from_status(ingot_context_create(r->placement->engine, context)));
  ingot_context_set_progress(*context, may_go_on, r);
  return NULL;
}

static serve_error *choose_context(engine_runner *r, const run_io *io) {
  uint64_t sides = 0;
  for (size_t i = 0; r->buffers && i < r->ports->input_count; i++)
    sides |= (uint64_t)(io->inputs[i].buffer != NULL) << (i % 32);
  for (size_t i = 0; r->buffers && i < r->ports->output_count; i++)
    sides |= (uint64_t)stays_on_device(r, io, i) << (32 + i % 32);
  size_t at = 0;
  while (at < MOST_CONTEXTS - 1 && r->contexts[at] && r->sides[at] != sides) at++;
  SERVE_PASS(ensure_context(r, &r->contexts[at]));
  r->sides[at] = sides;
  r->current = r->contexts[at];
  return NULL;
}

// ---- Inputs ------------------------------------------------------------------------------------

static serve_error *unpack_strings(const serve_tensor *t, scratch *copy, const void **data) {
  size_t count = elements_from(t, 0);
  const char **strings = scratch_reserve(copy, count * sizeof *strings + t->bytes);
  SERVE_NEED(*data = strings);
  char *to = (char *)(strings + count);
  for (size_t i = 0, at = 0; i < count; i++) {
    size_t length = span_bytes(t, at, 1) - LENGTH_BYTES;
    const char *from = (const char *)t->data + at + LENGTH_BYTES;
    if (memchr(from, 0, length))
      return error_invalid("element %zu of input '%s' holds a zero byte; ONNX's strings are text",
                           i, t->name);
    strings[i] = memcpy(to, from, length);
    to[length] = 0;
    to += length + 1;
    at += length + LENGTH_BYTES;
  }
  return NULL;
}

static serve_error *set_input(engine_runner *r, engine_input *input, const serve_tensor *t) {
  const char *name = ingot_tensor_name(input->info);
  if (!t->dtype) return error_from_status(ingot_context_unset_input(r->current, name));
  // A configuration gives a last axis of 1 to a tensor that has none but the batch.
  int rank = t->rank;
  if (rank && rank == ingot_tensor_rank(input->info) + 1 && t->shape[rank - 1] == 1) rank--;
  const void *data = t->data;
  if (t->buffer) {
    ingot_status refused =
        ingot_context_set_input_buffer(r->current, name, t->dtype, rank, t->shape, t->buffer);
    if (!refused) {
      serve_log(SERVE_VERBOSE, "model '%s' reads '%s' in place on %s", r->ports->config->name, name,
                r->placement->device);
      return NULL;
    }
    ingot_status_free(refused);  // It is on another device, or the host needs its values.
    SERVE_NEED(data = scratch_reserve(&input->copy, t->bytes));
    SERVE_PASS(error_from_status(ingot_buffer_read(t->buffer, input->copy.data, t->bytes)));
  } else if (t->dtype == INGOT_STRING) {
    SERVE_PASS(unpack_strings(t, &input->copy, &data));
  }
  return error_from_status(
      ingot_context_set_input(r->current, name, t->dtype, rank, t->shape, data));
}

static serve_error *set_inputs(engine_runner *r, const run_io *io) {
  SERVE_PASS(choose_context(r, io));
  for (size_t i = 0; i < r->ports->input_count; i++)
    if (r->inputs[i].info) SERVE_PASS(set_input(r, &r->inputs[i], &io->inputs[i]));
  return NULL;
}

// ---- Outputs -----------------------------------------------------------------------------------

static serve_error *run_failure(run_io *io, ingot_status status) {
  if (!status) return NULL;
  io->was_too_large = ingot_status_code(status) == INGOT_OUT_OF_MEMORY;
  io->was_too_long = ingot_status_code(status) == INGOT_CANCELLED;
  serve_error *error = error_new(SERVE_INTERNAL, "%s", ingot_status_message(status));
  ingot_status_free(status);
  return error;
}

static bool is_settled(const ingot_tensor *t) {
  for (int axis = 0; axis < ingot_tensor_rank(t); axis++)
    if (ingot_tensor_shape(t)[axis] == INGOT_VARIABLE) return false;
  return ingot_tensor_rank(t) != INGOT_VARIABLE;
}

static serve_error *give_buffer(engine_runner *r, run_io *io, size_t port, size_t bytes) {
  engine_output *output = &r->outputs[port];
  serve_error *error = buffer_pool_take(r->buffers, bytes, io->only, &output->buffer);
  io->was_too_large = error != NULL;
  SERVE_PASS(error);
  return run_failure(io, ingot_context_set_output_buffer(r->current, r->ports->outputs[port].name,
                                                         output->buffer));
}

// Sizes are known only after planning, and planning needs each output's side: so a buffer of no
// size goes first.
static serve_error *place_outputs(engine_runner *r, run_io *io) {
  bool any = false;
  for (size_t i = 0; i < r->ports->output_count; i++) {
    r->outputs[i].buffer = NULL;
    if (stays_on_device(r, io, i))
      SERVE_PASS(give_buffer(r, io, i, 0));
    else
      SERVE_PASS(run_failure(
          io, ingot_context_set_output(r->current, r->ports->outputs[i].name, NULL, 0)));
    any |= r->outputs[i].buffer != NULL;
  }
  if (!any) return NULL;
  SERVE_PASS(run_failure(io, ingot_context_prepare(r->current)));
  for (size_t i = 0; i < r->ports->output_count; i++) {
    engine_output *output = &r->outputs[i];
    if (!output->buffer) continue;
    const ingot_tensor *planned = ingot_context_output(r->current, output->index);
    output->is_sized_by_data = !is_settled(planned);
    if (output->is_sized_by_data) return place_outputs(r, io);
    SERVE_PASS(give_buffer(r, io, i, ingot_tensor_bytes(planned)));
  }
  return NULL;
}

static serve_error *pack_strings(serve_tensor *t, scratch *copy) {
  const char *const *strings = t->data;
  size_t count = elements_from(t, 0);
  t->bytes = 0;
  for (size_t i = 0; i < count; i++) t->bytes += LENGTH_BYTES + strlen(strings[i]);
  char *to = scratch_reserve(copy, t->bytes);
  SERVE_NEED(t->data = to);
  for (size_t i = 0; i < count; i++) to = put_element(to, strings[i], strlen(strings[i]));
  return NULL;
}

static serve_error *read_output(const engine_runner *r, engine_output *output, serve_tensor *t) {
  const ingot_tensor *made = ingot_context_output(r->current, output->index);
  if (!ingot_tensor_has_value(made) || ingot_tensor_is_sequence(made))
    return error_new(SERVE_INTERNAL, "the run gave no tensor for output '%s'",
                     ingot_tensor_name(made));
  *t = (serve_tensor){ingot_tensor_name(made),           ingot_tensor_dtype(made),
                      ingot_tensor_rank(made),           .data = ingot_tensor_data(made),
                      .bytes = ingot_tensor_bytes(made), .buffer = output->buffer};
  for (int axis = 0; axis < t->rank; axis++) t->shape[axis] = ingot_tensor_shape(made)[axis];
  return t->dtype == INGOT_STRING ? pack_strings(t, &output->copy) : NULL;
}

// ---- The runner --------------------------------------------------------------------------------

static serve_error *run(runner *self, run_io *io) {
  engine_runner *r = (engine_runner *)self;
  r->must_be_brief = io->must_be_brief;
  SERVE_PASS(set_inputs(r, io));
  if (r->buffers) SERVE_PASS(place_outputs(r, io));
  SERVE_PASS(run_failure(io, ingot_context_run(r->current)));
  for (size_t i = 0; i < r->ports->output_count; i++)
    SERVE_PASS(read_output(r, &r->outputs[i], &io->outputs[i]));
  return NULL;
}

static ingot_status run_frames(const engine_runner *r, job **jobs, ingot_frame **frames,
                               size_t count) {
  for (size_t i = 0; i < count; i++) {
    const job *j = jobs[i];
    ingot_status status = ingot_frame_create(&frames[i]);
    if (!status)
      status = ingot_frame_set_pixels(frames[i], "rgb", j->photo_width, j->photo_height,
                                      (const void *[]){j->pixels},
                                      (size_t[]){(size_t)j->photo_width * 3});
    if (status) return status;
  }
  size_t batch = r->ports->batched ? count : (size_t)jobs[0]->feed->shape[0];
  ingot_status status = ingot_vision_set_frames(r->vision, r->current,
                                                (const ingot_frame *const *)frames, count, batch);
  return status ? status : ingot_vision_run(r->vision, r->current);
}

// Bytes go up to the accelerator, and of a detector's output only the candidates come down.
static serve_error *run_pixels(runner *self, job **jobs, size_t count, run_io *io) {
  engine_runner *r = (engine_runner *)self;
  r->must_be_brief = io->must_be_brief;
  SERVE_PASS(ensure_context(r, &r->for_pixels));
  r->current = r->for_pixels;
  ingot_frame **frames = calloc(count, sizeof(ingot_frame *));
  SERVE_NEED(frames);
  serve_error *error = run_failure(io, run_frames(r, jobs, frames, count));
  for (size_t i = 0; i < count; i++) ingot_frame_free(frames[i]);
  free(frames);
  if (!error)
    serve_log(SERVE_VERBOSE, "model '%s' prepared a batch of %zu on %s", r->ports->config->name,
              count, r->placement->device);
  return error;
}

static serve_error *prepare(runner *self, const serve_tensor *inputs) {
  engine_runner *r = (engine_runner *)self;
  SERVE_PASS(set_inputs(r, &(run_io){inputs}));
  if (!r->buffers) return error_from_status(ingot_context_prepare(r->current));
  r->must_be_brief = true;  // Zeros might keep a Loop going for ever.
  SERVE_PASS(place_outputs(r, &(run_io){0}));
  return error_from_status(ingot_context_warm_up(r->current));
}

static serve_error *decode(runner *self, size_t row, int width, int height,
                           ingot_vision_results *results) {
  const engine_runner *r = (engine_runner *)self;
  return run_failure(&(run_io){0},
                     ingot_vision_decode(r->vision, r->current, row, width, height, results));
}

static void free_runner(runner *self) {
  engine_runner *r = (engine_runner *)self;
  for (size_t i = 0; i < MOST_CONTEXTS; i++) ingot_context_free(r->contexts[i]);
  ingot_context_free(r->for_pixels);
  for (size_t i = 0; r->inputs && i < r->ports->input_count; i++) free(r->inputs[i].copy.data);
  for (size_t i = 0; r->outputs && i < r->ports->output_count; i++) free(r->outputs[i].copy.data);
  buffer_pool_free(r->buffers);
  free(r->inputs);
  free(r->outputs);
  free(r);
}

static serve_error *match_ports(engine_runner *r) {
  const ingot_engine *engine = r->placement->engine;
  const ingot_tensor *t;
  for (size_t i = 0; (t = ingot_engine_input(engine, i)); i++) {
    int port = ports_find_input(r->ports, ingot_tensor_name(t));
    if (port != NO_PORT) r->inputs[port].info = t;
  }
  for (size_t port = 0; port < r->ports->output_count; port++) {
    const char *name = r->ports->outputs[port].name;
    size_t *index = &r->outputs[port].index;
    while ((t = ingot_engine_output(engine, *index)) && strcmp(ingot_tensor_name(t), name) != 0)
      ++*index;
    if (!t) return error_invalid("%s: the model has no output '%s'", r->ports->config->file, name);
  }
  return NULL;
}

// A run that proves long is given up between layers, but nothing ends a call into an interpreter.
static serve_error *forbid_borrowing_for_callbacks(engine_runner *r) {
  char *report = NULL;
  SERVE_PASS(error_from_status(ingot_engine_describe(r->placement->engine, &report)));
  if (strstr(report, "\"kernel\":\"host callback\"")) r->runner.may_borrow_thread = false;
  ingot_string_free(report);
  return NULL;
}

serve_error *engine_runner_create(const runner_order *order, runner **made) {
  engine_runner *r = calloc(1, sizeof *r);
  SERVE_NEED(r);
  bool on_cpu = !strcmp(order->placement->device, "cpu");
  *r = (engine_runner){
      {run, prepare, decode, free_runner, on_cpu, .run_pixels = on_cpu ? NULL : run_pixels},
      order->ports,
      order->placement,
      order->source->vision};
  *made = &r->runner;
  SERVE_NEED(r->inputs = calloc(r->ports->input_count + 1, sizeof *r->inputs));
  SERVE_NEED(r->outputs = calloc(r->ports->output_count + 1, sizeof *r->outputs));
  if (!on_cpu) SERVE_NEED(r->buffers = buffer_pool_create(r->placement->engine));
  if (on_cpu) SERVE_PASS(forbid_borrowing_for_callbacks(r));
  return match_ports(r);
}
