// Pooling over windows, and over whole pictures.
#include "backends/cpu/cpu.h"
#include "ops/ops.h"
#include "ops/window.h"

enum { HEIGHT = 1, WIDTH = 2 };

static bool pool_accepts(const node *n) {
  return (n->op == &op_max_pool || n->op == &op_average_pool) && is_float32_node(n) &&
         input_rank(n, 0) <= 4;
}

typedef struct {
  window window;
  bool counts_padding;
} pool_params;

static ingot_status pool_bind(step *s, arena *memory) {
  window given = window_of(s->layer.node, s->in, NULL, s->out);
  pool_params p = {window_in_3d(&given), attr_int(s->layer.node, "count_include_pad", 0)};
  NEED_MEMORY(s->params = arena_copy(memory, &p, sizeof p));
  return INGOT_OK;
}

static void pool_rows(const step *s, int64_t first, int64_t end, void *scratch) {
  const pool_params *p = s->params;
  const window *w = &p->window;
  const int64_t pitch = lane_pitch(s->in, 1), out_pitch = lane_pitch(s->out, 1);
  pool_args a = {s->layer.node->op == &op_max_pool, .channels = s->in->shape[1],
                 .row_step = w->dilation[HEIGHT] * w->input[WIDTH] * pitch,
                 .column_step = w->dilation[WIDTH] * pitch};
  for (int64_t row = first; row < end; row++) {
    window_reach down = window_reach_at(w, HEIGHT, row % w->output[HEIGHT]);
    int64_t line =
        (row / w->output[HEIGHT] * w->input[HEIGHT] + down.first_input) * w->input[WIDTH];
    for (int64_t x = 0; x < w->output[WIDTH]; x++) {
      window_reach across = window_reach_at(w, WIDTH, x);
      a.rows = down.count;
      a.columns = across.count;
      a.scale = 1 / (float)(p->counts_padding ? down.padded_count * across.padded_count
                                              : a.rows * a.columns);
      a.in = (const float *)s->in->data + (line + across.first_input) * pitch;
      a.out = (float *)s->out->data + (row * w->output[WIDTH] + x) * out_pitch;
      microkernels_of(&s->layer)->pool(&a);
    }
  }
}

static ingot_status pool_run(const step *s, const run_env *env) {
  const window *w = &((const pool_params *)s->params)->window;
  int64_t work =
      mul_saturating(w->output[WIDTH] * s->out->shape[1], w->kernel[HEIGHT] * w->kernel[WIDTH]);
  run_rows(s, env, pool_rows, s->out->shape[0] * w->output[HEIGHT], work);
  return INGOT_OK;
}

const kernel pool_kernel = {"pool", pool_accepts, .layouts = channels_last_layouts,
                            .bind = pool_bind, .run = pool_run};

static bool global_pool_accepts(const node *n) {
  return (n->op == &op_global_average_pool || n->op == &op_global_max_pool) && is_float32_node(n);
}

// Each sample's pixels are cut into parts, so that a core sums those that it has just written and
// no sum grows long. The parts' results then are pooled in turn.
typedef struct {
  const step *step;
  int64_t parts;
  float *partial;  // [sample][part][channel]
} global_pool_job;

static int64_t part_count(const tensor *x) {
  enum { PART_FLOATS = 8 << 10, MAX_PARTS = 256 };
  int64_t pixels = tensor_span(x, 2, x->rank);
  return clamp_i64(min_i64(pixels * x->shape[1] / PART_FLOATS, pixels / 16), 1, MAX_PARTS);
}

static ingot_status global_pool_bind(step *s, arena *memory) {
  s->scratch_bytes = (size_t)(tensor_count(s->out) * part_count(s->in)) * sizeof(float);
  return INGOT_OK;
}

static void pool_pixels(const step *s, const float *in, int64_t count, int64_t pitch, float scale,
                        float *out) {
  bool is_max = s->layer.node->op == &op_global_max_pool;
  microkernels_of(&s->layer)->pool(
      &(pool_args){is_max, scale, s->in->shape[1], 1, count, 0, pitch, in, out});
}

static void pool_part(void *job, int64_t task, int member) {
  const global_pool_job *j = job;
  const tensor *x = j->step->in;
  int64_t pixels = tensor_span(x, 2, x->rank), part = task % j->parts, pitch = lane_pitch(x, 1);
  int64_t first = share_start(pixels, j->parts, part);
  pool_pixels(j->step, (const float *)x->data + (task / j->parts * pixels + first) * pitch,
              share_start(pixels, j->parts, part + 1) - first, pitch, 1,
              j->partial + task * x->shape[1]);
}

static ingot_status global_pool_run(const step *s, const run_env *env) {
  global_pool_job job = {s, part_count(s->in), scratch_of(env, 0)};
  int64_t samples = s->in->shape[0], channels = s->in->shape[1];
  team_run(env->team, pool_part, &job, samples * job.parts);
  for (int64_t i = 0; i < samples; i++)
    pool_pixels(s, job.partial + i * job.parts * channels, job.parts, channels,
                1 / (float)tensor_span(s->in, 2, s->in->rank),
                (float *)s->out->data + i * lane_pitch(s->out, 1));
  return INGOT_OK;
}

const kernel global_pool_kernel = {"global-pool", global_pool_accepts,
                                   .layouts = channels_last_layouts, .bind = global_pool_bind,
                                   .run = global_pool_run};
