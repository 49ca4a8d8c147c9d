// Convolutions and matrix products with constant weights. Our own kernels serve every shape at
// once; a library's tactic takes over from them when its plan for the shape is ready.
#include <stdio.h>

#include "backends/gpu/cuda/tensor/own_products.h"
#include "backends/gpu/cuda/tensor/plans.h"

// A tactic's algorithm is this or a library's number.
enum { OWN_KERNEL = LIBRARY_COUNT };

// What holds for every shape.
static library_product form_of(const layer *l) {
  const node *n = l->node;
  const value *residual = node_input(n, FUSED_RESIDUAL);
  const weight_shape w = product_shape(n);
  const epilogue_terms e = epilogue_terms_of(n);
  return (library_product){l->tactic.algorithm,
                           l->tactic.knobs[CANDIDATE],
                           floats_of(l->device, n),
                           n->in[0]->fact.type.dtype,
                           n->out[0]->fact.type.dtype,
                           residual ? (int32_t)residual->fact.type.dtype : 0,
                           e.has_bias,
                           e.residual_first,
                           fused_activation(n).kind,
                           !is_windowed(n),
                           e.alpha,
                           e.beta,
                           .groups = w.groups,
                           .channels = w.groups * w.channels,
                           .filters = w.groups * w.columns};
}

static bool is_aligned(int64_t count, int32_t dtype) {
  return count * (int64_t)ingot_dtype_size((ingot_dtype)dtype) % LIBRARY_ALIGNMENT == 0;
}

static bool suits_libraries(const layer *l, const library_product *p) {
  return !is_integer_product(l->node) && !is_own_product(l->node) &&
         p->x_dtype == (int32_t)weight_dtype(l) &&
         (p->floats != FLOATS_BF16 || has_warp_products(l->device, "bf16")) &&
         is_aligned(p->channels / p->groups, p->x_dtype) &&
         is_aligned(p->filters / p->groups, p->y_dtype);
}

bool has_product_library(void) {
  for (int i = 0; i < LIBRARY_COUNT; i++)
    if (product_libraries[i]->version()) return true;
  return false;
}

bool some_library_takes(const device *d, const node *n) {
  const layer l = {n, d};
  library_product form = form_of(&l);
  form.x_dtype = form.y_dtype = weight_dtype(&l);
  if (form.residual_dtype) form.residual_dtype = form.y_dtype;
  for (int i = 0; i < LIBRARY_COUNT && suits_libraries(&l, &form); i++)
    if (product_libraries[i]->version() && product_libraries[i]->takes(&form)) return true;
  return false;
}

static int product_tactics(const layer *l, const tensor *in, const tensor *out, tactic *list) {
  const library_product form = form_of(l);
  tactic own[MAX_OWN_TACTICS];
  const int own_count = own_product_tactics(l, out, own);
  // How many of each library's favourites are timed. Only cuDNN's may need compiling.
  static const int candidates[][LIBRARY_COUNT] = {{6, 2}, {3, 5}};
  int count = 0;
  for (int i = 0; i < LIBRARY_COUNT && suits_libraries(l, &form); i++) {
    const product_library *library = product_libraries[i];
    if (!library->version() || !library->takes(&form)) continue;
    for (int j = 0, most = candidates[is_convolution(l->node) || (i && !count)][i]; j < most; j++) {
      tactic *t = &list[count++];
      *t = own[0];
      t->uses_tensor_cores = form.floats != FLOATS_FP32;
      t->algorithm = i;
      t->knobs[CANDIDATE] = j;
      snprintf(t->name, sizeof t->name, "%s-%d", library->name, j);
    }
  }
  for (int i = 0; i < own_count; i++) {
    list[count] = own[i];
    list[count++].algorithm = OWN_KERNEL;
  }
  return count;
}

static void product_layouts(const layer *l, const tensor *in, const tensor *out, layout *in_layouts,
                            layout *out_layouts) {
  const node *n = l->node;
  in_layouts[0] = out_layouts[0] = layout_lanes(in->rank, column_axis(n, in));
  if (node_input(n, FUSED_RESIDUAL)) in_layouts[FUSED_RESIDUAL] = in_layouts[0];
  if (n->op == &op_joined_conv) in_layouts[EXTRA_INPUT] = in_layouts[0];
  if (n->op == &op_detector_head) out_layouts[0] = layout_row_major(LAYOUT_ANY);
}

static library_product product_of_step(const step *s) {
  const node *n = s->layer.node;
  const window w = product_window(s);
  const int axis = column_axis(n, s->out);
  library_product p = form_of(&s->layer);
  p.rank = is_convolution(n) && s->out->rank == 5 ? 3 : 2;
  p.batch = is_convolution(n) ? s->out->shape[0] : 1;
  for (int i = 0; i < 3; i++) {
    p.input[i] = w.input[i];
    p.output[i] = w.output[i];
    p.kernel[i] = w.kernel[i];
    p.stride[i] = w.stride[i];
    p.dilation[i] = w.dilation[i];
    p.pad_begin[i] = w.pad_begin[i];
    p.pad_end[i] = w.pad_end[i];
  }
  p.x_pitch = lane_pitch(s->in, axis);
  p.y_pitch = lane_pitch(s->out, axis);
  if (p.residual_dtype) p.residual_pitch = lane_pitch(&s->in[FUSED_RESIDUAL], axis);
  return p;
}

static ingot_status product_bind(step *s, arena *memory) {
  PASS(own_product_bind(s, memory));
  if (s->layer.tactic.algorithm == OWN_KERNEL) return INGOT_OK;
  const library_product p = product_of_step(s);
  if (!tensor_count(s->in) || !is_aligned(p.x_pitch, p.x_dtype) ||
      !is_aligned(p.y_pitch, p.y_dtype) || !is_aligned(p.residual_pitch, p.residual_dtype))
    return INGOT_OK;
  s->improved = plan_at_hand(s->layer.device->accelerator, &p);
  s->can_improve = !s->improved;
  if (s->improved) s->workspace_bytes = plan_workspace_bytes(s->improved);
  return INGOT_OK;
}

static ingot_status product_improve(step *s) {
  const library_product p = product_of_step(s);
  shared_plan *plan;
  PASS(plan_obtain(&s->layer, &p, &plan));
  s->improved = plan;
  s->workspace_bytes = plan_workspace_bytes(plan);
  return INGOT_OK;
}

static void product_unbind(step *s) { plan_release(s->improved); }

static ingot_status product_run(const step *s, const run_env *env) {
  if (!s->improved || (s->workspace_bytes && !env->workspace)) return own_product_run(s, env);
  const packed_product packed = packed_product_of(&s->layer);
  const char *weights = s->layer.packed;
  const tensor *residual = OPTIONAL_INPUT(s->layer.node, s->in, FUSED_RESIDUAL);
  const size_t bias_offset =
      packed.terms_offset +
      (s->out->dtype == INGOT_FLOAT32 ? 0 : (size_t)packed.terms_pitch * sizeof(float));
  const void *addresses[PRODUCT_POINTERS] = {
      s->in->data,           weights,
      weights + bias_offset, residual ? residual->data : NULL,
      s->out->data,          s->workspace_bytes ? env->workspace : NULL};
  bool ran = false;
  PASS(plan_run(s->improved, &s->layer, env->queue, addresses, &ran));
  return ran ? INGOT_OK : own_product_run(s, env);
}

static bool conv_accepts(const node *n) {
  return n->op == &op_integer_conv ||
         (gpu_packed_conv_kernel.accepts(n) && !gpu_depthwise_kernel.accepts(n));
}

static bool matmul_accepts(const node *n) {
  return n->op == &op_integer_matmul || gpu_packed_matmul_kernel.accepts(n);
}

#define PRODUCT                                                                         \
  product_tactics,                                                                      \
      INPUT_BIT(1) | INPUT_BIT(FUSED_BIAS) | INPUT_BIT(INTEGER_WEIGHT_SCALES) |         \
          INPUT_BIT(INTEGER_WEIGHT_ZEROS),                                              \
      product_packed_bytes, product_pack,                                               \
      .compile = own_product_compile, .layouts = product_layouts, .bind = product_bind, \
      .run = product_run, .improve = product_improve, .unbind = product_unbind

const kernel cuda_conv_kernel = {"conv", conv_accepts, PRODUCT};
const kernel cuda_matmul_kernel = {"matmul", matmul_accepts, PRODUCT};
