// The layers that reduce lanes: global pooling, Softmax and LayerNormalization.
#include "backends/gpu/layers/layers.h"
// It builds on the header above.
#include "backends/gpu/kernels/lanes_arguments.h"
#include "graph/walk.h"

GPU_TEXT(global_pool);
GPU_TEXT(lanes);
GPU_TEXT(lanes_arguments);
GPU_TEXT(layer_norm);
GPU_TEXT(softmax);

static ingot_status compile_lanes(layer *l, buffer *code, const char *text) {
  return compile_layer(l, code, GROUP_THREADS,
                       TEXTS(gpu_text_lanes_arguments, gpu_text_lanes, text));
}

// Lanes run over `axes`. Both they and their elements are counted in the order of x's memory.
static lane_places lane_places_of(const tensor *t, const tensor *x, axis_set axes) {
  int order[MAX_RANK];
  axes_by_stride(x, order);
  return (lane_places){places_of(t, ~axes, order), places_of(t, axes, order)};
}

static lanes_arguments describe_lanes(const tensor *x, const tensor *y, axis_set axes) {
  enum { ELEMENTS_EACH = 4, ADJOINING_LANES = 32, FEW_LANES = 1024 };
  int64_t lanes = 1, count = 1;
  bool lanes_adjoin = false;
  for (int axis = 0; axis < x->rank; axis++) {
    int64_t *length = axis_in(axis, axes) ? &count : &lanes;
    *length = mul_saturating(*length, x->shape[axis]);
    lanes_adjoin |= !axis_in(axis, axes) && step_along(x, axis) == 1;
  }
  // Adjoining lanes are read side by side, but few of them must still make many groups.
  int64_t side_by_side =
      lanes_adjoin ? min_i64(lanes, lanes > FEW_LANES ? ADJOINING_LANES : ADJOINING_LANES / 4) : 1;
  int bits = 0;
  while (side_by_side <= GROUP_THREADS >> (bits + 1) && ELEMENTS_EACH << bits < count) bits++;
  return (lanes_arguments){.lanes = (int)lanes,
                           .count = (int)count,
                           .team_bits = bits,
                           .lanes_adjoin = lanes_adjoin,
                           .x = lane_places_of(x, x, axes),
                           .y = lane_places_of(y, x, axes)};
}

static layer_launch launch_over_lanes(const step *s, const lanes_arguments *a) {
  return (layer_launch){ceil_div(a->lanes, GROUP_THREADS >> a->team_bits),
                        GROUP_THREADS,
                        2,
                        {s->in, s->out},
                        a,
                        sizeof *a};
}

// ---- Global pooling

static bool global_pool_accepts(const node *n) {
  return (n->op == &op_global_average_pool || n->op == &op_global_max_pool) && has_only_floats(n);
}

static ingot_status global_pool_compile(layer *l) {
  buffer code = {0};
  source_inputs(&code, l->node, TEXTS("X"));
  source_define(&code, "IS_MAX", l->node->op == &op_global_max_pool);
  return compile_lanes(l, &code, gpu_text_global_pool);
}

static void row_major_preferred(const layer *l, const tensor *in, const tensor *out,
                                layout *in_layouts, layout *out_layouts) {
  for (int i = 0; i < l->node->in_count; i++) in_layouts[i].kind = LAYOUT_ANY;
  out_layouts[0].kind = LAYOUT_ANY;
}

static ingot_status global_pool_bind(step *s, arena *memory) {
  lanes_arguments a = describe_lanes(s->in, s->out, ~axes_before(2));
  return bind_launch(s, memory, launch_over_lanes(s, &a));
}

const kernel gpu_global_pool_kernel = {"global-pool",
                                       global_pool_accepts,
                                       .compile = global_pool_compile,
                                       .layouts = row_major_preferred,
                                       .bind = global_pool_bind,
                                       .run = run_launch};

// ---- Softmax

static bool softmax_accepts(const node *n) {
  return (n->op == &op_softmax || n->op == &op_log_softmax) && has_only_floats(n);
}

static ingot_status softmax_compile(layer *l) {
  buffer code = {0};
  source_inputs(&code, l->node, TEXTS("X"));
  source_define(&code, "IS_LOG", l->node->op == &op_log_softmax);
  return compile_lanes(l, &code, gpu_text_softmax);
}

static ingot_status softmax_bind(step *s, arena *memory) {
  int axis = axis_attribute(s->layer.node, -1, s->in->rank);
  lanes_arguments a = describe_lanes(s->in, s->out, (axis_set)1 << axis);
  return bind_launch(s, memory, launch_over_lanes(s, &a));
}

const kernel gpu_softmax_kernel = {"softmax",
                                   softmax_accepts,
                                   .compile = softmax_compile,
                                   .layouts = layouts_like_input,
                                   .bind = softmax_bind,
                                   .run = run_launch};

// ---- LayerNormalization

static bool layer_norm_accepts(const node *n) {
  return n->op == &op_layer_normalization && has_only_floats(n);
}

static ingot_status layer_norm_compile(layer *l) {
  buffer code = {0};
  source_inputs(&code, l->node, TEXTS("X", "SCALE", "BIAS"));
  source_float_operand(&code, "MEANS", node_output(l->node, 1));
  source_float_operand(&code, "INVERSES", node_output(l->node, 2));
  return compile_lanes(l, &code, gpu_text_layer_norm);
}

static lane_places stretched_places(const tensor *t, const tensor *x, axis_set axes) {
  tensor stretched = tensor_broadcast(t, x);
  return lane_places_of(&stretched, x, axes);
}

static ingot_status layer_norm_bind(step *s, arena *memory) {
  const node *n = s->layer.node;
  const tensor *x = s->in, *bias = OPTIONAL_INPUT(n, s->in, 2);
  const tensor *means = node_output(n, 1) ? &s->out[1] : NULL;
  const tensor *inverses = node_output(n, 2) ? &s->out[2] : NULL;
  const axis_set axes = ~axes_before(axis_attribute(n, -1, x->rank));
  lanes_arguments a = describe_lanes(x, s->out, axes);
  a.scale = stretched_places(&s->in[1], x, axes);
  if (bias) a.bias = stretched_places(bias, x, axes);
  if (means || inverses) a.statistics = lane_places_of(means ? means : inverses, x, axes).starts;
  a.has_bias = bias != NULL;
  a.has_mean = means != NULL;
  a.has_inverse = inverses != NULL;
  a.epsilon = attr_float(n, "epsilon", 1e-5F);
  return bind_launch(s, memory,
                     (layer_launch){launch_over_lanes(s, &a).groups,
                                    GROUP_THREADS,
                                    6,
                                    {x, &s->in[1], bias, s->out, means, inverses},
                                    &a,
                                    sizeof a});
}

const kernel gpu_layer_norm_kernel = {"layer-norm",
                                      layer_norm_accepts,
                                      .compile = layer_norm_compile,
                                      .layouts = row_major_preferred,
                                      .bind = layer_norm_bind,
                                      .run = run_launch};
