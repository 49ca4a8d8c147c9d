// How a request that is a photo goes through its model.
#pragma once

#include "picture_decode.h"
#include "scheduling/photo.h"
#include "scheduling/served.h"

// Whether a request whose only input has this name is a photo.
bool photo_is_meant(const served_model *model, const char *input);
// The inputs and outputs that such a request has. Fails if the model takes no photos.
serve_error *photo_face(const served_model *model, const char *input, const model_config **face);
// Gives a checked request the shape that it will have, so that it can join a batch.
serve_error *photo_shape_feed(job *j);
// Decodes a batch's photos; a bad one gets an error. Either all the jobs without one then have
// `pixels`, or all have their feed. The first needs `may_keep_pixels`.
void photo_read_batch(job **jobs, size_t count, bool may_keep_pixels);
// Preprocesses the job's pixels on the host, and drops them.
serve_error *photo_fill_feed(job *j);
void photo_drop_pixels(job *j);
serve_error *photo_set_results(job *j, const ingot_vision_results *found);

// Decodes a BYTES tensor's only element. Free the pixels whatever the outcome.
serve_error *photo_decode(const serve_tensor *t, picture *p);
