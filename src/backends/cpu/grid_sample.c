// GridSample, on channels-last pictures.
#include "backends/cpu/blend.h"
#include "ops/ops.h"
#include "ops/sampling.h"

static bool grid_sample_accepts(const node *n) {
  return n->op == &op_grid_sample && is_float32_node(n);
}

// `place` counts the pixels of the batch over the axes before `axis`.
static void add_taps(blender *b, const tensor *x, int64_t pitch, const axis_taps *taps, int axis,
                     int64_t place, double weight) {
  for (int i = 0; i < taps->count; i++) {
    int64_t at = place * x->shape[axis] + taps->index[i];
    if (axis + 1 < x->rank)
      add_taps(b, x, pitch, taps + 1, axis + 1, at, weight * taps->weight[i]);
    else
      blend_add(b, (const float *)x->data + at * pitch, (float)(weight * taps->weight[i]));
  }
}

static void sample_points(const step *s, int64_t first, int64_t end, void *scratch) {
  const int64_t in_pitch = lane_pitch(s->in, 1), out_pitch = lane_pitch(s->out, 1);
  const int64_t plane = tensor_span(s->out, 2, s->out->rank);
  const sampler reading = grid_sampler_of(s->layer.node);
  for (int64_t point = first; point < end; point++) {
    axis_taps taps[MAX_RANK];
    grid_taps(reading, s->in, point, taps);
    blender b;
    blend_begin(&b, microkernels_of(&s->layer), (float *)s->out->data + point * out_pitch,
                s->in->shape[1]);
    add_taps(&b, s->in, in_pitch, taps, 2, point / plane, 1);
    blend_finish(&b);
  }
}

static ingot_status grid_sample_run(const step *s, const run_env *env) {
  enum { WORK_OF_LOCATING = 256 };
  int64_t channels = s->in->shape[1];
  run_rows(s, env, sample_points, tensor_count(s->out) / channels, WORK_OF_LOCATING + 4 * channels);
  return INGOT_OK;
}

const kernel grid_sample_kernel = {"grid-sample", grid_sample_accepts,
                                   .layouts = channels_last_layouts, .run = grid_sample_run};
