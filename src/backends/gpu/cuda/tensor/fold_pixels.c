// FoldPixels, which gives a convolution's input the channels, order and type that tensor cores
// need.
#include "backends/gpu/cuda/tensor/tensor_cores.h"
// It builds on the header above.
#include "backends/gpu/cuda/tensor/fold_pixels_arguments.h"

GPU_TEXT(fold_pixels);
GPU_TEXT(fold_pixels_arguments);

static ingot_status fold_infer(const node *n, const fact *in, tensor_type *out) {
  const int64_t *strides, *pads;
  const int rank = attr_ints(n, "strides", &strides);
  attr_ints(n, "pads", &pads);
  *out = in->type;
  out->dims[1] = dim_of(attr_int(n, "channels", 0));
  for (int i = 0; i < rank; i++)
    out->dims[2 + i] = dim_floor_div(
        dim_add(in->type.dims[2 + i], dim_of(pads[i] + pads[rank + i])), dim_of(strides[i]));
  return INGOT_OK;
}

const op op_fold_pixels = {"FoldPixels",
                           FUSED_DOMAIN,
                           .min_inputs = 1,
                           .max_inputs = 1,
                           .types = DTYPE_BIT(INGOT_FLOAT32),
                           .infer = fold_infer};

static bool fold_accepts(const node *n) { return n->op == &op_fold_pixels; }

static ingot_status fold_compile(layer *l) {
  buffer code = {0};
  source_inputs(&code, l->node, TEXTS("X"));
  return compile_layer(l, &code, GROUP_THREADS,
                       TEXTS(gpu_text_fold_pixels_arguments, gpu_text_fold_pixels));
}

static ingot_status fold_bind(step *s, arena *memory) {
  fold_pixels_arguments a = {
      has_fours_along(s->out, 1) << 1,           .work = (int)(tensor_count(s->out) / 4),
      .x_channels = (int)s->in->shape[1],        .y_pitch = (int)lane_pitch(s->out, 1),
      .fours = divisor_of(s->out->shape[1] / 4), .x = picture_strides_of(s->in)};
  const window declared = window_of(s->layer.node, s->in, NULL, s->out),
               w = window_in_3d(&declared);
  PASS(window_steps_of(&w, &a.window));
  return bind_launch(
      s, memory,
      (layer_launch){
          ceil_div(a.work, GROUP_THREADS), GROUP_THREADS, 2, {s->in, s->out}, &a, sizeof a});
}

const kernel cuda_fold_pixels_kernel = {
    "fold-pixels",           fold_accepts,
    .compile = fold_compile, .layouts = any_input_to_channels_last,
    .bind = fold_bind,       .run = run_launch};
