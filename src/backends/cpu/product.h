// The loops around the GEMM microkernel, which convolutions and matrix products share.
#pragma once

#include "backends/cpu/cpu.h"

// How a layer's weights are packed: as GEMM panels, as panels of transformed filters, or as panels
// that are scaled for paired products.
enum { FORM_PLAIN, FORM_WINOGRAD_2, FORM_WINOGRAD_4, FORM_PAIRED };

// `repeats` independent products of m rows by n columns, each a sum over taps * k.
typedef struct {
  int64_t repeats, m, n, k, taps;
  bool is_narrow;     // Then k counts words of four bytes, and the depth is never cut.
  bool is_depthwise;  // Each column reads its own element of a row, so the columns are never cut.
} product_size;

// A task is a block of rows and a range of columns. It goes through blocks of the depth, and within
// each through blocks of columns, so that the rows and the weights of a block stay in the L2 cache.
typedef struct {
  product_size size;
  int64_t row_blocks, column_ranges;
  int64_t pieces;  // Of each task: see run_product().
  int64_t block_taps, block_k, block_columns;
  int64_t max_rows;  // Of a task; a multiple of the microkernel's height.
  bool prefetch_weights, is_paired;
} product_plan;

// Adds the ways of blocking that are worth timing, named after `prefix`; returns how many.
int product_tactics(const layer *l, const product_size *size, const char *prefix, tactic *list);
// The same, with paired ones where they can be used.
int product_tactics_or_pairs(const layer *l, const product_size *size, const char *prefix,
                             tactic *list);
// A plan without its tasks. A paired one is the same for any number of rows.
product_plan product_blocks_for(const layer *l, const product_size *size);
product_plan product_plan_for(const layer *l, const product_size *size);

static inline int64_t product_task_count(const product_plan *p) {
  return p->size.repeats * p->row_blocks * p->column_ranges;
}

// The bytes of one task's table of row pointers.
static inline size_t product_table_bytes(const product_plan *p) {
  return (size_t)round_up(p->max_rows * p->size.taps * (int64_t)sizeof(float *), CACHE_LINE);
}

// The bytes of one task's copy of its rows, if it pairs.
size_t product_paired_bytes(const product_plan *p);

// Where a block of the weights begins: its first tap, its first k within those, its first column.
typedef struct {
  int64_t tap, k, column;
} block_start;

typedef struct {
  int64_t repeat, first_row, rows, first_column, columns;
  // A piece of a task is the one block `at`. The scratch may have its rows from the piece before.
  bool is_piece, has_rows;
  block_start at, next;  // The thread is likely to go on with `next`.
} product_task;

product_task product_task_at(const product_plan *p, const microkernels *mk, int64_t index);

// Runs all the tasks. Where they are few and long, each block is a piece of its own, which a
// faster thread can take over. Blocks of the depth then take turns.
typedef void product_fn(const step *s, const product_task *t, void *scratch);
void run_product(const step *s, const run_env *env, const product_plan *p, product_fn *work);

// Factors for the columns of A, which has one tap. Each set of them serves `rows` rows.
typedef struct {
  const float *first;  // NULL if there are none.
  int64_t pitch, rows;
  float *room;  // For one tile of a block, whose rows are odd_lines() apart.
} row_gates;

// Pointers are to row 0 and column 0 of the task's product, but `out` is to the task's own first.
typedef struct {
  const float *const *table;  // The task's rows, as [tile][tap][mr].
  int64_t row_distance;       // In bytes from one row of A to the next, if it is worth prefetching.
  const float *weights;
  float *out;
  int64_t out_pitch;
  epilogue epilogue;
  const void *padding;  // The row of zeros in the table, if it has one.
  // For a paired product: what was packed for it, and product_paired_bytes() of scratch.
  const float *pairing;
  void *paired_rows;
  row_gates gates;
} product_operands;

// Fills a table for one tap, whose rows lie `pitch` bytes apart.
void product_list_rows(void *table, const void *first, int64_t pitch, int64_t count);
void product_run(const product_plan *p, const microkernels *mk, const product_task *t,
                 const product_operands *o);

// out = a x b for matrices that are in cache; `b` is packed.
void multiply_small(const microkernels *mk, gemm_args g, const float *a, int64_t a_pitch,
                    int64_t rows);
