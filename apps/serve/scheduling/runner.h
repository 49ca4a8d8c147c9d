// What runs an instance's batches: an engine, a built-in step, or another kind of back end.
#pragma once

#include "scheduling/model.h"
#include "scheduling/ports.h"

typedef struct {
  // Both are in the order of the ports, and in the model's own shapes.
  const serve_tensor *inputs;  // Aligned. One that is left out has no type.
  serve_tensor *outputs;       // The runner fills them in. They last until its next run.
  // The batch's only request, or NULL. An output that it lets stay on the device may be given in a
  // buffer, which it must then hold.
  job *only;
  bool must_be_brief;     // The thread is borrowed, so give up a run that proves long.
  bool outputs_are_held;  // The runner put them in the memory of `only`, so they need no copy.
  // Why a run failed, where the scheduler can do something about it.
  bool was_too_long, was_too_large;
} run_io;

// One thread at a time uses it. Only `free`, and `run` or `run_each`, must be set.
struct runner {
  serve_error *(*run)(runner *self, run_io *io);
  // Gets ready for inputs of these shapes, so that their first run is quick.
  serve_error *(*prepare)(runner *self, const serve_tensor *inputs);
  // The classes or boxes of one row of the last run.
  serve_error *(*decode)(runner *self, size_t row, int width, int height,
                         ingot_vision_results *results);
  void (*free)(runner *self);
  bool may_borrow_thread;
  // Takes the requests as they are, and leaves each but the fillers with results or an error.
  void (*run_each)(runner *self, job **jobs, size_t count);
  // Called once all the model's runners are made, so that they can start side by side.
  serve_error *(*await_start)(runner *self);
  // The model is to end, so no run may last for ever. Any thread may call it.
  void (*drain)(runner *self);
  // In place of `run`, for jobs that all have `pixels`. Only `decode` can read the outcome.
  serve_error *(*run_pixels)(runner *self, job **jobs, size_t count, run_io *io);
};

runner_maker engine_runner_create, crop_runner_create;
bool crop_obeys_parameter(const char *key);
