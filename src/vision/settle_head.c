// Finds what the outputs mean, from the exporter's metadata and their shapes.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "base/status.h"
#include "vision/vision.h"

enum { MAX_OUTPUTS = 256, MAX_RANK = 5, DETR_QUERIES = 300, MAX_FINAL_BOXES = 1000 };

typedef struct {
  int rank;  // INGOT_VARIABLE also stands for more axes than any head has.
  int64_t length[MAX_RANK];
  bool floats, named_as_classes, named_as_coverage, named_as_boxes;
} output_shape;

// The outputs at the chosen input size.
typedef struct {
  output_shape at[MAX_OUTPUTS];
  int count;
  char text[200];  // For messages: "1x25200x85, 1x32x160x160".
} output_list;

bool vision_find_grids(const ingot_vision *v, int64_t cells, grid_strides *strides) {
  static const grid_strides usual[] = {{8, 32}, {8, 64}, {4, 32}, {16, 32}};
  for (size_t i = 0; i < COUNT_OF(usual); i++) {
    int64_t total = 0;
    for (int stride = usual[i].finest; stride <= usual[i].coarsest; stride *= 2)
      total += ceil_div(v->width, stride) * ceil_div(v->height, stride);
    if (total != cells) continue;
    if (strides) *strides = usual[i];
    return true;
  }
  return false;
}

// ---- Shapes ------------------------------------------------------------------------------------

// Returns whether all but the batch is known.
static bool read_shape(const ingot_tensor *tensor, output_shape *shape) {
  ingot_dtype dtype = ingot_tensor_dtype(tensor);
  const char *name = ingot_tensor_name(tensor);
  int rank = ingot_tensor_rank(tensor);
  *shape =
      (output_shape){.rank = rank > MAX_RANK ? INGOT_VARIABLE : rank,
                     .floats = dtype == INGOT_FLOAT32 || dtype == INGOT_FLOAT16 ||
                               dtype == INGOT_BFLOAT16 || dtype == INGOT_FLOAT64,
                     .named_as_classes = strcasestr(name, "class") || strcasestr(name, "label"),
                     .named_as_coverage = strstr(name, "cov") != NULL,
                     .named_as_boxes = strstr(name, "bbox") != NULL};
  bool known = rank != INGOT_VARIABLE;
  for (int axis = 0; axis < shape->rank; axis++) {
    shape->length[axis] = ingot_tensor_shape(tensor)[axis];
    known &= (axis == 0 && rank > 1) || shape->length[axis] != INGOT_VARIABLE;
  }
  return known;
}

static ingot_status read_planned_shapes(const ingot_vision *v, ingot_engine *engine,
                                        output_list *outputs) {
  void *blank = calloc((size_t)v->shape[0], ingot_vision_item_bytes(v));
  NEED_MEMORY(blank);
  ingot_context *context = NULL;
  ingot_status status = ingot_context_create(engine, &context);
  if (!status) status = ingot_context_set_input(context, NULL, v->dtype, 4, v->shape, blank);
  if (!status) status = ingot_context_prepare(context);
  for (int i = 0; !status && i < outputs->count; i++) {
    const ingot_tensor *planned = ingot_context_output(context, (size_t)i);
    if (planned && ingot_tensor_rank(planned) != INGOT_VARIABLE)
      read_shape(planned, &outputs->at[i]);
  }
  ingot_context_free(context);
  free(blank);
  TRY(status, "with photos at %dx%d (--size sets another size)", v->width, v->height);
  return INGOT_OK;
}

static void append(char *text, size_t size, const char *separator, int64_t length) {
  size_t used = strlen(text);
  if (length == INGOT_VARIABLE)
    snprintf(text + used, size - used, "%s?", separator);
  else
    snprintf(text + used, size - used, "%s%" PRId64, separator, length);
}

static ingot_status read_outputs(const ingot_vision *v, ingot_engine *engine,
                                 output_list *outputs) {
  outputs->count = (int)ingot_engine_output_count(engine);
  if (outputs->count > MAX_OUTPUTS)
    return fail(
        INGOT_INVALID_ARGUMENT,
        "the model has %d outputs, and the limit for finding its head is %d; choose some with "
        "--outputs, or give --head none",
        outputs->count, MAX_OUTPUTS);
  bool known = true;
  for (int i = 0; i < outputs->count; i++)
    known &= read_shape(ingot_engine_output(engine, (size_t)i), &outputs->at[i]);
  if (!known) PASS(read_planned_shapes(v, engine, outputs));
  for (int i = 0; i < outputs->count; i++) {
    const output_shape *shape = &outputs->at[i];
    append(outputs->text, sizeof outputs->text, i ? ", " : "",
           shape->rank > 0 ? shape->length[0] : INGOT_VARIABLE);
    for (int axis = 1; axis < shape->rank; axis++)
      append(outputs->text, sizeof outputs->text, "x", shape->length[axis]);
  }
  return INGOT_OK;
}

// The length of an output that is one list for each picture, such as [B, N] or [B, N, 1, 1]; else
// 0.
static int64_t list_length(const output_shape *shape) {
  int64_t length = shape->rank >= 1 ? 1 : 0;
  for (int axis = shape->rank > 1; axis < shape->rank; axis++) {
    if (shape->length[axis] == 1) continue;
    if (length != 1) return 0;
    length = shape->length[axis];
  }
  return length;
}

static bool find_class_scores(const output_list *outputs, head_outputs *found) {
  for (found->main = 0; found->main < outputs->count; found->main++)
    if (outputs->at[found->main].floats && list_length(&outputs->at[found->main]) > 0) return true;
  return false;
}

static bool find_rows(const output_list *outputs, head_outputs *found) {
  for (found->main = 0; found->main < outputs->count; found->main++)
    if (outputs->at[found->main].rank == 3) return true;
  return false;
}

// Boxes, scores and classes as three outputs, with a count as a fourth.
static bool find_split(const output_list *outputs, head_outputs *found) {
  head_outputs split = {-1, -1, -1, -1};
  for (int i = 0; i < outputs->count; i++)
    if (outputs->at[i].rank == 3 && outputs->at[i].length[2] == 4) split.main = i;
  if (split.main < 0) return false;
  for (int i = 0; i < outputs->count; i++) {
    const output_shape *shape = &outputs->at[i];
    if (i == split.main) continue;
    if (outputs->count == 4 && split.count < 0 && (shape->rank == 1 || list_length(shape) == 1))
      split.count = i;
    else if (list_length(shape) != outputs->at[split.main].length[1])
      return false;
    else if (split.scores < 0 && shape->floats && !shape->named_as_classes)
      split.scores = i;
    else
      split.classes = i;
  }
  if (split.scores < 0 || split.classes < 0 || outputs->count != 3 + (split.count >= 0))
    return false;
  *found = split;
  return true;
}

// DetectNet_v2's coverage, [B, C, H, W], and boxes, [B, 4C, H, W].
static bool find_detectnet(const output_list *outputs, head_outputs *found) {
  for (int i = 0; i < outputs->count; i++) {
    for (int j = 0; j < outputs->count; j++) {
      const output_shape *coverage = &outputs->at[i], *boxes = &outputs->at[j];
      if (coverage->named_as_coverage && boxes->named_as_boxes && coverage->floats &&
          boxes->floats && coverage->rank == 4 && boxes->rank == 4 && coverage->length[1] > 0 &&
          boxes->length[1] == 4 * coverage->length[1] && boxes->length[2] == coverage->length[2] &&
          boxes->length[3] == coverage->length[3]) {
        *found = (head_outputs){j, i, -1, -1};
        return true;
      }
    }
  }
  return false;
}

// ---- Choosing ----------------------------------------------------------------------------------

static ingot_status choose(ingot_vision *v, const output_list *outputs, vision_head head,
                           const char *because) {
  snprintf(v->head_reason, sizeof v->head_reason, "output %.80s: %s", outputs->text, because);
  return vision_offer_choice(&v->options, KEY_HEAD, head);
}

static ingot_status ask(const output_list *outputs, const char *one, const char *other) {
  return fail(INGOT_INVALID_ARGUMENT,
              "the output's shape, %s, fits more than one head; give --head %s or --head %s",
              outputs->text, one, other);
}

static ingot_status no_head_fits(const output_list *outputs) {
  return fail(INGOT_INVALID_ARGUMENT,
              "the shape of the outputs (%s) is that of no known classifier or detector; name the "
              "head with --head, write a decoder (docs/decoders.md), or give --head none for the "
              "raw outputs",
              outputs->text);
}

static bool metadata_mentions(const ingot_engine *engine, const char *key, const char *text) {
  const char *value = ingot_engine_metadata(engine, key);
  return value && strcasestr(value, text);
}

// A user's label file says nothing about the head: it may be the wrong file.
static int64_t exporter_class_count(const ingot_engine *engine) {
  const char *names = ingot_engine_metadata(engine, "names");
  label_list labels = {0};
  if (names && labels_are_literal(names)) ingot_status_free(labels_parse(names, &labels));
  int64_t count = (int64_t)labels.count;
  labels_free(&labels);
  return count;
}

static ingot_status choose_for_rows(ingot_vision *v, const ingot_engine *engine,
                                    const output_list *outputs, const output_shape *shape) {
  int64_t rows = shape->length[1], values = shape->length[2], named = exporter_class_count(engine);
  if (metadata_mentions(engine, "description", "rtdetr") ||
      metadata_mentions(engine, "description", "rt-detr"))
    return choose(v, outputs, HEAD_RTDETR, "the metadata says RT-DETR");
  if (values >= 6 && rows <= MAX_FINAL_BOXES &&
      (vision_metadata_is(engine, "end2end", "True") ||
       metadata_mentions(engine, "args", "'nms': True")))
    return choose(v, outputs, HEAD_END2END, "the metadata says that the boxes are final");

  bool cell_rows = values > 4 && vision_find_grids(v, rows, NULL);
  bool anchor_rows = values > 5 && rows % 3 == 0 && vision_find_grids(v, rows / 3, NULL);
  if (rows > 4 && vision_find_grids(v, values, NULL)) {
    if (named ? named + 4 > rows : cell_rows || anchor_rows)
      return ask(outputs, "yolov8", anchor_rows ? "yolov5" : "yolox");
    if (!anchor_rows || named + 5 != values)
      return choose(v, outputs, HEAD_YOLOV8, "a column for each grid cell");
  }
  if (anchor_rows) {
    if (values == 6 && named != 1) return ask(outputs, "yolov5 (one class)", "deepstream-yolo");
    return choose(v, outputs, HEAD_YOLOV5, "three rows for each grid cell");
  }
  if (cell_rows) {
    if (values == 5 || named + 4 == values)
      return choose(v, outputs, HEAD_YOLOV8, "a row for each grid cell, without objectness");
    if (values == 6) return ask(outputs, "yolox (one class)", "deepstream-yolo");
    return choose(v, outputs, HEAD_YOLOX, "a row for each grid cell");
  }
  if (values == 6 && rows <= MAX_FINAL_BOXES) {
    // A two-class RT-DETR has this shape too. Decoding tells, by the last column, and says so.
    return choose(v, outputs, HEAD_END2END, "a short list of corners, score and class");
  }
  if (rows == DETR_QUERIES && values > 4 && outputs->count == 1)
    return choose(v, outputs, HEAD_RTDETR, "300 queries");
  return no_head_fits(outputs);
}

static ingot_status choose_head(ingot_vision *v, const ingot_engine *engine,
                                const output_list *outputs) {
  head_outputs found;
  if (find_detectnet(outputs, &found))
    return choose(v, outputs, HEAD_DETECTNET, "grids named cov and bbox");
  if (find_split(outputs, &found))
    return found.count >= 0
               ? choose(v, outputs, HEAD_EFFICIENT_NMS, "count, boxes, scores and classes")
               : choose(v, outputs, HEAD_DEEPSTREAM_YOLO, "boxes, scores and classes");
  bool all_lists = true;
  for (int i = 0; i < outputs->count; i++) all_lists &= list_length(&outputs->at[i]) > 0;
  if (all_lists && find_class_scores(outputs, &found))
    return choose(v, outputs, HEAD_CLASSES, "a score for each class");
  if (find_rows(outputs, &found))
    return choose_for_rows(v, engine, outputs, &outputs->at[found.main]);
  return no_head_fits(outputs);
}

// ---- Binding the head to the outputs -----------------------------------------------------------

static ingot_status misfit(const ingot_vision *v, const output_list *outputs) {
  static const char *const needs[] = {
      [HEAD_CLASSES] = "floats of shape BxC",
      [HEAD_YOLOV5] = "BxNx(5+C)",
      [HEAD_YOLOV8] = "Bx(4+C)xN",
      [HEAD_YOLOX] = "BxNx(5+C), with a row for each grid cell",
      [HEAD_END2END] = "BxNx6",
      [HEAD_RTDETR] = "BxNx(4+C)",
      [HEAD_DEEPSTREAM_YOLO] = "BxNx6, or BxNx4 with BxNx1 twice",
      [HEAD_EFFICIENT_NMS] = "Bx1, BxKx4, BxK and BxK",
      [HEAD_DETECTNET] = "BxCxHxW and Bx(4C)xHxW, with 'cov' and 'bbox' in their names"};
  return fail(INGOT_INVALID_ARGUMENT,
              "head %s reads %s, but the model gives %s; give another --head",
              vision_text(v, KEY_HEAD), needs[vision_choice(v, KEY_HEAD)], outputs->text);
}

static ingot_status settle_class_count(ingot_vision *v, int64_t count, int64_t room) {
  char text[24];
  snprintf(text, sizeof text, "%" PRId64, count);
  PASS(vision_offer(&v->options, KEY_CLASS_COUNT, text, SOURCE_FOUND));
  if (vision_number(v, KEY_CLASS_COUNT) <= (double)room) return INGOT_OK;
  return fail(INGOT_INVALID_ARGUMENT,
              "--class-count is %s, but the output has room for %" PRId64 "; lower it",
              vision_text(v, KEY_CLASS_COUNT), room);
}

// Values after the classes: a pose model's key points, or a segmenter's mask coefficients.
static int64_t trailing_values(const ingot_engine *engine, const output_list *outputs, int main) {
  int64_t key_points[2];
  if (vision_metadata_pair(engine, "kpt_shape", key_points)) return key_points[0] * key_points[1];
  if (outputs->count == 2 && outputs->at[1 - main].rank == 4)
    return max_i64(outputs->at[1 - main].length[1], 0);
  return 0;
}

static ingot_status bind_rows(ingot_vision *v, const ingot_engine *engine,
                              const output_list *outputs) {
  if (!find_rows(outputs, &v->outputs)) return misfit(v, outputs);
  int head = vision_choice(v, KEY_HEAD);
  const int64_t *length = outputs->at[v->outputs.main].length;
  v->outputs.channels_first = head == HEAD_YOLOV8 && (vision_find_grids(v, length[2], NULL) ||
                                                      !vision_find_grids(v, length[1], NULL));
  int64_t values = length[v->outputs.channels_first ? 1 : 2];
  if (head == HEAD_END2END) return values >= 6 ? INGOT_OK : misfit(v, outputs);
  if (head == HEAD_DEEPSTREAM_YOLO) return values == 6 ? INGOT_OK : misfit(v, outputs);

  int64_t room = values - (head == HEAD_YOLOV5 || head == HEAD_YOLOX ? 5 : 4);
  int64_t classes = room - trailing_values(engine, outputs, v->outputs.main);
  if (classes < 1 || (head == HEAD_YOLOX && !vision_find_grids(v, length[1], NULL)))
    return misfit(v, outputs);
  bool may_be_pose = head == HEAD_YOLOV8 && classes == 1 + 17 * 3;
  if (may_be_pose && !vision_has(v, KEY_CLASS_COUNT) && (int64_t)v->labels.count != classes)
    return fail(INGOT_INVALID_ARGUMENT,
                "the output's shape, %s, fits a pose model and a detector of 52 classes; "
                "give --class-count 1 or --class-count 52",
                outputs->text);
  return settle_class_count(v, classes, room);
}

ingot_status vision_settle_head(ingot_vision *v, ingot_engine *engine) {
  v->outputs = (head_outputs){-1, -1, -1, -1};
  if (vision_has(v, KEY_HEAD) && vision_choice(v, KEY_HEAD) == HEAD_NONE) return INGOT_OK;
  if (vision_custom_decoder(v)) {
    snprintf(v->head_reason, sizeof v->head_reason, "a plug-in's decoder");
    return INGOT_OK;
  }
  if (vision_metadata_is(engine, "task", "obb"))
    return fail(INGOT_INVALID_ARGUMENT,
                "the model gives rotated boxes, which are not decoded; give --head none for the "
                "raw outputs");
  output_list outputs = {0};
  PASS(read_outputs(v, engine, &outputs));
  if (!vision_has(v, KEY_HEAD)) PASS(choose_head(v, engine, &outputs));

  int head = vision_choice(v, KEY_HEAD);
  if (head == HEAD_CLASSES) {
    if (!find_class_scores(&outputs, &v->outputs)) return misfit(v, &outputs);
    int64_t count = list_length(&outputs.at[v->outputs.main]);
    return settle_class_count(v, count, count);
  }
  if (head == HEAD_DETECTNET) {
    if (!find_detectnet(&outputs, &v->outputs)) return misfit(v, &outputs);
    int64_t count = outputs.at[v->outputs.scores].length[1];
    return settle_class_count(v, count, count);
  }
  bool may_split =
      head == HEAD_EFFICIENT_NMS || head == HEAD_DEEPSTREAM_YOLO || head == HEAD_END2END;
  if (may_split && find_split(&outputs, &v->outputs)) return INGOT_OK;
  return head == HEAD_EFFICIENT_NMS ? misfit(v, &outputs) : bind_rows(v, engine, &outputs);
}
