// Photos as requests. A vision model takes a JPEG or PNG file, or bare pixels, in place of its
// input, and then has the outputs below in place of its own, with a row for each class or box.
#pragma once

#include "base/buffer.h"
#include "scheduling/request.h"

#define PHOTO_INPUT "PHOTO"    // BYTES, with one element.
#define PIXELS_INPUT "PIXELS"  // UINT8 [height, width, 3]: red, green and blue.

enum {
  PHOTO_BOXES,    // FP32 [N, 4]: left, top, right and bottom, in the upright photo's pixels.
  PHOTO_SCORES,   // FP32 [N], best first.
  PHOTO_CLASSES,  // INT32 [N]
  PHOTO_LABELS,   // BYTES [N], empty for a class that has none.
  PHOTO_SIZE,     // INT32 [2]: width and height.
  PHOTO_OUTPUTS
};

// Makes a copy of the file the request's only input. Submit it as any other: the photo is decoded
// on the model's own threads.
serve_error *photo_set_input(infer_request *request, const void *file, size_t size);
// Writes the response to such a request, up to `top` results with at least `confidence`, as
// {"model_name", "model_version", "width", "height", "classes" or "boxes": [{"class", "label",
// "score", and for a box "left", "top", "right", "bottom"}]}. "label" is null if there is none.
serve_error *photo_write_json(const infer_request *request, size_t top, double confidence,
                              buffer *out);
