// A convolution and the window that follows it. A task computes a band of the first result into its
// scratch, slides the window over that, keeps the lines that the next band shares, and goes on. So
// the result between them, often a network's largest, never leaves the L2 cache.
#include "ops/banded.h"
#include "ops/ops.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "backends/cpu/bands.h"
#include "backends/cpu/conv.h"

enum { HEIGHT = 1, WIDTH = 2 };
// The tactic's algorithm; its form and knobs are the convolution's.
enum { CUT_AUTO, CUT_ROWS, CUT_COLUMNS };

static bool is_pooling(const node *second) {
  return second->op == &op_max_pool || second->op == &op_average_pool;
}

// With three spatial axes.
static window second_window(const node *second, const tensor *middle, const tensor *out) {
  window w = window_of(second, middle, is_pooling(second) ? NULL : conv_weights(second), out);
  return window_in_3d(&w);
}

bool banding_pays(const device *d, const node *first, const node *second) {
  enum { TALLEST_WINDOW = 9, USUAL_LINES = 28, LINES_PER_REPEAT = 6 };
  const processor *p = &((const cpu_device *)d)->processor;
  const tensor *weights = conv_weights(first);
  // Other convolutions may do better with Winograd, and have arithmetic enough for their bytes.
  if (attr_int(first, "group", 1) != 1 ||
      (tensor_span(weights, 2, 4) > 1 && weights->shape[1] > 4) ||
      !(is_pooling(second) || fits_depthwise(p, second)))
    return false;
  const tensor middle = type_tensor(&second->in[0]->fact.type, NULL),
               out = type_tensor(&second->out[0]->fact.type, NULL);
  const window w = second_window(second, &middle, &out);
  const int64_t height = w.kernel[HEIGHT], shared_lines = height - w.stride[HEIGHT];
  if (height > TALLEST_WINDOW || shared_lines < 0 || w.dilation[HEIGHT] > 1 ||
      w.pad_begin[HEIGHT] >= height || w.pad_end[HEIGHT] >= height)
    return false;
  // Threads that share a panel of columns each compute the lines where their rows meet.
  const int64_t seams = ceil_div(d->threads, ceil_div(weights->shape[0], p->kernels->nr)) - 1;
  const dim lines = second->in[0]->fact.type.dims[2];
  return seams * shared_lines * LINES_PER_REPEAT <=
         (dim_is_known(lines) ? dim_value(lines) : USUAL_LINES);
}

static bool banded_accepts(const node *n) { return n->op == &op_banded_conv; }

static layer first_layer(const layer *l) {
  layer first = {banded_first(l->node), l->device, &conv_kernel, l->tactic, l->packed};
  first.tactic.algorithm = 0;
  return first;
}

// The second layer's weights follow the first's.
static size_t first_bytes(const layer *l) {
  const layer first = first_layer(l);
  return (size_t)round_up((int64_t)conv_packed_bytes(&first), CACHE_LINE);
}

static layer second_layer(const layer *l) {
  const node *n = banded_second(l->node);
  return (layer){n, l->device, is_pooling(n) ? &pool_kernel : &depthwise_kernel,
                 .packed = l->packed ? (const char *)l->packed + first_bytes(l) : NULL};
}

static int banded_tactics(const layer *l, const tensor *in, const tensor *out, tactic *list) {
  const layer first = first_layer(l);
  const tensor middle = banded_middle(l->node, in);
  tactic all[MAX_TACTICS] = {0};
  const int count = conv_kernel.tactics(&first, in, &middle, all);
  int kept = 0;
  for (int i = 0; i < count; i++)
    if (i == 0 || all[i].form != all[i - 1].form) list[kept++] = all[i];
  for (int cut = CUT_ROWS;
       cut <= CUT_COLUMNS && l->device->threads > 1 && out->shape[1] > microkernels_of(l)->nr;
       cut++) {
    list[kept] = all[0];
    list[kept].algorithm = cut;
    snprintf(list[kept++].name, sizeof list->name, "%.20s-by-%s", all->name,
             cut == CUT_ROWS ? "rows" : "columns");
  }
  return kept;
}

static size_t banded_packed_bytes(const layer *l) {
  const layer second = second_layer(l);
  return first_bytes(l) + (second.kernel->pack ? second.kernel->packed_bytes(&second) : 0);
}

static ingot_status banded_pack(const layer *l, void *packed, block *spare) {
  const layer first = first_layer(l), second = second_layer(l);
  PASS(conv_pack(&first, packed, spare));
  return second.kernel->pack ? second.kernel->pack(&second, (char *)packed + first_bytes(l), spare)
                             : INGOT_OK;
}

static void banded_layouts(const layer *l, const tensor *in, const tensor *out, layout *in_layouts,
                           layout *out_layouts) {
  const layer first = first_layer(l);
  const tensor middle = banded_middle(l->node, in);
  conv_kernel.layouts(&first, in, &middle, in_layouts, out_layouts);
  if (l->node->out_count > 1) out_layouts[1] = out_layouts[0];
}

// A task is a sample, a block of the result's rows and a range of its columns.
typedef struct {
  step first, second;
  tensor middle;
  window window;
  int64_t row_blocks, column_ranges;
  int64_t band_rows, band_columns, pitch;  // Rows of the result; floats between a band's pixels.
  size_t band_start, band_sums_start,
      sums_start;  // In the scratch. The last is in member 0's only.
} banded_params;

static int64_t lines_under(const window *w, int64_t rows) {
  return min_i64((rows - 1) * w->stride[HEIGHT] + w->kernel[HEIGHT], w->input[HEIGHT]);
}

// Takes the grid of tasks whose slowest thread finishes first.
static void choose_tasks(const step *s, banded_params *p) {
  const microkernels *mk = microkernels_of(&s->layer);
  const int64_t rows = s->out->shape[2], columns = s->out->shape[1],
                panels = ceil_div(columns, mk->nr);
  const int64_t all = s->layer.device->threads, samples = s->out->shape[0];
  const int64_t threads = samples >= 4 * all || samples % all == 0 ? 1 : all;
  const int cut = s->layer.tactic.algorithm;
  // Rows keep the pixels with the thread that has them; columns divide the weights.
  const bool by_columns =
      cut ? cut == CUT_COLUMNS : 4 * p->window.input[HEIGHT] * p->window.input[WIDTH] < columns;
  double best = INFINITY;
  for (int64_t ranges = 1; ranges <= min_i64(panels, threads); ranges++) {
    const int64_t blocks = min_i64(rows, threads / ranges), block_rows = ceil_div(rows, blocks);
    const int64_t widest =
        min_i64(columns, max_i64(panels / ranges * mk->nr,
                                 columns - share_start(panels, ranges, ranges - 1) * mk->nr));
    double time = (double)widest * (double)(lines_under(&p->window, block_rows) +
                                            block_rows * p->window.stride[HEIGHT]);
    time *= 1 + (cut ? 1 : 0.1) * log2((double)(by_columns ? blocks : ranges));
    if (time >= best) continue;
    best = time;
    p->row_blocks = blocks;
    p->column_ranges = ranges;
  }
}

// A band is as wide as it can be with a few rows, and then as tall as fits.
static void choose_bands(const step *s, banded_params *p) {
  enum { FEWEST_ROWS = 4, FEWEST_PIXELS = 200 };
  const microkernels *mk = microkernels_of(&s->layer);
  const window *w = &p->window;
  const int64_t room = l2_floats(&s->layer) / 4 / max_i64(w->input[WIDTH], 1),
                rows = ceil_div(s->out->shape[2], p->row_blocks);
  const int64_t columns = ceil_div(ceil_div(s->out->shape[1], mk->nr), p->column_ranges) * mk->nr;
  const int64_t fewest =
      max_i64(FEWEST_ROWS,
              ceil_div(FEWEST_PIXELS, w->output[WIDTH] * w->stride[HEIGHT] * w->stride[WIDTH]));
  p->band_columns = even_part(
      columns, room / max_i64(lines_under(w, min_i64(rows, fewest)), 1) / mk->nr * mk->nr, mk->nr);
  p->pitch = odd_lines(min_i64(p->band_columns, s->out->shape[1]));
  const int64_t fitting = room / p->pitch >= w->input[HEIGHT]
                              ? rows + 1
                              : (room / p->pitch - w->kernel[HEIGHT]) / w->stride[HEIGHT] + 1;
  p->band_rows = even_part(rows, fitting, 2);
}

static ingot_status banded_bind(step *s, arena *memory) {
  banded_params *p = s->params = ARENA_NEW(memory, banded_params, 1);
  NEED_MEMORY(p);
  if (!tensor_count(s->out)) return INGOT_OK;  // There are only means, and no tasks.
  const layout channels_last = layout_lanes(4, 1);
  p->middle = banded_middle(s->layer.node, s->in);
  layout_apply(&channels_last, &p->middle);
  p->first = (step){first_layer(&s->layer), s->in, &p->middle};
  p->second = (step){second_layer(&s->layer), &p->middle, s->out};
  p->window = second_window(p->second.layer.node, &p->middle, s->out);
  choose_tasks(s, p);
  choose_bands(s, p);
  const int64_t pixels = lines_under(&p->window, p->band_rows) * p->window.input[WIDTH];
  if (pixels) PASS(conv_bind_parts(&p->first, pixels, memory));
  PASS(p->second.layer.kernel->bind(&p->second, memory));
  const size_t sum_bytes =
      s->layer.node->out_count > 1 ? (size_t)odd_lines(s->out->shape[1]) * sizeof(float) : 0;
  s->scratch_bytes = p->first.scratch_bytes;
  p->band_start = add_scratch(s, (size_t)(pixels * p->pitch) * sizeof(float));
  p->band_sums_start = add_scratch(s, sum_bytes);
  p->sums_start = add_scratch(s, (size_t)(s->out->shape[0] * p->row_blocks) * sum_bytes);
  return INGOT_OK;
}

typedef struct {
  const step *step;
  const run_env *env;
} banded_job;

// [sample][block of rows][channel]
static float *block_sums(const banded_job *j, int64_t index) {
  const banded_params *p = j->step->params;
  return (float *)((char *)scratch_of(j->env, 0) + p->sums_start) +
         index * odd_lines(j->step->out->shape[1]);
}

static void add_to_sums(const step *s, const band *b, int64_t first, int64_t end, float *part,
                        float *sums) {
  const microkernels *mk = microkernels_of(&s->layer);
  const int64_t pitch = lane_pitch(s->out, 1), width = s->out->shape[3];
  const float *rows = (const float *)s->out->data +
                      (b->sample * s->out->shape[2] + first) * width * pitch + b->first_channel;
  mk->pool(&(pool_args){false, 1, b->channels, 1, (end - first) * width, 0, pitch, rows, part});
  mk->map(&(map_args){MAP_ADD, {0}, 1, b->channels, sums, part, sums, 1, 1, 1});
}

// Makes `b` hold the lines under rows [first, end), computing those that it lacks.
static void advance_band(const banded_params *p, band *b, int64_t first, int64_t end,
                         char *scratch) {
  const window *w = &p->window;
  const int64_t width = w->input[WIDTH], line_floats = width * p->pitch;
  const int64_t top =
      clamp_i64(first * w->stride[HEIGHT] - w->pad_begin[HEIGHT], 0, w->input[HEIGHT]);
  const int64_t bottom = min_i64(
      (end - 1) * w->stride[HEIGHT] - w->pad_begin[HEIGHT] + w->kernel[HEIGHT], w->input[HEIGHT]);
  const int64_t kept = max_i64(b->first_line + b->lines - top, 0);
  float *lines = (float *)(scratch + p->band_start);
  if (kept)
    memmove(lines, lines + (top - b->first_line) * line_floats,
            (size_t)(kept * line_floats) * sizeof(float));
  const product_task part = {b->sample,        (top + kept) * width, (bottom - top - kept) * width,
                             b->first_channel, b->channels,          .at.column = b->first_channel};
  if (part.rows > 0)
    conv_compute_part(&p->first, part, lines + kept * line_floats, p->pitch, scratch);
  b->data = lines;
  b->first_line = top;
  b->lines = bottom - top;
}

static void banded_task(void *job, int64_t index, int member) {
  const banded_job *j = job;
  const step *s = j->step;
  const banded_params *p = s->params;
  char *scratch = scratch_of(j->env, member);
  const int64_t nr = microkernels_of(&s->layer)->nr, rows = s->out->shape[2],
                columns = s->out->shape[1];
  const int64_t row_block = index / p->column_ranges, range = index % p->column_ranges,
                panels = ceil_div(columns, nr);
  const int64_t top = share_start(rows, p->row_blocks, row_block % p->row_blocks),
                bottom = share_start(rows, p->row_blocks, row_block % p->row_blocks + 1);
  const int64_t right = min_i64(columns, share_start(panels, p->column_ranges, range + 1) * nr);
  band_fn *slide = is_pooling(p->second.layer.node) ? pool_band : depthwise_band;
  for (int64_t left = share_start(panels, p->column_ranges, range) * nr; left < right;
       left += p->band_columns) {
    band b = {.pitch = p->pitch,
              .sample = row_block / p->row_blocks,
              .first_channel = left,
              .channels = min_i64(p->band_columns, right - left)};
    float *sums = s->layer.node->out_count > 1 ? block_sums(j, row_block) + left : NULL;
    if (sums) memset(sums, 0, (size_t)b.channels * sizeof(float));
    for (int64_t row = top; row < bottom; row += p->band_rows) {
      const int64_t end = min_i64(row + p->band_rows, bottom);
      advance_band(p, &b, row, end, scratch);
      slide(&p->second, &b, row, end, NULL);
      if (sums) add_to_sums(s, &b, row, end, (float *)(scratch + p->band_sums_start), sums);
    }
  }
}

static ingot_status banded_run(const step *s, const run_env *env) {
  const banded_params *p = s->params;
  const int64_t samples = s->out->shape[0], channels = s->out->shape[1];
  banded_job job = {s, env};
  team_run(env->team, banded_task, &job, samples * p->row_blocks * p->column_ranges);
  for (int64_t i = 0; i < samples && s->layer.node->out_count > 1; i++)
    microkernels_of(&s->layer)->pool(&(pool_args){
        false, 1 / mean_divisor(tensor_span(s->out, 2, 4)), channels, 1, p->row_blocks, 0,
        odd_lines(channels), p->row_blocks ? block_sums(&job, i * p->row_blocks) : s->out[1].data,
        (float *)s->out[1].data + i * lane_pitch(&s->out[1], 1)});
  return INGOT_OK;
}

const kernel banded_kernel = {"banded-conv",
                              banded_accepts,
                              banded_tactics,
                              .packed_inputs = ALL_INPUTS & ~INPUT_BIT(0),
                              .packed_bytes = banded_packed_bytes,
                              .pack = banded_pack,
                              .layouts = banded_layouts,
                              .bind = banded_bind,
                              .run = banded_run};
