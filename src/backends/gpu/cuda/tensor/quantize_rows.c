// QuantizeRows in one launch, where its pieces would take seven.
#include "backends/gpu/cuda/tensor/tensor_cores.h"
// It builds on the header above.
#include "backends/gpu/cuda/tensor/quantize_rows_arguments.h"

GPU_TEXT(quantize_rows);
GPU_TEXT(quantize_rows_arguments);

static bool rows_accepts(const node *n) { return n->op == &op_quantize_rows; }

static ingot_status rows_compile(layer *l) {
  buffer code = {0};
  source_inputs(&code, l->node, TEXTS("X", "FACTORS"));
  source_float_operand(&code, "SCALES", node_output(l->node, 1));
  return compile_warp_layer(l, &code, gpu_text_quantize_rows_arguments, gpu_text_quantize_rows);
}

static ingot_status rows_bind(step *s, arena *memory) {
  const int last = s->in->rank - 1;
  const quantize_rows_arguments a = {s->in->shape[last] % 4 ? 0 : 1 | 2 | 4,
                                     (int)tensor_span(s->in, 0, last), (int)s->in->shape[last]};
  return bind_warp_launch(s, memory,
                          (layer_launch){ceil_div(a.rows, CUDA_THREADS / WARP),
                                         CUDA_THREADS,
                                         5,
                                         {s->in, OPTIONAL_INPUT(s->layer.node, s->in, 1), s->out,
                                          &s->out[1], &s->out[2]},
                                         &a,
                                         sizeof a});
}

const kernel cuda_quantize_rows_kernel = {"quantize-rows", rows_accepts, .compile = rows_compile,
                                          .bind = rows_bind, .run = run_launch};
