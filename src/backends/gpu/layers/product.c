// Convolutions and matrix products, as one implicit GEMM.
#include <stdio.h>

#include "backends/gpu/layers/layers.h"
// It builds on the header above.
#include "backends/gpu/kernels/product_arguments.h"

GPU_TEXT(product_arguments);
GPU_TEXT(product_operands);
GPU_TEXT(product_thin);
GPU_TEXT(product_tiled);
GPU_TEXT(tiles);

enum { X, WEIGHTS, RESULT = FUSED_RESIDUAL + 1 };

typedef struct {
  int rows, columns, threads;
  bool is_thin;
  double efficiency;  // An estimate, from the loads for each multiplication.
} tile;

static const tile tiles[] = {{128, 64, 256, false, 1},
                             {64, 64, 256, false, 0.85},
                             {64, 32, 128, false, 0.75},
                             {4, 32, 256, true, 0.15}};

bool is_convolution(const node *n) { return n->op == &op_conv || n->op->detail == &op_conv; }
static bool is_packed(const layer *l) { return l->kernel->packed_inputs; }

bool is_windowed(const node *n) {
  if (!is_convolution(n)) return false;
  const tensor_type *w = &n->in[WEIGHTS]->fact.type;
  if (w->rank == UNKNOWN_RANK || !dim_is(type_span(w, 2, w->rank), 1)) return true;
  const int64_t *list;
  for (int i = attr_ints(n, "strides", &list); i--;)
    if (list[i] != 1) return true;
  for (int i = attr_ints(n, "pads", &list); i--;)
    if (list[i]) return true;
  return false;
}

weight_shape shape_of_weights(const node *n, const tensor *w) {
  if (!is_convolution(n))
    return (weight_shape){1, 1, w->shape[w->rank > 1 ? w->rank - 2 : 0],
                          w->rank > 1 ? w->shape[w->rank - 1] : 1};
  int64_t groups = attr_int(n, "group", 1);
  return (weight_shape){groups, tensor_span(w, 2, w->rank), w->shape[1], w->shape[0] / groups};
}

typedef struct {
  int64_t batch, rows, columns;
} product_size;

// With one matrix on the right, all of the left's matrices count as rows of one.
static product_size size_of(const node *n, const tensor *in, const tensor *out) {
  weight_shape w = shape_of_weights(n, &in[WEIGHTS]);
  int64_t lines = tensor_count(out) / max_i64(w.columns, 1);
  if (is_convolution(n) || in[WEIGHTS].rank <= 2)
    return (product_size){w.groups, lines / w.groups, w.columns};
  int64_t rows = in->rank > 1 ? in->shape[in->rank - 2] : 1;
  return (product_size){lines / max_i64(rows, 1), rows, w.columns};
}

static int64_t group_count(product_size size, const tile *t) {
  return size.batch * ceil_div(size.rows, t->rows) * ceil_div(size.columns, t->columns);
}

static int product_tactics(const layer *l, const tensor *in, const tensor *out, tactic *list) {
  enum { MAX_THIN_ROWS = 256, THREADS_TO_FILL_A_UNIT = 256 };
  const product_size size = size_of(l->node, in, out);
  const int64_t units = accelerator_facts(l->device->accelerator)->compute_units;
  double costs[COUNT_OF(tiles)];
  int count = 0;
  for (int i = 0; i < (int)COUNT_OF(tiles); i++) {
    const tile *t = &tiles[i];
    if (t->is_thin && size.rows > MAX_THIN_ROWS) continue;
    int64_t groups = max_i64(group_count(size, t), units * THREADS_TO_FILL_A_UNIT / t->threads);
    double cost = (double)groups * t->rows * t->columns / t->efficiency;
    tactic choice = {.algorithm = i};
    snprintf(choice.name, sizeof choice.name, "%s-%dx%d", t->is_thin ? "thin" : "tiled", t->rows,
             t->columns);
    insert_by_cost(list, costs, count++, choice, cost);
  }
  return count;
}

static weight_shape packed_shape(const layer *l) {
  return shape_of_weights(l->node, &l->node->in[WEIGHTS]->constant->tensor);
}

static size_t product_packed_bytes(const layer *l) {
  return packed_weight_bytes(l, packed_shape(l));
}

static ingot_status product_pack(const layer *l, void *packed, block *spare) {
  return pack_weights(l, packed_shape(l), packed, spare);
}

static ingot_status product_compile(layer *l) {
  const tile *t = &tiles[l->tactic.algorithm];
  buffer code = {0};
  if (is_packed(l)) {
    source_inputs(&code, l->node, TEXTS("X"));
    source_weight_operand(&code, "W", l);
    source_float_operand(&code, "BIAS", NULL);
  } else {
    source_inputs(&code, l->node, TEXTS("X", "W", "BIAS"));
  }
  source_epilogue(&code, l->node);
  source_define(&code, "WINDOWED", is_windowed(l->node));
  source_define(&code, "TILE_ROWS", t->rows);
  source_define(&code, "TILE_COLUMNS", t->columns);
  return compile_layer(l, &code, t->threads,
                       TEXTS(gpu_text_product_arguments, gpu_text_tiles, gpu_text_product_operands,
                             t->is_thin ? gpu_text_product_thin : gpu_text_product_tiled));
}

// The axis of the result that holds the columns; -1 if the right factor is a vector.
static int column_axis(const node *n, const tensor *in, const tensor *out) {
  return is_convolution(n) ? 1 : in[WEIGHTS].rank > 1 ? out->rank - 1 : -1;
}

static void product_layouts(const layer *l, const tensor *in, const tensor *out, layout *in_layouts,
                            layout *out_layouts) {
  const node *n = l->node;
  in_layouts[X].kind = LAYOUT_ANY;
  if (!is_convolution(n)) in_layouts[WEIGHTS].kind = LAYOUT_ANY;
  int axis = column_axis(n, in, out);
  if (axis >= 0) out_layouts[0] = layout_lanes(out->rank, axis);
  if (node_input(n, FUSED_RESIDUAL)) in_layouts[FUSED_RESIDUAL] = out_layouts[0];
}

static ingot_status describe_conv(const step *s, weight_shape w, product_arguments *a) {
  const tensor *x = &s->in[X];
  window declared = window_of(s->layer.node, x, &s->in[WEIGHTS], s->out);
  window wide = window_in_3d(&declared);
  PASS(window_steps_of(&wide, &a->window));
  a->x = picture_strides_of(x);
  a->x_rows = places_of(x, ~(axis_set)2, NULL);
  a->x_batch.outer_stride = (int)(w.channels * a->x.channel);
  a->vectors = (has_fours_along(x, 1) && w.channels % 4 == 0) << X;
  a->w_tap = 1;
  a->w_channel = (int)w.taps;
  a->w_column = a->depth;
  a->w_batch.outer_stride = a->depth * a->columns;
  a->w_by_columns = true;
  return INGOT_OK;
}

// Where each of an operand's matrices starts. The result's first `batch_rank` axes count them.
static places matrix_starts(const tensor *t, const tensor *out, int batch_rank) {
  tensor own = *t, batch = *out;
  own.rank = t->rank > 2 ? t->rank - 2 : 0;
  batch.rank = batch_rank;
  tensor starts = tensor_broadcast(&own, &batch);
  return places_of(&starts, ALL_AXES, NULL);
}

static void describe_matmul(const step *s, product_arguments *a) {
  const tensor *x = &s->in[X], *w = &s->in[WEIGHTS];
  axis_set row_axes = axes_before(x->rank - 1);
  if (w->rank > 2) {
    int batch_rank = (x->rank > w->rank ? x->rank : w->rank) - 2;
    a->x_batch = matrix_starts(x, s->out, batch_rank);
    a->w_batch = matrix_starts(w, s->out, batch_rank);
    row_axes ^= row_axes >> 1;
  }
  a->x_rows = places_of(x, row_axes, NULL);
  a->x.channel = step_along(x, x->rank - 1);
  a->w_channel = step_along(w, w->rank > 1 ? w->rank - 2 : 0);
  a->w_column = w->rank > 1 ? step_along(w, w->rank - 1) : 0;
  a->w_by_columns = a->w_channel == 1;
  a->vectors = has_fours_along(x, x->rank - 1) << X | has_fours_along(w, w->rank - 1) << WEIGHTS;
}

static void describe_packed(weight_shape w, product_arguments *a) {
  a->w_column = 1;
  a->w_channel = (int)round_up(w.columns, 4);
  a->w_tap = (int)w.channels * a->w_channel;
  a->w_batch = (places){.outer_stride = a->depth * a->w_channel};
  a->w_by_columns = false;
  a->vectors |= 1 << WEIGHTS;
}

// For the result or the residual. Says whether it may have vectors.
static bool describe_rows(const step *s, const tensor *t, product_size size, int *batch,
                          int *pitch) {
  int axis = column_axis(s->layer.node, s->in, s->out);
  *pitch = axis < 0 ? 1 : (int)lane_pitch(t, axis);
  *batch = size.batch == 1
               ? 0
               : (int)(is_convolution(s->layer.node) ? size.columns : size.rows * *pitch);
  return *pitch % 4 == 0 && *batch % 4 == 0;
}

static ingot_status product_bind(step *s, arena *memory) {
  const node *n = s->layer.node;
  const tile *t = &tiles[s->layer.tactic.algorithm];
  const weight_shape w = shape_of_weights(n, &s->in[WEIGHTS]);
  const product_size size = size_of(n, s->in, s->out);
  const tensor *residual = OPTIONAL_INPUT(n, s->in, FUSED_RESIDUAL);
  product_arguments a = {.rows = (int)size.rows,
                         .columns = (int)size.columns,
                         .depth = (int)(w.taps * w.channels),
                         .row_tiles = divisor_of(ceil_div(size.rows, t->rows)),
                         .column_tiles = divisor_of(ceil_div(size.columns, t->columns)),
                         .channels = divisor_of(w.channels),
                         .epilogue = epilogue_terms_of(n)};
  layer_launch l = {
      group_count(size, t),
      t->threads,
      RESULT + 1,
      {&s->in[X], &s->in[WEIGHTS], OPTIONAL_INPUT(n, s->in, FUSED_BIAS), residual, s->out},
      &a,
      sizeof a};
  if (is_convolution(n))
    PASS(describe_conv(s, w, &a));
  else
    describe_matmul(s, &a);
  if (is_packed(&s->layer)) {
    describe_packed(w, &a);
    PASS(bind_packed_weights(&s->layer, w, memory, &l));
  }
  a.vectors |= describe_rows(s, s->out, size, &a.y_batch, &a.y_pitch) << RESULT;
  if (residual)
    a.vectors |= describe_rows(s, residual, size, &a.residual_batch, &a.residual_pitch)
                 << FUSED_RESIDUAL;
  return bind_launch(s, memory, l);
}

// While an input's rank is unknown, nothing has checked the attributes or the weights' shape.
static bool conv_accepts(const node *n) {
  return is_convolution(n) && has_only_floats(n) && attr_int(n, "group", 1) > 0;
}
static bool packed_conv_accepts(const node *n) {
  return conv_accepts(n) && has_constant_weights(n) && n->out[0]->fact.type.rank != UNKNOWN_RANK;
}

static bool matmul_accepts(const node *n) {
  return (n->op == &op_matmul || n->op == &op_fused_matmul) && has_only_floats(n);
}
static bool packed_matmul_accepts(const node *n) {
  return matmul_accepts(n) && has_constant_weights(n) && n->in[WEIGHTS]->fact.type.rank == 2;
}

#define PRODUCT                                                                       \
  .tactics = product_tactics, .compile = product_compile, .layouts = product_layouts, \
  .bind = product_bind, .run = run_launch
#define PACKED                                                 \
  .packed_inputs = INPUT_BIT(WEIGHTS) | INPUT_BIT(FUSED_BIAS), \
  .packed_bytes = product_packed_bytes, .pack = product_pack

const kernel gpu_packed_conv_kernel = {"conv", packed_conv_accepts, PRODUCT, PACKED};
const kernel gpu_conv_kernel = {"unpacked-conv", conv_accepts, PRODUCT};
const kernel gpu_packed_matmul_kernel = {"matmul", packed_matmul_accepts, PRODUCT, PACKED};
const kernel gpu_matmul_kernel = {"batched-matmul", matmul_accepts, PRODUCT};
