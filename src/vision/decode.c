// Reads classes and boxes from a run's outputs.
#include "vision/decode.h"

#include <limits.h>

#include "base/numbers.h"
#include "base/status.h"
#include "vision/sift.h"
#include "vision/table.h"

ingot_status vision_unexpected_shape(void) {
  return fail(INGOT_INVALID_ARGUMENT,
              "the outputs do not have the shapes that these settings were made for; run the same "
              "engine on an input of ingot_vision_input_shape()");
}

ingot_status vision_no_such_item(size_t item, int64_t batch) {
  return fail(INGOT_INVALID_ARGUMENT, "there is no item %zu in a batch of %" PRId64, item, batch);
}

ingot_status vision_not_run(void) {
  return fail(INGOT_INVALID_ARGUMENT, "the context has no outputs to decode; run it first");
}

ingot_status vision_not_numbers(void) {
  return fail(
      INGOT_INVALID_ARGUMENT,
      "the model's scores are NaN or infinite; check --scale, --mean and --std, and the precision");
}

// ---- Classes -----------------------------------------------------------------------------------

static ingot_status decode_classes(const decoder *d) {
  table t = {0};
  PASS(table_read_column(d, d->vision->outputs.main, &t));
  int count = (int)vision_number(d->vision, KEY_CLASS_COUNT);
  if (t.rows < count) return vision_unexpected_shape();
  double low = INFINITY, peak = -INFINITY, sum = 0, exponentials = 0;
  for (int i = 0; i < count; i++) {
    double x = table_at(&t, i, 0);
    if (isnan(x)) return vision_not_numbers();
    low = fmin(low, x);
    peak = fmax(peak, x);
    sum += x;
  }
  if (!isfinite(peak)) return vision_not_numbers();
  int activation = vision_choice(d->vision, KEY_ACTIVATION);
  if (activation == ACTIVATION_AUTO) {
    double rounding = ingot_dtype_size(t.dtype) == 2 ? 1e-2 : 2e-3;
    activation = low >= 0 && fabs(sum - 1) < rounding ? ACTIVATION_NONE : ACTIVATION_SOFTMAX;
  }
  for (int i = 0; i < count; i++) exponentials += exp(table_at(&t, i, 0) - peak);
  for (int i = 0; i < count; i++) {
    double score = table_at(&t, i, 0);
    if (activation == ACTIVATION_SOFTMAX) score = exp(score - peak) / exponentials;
    if (activation == ACTIVATION_SIGMOID) score = 1 / (1 + exp(-score));
    ingot_vision_result result = {i, (float)score, 0, 0, (float)d->width, (float)d->height};
    if (result.score >= d->threshold) PASS(results_add(d->results, result));
  }
  return INGOT_OK;
}

// ---- Boxes -------------------------------------------------------------------------------------

ingot_status decoder_add_box(const decoder *d, int class_id, float score, const double box[4],
                             bool centred) {
  double corners[4];
  for (int i = 0; i < 4; i++) {
    double x = centred ? box[i % 2] + box[2 + i % 2] * (i < 2 ? -0.5 : 0.5) : box[i];
    corners[i] = i % 2 ? (x - (double)d->place.top) / d->place.scale_y
                       : (x - (double)d->place.left) / d->place.scale_x;
    if (!(fabs(corners[i]) < 1e18)) return INGOT_OK;
  }
  ingot_vision_result r = {
      class_id, score, (float)corners[0], (float)corners[1], (float)corners[2], (float)corners[3]};
  bool visible = fmaxf(r.left, 0) < fminf(r.right, (float)d->width) &&
                 fmaxf(r.top, 0) < fminf(r.bottom, (float)d->height);
  return visible ? results_add(d->results, r) : INGOT_OK;
}

static void read_box(const table *t, int64_t row, double box[4]) {
  for (int i = 0; i < 4; i++) box[i] = table_at(t, row, i);
}

static ingot_status wrong_head(const decoder *d, const char *sign, const char *fix) {
  return fail(INGOT_INVALID_ARGUMENT, "the output is not that of head %s, as %s; %s",
              vision_text(d->vision, KEY_HEAD), sign, fix);
}

// YOLOX gives offsets from a grid cell and logarithms of sizes, in units of the grid's stride.
static ingot_status decode_yolox_box(const decoder *d, int64_t rows, int64_t row, double box[4]) {
  const ingot_vision *v = d->vision;
  grid_strides strides;
  if (!vision_find_grids(v, rows, &strides)) return vision_unexpected_shape();
  if (box[2] > 12 || box[3] > 12)  // As logarithms, these would be over a million pixels.
    return wrong_head(d, "its boxes are already in pixels",
                      "give --head yolov5, and for a YOLOX model also --resize letterbox-top-left "
                      "--channels bgr --scale 1");
  for (int stride = strides.finest; stride <= strides.coarsest; stride *= 2) {
    int64_t across = ceil_div(v->width, stride), cells = across * ceil_div(v->height, stride);
    if (row < cells) {
      int64_t cell[2] = {row % across, row / across};
      for (int i = 0; i < 2; i++) {
        box[i] = (box[i] + (double)cell[i]) * stride;
        box[2 + i] = exp(box[2 + i]) * stride;
      }
      break;
    }
    row -= cells;
  }
  return INGOT_OK;
}

static ingot_status add_scored_row(const decoder *d, vision_head head, int64_t rows,
                                   const scored_row *r) {
  float score = r->class_score * r->objectness;
  if (!(r->objectness >= d->threshold && score >= d->threshold)) return INGOT_OK;
  if (score > 1.01F)
    return wrong_head(d, "it has scores above 1", "give another --head, or --class-count");
  double box[4] = {r->box[0], r->box[1], r->box[2], r->box[3]};
  if (head == HEAD_YOLOX) PASS(decode_yolox_box(d, rows, r->row, box));
  for (int i = 0; head == HEAD_RTDETR && i < 4; i++) {
    if (box[i] > 2) return wrong_head(d, "its boxes are not from 0 to 1", "give another --head");
    box[i] *= i % 2 ? d->vision->height : d->vision->width;
  }
  return decoder_add_box(d, r->class_id, score, box, true);
}

static ingot_status decode_sifted_rows(const decoder *d, vision_head head) {
  sifted_item item = {0};
  PASS(sift_read(d->vision, d->context, d->item, &item));
  for (int64_t i = 0; i < item.kept_count; i++)
    PASS(add_scored_row(d, head, item.rows, &item.kept[i]));
  return item.any_number || !item.rows ? INGOT_OK : vision_not_numbers();
}

// Rows of a centre and size, perhaps objectness, and a score for each class.
static ingot_status decode_scored_rows(const decoder *d, vision_head head) {
  if (sift_is_current(d->context)) return decode_sifted_rows(d, head);
  bool has_objectness = head == HEAD_YOLOV5 || head == HEAD_YOLOX, any_number = false;
  int first = has_objectness ? 5 : 4, classes = (int)vision_number(d->vision, KEY_CLASS_COUNT);
  table t = {0};
  PASS(table_read_rows(d, first + classes, &t));
  if (t.rows > INT_MAX) return vision_unexpected_shape();
  for (int64_t row = 0;
       (row = table_next_likely_row(&t, row, has_objectness ? 1 : classes, d->threshold)) < t.rows;
       row++) {
    scored_row r = {(int)row, 0, -INFINITY, has_objectness ? table_at(&t, row, 4) : 1};
    if (!(r.objectness >= d->threshold)) continue;
    for (int c = 0; c < classes; c++) {
      float score = table_at(&t, row, first + c);
      if (score > r.class_score) {
        r.class_score = score;
        r.class_id = c;
      }
    }
    for (int i = 0; i < 4; i++) r.box[i] = table_at(&t, row, i);
    PASS(add_scored_row(d, head, t.rows, &r));
  }
  for (int64_t row = 0; row < t.rows && !any_number; row++)
    any_number = !isnan(table_at(&t, row, 4));
  return any_number || !t.rows ? INGOT_OK : vision_not_numbers();
}

// DetectNet_v2 gives, for each class and cell, a coverage and the distances from the cell's corner
// to the box's four sides, in units of 35 pixels.
static ingot_status decode_detectnet(const decoder *d) {
  const ingot_vision *v = d->vision;
  table coverage = {0}, sides = {0};
  PASS(table_read_column(d, v->outputs.scores, &coverage));
  PASS(table_read_column(d, v->outputs.main, &sides));
  const ingot_tensor *grid = ingot_context_output(d->context, (size_t)v->outputs.scores);
  int classes = (int)vision_number(v, KEY_CLASS_COUNT);
  if (ingot_tensor_rank(grid) != 4 || ingot_tensor_shape(grid)[1] < classes || !coverage.rows ||
      sides.rows != 4 * coverage.rows)
    return vision_unexpected_shape();
  int64_t down = ingot_tensor_shape(grid)[2], across = ingot_tensor_shape(grid)[3];
  int64_t cells = down * across,
          stride[2] = {ceil_div(v->width, across), ceil_div(v->height, down)};
  bool any_number = false;
  for (int64_t i = 0; i < classes * cells; i++) {
    float score = table_at(&coverage, i, 0);
    any_number |= !isnan(score);
    if (!(score >= d->threshold)) continue;
    if (score > 1.01F) return wrong_head(d, "it has scores above 1", "give another --head");
    int64_t class_id = i / cells, cell = i % cells, place[2] = {cell % across, cell / across};
    double box[4];
    for (int side = 0; side < 4; side++)
      box[side] =
          (double)(place[side % 2] * stride[side % 2]) + 0.5 +
          (side < 2 ? -35.0 : 35.0) * table_at(&sides, (4 * class_id + side) * cells + cell, 0);
    PASS(decoder_add_box(d, (int)class_id, score, box, false));
  }
  return any_number ? INGOT_OK : vision_not_numbers();
}

// DeepStream-Yolo's split exports give corners for some models, and centre and size for others.
// Read as corners, most boxes of the second kind are inside out.
static bool boxes_are_centred(const table *boxes) {
  int64_t balance = 0;
  for (int64_t row = 0; row < boxes->rows; row++) {
    double box[4];
    read_box(boxes, row, box);
    balance += (box[2] < box[0] || box[3] < box[1]) - (box[2] > box[0] && box[3] > box[1]);
  }
  return balance > 0;
}

// NMS plug-ins pass on what they were given, which may be shares of the input's size.
static bool boxes_are_normalised(const table *boxes) {
  for (int64_t row = 0; row < boxes->rows; row++)
    for (int i = 0; i < 4; i++)
      if (fabsf(table_at(boxes, row, i)) > 2) return false;
  return true;
}

// Boxes that come with their score and class, in one output or in several.
static ingot_status decode_classified_rows(const decoder *d, vision_head head) {
  const head_outputs *outputs = &d->vision->outputs;
  bool split = outputs->scores >= 0;
  table boxes = {0}, scores = {0}, classes = {0}, count = {0};
  PASS(table_read_rows(d, split ? 4 : 6, &boxes));
  if (split) {
    PASS(table_read_column(d, outputs->scores, &scores));
    PASS(table_read_column(d, outputs->classes, &classes));
    if (scores.rows != boxes.rows || classes.rows != boxes.rows) return vision_unexpected_shape();
  } else {
    scores = table_column(boxes, 4);
    classes = table_column(boxes, 5);
  }
  if (outputs->count >= 0) {
    PASS(table_read_column(d, outputs->count, &count));
    if (count.rows != 1) return vision_unexpected_shape();
    boxes.rows = (int64_t)fmin(fmax(table_at(&count, 0, 0), 0), (double)boxes.rows);
  }
  bool centred = split && head == HEAD_DEEPSTREAM_YOLO && boxes_are_centred(&boxes),
       normalised = head == HEAD_EFFICIENT_NMS && boxes_are_normalised(&boxes), any_number = false;
  for (int64_t row = 0; row < boxes.rows; row++) {
    float score = table_at(&scores, row, 0), class_id = table_at(&classes, row, 0);
    if (!isfinite(score)) continue;
    any_number = true;
    if (class_id != floorf(class_id) || class_id >= (float)INT_MAX)
      return wrong_head(d, "its classes are not whole numbers",
                        "give --head rtdetr for an RT-DETR of two classes, or --head yolov5 or "
                        "--head yolox for those with one");
    if (score < d->threshold || class_id < 0) continue;
    double box[4];
    read_box(&boxes, row, box);
    for (int i = 0; normalised && i < 4; i++)
      box[i] *= i % 2 ? d->vision->height : d->vision->width;
    PASS(decoder_add_box(d, (int)class_id, score, box, centred));
  }
  return any_number || !boxes.rows ? INGOT_OK : vision_not_numbers();
}

static ingot_status find_candidates(const decoder *d) {
  vision_head head = (vision_head)vision_choice(d->vision, KEY_HEAD);
  switch (head) {
    case HEAD_NONE: return INGOT_OK;
    case HEAD_CUSTOM: return decode_by_plugin(d);
    case HEAD_CLASSES: return decode_classes(d);
    case HEAD_DETECTNET: return decode_detectnet(d);
    case HEAD_END2END:
    case HEAD_DEEPSTREAM_YOLO:
    case HEAD_EFFICIENT_NMS: return decode_classified_rows(d, head);
    default: return decode_scored_rows(d, head);
  }
}

ingot_status ingot_vision_decode(const ingot_vision *vision, const ingot_context *context,
                                 size_t item, int width, int height,
                                 ingot_vision_results *results) {
  if (results) results->count = 0;
  if (!vision || !context || !results)
    return fail(INGOT_INVALID_ARGUMENT, "ingot_vision_decode() was given NULL");
  if (width < 1 || height < 1)
    return fail(INGOT_INVALID_ARGUMENT, "a picture of %dx%d; give the size that was preprocessed",
                width, height);
  float threshold =
      vision_has(vision, KEY_THRESHOLD) ? (float)vision_number(vision, KEY_THRESHOLD) : -INFINITY;
  decoder d = {vision,    context, item, width, height, vision_place(vision, width, height),
               threshold, results};
  ingot_status status = find_candidates(&d);
  if (status) {
    results->count = 0;
    return status;
  }
  results_sort(results);
  size_t top = (size_t)vision_number(vision, KEY_TOP);
  if (ingot_vision_detects(vision) && vision_has(vision, KEY_IOU) &&
      vision_number(vision, KEY_IOU) < 1)
    results_suppress(results, vision_number(vision, KEY_IOU), top);
  if (results->count > top) results->count = top;
  for (size_t i = 0; i < results->count; i++) {
    ingot_vision_result *box = &results->items[i].result;
    box->left = fmaxf(box->left, 0);
    box->top = fmaxf(box->top, 0);
    box->right = fminf(box->right, (float)width);
    box->bottom = fminf(box->bottom, (float)height);
  }
  return INGOT_OK;
}
