// 3x3 convolution with fewer multiplications. A task transforms a block of input tiles, then for
// each panel of output channels multiplies at every position and transforms back, all within its
// scratch. Transformed filters are up to four times the size, so F(4x4)'s "compact" tactics keep
// the plain ones and transform a panel at a time as they go: that wins where few tiles share large,
// cold weights.
#include <math.h>
#include <stdio.h>

#include "backends/cpu/conv.h"
#include "backends/cpu/panels.h"
#include "backends/cpu/product.h"

// A tactic's knobs. Its algorithm is the size of a tile.
enum { BLOCK, SPLIT };
enum { HEIGHT = 1, WIDTH = 2, MAX_POSITIONS = 36 };

bool is_winograd(const tactic *t) { return t->algorithm != 0; }

static int positions_of(int tile) { return (tile + 2) * (tile + 2); }

typedef struct {
  double tiles, channels, columns;
} workload;

// In vector multiply-adds. The costs are rough, for each vector of pixels or cache line of filters.
static double estimated_cost(const layer *l, int tile, bool compact, workload w) {
  const double transform_cost = 9, filter_cost = 10, plain_fetch_cost = 13;
  const double hidden_fetch_cost = 7, bare_fetch_cost = 34;  // With and without work to hide it.
  const microkernels *mk = microkernels_of(l);
  const double positions = positions_of(tile), filters = w.channels * w.columns / mk->lanes;
  // Threads that cannot split the columns each need all the filters.
  const double readers = fmax(1, l->device->threads / ceil(w.columns / mk->nr));
  const double work =
      positions * w.tiles * (filters + transform_cost * (w.channels + w.columns) / mk->lanes);
  const double lines = filters * mk->lanes / MAX_LANES;
  if (compact)
    return work +
           lines * (9 * plain_fetch_cost + positions * filter_cost) * fmax(readers, w.tiles / 64);
  const double fetches = positions * lines * readers;
  return fmax(work + fetches * hidden_fetch_cost, fetches * bare_fetch_cost);
}

static tactic make_tactic(int tile, bool compact, int block_size, int split) {
  tactic t = {.form = compact     ? FORM_PLAIN
                      : tile == 4 ? FORM_WINOGRAD_4
                                  : FORM_WINOGRAD_2,
              .algorithm = tile,
              .knobs = {block_size, split}};
  snprintf(t.name, sizeof t.name, "winograd%d%s%s%s", tile, compact ? "-compact" : "",
           block_size < 0   ? "-short"
           : block_size > 0 ? "-long"
                            : "",
           split ? "-resplit" : "");
  return t;
}

int winograd_tactics(const layer *l, const tensor *in, const tensor *out, tactic *list,
                     bool *is_best) {
  const tensor *filter = conv_weights(l->node);
  window w = conv_window(l->node, in, out);
  if (filter->rank != 4 || attr_int(l->node, "group", 1) != 1 || filter->shape[0] < 8 ||
      filter->shape[1] < 8)
    return 0;
  for (int axis = HEIGHT; axis <= WIDTH; axis++)
    if (w.kernel[axis] != 3 || w.stride[axis] != 1 || w.dilation[axis] != 1) return 0;

  workload load = {0, (double)filter->shape[1], (double)filter->shape[0]};
  double best = 0;
  int best_tile = 0, count = 1;
  bool best_compact = false;
  for (int option = 0; option < 3; option++) {
    int tile = option < 2 ? 4 : 2;
    bool compact = option % 2;
    load.tiles = (double)out->shape[0] * (double)ceil_div(w.output[HEIGHT], tile) *
                 (double)ceil_div(w.output[WIDTH], tile);
    // Filters that would not even fit the L2 cache several times over are not worth their memory.
    if (!compact && load.channels * load.columns * positions_of(tile) > (double)l2_floats(l) * 8)
      continue;
    double cost = estimated_cost(l, tile, compact, load);
    list[count++] = make_tactic(tile, compact, 0, 0);
    if (best_tile && cost >= best) continue;
    best = cost;
    best_tile = tile;
    best_compact = compact;
    list[0] = list[count - 1];
  }
  for (int i = 1; i < count; i++)
    if (list[i].form == list[0].form && list[i].algorithm == best_tile) list[i] = list[--count];
  if (!best_compact) list[count++] = make_tactic(best_tile, best_compact, -1, 0);
  list[count++] = make_tactic(best_tile, best_compact, 1, 0);
  if (l->device->threads > 1) list[count++] = make_tactic(best_tile, best_compact, 0, 1);
  double pixels = (double)out->shape[0] * (double)w.output[HEIGHT] * (double)w.output[WIDTH];
  *is_best = best < 9 * pixels * load.channels * load.columns / microkernels_of(l)->lanes;
  return count;
}

void winograd_transform_panel(const layer *l, const float *plain, int64_t count, float *to) {
  int tile = l->tactic.algorithm;
  for (int row = 0; row < tile + 2; row++)
    microkernels_of(l)->winograd_filter(&(winograd_filter_args){
        tile, row, plain, to + (int64_t)row * (tile + 2) * count, count, count});
}

typedef struct {
  window window;
  int tile;
  bool compact;
  int64_t channels, columns, tiles_down, tiles_across, channel_block;
  product_plan tasks;  // Its rows are tiles.
  // In floats: from one tile to the next, and from one position to the next.
  int64_t input_pitch, input_stride, product_stride;
  const float *zeros;
  epilogue epilogue;
} winograd_params;

static void choose_tasks(const layer *l, winograd_params *p, int64_t tiles) {
  const microkernels *mk = microkernels_of(l);
  const int *knobs = l->tactic.knobs;
  int64_t fitting = l2_floats(l) / 2 / positions_of(p->tile) / (p->channels + mk->nr);
  // Each block of tiles reads all the filters, so where those overflow the cache, blocks are long.
  const bool filters_fit = positions_of(p->tile) * p->channels * p->columns <= l2_floats(l);
  int64_t wanted = p->compact ? 64 : clamp_i64(fitting, filters_fit ? 24 : 54, 60);
  if (knobs[BLOCK]) wanted = knobs[BLOCK] < 0 ? wanted / 2 : wanted * 2;
  int64_t groups = ceil_div(tiles, mk->mr), panels = ceil_div(p->columns, mk->nr),
          threads = l->device->threads;
  product_plan *t = &p->tasks;
  *t = (product_plan){{1, tiles, p->columns}, ceil_div(groups, ceil_div(wanted, mk->mr)), 1};
  // Splitting columns repeats the input transform in each thread, but divides the weights.
  if ((t->row_blocks < threads) != knobs[SPLIT])
    t->column_ranges = min_i64(panels, knobs[SPLIT] ? threads : ceil_div(threads, t->row_blocks));
  t->row_blocks = min_i64(groups, round_up(t->row_blocks, ceil_div(threads, t->column_ranges)));
  t->max_rows = ceil_div(groups, t->row_blocks) * mk->mr;
}

ingot_status winograd_bind(step *s, arena *memory) {
  const layer *l = &s->layer;
  const microkernels *mk = microkernels_of(l);
  winograd_params *p = s->params = ARENA_NEW(memory, winograd_params, 1);
  NEED_MEMORY(p);
  *p = (winograd_params){conv_window(l->node, s->in, s->out), l->tactic.algorithm,
                         l->tactic.form == FORM_PLAIN, s->in->shape[1], s->out->shape[1]};
  p->tiles_down = ceil_div(p->window.output[HEIGHT], p->tile);
  p->tiles_across = ceil_div(p->window.output[WIDTH], p->tile);
  choose_tasks(l, p, s->out->shape[0] * p->tiles_down * p->tiles_across);
  p->input_pitch = padded_columns(mk, p->channels);
  p->input_stride = odd_lines(p->tasks.max_rows * p->input_pitch);
  p->product_stride = odd_lines(p->tasks.max_rows * mk->nr);
  p->epilogue = bind_epilogue(s, conv_bias(l), 1);
  NEED_MEMORY(p->zeros = ARENA_NEW(memory, float, p->channels));
  // A block's plain filters and a row of transformed ones take up to half of the L2 cache.
  p->channel_block =
      even_part(p->channels, l2_floats(l) / 2 / (9 + p->tile + 2) / mk->nr, MAX_LANES);
  int64_t filter_floats = p->compact ? (p->tile + 2) * p->channel_block * mk->nr : 0;
  s->scratch_bytes =
      (size_t)(positions_of(p->tile) * (p->input_stride + p->product_stride) + filter_floats) *
      sizeof(float);
  return INGOT_OK;
}

// A tile's first output pixel.
typedef struct {
  int64_t sample, y, x;
} tile_place;

static tile_place place_of(const winograd_params *p, int64_t tile) {
  int64_t line = tile / p->tiles_across;
  return (tile_place){line / p->tiles_down, line % p->tiles_down * p->tile,
                      tile % p->tiles_across * p->tile};
}

static void advance(const winograd_params *p, tile_place *at) {
  if ((at->x += p->tile) < p->window.output[WIDTH]) return;
  at->x = 0;
  if ((at->y += p->tile) < p->window.output[HEIGHT]) return;
  at->y = 0;
  at->sample++;
}

static void transform_inputs(const step *s, const product_task *t, float *transformed) {
  const winograd_params *p = s->params;
  const window *w = &p->window;
  const int64_t pitch = lane_pitch(s->in, 1), size = p->tile + 2;
  const float *pixels[MAX_POSITIONS], *image = s->in->data;
  tile_place at = place_of(p, t->first_row);
  for (int64_t i = 0; i < t->rows; i++, advance(p, &at)) {
    const float **entry = pixels;
    for (int64_t top = at.y - w->pad_begin[HEIGHT], y = top; y < top + size; y++) {
      bool has_line = y >= 0 && y < w->input[HEIGHT];
      int64_t line = (at.sample * w->input[HEIGHT] + y) * w->input[WIDTH];
      for (int64_t left = at.x - w->pad_begin[WIDTH], x = left; x < left + size; x++)
        *entry++ =
            has_line && x >= 0 && x < w->input[WIDTH] ? image + (line + x) * pitch : p->zeros;
    }
    microkernels_of(&s->layer)->winograd_input(&(winograd_input_args){
        p->tile, p->channels, pixels, transformed + i * p->input_pitch, p->input_stride});
  }
}

// One panel of the weights, and where its products go.
typedef struct {
  const float *weights, *inputs;
  float *products;
  int64_t width, tiles;
} panel_job;

// Multiplies channels [first, first + count) at one position, while `next_bytes` are prefetched.
static void multiply_position(const step *s, const panel_job *j, int position, int64_t first,
                              int64_t count, const float *filters, uintptr_t next,
                              int64_t next_bytes) {
  const winograd_params *p = s->params;
  const microkernels *mk = microkernels_of(&s->layer);
  gemm_args g = {.n = j->width,
                 .k = count,
                 .b = filters,
                 .b_depth = count,
                 .c = j->products + position * p->product_stride,
                 .c_pitch = mk->nr,
                 .accumulate = first > 0,
                 .next_b = next,
                 .next_b_bytes = ceil_div(next_bytes, ceil_div(j->tiles, mk->mr))};
  multiply_small(mk, g, j->inputs + position * p->input_stride + first, p->input_pitch, j->tiles);
}

static void multiply_transformed(const step *s, const panel_job *j) {
  const winograd_params *p = s->params;
  const int64_t count = p->channels * j->width;
  const float *filters = j->weights;
  for (int position = 0; position < positions_of(p->tile); position++, filters += count)
    multiply_position(s, j, position, 0, p->channels, filters, (uintptr_t)(filters + count),
                      count * (int64_t)sizeof(float));
}

static void multiply_compact(const step *s, const panel_job *j, float *filter_row) {
  const winograd_params *p = s->params;
  const int size = p->tile + 2, positions_per_tap = positions_of(p->tile) / 9;
  const int64_t tap_stride = p->channels * j->width;
  const int64_t part_bytes =
      ceil_div(p->channel_block * j->width * (int64_t)sizeof(float), positions_per_tap);
  for (int64_t first = 0; first < p->channels; first += p->channel_block) {
    const int64_t channels = min_i64(p->channel_block, p->channels - first),
                  count = channels * j->width;
    const float *plain = j->weights + first * j->width;
    // The next block's nine taps, or the next panel's, are fetched a part at each position.
    uintptr_t next =
        (uintptr_t)(first + channels < p->channels ? plain + count : j->weights + 9 * tap_stride);
    for (int position = 0; position < size * size; position++) {
      int x = position % size, tap = position / positions_per_tap;
      if (x == 0)
        microkernels_of(&s->layer)->winograd_filter(&(winograd_filter_args){
            p->tile, position / size, plain, filter_row, count, tap_stride});
      int64_t ahead =
          tap * tap_stride * (int64_t)sizeof(float) + position % positions_per_tap * part_bytes;
      multiply_position(s, j, position, first, channels, filter_row + x * count,
                        next + (uintptr_t)ahead, tap < 9 ? part_bytes : 0);
    }
  }
}

static void transform_outputs(const step *s, const product_task *t, const epilogue *e,
                              int64_t column, const float *products) {
  const winograd_params *p = s->params;
  const microkernels *mk = microkernels_of(&s->layer);
  const int64_t height = p->window.output[HEIGHT], width = p->window.output[WIDTH];
  winograd_output_args a = {p->tile, .channels = min_i64(mk->nr, p->columns - column),
                            .position_stride = p->product_stride,
                            .out_pitch = lane_pitch(s->out, 1), .image_width = width};
  tile_place at = place_of(p, t->first_row);
  for (int64_t i = 0; i < t->rows; i++, advance(p, &at)) {
    int64_t pixel = (at.sample * height + at.y) * width + at.x;
    a.rows = (int)min_i64(p->tile, height - at.y);
    a.columns = (int)min_i64(p->tile, width - at.x);
    a.products = products + i * mk->nr;
    a.out = (float *)s->out->data + pixel * a.out_pitch + column;
    a.epilogue = epilogue_at(*e, pixel, column);
    mk->winograd_output(&a);
  }
}

static void winograd_task(const step *s, int64_t index, void *scratch) {
  const winograd_params *p = s->params;
  const microkernels *mk = microkernels_of(&s->layer);
  product_task t = product_task_at(&p->tasks, mk, index);
  float *inputs = scratch, *products = inputs + positions_of(p->tile) * p->input_stride;
  epilogue e = current_epilogue(s, p->epilogue);
  transform_inputs(s, &t, inputs);
  for (int64_t column = t.first_column; column < t.first_column + t.columns; column += mk->nr) {
    int64_t depth = (p->compact ? 9 : positions_of(p->tile)) * p->channels;
    panel_job job = {(const float *)s->layer.packed + column * depth, inputs, products,
                     min_i64(mk->nr, padded_columns(mk, p->columns - column)), t.rows};
    if (p->compact)
      multiply_compact(s, &job, products + positions_of(p->tile) * p->product_stride);
    else
      multiply_transformed(s, &job);
    transform_outputs(s, &t, &e, column, products);
  }
}

void winograd_run(const step *s, const run_env *env) {
  run_tasks(s, env, winograd_task,
            product_task_count(&((const winograd_params *)s->params)->tasks));
}
