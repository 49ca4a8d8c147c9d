// How well a candidate's outputs agree with a reference's, by the measure that suits the task.
#pragma once

#include "precision/difference.h"
#include "precision/probe.h"
#include "vision/vision.h"

typedef enum {
  MEASURE_TOP1,      // The share of samples whose best class differs.
  MEASURE_BOXES,     // The share of both sides' boxes that the other side lacks.
  MEASURE_RELATIVE,  // The norm of the difference over the reference's, in the worst output.
} measure;

// "top-1", "boxes" or "relative".
const char *measure_name(measure m);
// Top-1 for a classifier of pictures, boxes for a detector, else relative. `vision` may be NULL.
measure measure_for(const ingot_vision *vision);

// What is kept of one run, so that a reference need run only once for many candidates.
typedef struct {
  const tensor *outputs;
  const struct item_answer *items;  // Decoded, for each item of the batch.
  int output_count, item_count;
} answer;

// Copies the first `output_count` outputs of the last run to `memory`. With a `vision` they are
// decoded too; then `output_count` may be 0, which leaves the relative error at 0.
ingot_status answer_take(answer *a, arena *memory, const ingot_context *context, int output_count,
                         const ingot_vision *vision);

// Start with agreement_start(). It lives in the arena.
typedef struct {
  measure measure;
  int64_t judged, missed;  // Samples for top-1, or boxes.
  difference *outputs;
  int output_count;
} agreement;

ingot_status agreement_start(agreement *a, arena *memory, measure m, int output_count);
void agreement_add(agreement *a, const answer *reference, const answer *compared);
// By the agreement's own measure: 0 is perfect.
double agreement_error(const agreement *a);
