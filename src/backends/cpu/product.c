#include "backends/cpu/product.h"

#include "backends/cpu/pairing.h"

// After the last block comes the first again.
static block_start depth_after(const product_plan *p, block_start at) {
  if ((at.k += p->block_k) < p->size.k) return at;
  at.k = 0;
  if ((at.tap += p->block_taps) >= p->size.taps) at.tap = 0;
  return at;
}

static block_start block_after(const product_plan *p, const product_task *t, block_start at) {
  if ((at.column += p->block_columns) < t->first_column + t->columns) return at;
  at.column = t->first_column;
  return depth_after(p, at);
}

typedef struct {
  const step *step;
  const run_env *env;
  const product_plan *plan;
  product_fn *work;
  block_start depth;
  struct {
    _Alignas(CACHE_LINE) int64_t rows;  // Names the block of rows that its scratch has.
  } members[MAX_THREADS];
} product_job;

static void run_piece(void *job, int64_t index, int member) {
  product_job *j = job;
  const product_plan *p = j->plan;
  product_task t = product_task_at(p, microkernels_of(&j->step->layer), index / p->pieces);
  if (p->pieces > 1) {
    const int64_t skipped = index % p->pieces * p->block_columns,
                  rows = t.repeat * p->size.m + t.first_row;
    if (skipped >= t.columns) return;
    t.at = (block_start){j->depth.tap, j->depth.k, t.first_column + skipped};
    t.next = block_after(p, &t, t.at);
    t.first_column = t.at.column;
    t.columns = min_i64(t.columns - skipped, p->block_columns);
    t.is_piece = true;
    t.has_rows = j->members[member].rows == rows;
    j->members[member].rows = rows;
  }
  j->work(j->step, &t, scratch_of(j->env, member));
}

void run_product(const step *s, const run_env *env, const product_plan *p, product_fn *work) {
  product_job job;  // Not cleared: most of it is never used.
  job.step = s;
  job.env = env;
  job.plan = p;
  job.work = work;
  job.depth = (block_start){0};
  do {
    for (int m = 0; p->pieces > 1 && m < env->team->size; m++) job.members[m].rows = -1;
    team_run(env->team, run_piece, &job, product_task_count(p) * p->pieces);
    job.depth = depth_after(p, job.depth);
  } while (p->pieces > 1 && (job.depth.tap || job.depth.k));
}

static size_t paired_tile_bytes(const product_plan *p) {
  return sizeof(paired_rows) +
         MAX_TILE_ROWS * (size_t)odd_lines(p->block_taps * p->block_k) * sizeof(float);
}

// With one block of columns, a tile of rows is used once, so all take the same place.
static size_t paired_tile_step(const product_plan *p) {
  return p->block_columns < p->size.n ? paired_tile_bytes(p) : 0;
}

size_t product_paired_bytes(const product_plan *p) {
  if (!p->is_paired) return 0;
  return paired_tile_bytes(p) + (size_t)(p->max_rows / MAX_TILE_ROWS - 1) * paired_tile_step(p);
}

void product_list_rows(void *table, const void *first, int64_t pitch, int64_t count) {
  for (int64_t i = 0; i < count; i++) ((const void **)table)[i] = (const char *)first + i * pitch;
}

// A widely dilated filter has many of its taps outside the picture.
static bool is_all_padding(const gemm_args *g, int mr, const void *padding) {
  for (int tap = 0; tap < g->taps; tap++)
    for (int i = 0; i < g->m; i++)
      if (g->rows[tap * mr + i] != padding) return false;
  return true;
}

// A last tile of few rows would spend its time loading weights, so it shares with the one before.
// With several taps, the table settles the tiles.
static int tile_height(const product_plan *p, int mr, int64_t rows_left) {
  if (p->size.taps == 1 && rows_left > mr && rows_left <= mr + mr / 2) return (int)rows_left / 2;
  return (int)min_i64(mr, rows_left);
}

// Points `g` at a copy of its rows, times their gates.
static void apply_gates(const microkernels *mk, const row_gates *gates, int64_t row, gemm_args *g,
                        const float **table) {
  const int64_t pitch = odd_lines(g->k);
  for (int i = 0; g->a_ahead && i < g->m; i++)
    for (int64_t k = g->a_start; k < g->a_start + g->k; k += CACHE_LINE / sizeof(float))
      __builtin_prefetch((const void *)((uintptr_t)(g->rows[i] + k) + (uintptr_t)g->a_ahead), 0, 2);
  for (int i = 0, count; i < g->m; i += count) {
    const int64_t sample = (row + i) / gates->rows;
    count = (int)min_i64(g->m - i, (sample + 1) * gates->rows - row - i);
    mk->map(&(map_args){MAP_MUL, .rows = count, g->k, g->rows[i] + g->a_start,
                        gates->first + sample * gates->pitch + g->a_start, gates->room + i * pitch,
                        .a_step = 1, .b_step = 1, .out_step = 1,
                        .a_pitch = count > 1 ? g->rows[i + 1] - g->rows[i] : 0,
                        .out_pitch = pitch});
  }
  product_list_rows(table, gates->room, pitch * (int64_t)sizeof(float), g->m);
  g->rows = table;
  g->a_start = g->a_ahead = 0;
}

static gemm_args block_args(const product_plan *p, const microkernels *mk, const product_task *t,
                            const product_operands *o, block_start at, block_start next) {
  const product_size *s = &p->size;
  const int64_t depth = s->taps * s->k;
  gemm_args g = {.taps = (int)min_i64(p->block_taps, s->taps - at.tap),
                 .n = min_i64(p->block_columns, t->first_column + t->columns - at.column),
                 .k = min_i64(p->block_k, s->k - at.k),
                 .a_start = at.k,
                 .b = o->weights + at.column * depth,
                 .b_depth = depth,
                 .b_start = at.tap * s->k + at.k,
                 .c = o->out + at.column - t->first_column,
                 .c_pitch = o->out_pitch,
                 .accumulate = at.tap || at.k,
                 .epilogue = epilogue_at(o->epilogue, t->first_row, at.column)};
  if (at.column == t->first_column) g.a_ahead = o->row_distance * 2 * mk->mr;
  g.finish = g.b_start + g.taps * g.k == depth;
  if (p->prefetch_weights) {
    g.next_b =
        (uintptr_t)o->weights +
        (uintptr_t)(next.column * depth + (next.tap * s->k + next.k) * mk->nr) * sizeof(float);
    g.next_b_bytes = ceil_div(p->block_taps * p->block_k * mk->nr * (int64_t)sizeof(float),
                              ceil_div(t->rows, mk->mr));
  }
  return g;
}

static void run_block(const product_plan *p, const microkernels *mk, const product_task *t,
                      const product_operands *o, block_start at, block_start next) {
  const product_size *s = &p->size;
  gemm_args g = block_args(p, mk, t, o, at, next);
  const int64_t k = g.k, a_ahead = g.a_ahead, tile_step = (int64_t)paired_tile_step(p);
  const bool meets_new_rows = at.column == t->first_column && !t->has_rows;
  const pairing pairs = p->is_paired ? pairing_at(p, o->pairing, at) : (pairing){0};
  const float *gated[MAX_TILE_ROWS], *const *table = o->table + at.tap * mk->mr;
  const float *const residual = g.epilogue.residual;
  float *const out = g.c;
  char *tile = o->paired_rows;
  for (int64_t done = 0; done < t->rows; done += g.m, g.next_b += (uintptr_t)g.next_b_bytes) {
    g.m = tile_height(p, mk->mr, t->rows - done);
    g.rows = table + done * s->taps;
    g.c = out + done * g.c_pitch;
    if (residual) g.epilogue.residual = residual + done * g.epilogue.residual_pitch;
    if (s->taps > 1) g.k = is_all_padding(&g, mk->mr, o->padding) ? 0 : k;
    const bool pairs_terms = p->is_paired && g.k;
    if (o->gates.first && (meets_new_rows || !pairs_terms)) {
      g.a_start = at.k;
      g.a_ahead = a_ahead;
      apply_gates(mk, &o->gates, t->first_row + done, &g, gated);
    }
    if (pairs_terms) {
      if (meets_new_rows) mk->paired->pair_rows(&g, pairs.factors, (paired_rows *)tile);
      mk->paired->gemm(&g, (const paired_rows *)tile, pairs.panels);
      tile += tile_step;
    } else if (g.k || !g.accumulate || g.finish) {
      mk->gemm(&g);
    }
  }
}

void product_run(const product_plan *p, const microkernels *mk, const product_task *t,
                 const product_operands *o) {
  block_start at = t->at;
  do {
    const block_start next = t->is_piece ? t->next : block_after(p, t, at);
    run_block(p, mk, t, o, at, next);
    at = next;
  } while (!t->is_piece && (at.tap || at.k || at.column != t->first_column));
}

void multiply_small(const microkernels *mk, gemm_args g, const float *a, int64_t a_pitch,
                    int64_t rows) {
  const float *table[MAX_TILE_ROWS];
  float *out = g.c;
  g.taps = 1;
  g.rows = table;
  for (int64_t row = 0; row < rows; row += mk->mr, g.next_b += (uintptr_t)g.next_b_bytes) {
    g.m = (int)min_i64(mk->mr, rows - row);
    product_list_rows(table, a + row * a_pitch, a_pitch * (int64_t)sizeof(float), g.m);
    g.c = out + row * g.c_pitch;
    mk->gemm(&g);
  }
}
