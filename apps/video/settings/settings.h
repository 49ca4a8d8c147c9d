// What a run is to do. Flags, Ingot's INI files and DeepStream's files all end up here.
#pragma once

#include "arguments.h"
#include "base/lists.h"

typedef struct {
  const char *key, *value;
} option;
typedef LIST(option) option_list;

typedef struct {
  int64_t width, height;  // Zeros mean that there is none.
} dimensions;

typedef struct {
  const char *name, *address;
  const char *shown;  // The address without its secrets: the only form for messages.
  option_list given;  // These come on top of the ones for all sources.
  bool live, pace, loop, key_frames, tls_verify;
  int64_t interval, every, attempts;
  double fps, timeout_seconds, jitter_ms;
  const char *transport, *tls_ca;
  dimensions camera_size;
} source_settings;

// The numbers are DeepStream's.
typedef enum {
  CLUSTER_GROUPS,
  CLUSTER_DBSCAN,
  CLUSTER_NMS,
  CLUSTER_DBSCAN_THEN_NMS,
  CLUSTER_NONE
} cluster_mode;

// One of nvinfer's [class-attrs-...] groups.
typedef struct {
  int class_id;
  double pre_threshold, iou, post_threshold, eps, min_score, top_band, bottom_band;
  int64_t top, min_boxes, group_threshold;
  dimensions min_size, max_size;
} class_rule;

// What only an nvinfer file says.
typedef struct {
  bool used;
  int64_t id, input_id, cluster_mode, class_limit;
  const char *label_file, *likely_head, *decoder, *engine_file, *calibration_cache;
  double classifier_threshold;
  number_list dropped_classes;
  class_rule all_classes;
  LIST(class_rule) class_rules;
} nvinfer_settings;

// Stage 0 sees whole frames, and the others see crops.
typedef struct {
  const char *name, *model, *kind, *on;
  text_list classes;
  dimensions min_size, max_size;
  int64_t batch, refresh;
  option_list engine_options, photo_options;
  nvinfer_settings nvinfer;
} stage_settings;

typedef enum { RULE_LINE, RULE_REGION, RULE_ONE_WAY_LINE, RULE_DIRECTION } rule_kind;

typedef struct {
  const char *name, *source;
  rule_kind kind;
  int source_index;  // Of `source`, once the settings are finished; -1 if there is no such one.
  number_list points;
  dimensions drawn_at;
  text_list classes;
  int64_t crowd;
  double hold_seconds;
  bool outside;
  // Of nvdsanalytics' rules.
  bool deepstream, endless;
  int strictness;  // 0 loose, 1 balanced, 2 strict.
} rule_settings;

typedef struct {
  LIST(source_settings) sources;
  LIST(stage_settings) stages;
  LIST(rule_settings) rules;
  option_list for_all_sources, tracker_options;
  bool incomplete;  // A file that another one names could not be read.

  bool track, pad_canvas, draw;
  const char *device;
  int64_t threads, workers, queue;
  double batch_wait_ms, duration_seconds, status_seconds;
  dimensions canvas;

  const char *jsonl, *mot, *pixels, *kitti, *mqtt, *page;
  const char *movie, *movie_source, *tiled, *codec, *container;
  int64_t bitrate, tile_columns, tile_rows;
  dimensions tiled_size;
} video_settings;

void settings_start(video_settings *s);
// Applies what holds for all sources, names them, and checks that the parts fit together.
outcome settings_finish(video_settings *s);
// Whether an output would overwrite an input or another output.
outcome settings_check_outputs(const video_settings *s, const arguments *args);
// The path of a stream's own file: OUT_0.mp4 and so on, if there are several streams.
const char *settings_stream_path(const video_settings *s, const char *path, size_t stream);
outcome settings_print(const video_settings *s);

// These set a key of docs/video-settings.md. A path is taken as the file `beside` means it.
outcome set_video_key(video_settings *s, const char *key, const char *value, const char *beside);
outcome set_source_key(source_settings *s, const char *key, const char *value, const char *beside);
outcome set_stage_key(stage_settings *s, const char *key, const char *value, const char *beside);
outcome set_rule_key(rule_settings *r, const char *key, const char *value);
outcome set_tracker_key(video_settings *s, const char *key, const char *value);
// Makes a source's fields say what was given for all sources, and then for it.
void source_apply_options(source_settings *source, const option_list *for_all);

stage_settings *settings_add_stage(video_settings *s, const char *name);
rule_settings *settings_add_rule(video_settings *s, rule_kind kind, const char *name);
void option_put(option_list *options, const char *key, const char *value);
const char *option_value(const option_list *options, const char *key);
// The index of the stage or source of that name, or of the source of that number; -1 if none.
int settings_find_stage(const video_settings *s, const char *name);
int settings_find_source(const video_settings *s, const char *name);

extern const command video_command;
outcome settings_from_arguments(video_settings *s, const arguments *args);
// Tells the kind of file by its content.
outcome settings_read_file(video_settings *s, const char *path);
