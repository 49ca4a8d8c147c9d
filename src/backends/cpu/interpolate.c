// Linear and cubic resizing. In the order of memory, a tensor is lines of pixels: each line of the
// result is a blend of the input's lines, which is then resampled along its length.
#include "backends/cpu/blend.h"
#include "ops/ops.h"
#include "ops/resize.h"

// With fewer floats in a pixel, a call of the microkernel costs more than it saves.
enum { WIDE_PIXEL = 8 };

static bool interpolate_accepts(const node *n) {
  return n->op == &op_resize && is_float32_node(n) && input_rank(n, 0) >= 2 &&
         !resize_is_nearest(n) && !attr_int(n, "antialias", 0) && !resize_crops(n);
}

static layout layout_for(const tensor *in, const tensor *out) {
  bool has_pixels = in->shape[1] == out->shape[1] && in->shape[1] >= WIDE_PIXEL;
  layout l = layout_lanes(in->rank, has_pixels ? 1 : in->rank - 1);
  l.kind = LAYOUT_DENSE;
  return l;
}

static void interpolate_layouts(const layer *l, const tensor *in, const tensor *out,
                                layout *in_layouts, layout *out_layouts) {
  in_layouts[0] = out_layouts[0] = layout_for(in, out);
}

typedef struct {
  int line_place;  // Among the axes in the order of memory. Those before it pick a line.
  int64_t pixel;   // Floats in one.
  int64_t in_lengths[MAX_RANK], out_lengths[MAX_RANK];
  resize_taps *taps[MAX_RANK];
} interpolate_params;

static bool changes_nothing(const resize_taps *taps, int64_t from, int64_t to) {
  for (int64_t i = 0; i < to; i++)
    if (taps[i].count != 1 || taps[i].index[0] != i) return false;
  return from == to;
}

static ingot_status interpolate_bind(step *s, arena *memory) {
  PASS(check_resized_lengths(s->out));
  interpolate_params *p = s->params = ARENA_NEW(memory, interpolate_params, 1);
  NEED_MEMORY(p);
  layout l = layout_for(s->in, s->out);
  int last = s->in->rank - 1;
  for (int place = 0; place <= last; place++) {
    int axis = l.order[place];
    p->in_lengths[place] = s->in->shape[axis];
    p->out_lengths[place] = s->out->shape[axis];
    NEED_MEMORY(p->taps[place] = ARENA_NEW(memory, resize_taps, s->out->shape[axis]));
    resize_filter_taps(s->layer.node, s->in, s->out, axis, p->taps[place]);
  }
  bool has_pixels = changes_nothing(p->taps[last], p->in_lengths[last], p->out_lengths[last]);
  p->line_place = last - has_pixels;
  p->pixel = has_pixels ? p->in_lengths[last] : 1;
  s->scratch_bytes = (size_t)(p->in_lengths[p->line_place] * p->pixel) * sizeof(float);
  return INGOT_OK;
}

// Adds the input's lines under output line `line`, from the axis at `place` outwards.
static void add_lines(const interpolate_params *p, blender *b, int place, int64_t line,
                      const float *from, int64_t stride, float weight) {
  if (place < 0) {
    blend_add(b, from, weight);
    return;
  }
  const resize_taps *taps = &p->taps[place][line % p->out_lengths[place]];
  for (int i = 0; i < taps->count; i++)
    add_lines(p, b, place - 1, line / p->out_lengths[place], from + taps->index[i] * stride,
              stride * p->in_lengths[place], weight * taps->weight[i]);
}

static void resample_narrow(const resize_taps *taps, int64_t length, int64_t pixel,
                            const float *from, float *to) {
  for (int64_t x = 0; x < length; x++) {
    for (int64_t c = 0; c < pixel; c++) {
      float sum = 0;
      for (int i = 0; i < taps[x].count; i++)
        sum += taps[x].weight[i] * from[taps[x].index[i] * pixel + c];
      *to++ = sum;
    }
  }
}

static void interpolate_lines(const step *s, int64_t first, int64_t end, void *scratch) {
  const interpolate_params *p = s->params;
  const microkernels *mk = microkernels_of(&s->layer);
  const int64_t in_floats = p->in_lengths[p->line_place] * p->pixel,
                length = p->out_lengths[p->line_place];
  const resize_taps *taps = p->taps[p->line_place];
  blender b;
  for (int64_t line = first; line < end; line++) {
    blend_begin(&b, mk, scratch, in_floats);
    add_lines(p, &b, p->line_place - 1, line, s->in->data, in_floats, 1);
    blend_finish(&b);
    float *to = (float *)s->out->data + line * length * p->pixel;
    if (p->pixel < WIDE_PIXEL) {
      resample_narrow(taps, length, p->pixel, scratch, to);
      continue;
    }
    for (int64_t x = 0; x < length; x++) {
      blend_begin(&b, mk, to + x * p->pixel, p->pixel);
      for (int i = 0; i < taps[x].count; i++)
        blend_add(&b, (const float *)scratch + taps[x].index[i] * p->pixel, taps[x].weight[i]);
      blend_finish(&b);
    }
  }
}

static ingot_status interpolate_run(const step *s, const run_env *env) {
  const interpolate_params *p = s->params;
  int64_t line_floats = p->out_lengths[p->line_place] * p->pixel;
  run_rows(s, env, interpolate_lines, tensor_count(s->out) / line_floats, 4 * line_floats);
  return INGOT_OK;
}

const kernel interpolate_kernel = {"interpolate", interpolate_accepts,
                                   .layouts = interpolate_layouts, .bind = interpolate_bind,
                                   .run = interpolate_run};
