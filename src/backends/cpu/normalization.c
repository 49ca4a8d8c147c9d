// Softmax and LayerNormalization, which work on one lane at a time.
#include "backends/cpu/cpu.h"
#include "ops/ops.h"

static int lane_axis(const node *n) {
  int64_t axis = attr_int(n, "axis", -1);
  return (int)(axis < 0 ? axis + input_rank(n, 0) : axis);
}

static void lane_layouts(const layer *l, const tensor *in, const tensor *out, layout *in_layouts,
                         layout *out_layouts) {
  in_layouts[0] = out_layouts[0] = layout_lanes(in->rank, lane_axis(l->node));
}

typedef struct {
  int64_t length, in_pitch, out_pitch;
  float epsilon;
} lane_params;

static ingot_status lane_bind(step *s, arena *memory) {
  int axis = lane_axis(s->layer.node);
  lane_params p = {s->in->shape[axis], lane_pitch(s->in, axis), lane_pitch(s->out, axis),
                   attr_float(s->layer.node, "epsilon", 1e-5F)};
  NEED_MEMORY(s->params = arena_copy(memory, &p, sizeof p));
  return INGOT_OK;
}

static void run_lanes(const step *s, const run_env *env, rows_fn *rows) {
  enum { PASSES = 3 };
  int64_t length = ((const lane_params *)s->params)->length;
  run_rows(s, env, rows, tensor_count(s->in) / length, PASSES * length);
}

static bool softmax_accepts(const node *n) { return n->op == &op_softmax && is_float32_node(n); }

static void softmax_rows(const step *s, int64_t first, int64_t end, void *scratch) {
  const lane_params *p = s->params;
  for (int64_t row = first; row < end; row++)
    microkernels_of(&s->layer)->softmax(
        &(softmax_args){p->length, (const float *)s->in->data + row * p->in_pitch, NULL,
                        (float *)s->out->data + row * p->out_pitch, 1});
}

static ingot_status softmax_run(const step *s, const run_env *env) {
  run_lanes(s, env, softmax_rows);
  return INGOT_OK;
}

const kernel softmax_kernel = {"softmax", softmax_accepts, .layouts = lane_layouts,
                               .bind = lane_bind, .run = softmax_run};

static bool layer_norm_accepts(const node *n) {
  if (n->op != &op_layer_normalization || !is_float32_node(n)) return false;
  const tensor_type *x = &n->in[0]->fact.type;
  dim width = x->dims[x->rank - 1];
  for (int i = 1; i < n->in_count; i++) {
    const tensor_type *factor = n->in[i] ? &n->in[i]->fact.type : NULL;
    if (factor && (factor->rank < 1 || !dim_same(factor->dims[factor->rank - 1], width) ||
                   !dim_is(type_span(factor, 0, factor->rank - 1), 1)))
      return false;
  }
  return lane_axis(n) == x->rank - 1;
}

static void layer_norm_rows(const step *s, int64_t first, int64_t end, void *scratch) {
  const node *n = s->layer.node;
  const lane_params *p = s->params;
  layer_norm_args a = {p->length, .scale = s->in[1].data,
                       .shift = node_input(n, 2) ? s->in[2].data : NULL, .epsilon = p->epsilon};
  for (int64_t row = first; row < end; row++) {
    a.in = (const float *)s->in->data + row * p->in_pitch;
    a.out = (float *)s->out->data + row * p->out_pitch;
    microkernels_of(&s->layer)->layer_norm(&a);
  }
}

static ingot_status layer_norm_run(const step *s, const run_env *env) {
  run_lanes(s, env, layer_norm_rows);
  return INGOT_OK;
}

const kernel layer_norm_kernel = {"layer-norm", layer_norm_accepts, .layouts = lane_layouts,
                                  .bind = lane_bind, .run = layer_norm_run};
