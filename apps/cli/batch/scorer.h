// Runs a model on a folder's files, one at a time.
#pragma once

#include "batch/entry.h"
#include "photo_run.h"

#include "arguments.h"

// What all workers share.
typedef struct {
  const arguments *args;
  char folder[PATH_MAX], output_folder[PATH_MAX];  // Absolute. The second may be empty.
  ingot_engine *engine;
  ingot_vision *vision;  // NULL until photos are expected.
} batch_model;

// One thread's. A zeroed struct with its model set is ready.
typedef struct {
  const batch_model *model;
  photo_run run;
} scorer;

// Settles the folders, and makes that of the outputs.
outcome batch_model_begin(batch_model *model, const arguments *args);
// `threads` is what one run may use; 0 leaves it to --threads. `anywhere` ignores the device.
outcome batch_model_load(batch_model *model, int64_t threads, bool anywhere);
outcome batch_model_expect_photos(batch_model *model);
outcome batch_model_expect_arrays(const batch_model *model);
void batch_model_free(batch_model *model);

bool is_array_name(const char *name);
// `name` is within the folder. Prints nothing: a failure is the entry's "error".
json_object *scorer_score(scorer *s, const char *name);
void scorer_free(scorer *s);
