// Pooling over windows, and over whole pictures.
#include "backends/cpu/bands.h"
#include "backends/cpu/narrow.h"
#include "ops/window.h"

enum { HEIGHT = 1, WIDTH = 2 };

static bool pool_accepts(const node *n) {
  return (n->op == &op_max_pool || n->op == &op_average_pool) && is_float32_node(n) &&
         input_rank(n, 0) <= 4;
}

typedef struct {
  window window;
  bool counts_padding;
  narrow_rows in;  // These two for codes.
  ending ending;
} pool_params;

static ingot_status pool_bind(step *s, arena *memory) {
  window given = window_of(s->layer.node, s->in, NULL, s->out);
  pool_params p = {window_in_3d(&given), attr_int(s->layer.node, "count_include_pad", 0),
                   narrow_rows_of(s->layer.node, s->in, CODED_INPUT), ending_of(s)};
  if (s->layer.node->op == &op_integer_average_pool)
    s->scratch_bytes = (size_t)(p.window.output[WIDTH] * s->out->shape[1]) * sizeof(float);
  NEED_MEMORY(s->params = arena_copy(memory, &p, sizeof p));
  return INGOT_OK;
}

// `a` has no pointers yet. Codes give codes for a maximum, and otherwise floats.
static void pool_into(const step *s, const narrow_rows *coded, pool_args a, const void *in,
                      int64_t first, void *out) {
  const microkernels *mk = microkernels_of(&s->layer);
  if (s->in->dtype == INGOT_FLOAT32) {
    a.in = (const float *)in + first;
    a.out = out;
    mk->pool(&a);
  } else {
    mk->code_pool(&(code_pool_args){a.is_max, a.scale * coded->scale, coded->zero, a.channels,
                                    a.rows, a.columns, a.row_step, a.column_step,
                                    (const uint8_t *)in + first, out});
  }
}

void pool_band(const step *s, const band *from, int64_t first, int64_t end, void *scratch) {
  const pool_params *p = s->params;
  const window *w = &p->window;
  const int64_t pitch = from->pitch, out_pitch = lane_pitch(s->out, 1);
  pool_args a = {s->layer.node->op == &op_max_pool, .channels = from->channels,
                 .row_step = w->dilation[HEIGHT] * w->input[WIDTH] * pitch,
                 .column_step = w->dilation[WIDTH] * pitch};
  ending e = p->ending;
  const narrow_rows means = {INGOT_FLOAT32, scratch, a.channels * (int64_t)sizeof(float)};
  const narrow_rows *to = s->scratch_bytes ? &means : &e.out;
  for (int64_t row = first; row < end; row++) {
    window_reach down = window_reach_at(w, HEIGHT, row);
    const int64_t line = down.count ? (down.first_input - from->first_line) * w->input[WIDTH] : 0,
                  pixel = (from->sample * w->output[HEIGHT] + row) * w->output[WIDTH];
    point_rows(&e.out, s->out, pixel * out_pitch + from->first_channel, out_pitch);
    for (int64_t x = 0; x < w->output[WIDTH]; x++) {
      window_reach across = window_reach_at(w, WIDTH, x);
      a.rows = down.count;
      a.columns = across.count;
      a.scale = 1 / mean_divisor(p->counts_padding ? down.padded_count * across.padded_count
                                                   : a.rows * a.columns);
      pool_into(s, &p->in, a, from->data, (line + across.first_input) * pitch,
                (char *)to->data + x * to->pitch);
    }
    if (to == &means)
      microkernels_of(&s->layer)->recode(&(recode_args){w->output[WIDTH], a.channels, means, &e});
  }
}

static void pool_rows(const step *s, int64_t first, int64_t end, void *scratch) {
  run_on_input(s, pool_band, 0, s->in->shape[1], first, end, scratch);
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

static bool code_pool_accepts(const node *n) {
  return n->op == &op_integer_average_pool ||
         (n->op == &op_max_pool && n->out_count == 1 && n->in[0]->fact.type.dtype == INGOT_UINT8 &&
          input_rank(n, 0) != UNKNOWN_RANK && input_rank(n, 0) <= 4);
}

const kernel code_pool_kernel = {"integer-pool",      code_pool_accepts,
                                 .precision = "int8", .layouts = channels_last_layouts,
                                 .bind = pool_bind,   .run = pool_run};

static bool global_pool_accepts(const node *n) {
  return (n->op == &op_global_average_pool || n->op == &op_global_max_pool) && is_float32_node(n);
}

// Each sample's pixels are cut into parts, so that a core sums those that it has just written and
// no sum grows long. The parts' results then are pooled in turn.
typedef struct {
  const step *step;
  int64_t parts;
  narrow_rows in;  // Parts of codes are summed exactly, and scaled with the mean.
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

static pool_args over_pixels(const step *s, int64_t count, int64_t pitch, float scale) {
  bool is_max = s->layer.node->op == &op_global_max_pool;
  return (pool_args){is_max, scale, s->in->shape[1], 1, count, 0, pitch};
}

static void pool_part(void *job, int64_t task, int member) {
  const global_pool_job *j = job;
  const tensor *x = j->step->in;
  int64_t pixels = tensor_span(x, 2, x->rank), part = task % j->parts, pitch = lane_pitch(x, 1);
  int64_t first = share_start(pixels, j->parts, part);
  int64_t count = share_start(pixels, j->parts, part + 1) - first;
  pool_into(j->step, &j->in, over_pixels(j->step, count, pitch, 1), x->data,
            (task / j->parts * pixels + first) * pitch, j->partial + task * x->shape[1]);
}

static ingot_status global_pool_run(const step *s, const run_env *env) {
  coding c = integer_coding(s->layer.node, CODED_INPUT);
  global_pool_job job = {s, part_count(s->in), {.scale = 1, .zero = c.zero}, scratch_of(env, 0)};
  int64_t samples = s->in->shape[0], channels = s->in->shape[1];
  team_run(env->team, pool_part, &job, samples * job.parts);
  float scale = (c.scale ? c.scale : 1) / mean_divisor(tensor_span(s->in, 2, s->in->rank));
  pool_args a = over_pixels(s, job.parts, channels, scale);
  for (int64_t i = 0; i < samples; i++) {
    a.in = job.partial + i * job.parts * channels;
    a.out = (float *)s->out->data + i * lane_pitch(s->out, 1);
    microkernels_of(&s->layer)->pool(&a);
  }
  return INGOT_OK;
}

const kernel global_pool_kernel = {"global-pool", global_pool_accepts,
                                   .layouts = channels_last_layouts, .bind = global_pool_bind,
                                   .run = global_pool_run};

static bool is_code_mean(const node *n) { return n->op == &op_integer_global_average_pool; }

const kernel code_global_pool_kernel = {"integer-global-pool",    is_code_mean,
                                        .precision = "int8",      .layouts = channels_last_layouts,
                                        .bind = global_pool_bind, .run = global_pool_run};
