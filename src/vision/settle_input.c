// Finds the input's layout, channels and size.
#include <stdio.h>
#include <string.h>

#include "base/status.h"
#include "vision/vision.h"

static bool is_channel_count(int64_t length) { return length == 1 || length == 3; }

// How well an axis would do as the channels: 0 not at all.
static int channel_evidence(const ingot_tensor *input, const int64_t *shape, int axis) {
  if (shape[axis] != INGOT_VARIABLE) return is_channel_count(shape[axis]) ? 3 : 0;
  const char *name = ingot_tensor_axis_name(input, axis);
  return name && strcasestr(name, "chan") ? 2 : 1;
}

static ingot_status settle_layout(ingot_vision *v, const ingot_tensor *input,
                                  const int64_t *shape) {
  int first = channel_evidence(input, shape, 1), last = channel_evidence(input, shape, 3);
  if (!first && !last)
    return fail(INGOT_UNSUPPORTED,
                "the model takes no photo: input '%s' has no axis of 1 or 3 channels",
                ingot_tensor_name(input));
  if (!vision_has(v, KEY_LAYOUT) && first == last)
    return fail(
        INGOT_INVALID_ARGUMENT,
        "the channels of input '%s' could be first or last; give --layout nchw or --layout nhwc",
        ingot_tensor_name(input));
  PASS(vision_offer_choice(&v->options, KEY_LAYOUT, first > last ? LAYOUT_NCHW : LAYOUT_NHWC));
  if (!(vision_choice(v, KEY_LAYOUT) == LAYOUT_NCHW ? first : last))
    return fail(INGOT_INVALID_ARGUMENT, "input '%s' is not laid out as %s; give --layout %s",
                ingot_tensor_name(input), vision_text(v, KEY_LAYOUT), first ? "nchw" : "nhwc");
  return INGOT_OK;
}

static ingot_status settle_channels(ingot_vision *v, int64_t length) {
  if (length == 1) PASS(vision_offer_choice(&v->options, KEY_CHANNELS, CHANNELS_GREY));
  v->channels = vision_choice(v, KEY_CHANNELS) == CHANNELS_GREY ? 1 : 3;
  if (length == INGOT_VARIABLE || length == v->channels) return INGOT_OK;
  return fail(INGOT_INVALID_ARGUMENT, "--channels %s does not suit an input with %s",
              vision_text(v, KEY_CHANNELS),
              length == 1 ? "1 channel; give grey" : "3 channels; give rgb or bgr");
}

static bool looks_like_detector(const ingot_vision *v, const ingot_engine *engine) {
  if (vision_has(v, KEY_HEAD)) return ingot_vision_detects(v);
  for (size_t i = 0; i < ingot_engine_output_count(engine); i++)
    if (ingot_tensor_rank(ingot_engine_output(engine, i)) == 3) return true;
  return false;
}

// Both arrays are {height, width}.
static ingot_status settle_size(ingot_vision *v, const ingot_engine *engine, const int64_t *fixed,
                                const int64_t *prepared) {
  int64_t size[2] = {prepared[0], prepared[1]}, usual[2];
  if (!vision_has(v, KEY_SIZE) && (size[0] == INGOT_VARIABLE || size[1] == INGOT_VARIABLE)) {
    v->size_reason = "the model's imgsz";
    if (!vision_metadata_pair(engine, "imgsz", usual)) {
      usual[0] = usual[1] = looks_like_detector(v, engine) ? 640 : 224;
      v->size_reason = "assumed, as the model takes any; --size sets it";
    }
    for (int i = 0; i < 2; i++)
      if (size[i] == INGOT_VARIABLE) size[i] = usual[i];
  }
  char text[48];
  snprintf(text, sizeof text, "%" PRId64 "x%" PRId64, size[1], size[0]);
  ingot_status status = vision_offer(&v->options, KEY_SIZE, text, SOURCE_FOUND);
  if (status)
    return status_recode(status_wrap(status, "the model's input size"), INGOT_UNSUPPORTED);
  v->width = (int)v->options.value[KEY_SIZE].number[0];
  v->height = (int)v->options.value[KEY_SIZE].number[1];
  for (int i = 0; i < 2; i++)
    if (fixed[i] != INGOT_VARIABLE && fixed[i] != (i ? v->width : v->height))
      return fail(INGOT_INVALID_ARGUMENT,
                  "--size is %dx%d, but the model's %s is fixed at %" PRId64
                  "; give that, or export the model with a variable size",
                  v->width, v->height, i ? "width" : "height", fixed[i]);
  return INGOT_OK;
}

ingot_status vision_settle_input(ingot_vision *v, const ingot_engine *engine) {
  if (ingot_engine_input_count(engine) != 1)
    return fail(INGOT_UNSUPPORTED, "the model takes no photo: it has %zu inputs, not one",
                ingot_engine_input_count(engine));
  const ingot_tensor *input = ingot_engine_input(engine, 0);
  const ingot_tensor *prepared_input = ingot_engine_prepared_input(engine, 0);
  if (ingot_tensor_rank(input) != 4 || ingot_tensor_rank(prepared_input) != 4)
    return fail(INGOT_UNSUPPORTED,
                "the model takes no photo: input '%s' lacks the four axes of batch, channels, "
                "height and width",
                ingot_tensor_name(input));
  v->dtype = ingot_tensor_dtype(input);
  if (v->dtype != INGOT_FLOAT32 && v->dtype != INGOT_FLOAT16 && v->dtype != INGOT_BFLOAT16 &&
      v->dtype != INGOT_FLOAT64 && v->dtype != INGOT_UINT8)
    return fail(INGOT_UNSUPPORTED,
                "the model takes no photo: input '%s' is %s, not a float or uint8",
                ingot_tensor_name(input), ingot_dtype_name(v->dtype));

  const int64_t *fixed = ingot_tensor_shape(input), *prepared = ingot_tensor_shape(prepared_input);
  if (fixed[0] == 0)
    return fail(INGOT_UNSUPPORTED, "the model takes no photo: its batch size is 0");
  PASS(settle_layout(v, input, prepared));
  bool planar = vision_choice(v, KEY_LAYOUT) == LAYOUT_NCHW;
  int channel_axis = planar ? 1 : 3, height_axis = planar ? 2 : 1;
  PASS(settle_channels(v, prepared[channel_axis]));
  PASS(settle_size(v, engine, fixed + height_axis, prepared + height_axis));
  v->shape[0] = fixed[0] == INGOT_VARIABLE ? 1 : fixed[0];
  v->shape[channel_axis] = v->channels;
  v->shape[height_axis] = v->height;
  v->shape[height_axis + 1] = v->width;
  return INGOT_OK;
}
