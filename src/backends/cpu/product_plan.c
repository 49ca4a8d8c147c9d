// Chooses how a product is cut into blocks and tasks.
#include <math.h>
#include <stdio.h>

#include "backends/cpu/product.h"

// A tactic's knobs.
enum { SPLIT, DEPTH, WIDTH };
enum { SPLIT_AUTO, SPLIT_ROWS, SPLIT_COLUMNS };
enum { DEPTH_AUTO, DEPTH_DEEP };
enum { WIDTH_AUTO, WIDTH_OTHER };

// Paired weights are packed for their blocks, so no tactic changes this.
enum { PAIRED_DEPTH = 640 };

// In multiply-adds: a smaller task takes no longer than handing it to another core.
static const double min_task_work = 100e3;

static bool weights_fit_cache(const layer *l, const product_size *s) {
  return (double)s->n * (double)s->k * (double)s->taps <= (double)l2_floats(l) / 2;
}

// Each thread reads all of whichever operand is not split, so split the larger one.
static bool prefers_columns(const layer *l, const product_size *s) {
  if (weights_fit_cache(l, s)) return false;
  // A paired product also copies its rows, and enough of those hide the fetching of weights.
  enum { ENOUGH_ROWS = 48 };
  if (l->tactic.form == FORM_PAIRED) return s->m < ENOUGH_ROWS * (int64_t)l->device->threads;
  return (double)s->n * (double)s->taps > (double)s->m;
}

static int add_tactic(tactic *list, const char *prefix, const char *name, int split, int depth,
                      int width) {
  *list = (tactic){.knobs = {split, depth, width}};
  snprintf(list->name, sizeof list->name, "%s%s", prefix, name);
  return 1;
}

int product_tactics(const layer *l, const product_size *size, const char *prefix, tactic *list) {
  int count = add_tactic(list, prefix, "", SPLIT_AUTO, DEPTH_AUTO, WIDTH_AUTO);
  bool has_panels = size->n > microkernels_of(l)->nr && !size->is_depthwise;
  if (has_panels)
    count += add_tactic(list + count, prefix, "-reblocked", SPLIT_AUTO, DEPTH_AUTO, WIDTH_OTHER);
  if (has_panels && l->device->threads > 1)
    count += prefers_columns(l, size)
                 ? add_tactic(list + count, prefix, "-by-rows", SPLIT_ROWS, DEPTH_AUTO, WIDTH_AUTO)
                 : add_tactic(list + count, prefix, "-by-columns", SPLIT_COLUMNS, DEPTH_AUTO,
                              WIDTH_AUTO);
  if (!weights_fit_cache(l, size) && !size->is_narrow && l->tactic.form != FORM_PAIRED &&
      size->m > microkernels_of(l)->mr)
    count += add_tactic(list + count, prefix, "-deep", SPLIT_AUTO, DEPTH_DEEP, WIDTH_AUTO);
  return count;
}

int product_tactics_or_pairs(const layer *l, const product_size *size, const char *prefix,
                             tactic *list) {
  // Copying and scaling a row must be repaid by the columns, and scaling a sum by the depth.
  // Pairs also take more instructions, so they gain less on a core that another thread shares.
  enum { LEAST_COLUMNS = 64, LEAST_DEPTH = 32, GOOD_COLUMNS = 160, GOOD_DEPTH = 96, GOOD_ROWS = 6 };
  const int64_t depth = size->taps * size->k;
  if (!microkernels_of(l)->paired || size->k % 4 || size->n < LEAST_COLUMNS ||
      depth < LEAST_DEPTH || node_keeps_float32(l->node))
    return product_tactics(l, size, prefix, list);
  const bool pays = processor_of(l)->has_separate_adders && size->n >= GOOD_COLUMNS &&
                    depth >= GOOD_DEPTH && size->m >= GOOD_ROWS;
  layer first = *l;
  first.tactic.form = pays ? FORM_PAIRED : FORM_PLAIN;
  const int count = product_tactics(&first, size, pays ? "paired" : prefix, list);
  for (int i = 0; i < count; i++) list[i].form = first.tactic.form;
  add_tactic(list + count, pays ? prefix : "paired", "", SPLIT_AUTO, DEPTH_AUTO, WIDTH_AUTO);
  list[count].form = pays ? FORM_PLAIN : FORM_PAIRED;
  return count + 1;
}

product_plan product_blocks_for(const layer *l, const product_size *s) {
  const microkernels *mk = microkernels_of(l);
  const int *knobs = l->tactic.knobs;
  product_plan p = {*s, .is_paired = l->tactic.form == FORM_PAIRED};
  p.prefetch_weights = !weights_fit_cache(l, s);
  int64_t depth =
      p.prefetch_weights ? clamp_i64(l2_floats(l) / 8 / mk->nr, 256, 1024) : s->taps * s->k;
  if (p.prefetch_weights && knobs[DEPTH] == DEPTH_DEEP) depth *= 2;
  // One tile of rows reads each weight once, best in the order in which they lie.
  if (s->is_narrow || s->m <= mk->mr) depth = s->taps * s->k;
  if (p.is_paired) depth = PAIRED_DEPTH;
  p.block_k = s->k <= depth * 5 / 4 ? s->k : even_part(s->k, depth, 16);
  p.block_taps = p.block_k < s->k ? 1 : even_part(s->taps, depth * 5 / 4 / s->k, 1);

  // Either a tile of rows stays in the L1 cache while weights stream past it, or one panel of
  // weights stays while the rows stream.
  int64_t panel = p.block_taps * p.block_k * mk->nr;
  bool one_panel = p.prefetch_weights != (knobs[WIDTH] == WIDTH_OTHER);
  int64_t panels =
      p.prefetch_weights ? max_i64(2, l2_floats(l) / 4 / panel) : ceil_div(s->n, mk->nr);
  p.block_columns = s->is_depthwise ? s->n : (one_panel ? 1 : panels) * mk->nr;
  return p;
}

// The fewest blocks of rows that let a block stay in the L2 cache.
static int64_t fitting_row_blocks(const layer *l, const product_plan *p) {
  const microkernels *mk = microkernels_of(l);
  enum { SHALLOW = 160 };  // As a stem is, whose tasks each copy the lines at their edges.
  const int64_t most_rows = p->size.is_narrow || p->size.taps * p->size.k <= SHALLOW ? 1536 : 384;
  // Neighbouring taps read the same pixels, so they take less room than their number suggests,
  // unless they are copied.
  int64_t row_floats =
      p->block_k * ceil_div(p->block_taps, p->is_paired && p->prefetch_weights ? 1 : 2);
  int64_t two_panels = 2 * p->block_taps * p->block_k * mk->nr;
  int64_t rows = p->prefetch_weights
                     ? (l2_floats(l) * 7 / 8 - two_panels) / row_floats
                     : l2_floats(l) / 8 / (row_floats + p->size.n / (p->size.is_narrow ? 4 : 1));
  return ceil_div(ceil_div(p->size.m, mk->mr),
                  clamp_i64(rows, 4 * (int64_t)mk->mr, most_rows) / mk->mr);
}

// Takes the grid of tasks whose slowest thread finishes first, leaning to the preferred split.
static void choose_tasks(const layer *l, product_plan *p) {
  enum { TASKS_PER_THREAD = 8 };
  const microkernels *mk = microkernels_of(l);
  const product_size *s = &p->size;
  const int64_t tiles = ceil_div(s->m, mk->mr),
                panels = s->is_depthwise ? 1 : ceil_div(s->n, mk->nr),
                fitting = fitting_row_blocks(l, p);
  double work = (double)max_i64(s->m, mk->mr) * (double)s->n * (double)s->k * (double)s->taps;
  int64_t threads = ceil_div(l->device->threads, s->repeats);
  int64_t worthwhile =
      (int64_t)fmax(1, fmin(work / min_task_work, (double)(threads * TASKS_PER_THREAD)));
  threads = min_i64(threads, worthwhile);
  // With weights that stay in cache, more tasks cost little and let a thread help a slower one.
  const int64_t wanted =
      p->prefetch_weights || threads == 1 ? threads : worthwhile / threads * threads;

  const int split = l->tactic.knobs[SPLIT];
  const bool by_columns = split ? split == SPLIT_COLUMNS : prefers_columns(l, s);
  double best = INFINITY;
  for (int64_t ranges = 1; ranges <= min_i64(panels, threads); ranges++) {
    int64_t across = threads / ranges;
    int64_t blocks = min_i64(tiles, round_up(max_i64(fitting, wanted / ranges), across));
    double time =
        (double)ceil_div(tiles, min_i64(blocks, across)) * (double)ceil_div(panels, ranges);
    time *= 1 + (split ? 1 : 0.07) * log2((double)(by_columns ? across : ranges));
    if (time >= best) continue;
    best = time;
    p->row_blocks = blocks;
    p->column_ranges = ranges;
  }
  p->max_rows = ceil_div(tiles, max_i64(p->row_blocks, 1)) * mk->mr;
}

// Several blocks of the depth take turns over all tasks, which keeps a task's sums in cache only if
// each thread has one.
static int64_t pieces_of_a_task(const layer *l, const product_plan *p) {
  const int64_t nr = microkernels_of(l)->nr, threads = l->device->threads;
  const bool is_one_block_deep = p->block_taps >= p->size.taps && p->block_k >= p->size.k;
  if (threads == 1 || !p->prefetch_weights ||
      (!is_one_block_deep && product_task_count(p) > threads))
    return 1;
  return ceil_div(ceil_div(ceil_div(p->size.n, nr), p->column_ranges) * nr, p->block_columns);
}

product_plan product_plan_for(const layer *l, const product_size *size) {
  product_plan p = product_blocks_for(l, size);
  choose_tasks(l, &p);
  p.pieces = pieces_of_a_task(l, &p);
  return p;
}

product_task product_task_at(const product_plan *p, const microkernels *mk, int64_t index) {
  int64_t row_block = index % p->row_blocks, range = index / p->row_blocks % p->column_ranges;
  int64_t tiles = ceil_div(p->size.m, mk->mr), panels = ceil_div(p->size.n, mk->nr);
  product_task t = {index / p->row_blocks / p->column_ranges};
  t.first_row = share_start(tiles, p->row_blocks, row_block) * mk->mr;
  t.rows =
      min_i64(p->size.m, share_start(tiles, p->row_blocks, row_block + 1) * mk->mr) - t.first_row;
  t.first_column = share_start(panels, p->column_ranges, range) * mk->nr;
  t.columns = min_i64(p->size.n, share_start(panels, p->column_ranges, range + 1) * mk->nr) -
              t.first_column;
  t.at.column = t.next.column = t.first_column;
  return t;
}
