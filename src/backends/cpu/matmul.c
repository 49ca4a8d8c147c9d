// A matrix product with constant weights.
#include "backends/cpu/pairing.h"
#include "backends/cpu/panels.h"
#include "ops/fused.h"
#include "ops/ops.h"

static const tensor *weights_of(const node *n) { return &n->in[1]->constant->tensor; }

static bool matmul_accepts(const node *n) {
  return (n->op == &op_matmul || n->op == &op_fused_matmul) && is_float32_of_any_rank(n) &&
         n->in[1]->constant && input_rank(n, 1) == 2 && tensor_count(weights_of(n)) &&
         (!node_input(n, FUSED_BIAS) || n->in[FUSED_BIAS]->constant);
}

static product_size size_of(const tensor *in) {
  return (product_size){1, tensor_span(in, 0, in->rank - 1), in[1].shape[1], in[1].shape[0], 1};
}

static int matmul_tactics(const layer *l, const tensor *in, const tensor *out, tactic *list) {
  product_size size = size_of(in);
  return product_tactics_or_pairs(l, &size, "gemm", list);
}

// The panels come first, then what pairing adds, then the bias.
static int64_t panel_floats(const layer *l) {
  const tensor *w = weights_of(l->node);
  return w->shape[0] * padded_columns(microkernels_of(l), w->shape[1]);
}

static product_size weights_size(const layer *l) {
  const tensor *w = weights_of(l->node);
  return (product_size){1, 0, w->shape[1], w->shape[0], 1};
}

static int64_t bias_start(const layer *l) {
  const product_size size = weights_size(l);
  return panel_floats(l) + pairing_floats(l, &size);
}

static size_t matmul_packed_bytes(const layer *l) {
  int64_t bias = padded_columns(microkernels_of(l), weights_of(l->node)->shape[1]);
  return (size_t)(bias_start(l) + bias) * sizeof(float);
}

static ingot_status matmul_pack(const layer *l, void *packed, block *spare) {
  tensor w;
  constant_stream stream = {constant_unpermuted(l->node->in[1]->constant, &w), spare};
  matrix_source matrix = {NULL, 1, w.shape[0], w.shape[1], 0, w.strides[0], w.strides[1]};
  PASS(pack_stream(microkernels_of(l), &stream, matrix, packed));
  const product_size size = weights_size(l);
  pairing_pack(l, &size, packed, (float *)packed + panel_floats(l));
  return pack_bias(l, 1, w.shape[1], spare, (float *)packed + bias_start(l));
}

static void matmul_layouts(const layer *l, const tensor *in, const tensor *out, layout *in_layouts,
                           layout *out_layouts) {
  in_layouts[0] = out_layouts[0] = layout_row_major(LAYOUT_PITCHED);
  if (node_input(l->node, FUSED_RESIDUAL)) in_layouts[FUSED_RESIDUAL] = out_layouts[0];
}

typedef struct {
  product_plan product;
  epilogue epilogue;
} matmul_params;

static ingot_status matmul_bind(step *s, arena *memory) {
  matmul_params *p = s->params = ARENA_NEW(memory, matmul_params, 1);
  NEED_MEMORY(p);
  product_size size = size_of(s->in);
  p->product = product_plan_for(&s->layer, &size);
  p->epilogue =
      bind_epilogue(s, (const float *)s->layer.packed + bias_start(&s->layer), s->out->rank - 1);
  s->scratch_bytes = product_table_bytes(&p->product) + product_paired_bytes(&p->product);
  return INGOT_OK;
}

static void matmul_task(const step *s, const product_task *t, void *scratch) {
  const matmul_params *p = s->params;
  const microkernels *mk = microkernels_of(&s->layer);
  int axis = s->out->rank - 1;
  int64_t pitch = lane_pitch(s->in, axis) * (int64_t)sizeof(float);
  if (!t->has_rows)
    product_list_rows(scratch, (const char *)s->in->data + t->first_row * pitch, pitch, t->rows);
  const int64_t out_pitch = lane_pitch(s->out, axis);
  float *out = (float *)s->out->data + t->first_row * out_pitch + t->first_column;
  product_run(&p->product, mk, t,
              &(product_operands){
                  scratch, pitch, s->layer.packed, out, out_pitch, current_epilogue(s, p->epilogue),
                  .pairing = (const float *)s->layer.packed + panel_floats(&s->layer),
                  .paired_rows = (char *)scratch + product_table_bytes(&p->product)});
}

static ingot_status matmul_run(const step *s, const run_env *env) {
  run_product(s, env, &((const matmul_params *)s->params)->product, matmul_task);
  return INGOT_OK;
}

const kernel matmul_kernel = {"matmul",
                              matmul_accepts,
                              matmul_tactics,
                              .packed_inputs = INPUT_BIT(1) | INPUT_BIT(FUSED_BIAS),
                              .packed_bytes = matmul_packed_bytes,
                              .pack = matmul_pack,
                              .layouts = matmul_layouts,
                              .bind = matmul_bind,
                              .run = matmul_run};
