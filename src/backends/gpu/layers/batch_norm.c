// BatchNormalization whose statistics arrive at run time. Constant ones are folded away.
#include "backends/gpu/layers/layers.h"
// It builds on the header above.
#include "backends/gpu/kernels/batch_norm_arguments.h"
#include "graph/walk.h"

GPU_TEXT(batch_norm);
GPU_TEXT(batch_norm_arguments);

static bool batch_norm_accepts(const node *n) {
  return n->op == &op_batch_normalization && has_only_floats(n);
}

static ingot_status batch_norm_compile(layer *l) {
  buffer code = {0};
  source_inputs(&code, l->node, TEXTS("X", "SCALE", "BIAS", "MEAN", "VARIANCE"));
  return compile_layer(l, &code, GROUP_THREADS,
                       TEXTS(gpu_text_batch_norm_arguments, gpu_text_batch_norm));
}

static ingot_status batch_norm_bind(step *s, arena *memory) {
  const tensor *in = s->in;
  int order[MAX_RANK];
  axes_by_stride(s->out, order);
  tensor channels = *in;
  for (int axis = 0; axis < in->rank; axis++) channels.strides[axis] = axis == 1;
  batch_norm_arguments a = {.count = (int)tensor_count(in),
                            .x = places_of(in, ALL_AXES, order),
                            .y = places_of(s->out, ALL_AXES, order),
                            .channel = places_of(&channels, ALL_AXES, order),
                            .epsilon = attr_float(s->layer.node, "epsilon", 1e-5F)};
  return bind_launch(s, memory,
                     (layer_launch){ceil_div(a.count, GROUP_THREADS),
                                    GROUP_THREADS,
                                    6,
                                    {in, &in[1], &in[2], &in[3], &in[4], s->out},
                                    &a,
                                    sizeof a});
}

const kernel gpu_batch_norm_kernel = {"batch-norm",
                                      batch_norm_accepts,
                                      .compile = batch_norm_compile,
                                      .layouts = layouts_like_input,
                                      .bind = batch_norm_bind,
                                      .run = run_launch};
