// Padding as copies of whole blocks, in whatever order the input lies.
#include "ops/pad.h"

#include "backends/cpu/cpu.h"
#include "ops/elements.h"
#include "ops/ops.h"

static bool pad_accepts(const node *n) { return n->op == &op_pad && is_float32_of_any_rank(n); }

static ingot_status pad_bind(step *s, arena *memory) {
  NEED_MEMORY(s->params = ARENA_NEW(memory, padding, 1));
  return padding_of(s->layer.node, s->in, s->params);
}

static tensor part_of(tensor t, int axis, int64_t first, int64_t count) {
  t.shape[axis] = count;
  if (tensor_count(&t)) t.data = element_address(&t, first * t.strides[axis]);
  return t;
}

// Fills places [first, end) along `axis` of `y`, whose other places are filled.
static void fill_margin(const step *s, const tensor *y, int axis, int64_t first, int64_t end) {
  static const float zero;
  const padding *plan = s->params;
  if (plan->mode == PAD_CONSTANT) {
    const void *filler = node_input(s->layer.node, PAD_FILLER) ? s->in[PAD_FILLER].data : &zero;
    tensor margin = part_of(*y, axis, first, end - first),
           from = tensor_dense(INGOT_FLOAT32, 0, NULL, filler);
    tensor_copy(&margin, &from);
    return;
  }
  for (int64_t i = first; i < end; i++) {
    int64_t taken = pad_source(plan, axis, s->in->shape[axis], i) + dim_value(plan->before[axis]);
    tensor to = part_of(*y, axis, i, 1), from = part_of(*y, axis, taken, 1);
    tensor_copy(&to, &from);
  }
}

// The kept elements go in first. The filled block then grows to its full length, axis by axis.
static ingot_status pad_run(const step *s, const run_env *env) {
  const padding *plan = s->params;
  tensor x = *s->in;
  int64_t start[MAX_RANK];
  for (int axis = 0; axis < x.rank; axis++) {
    int64_t before = dim_value(plan->before[axis]), cropped = max_i64(-before, 0);
    int64_t kept = max_i64(x.shape[axis] - cropped + min_i64(dim_value(plan->after[axis]), 0), 0);
    start[axis] = clamp_i64(before, 0, s->out->shape[axis]);
    x = part_of(x, axis, cropped, kept);
  }
  for (int grown = 0; grown <= x.rank; grown++) {
    tensor y = *s->out;
    for (int axis = grown; axis < x.rank; axis++) y = part_of(y, axis, start[axis], x.shape[axis]);
    if (!grown) {
      tensor_copy(&y, &x);
      continue;
    }
    int axis = grown - 1;
    fill_margin(s, &y, axis, 0, start[axis]);
    fill_margin(s, &y, axis, start[axis] + x.shape[axis], y.shape[axis]);
  }
  return INGOT_OK;
}

const kernel pad_kernel = {"pad", pad_accepts, .layouts = layouts_like_input, .bind = pad_bind,
                           .run = pad_run};
