// Settles a stage's photo options: how pictures go in, and how outputs are read.
#include <math.h>
#include <unistd.h>

#include "pipeline/network.h"

static double lowest_threshold(const nvinfer_settings *n) {
  double lowest = n->all_classes.pre_threshold;
  EACH (rule, n->class_rules) lowest = fmin(lowest, rule->pre_threshold);
  return fmin(lowest, 1);
}

static ingot_status create_vision(network *n, const option_list *given, const char *left_out) {
  ingot_vision_options *options = NULL;
  ingot_status status = ingot_vision_options_create(&options);
  EACH (o, *given) {
    if (status || same(o->key, left_out)) continue;
    status = same(o->key, "labels") ? ingot_vision_options_load_labels(options, o->value)
                                    : ingot_vision_options_set(options, o->key, o->value);
  }
  if (!status) status = ingot_vision_create(n->engine, options, &n->vision);
  ingot_vision_options_free(options);
  return status;
}

static bool vision_works(network *n, const option_list *options, const char *left_out) {
  ingot_status status = create_vision(n, options, left_out);
  ingot_status_free(status);
  return !status;
}

static void offer(option_list *options, const char *key, const char *value) {
  if (!option_value(options, key)) option_put(options, key, value);
}

const char *network_chosen_option(const network *n, const char *key) {
  const char *given = option_value(&n->settings->photo_options, key);
  return given ? given : ingot_engine_metadata(n->engine, lasting("ingot.vision.%s", key));
}

static outcome settle_vision(network *n, const video_settings *settings, option_list *options,
                             bool is_first, bool tells) {
  const stage_settings *stage = n->settings;
  const nvinfer_settings *nvinfer = &stage->nvinfer;
  if (nvinfer->decoder) offer(options, "head", nvinfer->decoder);
  bool classifies_as_nvinfer = nvinfer->used && same(stage->kind, "classifier");
  if (same(stage->kind, "features") || (classifies_as_nvinfer && !nvinfer->decoder)) {
    option_put(options, "head", "none");
  } else if (classifies_as_nvinfer) {
    offer(options, "threshold", lasting("%.15g", fmin(nvinfer->classifier_threshold, 1)));
  } else if (nvinfer->used) {
    offer(options, "threshold", lasting("%.15g", lowest_threshold(nvinfer)));
    offer(options, "iou", "1");
    offer(options, "top", "1000000");
  } else if (same(stage->kind, "classifier") && !network_chosen_option(n, "head")) {
    offer(options, "head", "classes");
  }
  if (nvinfer->likely_head && !option_value(options, "head")) {
    option_put(options, "head", nvinfer->likely_head);
    if (vision_works(n, options, "")) return DONE;
    options->count--;
  }
  ingot_status status = create_vision(n, options, "");
  const char *labels = option_value(options, "labels"), *left_out = "";
  if (status && labels && access(labels, R_OK) == 0 && vision_works(n, options, "labels")) {
    if (tells)
      note("warning: stage '%s', on every stream, gives class numbers in place of '%s': %s",
           stage->name, labels, ingot_status_message(status));
    ingot_status_free(status);
    status = INGOT_OK;
    left_out = "labels";
  }
  PASS(check_about(stage->name, status));
  // These defaults depend on what the model has turned out to be.
  if (!ingot_vision_detects(n->vision) && !network_chosen_option(n, "top"))
    offer(options, "top", "1");
  if (ingot_vision_detects(n->vision) && is_first && settings->track &&
      !network_chosen_option(n, "threshold")) {
    const char *low = option_value(&settings->tracker_options, "low-score");
    offer(options, "threshold", low ? low : "0.1");
  }
  ingot_vision_free(n->vision);
  return check_about(stage->name, create_vision(n, options, left_out));
}

outcome network_settle_vision(network *n, const video_settings *settings, bool is_first,
                              bool tells) {
  option_list options = {0};
  EACH (given, n->settings->photo_options) *APPEND(options) = *given;
  outcome result = settle_vision(n, settings, &options, is_first, tells);
  free(options.items);
  return result;
}
