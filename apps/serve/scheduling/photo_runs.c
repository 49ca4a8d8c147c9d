#include "scheduling/photo_runs.h"

#include <stdlib.h>
#include <string.h>

#include "base/monotonic.h"
#include "scheduling/tensors.h"

enum { MOST_PIXELS = 64000000 };
// A batch's pixels are held at once, and again in pinned memory and on the device.
enum { MOST_KEPT_BYTES = 256 << 20 };

static int64_t one[] = {1}, two[] = {2}, each[] = {-1}, corners[] = {-1, 4},
               rows_of_rgb[] = {-1, -1, 3};
static config_tensor photo_inputs[] = {
    {.name = PHOTO_INPUT, .data_type = TYPE_STRING, .dims = {one, 1}},
    {.name = PIXELS_INPUT, .data_type = TYPE_UINT8, .dims = {rows_of_rgb, 3}}};
static config_tensor photo_outputs[] = {
    [PHOTO_BOXES] = {.name = "BOXES", .data_type = TYPE_FP32, .dims = {corners, 2}},
    [PHOTO_SCORES] = {.name = "SCORES", .data_type = TYPE_FP32, .dims = {each, 1}},
    [PHOTO_CLASSES] = {.name = "CLASSES", .data_type = TYPE_INT32, .dims = {each, 1}},
    [PHOTO_LABELS] = {.name = "LABELS", .data_type = TYPE_STRING, .dims = {each, 1}},
    [PHOTO_SIZE] = {.name = "SIZE", .data_type = TYPE_INT32, .dims = {two, 1}}};

bool photo_is_meant(const served_model *model, const char *input) {
  return (!strcmp(input, PHOTO_INPUT) || !strcmp(input, PIXELS_INPUT)) &&
         ports_find_input(&model->ports, input) == NO_PORT;
}

serve_error *photo_face(const served_model *model, const char *input, const model_config **face) {
  static const model_config faces[] = {
      {.name = "", .input = {&photo_inputs[0], 1}, .output = {photo_outputs, PHOTO_OUTPUTS}},
      {.name = "", .input = {&photo_inputs[1], 1}, .output = {photo_outputs, PHOTO_OUTPUTS}}};
  bool is_bare = !strcmp(input, PIXELS_INPUT);
  const model_source *source = model->source;
  const char *why = source->no_vision ? source->no_vision
                    : is_bare         ? "it has no input named " PIXELS_INPUT
                                      : "it has no input named " PHOTO_INPUT;
  if (source->vision && model->ports.input_count == 1 && !source->config->sequence_batching) {
    *face = &faces[is_bare];
    return NULL;
  }
  return error_invalid("model '%s' takes no photos: %s", source->config->name,
                       source->vision ? "it has sequences or other inputs" : why);
}

serve_error *photo_shape_feed(job *j) {
  const served_model *model = j->request.model;
  const ingot_vision *vision = model->source->vision;
  serve_tensor *t = j->feed;
  j->photo = j->request.inputs;
  if (j->photo->dtype == INGOT_UINT8 && (!j->photo->bytes || j->photo->bytes / 3 > MOST_PIXELS))
    return error_invalid("input '" PIXELS_INPUT "' has shape %s; give from 1 to %d pixels",
                         describe_shape(j->photo).text, MOST_PIXELS);
  *t = (serve_tensor){model->ports.inputs->name, ingot_vision_input_dtype(vision), 4};
  memcpy(t->shape, ingot_vision_input_shape(vision), 4 * sizeof *t->shape);
  if (model->ports.batched) t->shape[0] = 1;
  t->bytes = least_bytes(t);
  j->work = elements_from(t, 0);
  return NULL;
}

serve_error *photo_decode(const serve_tensor *t, picture *p) {
  const char *complaint = picture_decode(t->name, (const char *)t->data + LENGTH_BYTES,
                                         t->bytes - LENGTH_BYTES, MOST_PIXELS, p);
  return complaint ? error_invalid("%s", complaint) : NULL;
}

static serve_error *read_pixels(job *j) {
  uint64_t start = monotonic_ns();
  serve_tensor t = *j->photo;
  picture p = {0};
  serve_error *error =
      t.dtype == INGOT_STRING ? photo_decode(&t, &p) : bring_to_host(&j->request, &t);
  j->decoded = p.rgb;
  j->pixels = p.rgb ? p.rgb : t.data;
  j->photo_width = p.rgb ? p.width : (int)t.shape[1];
  j->photo_height = p.rgb ? p.height : (int)t.shape[0];
  j->compute.input_ns = monotonic_ns() - start;
  if (error) photo_drop_pixels(j);
  return error;
}

void photo_drop_pixels(job *j) {
  free(j->decoded);
  j->pixels = j->decoded = NULL;
}

serve_error *photo_fill_feed(job *j) {
  uint64_t start = monotonic_ns();
  const ingot_vision *vision = j->request.model->source->vision;
  serve_tensor *t = j->feed;
  size_t item_bytes = ingot_vision_item_bytes(vision);
  char *item = request_allocate(&j->request, t->bytes);
  t->data = item;
  if (item) memset(item + item_bytes, 0, t->bytes - item_bytes);  // The rest of a fixed batch.
  serve_error *error = item ? error_from_status(ingot_vision_preprocess(
                                  vision, j->pixels, j->photo_width, j->photo_height,
                                  (size_t)j->photo_width * 3, item, item_bytes))
                            : error_out_of_memory();
  photo_drop_pixels(j);
  j->compute.input_ns += monotonic_ns() - start;
  return error;
}

void photo_read_batch(job **jobs, size_t count, bool may_keep_pixels) {
  size_t kept_bytes = 0;
  for (size_t i = 0; i < count; i++) {
    job *j = jobs[i];
    if (!j->request.error && j->photo) j->request.error = read_pixels(j);
    if (j->request.error) continue;
    kept_bytes += (size_t)j->photo_width * (size_t)j->photo_height * 3;
    may_keep_pixels &= j->photo && kept_bytes <= MOST_KEPT_BYTES;
    if (j->pixels && !may_keep_pixels) j->request.error = photo_fill_feed(j);
  }
  for (size_t i = 0; i < count && !may_keep_pixels; i++)
    if (jobs[i]->pixels) jobs[i]->request.error = photo_fill_feed(jobs[i]);
}

static const char *label_of(const job *j, const ingot_vision_result *result) {
  const char *label = ingot_vision_label(j->request.model->source->vision, result->class_id);
  return label ? label : "";
}

serve_error *photo_set_results(job *j, const ingot_vision_results *found) {
  size_t count = ingot_vision_results_count(found), label_bytes = 0;
  for (size_t i = 0; i < count; i++)
    label_bytes += strlen(label_of(j, ingot_vision_results_get(found, i)));
  void *data[PHOTO_OUTPUTS];
  for (int i = 0; i < PHOTO_OUTPUTS; i++) {
    serve_tensor *t = &j->results[i];
    *t = declared_tensor(&photo_outputs[i], false);
    if (t->shape[0] < 0) t->shape[0] = (int64_t)count;
    t->bytes = least_bytes(t) + (i == PHOTO_LABELS ? label_bytes : 0);
    SERVE_NEED(t->data = data[i] = request_allocate(&j->request, t->bytes));
  }
  memcpy(data[PHOTO_SIZE], (int32_t[]){j->photo_width, j->photo_height}, 2 * sizeof(int32_t));
  char *labels = data[PHOTO_LABELS];
  for (size_t i = 0; i < count; i++) {
    const ingot_vision_result *r = ingot_vision_results_get(found, i);
    float box[] = {r->left, r->top, r->right, r->bottom};
    memcpy((float *)data[PHOTO_BOXES] + 4 * i, box, sizeof box);
    ((float *)data[PHOTO_SCORES])[i] = r->score;
    ((int32_t *)data[PHOTO_CLASSES])[i] = r->class_id;
    labels = put_element(labels, label_of(j, r), strlen(label_of(j, r)));
  }
  return NULL;
}
