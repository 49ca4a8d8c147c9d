// RoiAlign's average, on channels-last pictures.
#include "ops/roi_align.h"

#include "backends/cpu/blend.h"
#include "ops/ops.h"

static bool roi_align_accepts(const node *n) {
  return n->op == &op_roi_align && is_float32_node(n) && attr_string_is(n, "mode", "avg", "avg");
}

static void pool_bin(const step *s, const roi_geometry *g, int64_t y, int64_t x, float *out) {
  const int64_t pitch = lane_pitch(s->in, 1), width = s->in->shape[3];
  const float *image = (const float *)s->in->data + g->image * s->in->shape[2] * width * pitch;
  const double points = (double)(g->rows.samples * g->columns.samples);
  blender b;
  blend_begin(&b, microkernels_of(&s->layer), out, s->in->shape[1]);
  for (int64_t i = 0; i < g->rows.samples; i++) {
    roi_sample row = roi_sample_at(&g->rows, y, i);
    for (int64_t j = 0; j < g->columns.samples; j++) {
      roi_sample column = roi_sample_at(&g->columns, x, j);
      for (int corner = 0; corner < 4; corner++)
        blend_add(&b, image + (row.index[corner / 2] * width + column.index[corner % 2]) * pitch,
                  (float)(row.weight[corner / 2] * column.weight[corner % 2] / points));
    }
  }
  blend_finish(&b);
}

static void pool_regions(const step *s, int64_t first, int64_t end, void *scratch) {
  const int64_t width = s->out->shape[3], bins = s->out->shape[2] * width;
  for (int64_t region = first; region < end; region++) {
    roi_geometry g;
    ingot_status_free(roi_geometry_of(s->layer.node, s->in, region, &g));  // It has passed once.
    for (int64_t bin = 0; bin < bins; bin++)
      pool_bin(s, &g, bin / width, bin % width,
               (float *)s->out->data + (region * bins + bin) * lane_pitch(s->out, 1));
  }
}

static ingot_status roi_align_run(const step *s, const run_env *env) {
  for (int64_t region = 0; region < s->out->shape[0]; region++)
    PASS(roi_geometry_of(s->layer.node, s->in, region, &(roi_geometry){0}));
  run_rows(s, env, pool_regions, s->out->shape[0], 16 * tensor_span(s->out, 1, 4));
  return INGOT_OK;
}

const kernel roi_align_kernel = {"roi-align", roi_align_accepts, .layouts = channels_last_layouts,
                                 .run = roi_align_run};
