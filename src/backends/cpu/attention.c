// Products whose right-hand matrix is computed in the run, and so is packed by each task:
// attention, and batched MatMul.
#include "backends/cpu/panels.h"
#include "backends/cpu/product.h"
#include "ops/fused.h"
#include "ops/ops.h"

// Rows at a time, so that their scores stay in the L1 cache.
enum { BLOCK_ROWS = 4 * MAX_TILE_ROWS };

static int64_t row_stride(const tensor *t) { return t->strides[t->rank - 2]; }
static int64_t column_stride(const tensor *t) { return t->strides[t->rank - 1]; }

static float *matrix_row(const tensor *t, int64_t matrix, int64_t row) {
  return (float *)t->data + matrix_offset(t, matrix) + row * row_stride(t);
}

static int64_t packed_floats(const microkernels *mk, int64_t k, int64_t columns) {
  return round_up(k * padded_columns(mk, columns), MAX_LANES);
}

static void pack_matrix(const microkernels *mk, const tensor *t, int64_t matrix,
                        int64_t first_column, int64_t columns, float *to) {
  const float *first = matrix_row(t, matrix, 0) + first_column * column_stride(t);
  pack_panels(mk,
              &(matrix_source){first, 1, t->shape[t->rank - 2], columns, 0, row_stride(t),
                               column_stride(t)},
              to);
}

// Each matrix is cut into as few blocks of rows as keep the threads evenly busy.
static product_plan plan_tasks(const step *s, product_size size, int64_t column_ranges) {
  const int64_t threads = s->layer.device->threads, units = size.repeats * column_ranges;
  int64_t blocks = 1, most = ceil_div(size.m, BLOCK_ROWS);
  while (blocks < most && round_up(units * blocks, threads) * 8 > units * blocks * 9) blocks++;
  return (product_plan){size, blocks, column_ranges};
}

static bool attention_accepts(const node *n) { return n->op == &op_fused_attention; }

static void attention_layouts(const layer *l, const tensor *in, const tensor *out,
                              layout *in_layouts, layout *out_layouts) {
  for (int i = 0; i < l->node->in_count; i++)
    in_layouts[i].kind = i == 1 || i == 2 ? LAYOUT_ANY : LAYOUT_INNER;
  out_layouts->kind = LAYOUT_INNER;
  if (out->rank < 3) return;
  // Heads lie side by side, so the Transpose and the Reshape that follow are views.
  out_layouts->order[out->rank - 3] = out->rank - 2;
  out_layouts->order[out->rank - 2] = out->rank - 3;
}

typedef struct {
  product_plan tasks;
  softmax_args softmax;
} attention_params;

static ingot_status attention_bind(step *s, arena *memory) {
  const microkernels *mk = microkernels_of(&s->layer);
  attention_operands a = attention_operands_of(s->layer.node, s->in, s->out);
  int64_t floats = packed_floats(mk, a.depth, a.keys) + packed_floats(mk, a.keys, a.width) +
                   packed_floats(mk, BLOCK_ROWS + 1, a.keys);
  s->scratch_bytes = (size_t)floats * sizeof(float);
  attention_params p = {plan_tasks(s, (product_size){a.heads, a.rows, a.width}, 1),
                        {a.keys, .scale = attr_float(s->layer.node, "scale", 1),
                         .zero_nan_rows = attr_int(s->layer.node, "zero_nan_rows", 0)}};
  NEED_MEMORY(s->params = arena_copy(memory, &p, sizeof p));
  return INGOT_OK;
}

// A mask of one column is spread over `room`.
static const float *mask_row(const attention_operands *a, const float *row, float *room) {
  if (column_stride(&a->mask) == 1) return row;
  for (int64_t key = 0; key < a->keys; key++) room[key] = *row;
  return room;
}

static void attention_task(const step *s, int64_t index, void *scratch) {
  const microkernels *mk = microkernels_of(&s->layer);
  const attention_params *p = s->params;
  const attention_operands a = attention_operands_of(s->layer.node, s->in, s->out);
  const product_task t = product_task_at(&p->tasks, mk, index);
  const int64_t pitch = padded_columns(mk, a.keys);
  float *keys = scratch, *values = keys + packed_floats(mk, a.depth, a.keys),
        *scores = values + packed_floats(mk, a.keys, a.width);
  pack_matrix(mk, &a.k, t.repeat, 0, a.keys, keys);
  pack_matrix(mk, &a.v, t.repeat, 0, a.width, values);
  softmax_args weights = p->softmax;
  for (int64_t row = t.first_row; row < t.first_row + t.rows; row += BLOCK_ROWS) {
    int64_t rows = min_i64(BLOCK_ROWS, t.first_row + t.rows - row);
    if (a.keys)
      multiply_small(mk,
                     (gemm_args){.n = pitch,
                                 .k = a.depth,
                                 .b = keys,
                                 .b_depth = a.depth,
                                 .c = scores,
                                 .c_pitch = pitch},
                     matrix_row(&a.q, t.repeat, row), row_stride(&a.q), rows);
    const float *mask = a.mask.dtype ? matrix_row(&a.mask, t.repeat, row) : NULL;
    for (int64_t i = 0; i < rows && a.keys; i++) {
      weights.in = weights.out = scores + i * pitch;
      if (mask)
        weights.mask = mask_row(&a, mask + i * row_stride(&a.mask), scores + BLOCK_ROWS * pitch);
      mk->softmax(&weights);
    }
    multiply_small(mk,
                   (gemm_args){.n = a.width,
                               .k = a.keys,
                               .b = values,
                               .b_depth = a.keys,
                               .c = matrix_row(s->out, t.repeat, row),
                               .c_pitch = row_stride(s->out)},
                   scores, pitch, rows);
  }
}

static ingot_status attention_run(const step *s, const run_env *env) {
  run_tasks(s, env, attention_task,
            product_task_count(&((const attention_params *)s->params)->tasks));
  return INGOT_OK;
}

const kernel attention_kernel = {"attention", attention_accepts, .layouts = attention_layouts,
                                 .bind = attention_bind, .run = attention_run};

static bool batched_accepts(const node *n) {
  return n->op == &op_matmul && is_float32_node(n) && input_rank(n, 0) >= 2 &&
         input_rank(n, 1) >= 2;
}

static void batched_layouts(const layer *l, const tensor *in, const tensor *out, layout *in_layouts,
                            layout *out_layouts) {
  in_layouts[0].kind = out_layouts[0].kind = LAYOUT_INNER;
  in_layouts[1].kind = LAYOUT_ANY;
}

static ingot_status batched_bind(step *s, arena *memory) {
  const microkernels *mk = microkernels_of(&s->layer);
  const tensor *out = s->out;
  product_size size = {tensor_span(out, 0, out->rank - 2), out->shape[out->rank - 2],
                       out->shape[out->rank - 1], s->in->shape[s->in->rank - 1]};
  // A task's packed columns take up to half of the L2 cache.
  int64_t panel_bytes = max_i64(size.k, 1) * mk->nr * (int64_t)sizeof(float),
          panels = ceil_div(size.n, mk->nr);
  int64_t ranges =
      ceil_div(panels, max_i64(1, processor_of(&s->layer)->l2_bytes / 2 / panel_bytes));
  s->scratch_bytes = (size_t)(ceil_div(panels, ranges) * panel_bytes);
  product_plan tasks = plan_tasks(s, size, ranges);
  NEED_MEMORY(s->params = arena_copy(memory, &tasks, sizeof tasks));
  return INGOT_OK;
}

static void batched_task(const step *s, int64_t index, void *scratch) {
  const microkernels *mk = microkernels_of(&s->layer);
  const product_size *size = &((const product_plan *)s->params)->size;
  const product_task t = product_task_at(s->params, mk, index);
  const tensor a = as_matrices(&s->in[0], s->out, size->m, size->k),
               b = as_matrices(&s->in[1], s->out, size->k, size->n);
  pack_matrix(mk, &b, t.repeat, t.first_column, t.columns, scratch);
  multiply_small(mk,
                 (gemm_args){.n = t.columns,
                             .k = size->k,
                             .b = scratch,
                             .b_depth = size->k,
                             .c = matrix_row(s->out, t.repeat, t.first_row) + t.first_column,
                             .c_pitch = row_stride(s->out)},
                 matrix_row(&a, t.repeat, t.first_row), row_stride(&a), t.rows);
}

static ingot_status batched_run(const step *s, const run_env *env) {
  run_tasks(s, env, batched_task, product_task_count(s->params));
  return INGOT_OK;
}

const kernel batched_matmul_kernel = {"batched-matmul", batched_accepts, .layouts = batched_layouts,
                                      .bind = batched_bind, .run = batched_run};
