// Convolutions and matrix products of codes, and of bfloat16.
#include "backends/cpu/conv.h"
#include "backends/cpu/conv_rows.h"
#include "backends/cpu/narrow.h"

static product_size size_of(const layer *l, const tensor *in, const tensor *out) {
  product_size size = narrow_filter_size(l);
  size.m =
      is_narrow_conv(l->node) ? tensor_span(out, 2, out->rank) : tensor_span(out, 0, out->rank - 1);
  if (l->tactic.form == FORM_STEM)
    size.repeats = out->shape[0];
  else if (is_narrow_conv(l->node))
    size.m = mul_saturating(size.m, out->shape[0]);
  size.k = narrow_words(l->node, size.k);
  size.is_narrow = true;
  size.is_depthwise = is_code_depthwise(l->node);
  return size;
}

static int narrow_tactics(const layer *l, const tensor *in, const tensor *out, tactic *list) {
  layer formed = *l;
  const char *name = "gemm";
  if (is_narrow_conv(l->node)) {
    window w = conv_window(l->node, in, out);
    formed.tactic.form = is_stem(l->node, &w) ? FORM_STEM : FORM_BY_TAPS;
    name = formed.tactic.form == FORM_STEM ? "stem"
           : is_code_depthwise(l->node)    ? "depthwise"
                                           : "direct";
  }
  product_size size = size_of(&formed, in, out);
  int count = product_tactics(l, &size, name, list);
  for (int i = 0; i < count; i++) list[i].form = formed.tactic.form;
  return count;
}

static int lane_axis(const node *n, const tensor *out) {
  return is_narrow_conv(n) ? 1 : out->rank - 1;
}

static void narrow_layouts(const layer *l, const tensor *in, const tensor *out, layout *in_layouts,
                           layout *out_layouts) {
  in_layouts[0] = out_layouts[0] = layout_lanes(out->rank, lane_axis(l->node, out));
  if (node_input(l->node, FUSED_RESIDUAL)) in_layouts[FUSED_RESIDUAL] = out_layouts[0];
  if (l->tactic.form == FORM_STEM) in_layouts[0].kind = LAYOUT_ANY;
}

typedef struct {
  product_plan product;
  conv_rows rows;
  ending ending;
  narrow_weights weights;  // The first group's.
  int64_t group_words, tap_bytes;
  void (*multiply)(const narrow_gemm_args *);
} narrow_params;

static ingot_status narrow_bind(step *s, arena *memory) {
  const layer *l = &s->layer;
  const microkernels *mk = microkernels_of(l);
  narrow_params *p = s->params = ARENA_NEW(memory, narrow_params, 1);
  NEED_MEMORY(p);
  product_size size = size_of(l, s->in, s->out);
  p->product = product_plan_for(l, &size);
  p->ending = ending_of(s);
  p->weights = narrow_weights_of(l, l->packed, 0);
  p->group_words = narrow_weights_of(l, l->packed, 1).panels - p->weights.panels;
  p->multiply = is_bfloat_product(l->node)   ? mk->bfloat_gemm
                : is_code_depthwise(l->node) ? mk->code_depthwise
                                             : mk->code_gemm;
  p->tap_bytes = size.is_depthwise
                     ? size.n
                     : narrow_filter_size(l).k * (int64_t)ingot_dtype_size(s->in->dtype);
  // Whole words are faster, and the weights are zero there; but a row's own sum would be wrong.
  if (l->tactic.form == FORM_STEM && !node_input(l->node, INTEGER_WEIGHT_ZEROS))
    p->tap_bytes = size.k * (int64_t)sizeof(uint32_t);
  s->scratch_bytes = product_table_bytes(&p->product);
  return is_narrow_conv(l->node) ? conv_rows_bind(s, &p->product, memory, &p->rows) : INGOT_OK;
}

// The scales and the zero points of the input's codes, from this row on.
static void read_input_coding(const step *s, int64_t row, ending *e, zero_points *z) {
  const tensor *scale = &s->in[INTEGER_X_SCALE], *zero = &s->in[INTEGER_X_ZERO];
  e->scale = tensor_count(scale) == 1 ? *(const float *)scale->data : 1;
  if (tensor_count(scale) > 1) e->row_scales = (const float *)scale->data + row;
  z->zero = *(const uint8_t *)zero->data;
  if (tensor_count(zero) > 1) z->row_zeros = (const uint8_t *)zero->data + row;
}

// Returns the bytes from one row to the next, if those are worth prefetching.
static int64_t list_rows(const step *s, const product_task *t, int zero, void *table) {
  const narrow_params *p = s->params;
  if (is_narrow_conv(s->layer.node))
    return conv_rows_list(&p->rows, s, &p->product, t, zero, table);
  if (t->has_rows) return 0;
  narrow_rows x;
  int64_t pitch = lane_pitch(s->in, s->in->rank - 1);
  point_rows(&x, s->in, t->first_row * pitch, pitch);
  product_list_rows(table, x.data, x.pitch, t->rows);
  return x.pitch;
}

static void point_at(narrow_rows *r, const tensor *t, int axis, int64_t row, int64_t column) {
  int64_t pitch = lane_pitch(t, axis);
  point_rows(r, t, row * pitch + column, pitch);
}

static void narrow_task(const step *s, const product_task *t, void *scratch) {
  const narrow_params *p = s->params;
  const node *n = s->layer.node;
  const microkernels *mk = microkernels_of(&s->layer);
  const product_size *size = &p->product.size;
  const bool of_codes = is_integer_product(n);
  const int axis = lane_axis(n, s->out);
  const int64_t group = p->rows.is_stem ? 0 : t->repeat, end = t->first_column + t->columns;
  const int64_t row = t->first_row + (p->rows.is_stem ? t->repeat * size->m : 0);
  ending e = p->ending;
  narrow_gemm_args g = {
      t->rows,         .bytes = p->tap_bytes, .taps = size->taps,
      .rows = scratch, .ending = &e,          .padding = of_codes ? p->rows.padding : NULL};
  if (of_codes) read_input_coding(s, row, &e, &g.zeros);
  g.a_ahead = list_rows(s, t, g.zeros.zero, scratch) * 2 * mk->mr;
  for (int64_t column = t->first_column; column < end; column += g.n, g.a_ahead = 0) {
    const int64_t at = group * p->group_words + column, depth = size->taps * size->k;
    const uint32_t *panels = p->weights.panels + group * p->group_words;
    g.n = min_i64(p->product.block_columns, end - column);
    g.b = panels + column * depth;
    if (p->product.prefetch_weights)
      g.next_b = (uintptr_t)(panels + (column + g.n < end ? column + g.n : t->next.column) * depth);
    e.bias = p->weights.bias + at;
    if (of_codes) e.scales = p->weights.scales + at;
    if (node_input(n, INTEGER_RESULT_FACTORS)) e.factors = p->weights.factors + at;
    g.zeros.weight_sums = p->weights.sums + at;
    if (node_input(n, INTEGER_WEIGHT_ZEROS)) g.zeros.weight_zeros = p->weights.zeros + at;
    point_at(&e.out, s->out, axis, row, group * size->n + column);
    if (node_input(n, FUSED_RESIDUAL))
      point_at(&e.residual, &s->in[FUSED_RESIDUAL], axis, row, group * size->n + column);
    p->multiply(&g);
  }
}

static ingot_status narrow_run(const step *s, const run_env *env) {
  run_product(s, env, &((const narrow_params *)s->params)->product, narrow_task);
  return INGOT_OK;
}

static bool is_integer_conv(const node *n) { return n->op == &op_integer_conv; }
static bool is_integer_matmul(const node *n) { return n->op == &op_integer_matmul; }
static bool is_bfloat_conv(const node *n) { return n->op == &op_bfloat_conv; }
static bool is_bfloat_matmul(const node *n) { return n->op == &op_bfloat_matmul; }

#define NARROW(precision_name)                                                                   \
  narrow_tactics,                                                                                \
      .precision = (precision_name),                                                             \
      .packed_inputs = INPUT_BIT(1) | INPUT_BIT(FUSED_BIAS) | INPUT_BIT(INTEGER_WEIGHT_SCALES) | \
                       INPUT_BIT(INTEGER_WEIGHT_ZEROS) | INPUT_BIT(INTEGER_RESULT_FACTORS),      \
      .packed_bytes = narrow_packed_bytes, .pack = narrow_pack, .layouts = narrow_layouts,       \
      .bind = narrow_bind, .run = narrow_run

const kernel integer_conv_kernel = {"integer-conv", is_integer_conv, NARROW("int8")};
const kernel integer_matmul_kernel = {"integer-matmul", is_integer_matmul, NARROW("int8")};
const kernel bfloat_conv_kernel = {"bfloat-conv", is_bfloat_conv, NARROW("bf16")};
const kernel bfloat_matmul_kernel = {"bfloat-matmul", is_bfloat_matmul, NARROW("bf16")};
