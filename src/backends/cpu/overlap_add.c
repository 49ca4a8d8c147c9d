// Adds up the taps of a transposed convolution, on channels-last data.
#include "backends/cpu/blend.h"
#include "ops/fused.h"
#include "ops/ops.h"

enum { DEPTH, HEIGHT, WIDTH };

static bool overlap_accepts(const node *n) { return n->op == &op_overlap_add; }

typedef struct {
  window window;
  int64_t filters, taps;
} overlap_params;

static ingot_status overlap_bind(step *s, arena *memory) {
  overlap_params p = {overlap_window(s->layer.node, s->in, s->out)};
  p.filters = s->out->shape[1] / attr_int(s->layer.node, "group", 1);
  p.taps = s->in->shape[1] / s->out->shape[1];
  NEED_MEMORY(s->params = arena_copy(memory, &p, sizeof p));
  return INGOT_OK;
}

// `line` is the first pixel of an input line, at the first tap of the filter's row that reaches x.
static void add_line(const overlap_params *p, blender *b, const float *line, int64_t pitch,
                     int64_t x) {
  const window *w = &p->window;
  const int64_t stride = w->stride[WIDTH];
  // Without dilation, every stride'th tap lands on x.
  const bool is_plain = w->dilation[WIDTH] == 1;
  for (int64_t k = is_plain ? (x + w->pad_begin[WIDTH]) % stride : 0; k < w->kernel[WIDTH];
       k += is_plain ? stride : 1) {
    int64_t from = overlap_source(w, WIDTH, x, k);
    if (from >= 0) blend_add(b, line + from * pitch + k * p->filters, 1);
  }
}

static void add_pixel(const overlap_params *p, blender *b, const float *image, int64_t pitch,
                      const int64_t at[3]) {
  const window *w = &p->window;
  for (int64_t i = 0; i < w->kernel[DEPTH]; i++) {
    int64_t z = overlap_source(w, DEPTH, at[DEPTH], i);
    for (int64_t j = 0; z >= 0 && j < w->kernel[HEIGHT]; j++) {
      int64_t y = overlap_source(w, HEIGHT, at[HEIGHT], j);
      if (y < 0) continue;
      add_line(p, b,
               image + (z * w->input[HEIGHT] + y) * w->input[WIDTH] * pitch +
                   (i * w->kernel[HEIGHT] + j) * w->kernel[WIDTH] * p->filters,
               pitch, at[WIDTH]);
    }
  }
}

static void overlap_pixels(const step *s, int64_t first, int64_t end, void *scratch) {
  const overlap_params *p = s->params;
  const window *w = &p->window;
  const int64_t pitch = lane_pitch(s->in, 1), out_pitch = lane_pitch(s->out, 1);
  const int64_t image_floats = tensor_span(s->in, 2, s->in->rank) * pitch;
  int64_t at[3], sample = first;
  for (int axis = WIDTH; axis >= DEPTH; sample /= w->output[axis--])
    at[axis] = sample % w->output[axis];
  blender b;
  for (int64_t pixel = first; pixel < end; pixel++) {
    for (int64_t channel = 0; channel < s->out->shape[1]; channel += p->filters) {
      blend_begin(&b, microkernels_of(&s->layer),
                  (float *)s->out->data + pixel * out_pitch + channel, p->filters);
      blend_add(&b, (const float *)s->in[1].data + channel, 1);
      add_pixel(p, &b, (const float *)s->in->data + sample * image_floats + channel * p->taps,
                pitch, at);
      blend_finish(&b);
    }
    int axis = WIDTH;
    for (; axis >= DEPTH && ++at[axis] == w->output[axis]; axis--) at[axis] = 0;
    sample += axis < DEPTH;
  }
}

static ingot_status overlap_run(const step *s, const run_env *env) {
  run_rows(s, env, overlap_pixels, tensor_count(s->out) / s->out->shape[1], 4 * s->out->shape[1]);
  return INGOT_OK;
}

const kernel overlap_kernel = {"overlap-add", overlap_accepts, .layouts = channels_last_layouts,
                               .bind = overlap_bind, .run = overlap_run};
