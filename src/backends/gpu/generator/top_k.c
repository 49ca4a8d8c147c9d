// TopK, by sorting in SHARED memory.
#include "backends/gpu/generator/move.h"
// It needs move_arguments.
#include "backends/gpu/generator/top_k_arguments.h"
#include "ops/arguments.h"
#include "ops/ops.h"

GPU_TEXT(top_k_arguments);
GPU_TEXT(top_k);

// The lane is read again for every MOST_SORTED / 2 results, so the host is faster at a long sort.
enum { MOST_WANTED = 8 * MOST_SORTED };

static bool top_k_accepts(const node *n) {
  double k;
  return n->op == &op_top_k && !(value_scalar(n->in[1], &k) && k > MOST_WANTED);
}

static ingot_status top_k_compile(layer *l) {
  return compile_move(l, gpu_text_top_k_arguments, gpu_text_top_k);
}

static int mantissa_bits(ingot_dtype dtype) {
  switch (dtype) {
    case INGOT_FLOAT64: return 52;
    case INGOT_FLOAT32: return 23;
    case INGOT_FLOAT16: return 10;
    case INGOT_BFLOAT16: return 7;
    default: return 0;
  }
}

static ingot_status top_k_bind(step *s, arena *memory) {
  const node *n = s->layer.node;
  const tensor *x = s->in, *y = s->out, *indices = node_output(n, 1) ? &s->out[1] : y;
  int axis = axis_attribute(n, -1, x->rank);
  space lanes = space_over((tensor[]){*y, *x, *indices}, 3, y, ~(1U << axis));
  top_k_arguments a = {move_arguments_of(&lanes, y, x, 1),
                       .length = (int)x->shape[axis],
                       .k = (int)y->shape[axis],
                       .to_step = (int)y->strides[axis],
                       .from_step = (int)x->strides[axis],
                       .index_step = (int)indices->strides[axis],
                       .is_largest = attr_int(n, "largest", 1) != 0,
                       .has_indices = indices != y,
                       .is_signed = dtype_in(x->dtype, SIGNED_TYPES),
                       .mantissa_bits = mantissa_bits(x->dtype),
                       .sorted = 1 << shift_to_reach(x->shape[axis], MOST_SORTED)};
  NEED_MEMORY(s->params = arena_copy(memory, &a, sizeof a));
  return INGOT_OK;
}

static ingot_status top_k_run(const step *s, const run_env *env) {
  const top_k_arguments *a = s->params;
  launch l = {{a->move.count, 1, 1},
              GROUP_THREADS,
              3,
              {s->out->data, s->in->data, a->has_indices ? s->out[1].data : NULL},
              a,
              sizeof *a};
  return queue_launch(env->queue, s->layer.compiled, &l);
}

const kernel gpu_top_k_kernel = {
    "top_k",
    top_k_accepts,
    .compile = top_k_compile,
    .layouts = layouts_like_input,
    .bind = top_k_bind,
    .run = top_k_run,
};
