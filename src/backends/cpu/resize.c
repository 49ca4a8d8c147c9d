// Nearest-neighbour resizing of channels-last pictures.
#include "ops/resize.h"

#include <string.h>

#include "backends/cpu/cpu.h"
#include "ops/ops.h"

typedef struct {
  int64_t *offsets[4];  // For each axis and output index, the byte of the input that it reads.
  bool keeps_channels;
} resize_params;

static bool resize_accepts(const node *n) {
  return n->op == &op_resize && (is_float32_node(n) || n->in[0]->fact.type.dtype == INGOT_UINT8) &&
         input_rank(n, 0) == 4 && resize_is_nearest(n) && !resize_crops(n);
}

ingot_status check_resized_lengths(const tensor *out) {
  enum { MAX_LENGTH = 1 << 24 };
  for (int axis = 0; axis < out->rank; axis++)
    if (out->shape[axis] > MAX_LENGTH)
      return fail(INGOT_UNSUPPORTED, "its result %s has an axis longer than %d; check its scales",
                  tensor_shape_text(out).text, MAX_LENGTH);
  return INGOT_OK;
}

static ingot_status resize_bind(step *s, arena *memory) {
  PASS(check_resized_lengths(s->out));
  resize_params *p = s->params = ARENA_NEW(memory, resize_params, 1);
  NEED_MEMORY(p);
  p->keeps_channels = true;
  for (int axis = 0; axis < 4; axis++) {
    int64_t *offsets = p->offsets[axis] = ARENA_NEW(memory, int64_t, s->out->shape[axis]);
    NEED_MEMORY(offsets);
    resize_nearest_sources(s->layer.node, s->in, s->out, axis, offsets);
    for (int64_t i = 0; i < s->out->shape[axis]; i++) {
      p->keeps_channels &= axis != 1 || offsets[i] == i;
      offsets[i] *= s->in->strides[axis] * (int64_t)ingot_dtype_size(s->in->dtype);
    }
  }
  return INGOT_OK;
}

static void resize_rows(const step *s, int64_t first, int64_t end, void *scratch) {
  const resize_params *p = s->params;
  const int64_t channels = s->out->shape[1], height = s->out->shape[2], width = s->out->shape[3];
  const size_t size = ingot_dtype_size(s->out->dtype);
  const int64_t pitch = lane_pitch(s->out, 1) * (int64_t)size;
  for (int64_t row = first; row < end; row++) {
    const char *line =
        (const char *)s->in->data + p->offsets[0][row / height] + p->offsets[2][row % height];
    for (int64_t x = 0; x < width; x++) {
      const char *from = line + p->offsets[3][x];
      char *to = (char *)s->out->data + (row * width + x) * pitch;
      if (p->keeps_channels)
        memcpy(to, from, (size_t)channels * size);
      else
        for (int64_t c = 0; c < channels; c++, to += size)
          memcpy(to, from + p->offsets[1][c], size);
    }
  }
}

static ingot_status resize_run(const step *s, const run_env *env) {
  const int64_t *shape = s->out->shape;
  run_rows(s, env, resize_rows, shape[0] * shape[2], shape[1] * shape[3]);
  return INGOT_OK;
}

const kernel resize_kernel = {"resize", resize_accepts, .layouts = channels_last_layouts,
                              .bind = resize_bind, .run = resize_run};
