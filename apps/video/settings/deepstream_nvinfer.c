// nvinfer's file: one model, how pictures go into it, and how its boxes are thinned.
#include "ingot_vision.h"
#include "settings/deepstream.h"

#define CLASS(field) offsetof(class_rule, field)
static const key_spec class_keys[] = {
    {"threshold", AS_REAL, CLASS(pre_threshold), 0, 1e9},
    {"pre-cluster-threshold", AS_REAL, CLASS(pre_threshold), 0, 1e9},
    {"nms-iou-threshold", AS_REAL, CLASS(iou), 0, 1},
    {"post-cluster-threshold", AS_REAL, CLASS(post_threshold), 0, 1e9},
    {"topk", AS_WHOLE, CLASS(top), -1, 1e9},
    {"eps", AS_REAL, CLASS(eps), 0, 1e9},
    {"minboxes", AS_WHOLE, CLASS(min_boxes), 0, 1e9},
    {"dbscan-min-score", AS_REAL, CLASS(min_score), 0, 1e9},
    {"group-threshold", AS_WHOLE, CLASS(group_threshold), 0, 1e9},
    {"detected-min-w", AS_WHOLE, CLASS(min_size.width), 0, 1e9},
    {"detected-min-h", AS_WHOLE, CLASS(min_size.height), 0, 1e9},
    {"detected-max-w", AS_WHOLE, CLASS(max_size.width), 0, 1e9},
    {"detected-max-h", AS_WHOLE, CLASS(max_size.height), 0, 1e9},
    {"roi-top-offset", AS_REAL, CLASS(top_band), 0, 1e9},
    {"roi-bottom-offset", AS_REAL, CLASS(bottom_band), 0, 1e9},
    {0}};

#define STAGE(field) offsetof(stage_settings, field)
// An application's group may give these too, and then wins.
static const key_spec shared_keys[] = {
    {"model-engine-file", AS_PATH, STAGE(nvinfer.engine_file)},
    {"labelfile-path", AS_PATH, STAGE(nvinfer.label_file)},
    {"batch-size", AS_WHOLE, STAGE(batch), 1, 1024},
    {"gie-unique-id", AS_WHOLE, STAGE(nvinfer.id), 0, 1e9},
    {"operate-on-gie-id", AS_WHOLE, STAGE(nvinfer.input_id), -1, 1e9},
    {0}};
static const key_spec crop_keys[] = {{"operate-on-class-ids", AS_WORDS, STAGE(classes)}, {0}};
static const key_spec property_keys[] = {
    {"onnx-file", AS_PATH, STAGE(model)},
    {"int8-calib-file", AS_PATH, STAGE(nvinfer.calibration_cache)},
    {"num-detected-classes", AS_WHOLE, STAGE(nvinfer.class_limit), 0, 1e9},
    {"cluster-mode", AS_WHOLE, STAGE(nvinfer.cluster_mode), 0, 4},
    {"filter-out-class-ids", AS_NUMBERS, STAGE(nvinfer.dropped_classes)},
    {"classifier-threshold", AS_REAL, STAGE(nvinfer.classifier_threshold), -1e9, 1e9},
    {0}};
static const key_spec crop_property_keys[] = {
    {"input-object-min-width", AS_WHOLE, STAGE(min_size.width), 0, 1e9},
    {"input-object-min-height", AS_WHOLE, STAGE(min_size.height), 0, 1e9},
    {"input-object-max-width", AS_WHOLE, STAGE(max_size.width), 0, 1e9},
    {"input-object-max-height", AS_WHOLE, STAGE(max_size.height), 0, 1e9},
    {0}};

typedef struct {
  double factor;
  number_list offsets, dims;
  int64_t colour, order, filter, precision, type;
  bool keeps_aspect, symmetric, is_classifier;
} input_keys;

#define INPUT(field) offsetof(input_keys, field)
static const key_spec input_table[] = {{"net-scale-factor", AS_REAL, INPUT(factor), 1e-12, 1e12},
                                       {"offsets", AS_NUMBERS, INPUT(offsets)},
                                       {"infer-dims", AS_NUMBERS, INPUT(dims)},
                                       {"model-color-format", AS_WHOLE, INPUT(colour), 0, 2},
                                       {"network-input-order", AS_WHOLE, INPUT(order), 0, 1},
                                       {"scaling-filter", AS_WHOLE, INPUT(filter), 0, 6},
                                       {"maintain-aspect-ratio", AS_SWITCH, INPUT(keeps_aspect)},
                                       {"symmetric-padding", AS_SWITCH, INPUT(symmetric)},
                                       {"network-mode", AS_WHOLE, INPUT(precision), 0, 3},
                                       {"network-type", AS_WHOLE, INPUT(type), 0, 100},
                                       {"is-classifier", AS_SWITCH, INPUT(is_classifier)},
                                       {0}};

static outcome set_picture_keys(stage_settings *stage, const input_keys *in) {
  static const char *const colours[] = {"rgb", "bgr", "grey"};
  static const char *const filters[] = {"nearest", "bilinear", "bicubic", "antialias",
                                        "bicubic", "nearest",  "nearest"};
  const double *offset = in->offsets.items, *dims = in->dims.items;
  size_t channels = in->colour == 2 ? 1 : 3;
  if (in->offsets.count && in->offsets.count != channels)
    return FAIL("offsets has %zu numbers; give %zu, one for each channel", in->offsets.count,
                channels);
  if (in->dims.count && in->dims.count != 3) return FAIL("infer-dims takes C;H;W");
  const option keys[] = {
      {"scale", "1"},
      {"std", lasting("%.15g", 1 / in->factor)},
      {"mean", !in->offsets.count ? "0"
               : channels == 1    ? lasting("%.9g", offset[0])
                                  : lasting("%.9g,%.9g,%.9g", offset[0], offset[1], offset[2])},
      {"channels", colours[in->colour]},
      {"layout", in->order < 0 ? NULL
                 : in->order   ? "nhwc"
                               : "nchw"},
      {"size", in->dims.count ? lasting("%gx%g", dims[2], dims[1]) : NULL},
      {"resample", filters[in->filter]},
      {"resize", !in->keeps_aspect ? "stretch"
                 : in->symmetric   ? "letterbox-truncated"
                                   : "letterbox-top-left"},
      {"pad", in->keeps_aspect ? "0" : NULL},
      {"precision", in->precision == 1 ? "int8"
                    : in->precision    ? "fp16"
                                       : NULL}};
  for (size_t i = 0; i < COUNT_OF(keys); i++)
    if (keys[i].value) PASS(set_stage_key(stage, keys[i].key, keys[i].value, NULL));
  return DONE;
}

static outcome set_kind(stage_settings *stage, const input_keys *in, const char *path) {
  if (in->type == 3) note("warning: %s: network-type=3 gives its boxes, but no masks", path);
  if (in->type > 1 && in->type != 3 && in->type != 100)
    return FAIL("network-type=%" PRId64 " is not run; 0, 1, 3 and 100 are", in->type);
  stage->kind = in->type == 100                      ? "features"
                : in->type == 1 || in->is_classifier ? "classifier"
                                                     : "detector";
  return DONE;
}

static outcome read_input(stage_settings *stage, ini_group *property) {
  input_keys in = {.factor = 1, .order = -1};
  outcome result = ini_fill(property, input_table, &in);
  if (result == DONE) result = AT_LINE(property, property->line, set_picture_keys(stage, &in));
  if (result == DONE)
    result = AT_LINE(property, property->line, set_kind(stage, &in, property->path));
  free(in.offsets.items);
  free(in.dims.items);
  return result;
}

static outcome read_class_rules(nvinfer_settings *n, ini_file *file) {
  n->all_classes = (class_rule){.class_id = -1, .pre_threshold = 0.2, .iou = 0.3, .top = -1};
  PASS(ini_fill(ini_group_named(file, "class-attrs-all"), class_keys, &n->all_classes));
  EACH (group, *file) {
    int class_id = ini_group_number(group, "class-attrs-");
    if (class_id < 0) continue;
    class_rule *rule = APPEND(n->class_rules);
    *rule = n->all_classes;
    rule->class_id = class_id;
    PASS(ini_fill(group, class_keys, rule));
  }
  return DONE;
}

static outcome read_shared_keys(video_settings *s, stage_settings *stage, ini_group *group) {
  PASS(ini_fill(group, shared_keys, stage));
  int64_t interval = -1, card = 0;
  if (stage != s->stages.items) return ini_fill(group, crop_keys, stage);
  PASS(ini_whole(group, "interval", 0, 1e9, &interval));
  PASS(ini_whole(group, "gpu-id", 0, 255, &card));
  if (!s->device || card) s->device = card ? lasting("auto:%" PRId64, card) : "auto";
  return interval < 0 ? DONE : set_video_key(s, "interval", lasting("%" PRId64, interval), NULL);
}

// Whether a --plugin has a decoder of that name.
static bool is_head(const char *name) {
  ingot_vision_options *options = NULL;
  ingot_status status = ingot_vision_options_create(&options);
  if (!status) status = ingot_vision_options_set(options, "head", name);
  ingot_vision_options_free(options);
  ingot_status_free(status);
  return !status;
}

outcome read_nvinfer(video_settings *s, stage_settings *stage, ini_file *file,
                     ini_group *overrides) {
  ini_group *property = ini_group_named(file, "property");
  if (!property) return FAIL("'%s' has no [property]; name an nvinfer file", file->items[0].path);
  stage->nvinfer.used = true;
  stage->nvinfer.cluster_mode = CLUSTER_NMS;
  ini_text(property, "process-mode");  // The caller has obeyed or overruled it.
  ini_text(property, "output-tensor-meta");
  PASS(ini_fill(property, property_keys, stage));
  PASS(read_shared_keys(s, stage, property));
  PASS(read_shared_keys(s, stage, overrides));
  PASS(read_input(stage, property));
  PASS(read_class_rules(&stage->nvinfer, file));
  if (stage != s->stages.items) {
    int64_t frames = -1;
    PASS(ini_fill(property, crop_property_keys, stage));
    PASS(ini_whole(property, "secondary-reinfer-interval", 0, 4294967295.0, &frames));
    stage->refresh = frames + 1;
  }
  const char *parser = ini_text(property, "parse-bbox-func-name");
  if (!parser) parser = ini_text(property, "parse-classifier-func-name");
  if (parser && is_head(parser))
    stage->nvinfer.decoder = parser;
  else if (parser && starts_with(parser, "NvDsInferParseYolo"))
    stage->nvinfer.likely_head = "deepstream-yolo";
  else if (parser)
    note(
        "warning: %s: %s is not called, as DeepStream's libraries are not loaded; where the "
        "outputs' shapes or --head do not say how to read them, give --plugin a decoder of that "
        "name (see docs/decoders.md)",
        property->path, printable(parser).text);
  return DONE;
}
