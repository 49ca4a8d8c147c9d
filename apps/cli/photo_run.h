// One photo's way from its file through a model.
#pragma once

#include "ingot_vision.h"
#include "json_text.h"
#include "picture.h"

typedef struct {
  const ingot_vision *vision;
  ingot_context *context;
  ingot_vision_results *results;
  ingot_status (*run)(ingot_context *context);
  double inference_ms;
  bool lacks_labels;  // photo_results_json() has met a class with no name.
} photo_run;

// Fills the results, and puts the photo's size in `entry`. Free its pixels whatever the outcome.
outcome photo_run_file(photo_run *run, const char *path, picture *photo, json_object *entry);
json_object *photo_results_json(photo_run *run);
// Whether there is no head to decode them.
bool gives_raw_outputs(const ingot_vision *vision);
