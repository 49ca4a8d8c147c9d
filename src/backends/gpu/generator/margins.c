// Pad, CenterCropPad and Trilu.
#include "backends/gpu/generator/move.h"
// It needs move_arguments.
#include "backends/gpu/generator/margins_arguments.h"
#include "graph/walk.h"
#include "ops/ops.h"
#include "ops/pad.h"

GPU_TEXT(margins_arguments);
GPU_TEXT(margins);

_Static_assert((int)MARGIN_EDGE == PAD_EDGE && (int)MARGIN_REFLECT == PAD_REFLECT &&
                   (int)MARGIN_WRAP == PAD_WRAP,
               "the kernel takes a pad_mode");

typedef struct {
  space places;  // With an axis for each of the result's.
  margins_arguments arguments;
  int scalar_input;  // 0 if there is none.
} bound_margins;

static bool margins_accepts(const node *n) {
  return (n->op == &op_pad || n->op == &op_center_crop_pad || n->op == &op_trilu) &&
         moves_plain_elements(n);
}

static ingot_status margins_compile(layer *l) {
  return compile_move(l, gpu_text_margins_arguments, gpu_text_margins);
}

static void margins_layouts(const layer *l, const tensor *in, const tensor *out, layout *in_layouts,
                            layout *out_layouts) {
  layouts_like_input(l, in, out, in_layouts, out_layouts);
  if (l->node->op == &op_trilu) out_layouts[0] = layout_row_major(LAYOUT_ANY);
}

static ingot_status find_padding(const step *s, padding *plan) {
  if (s->layer.node->op == &op_pad) return padding_of(s->layer.node, s->in, plan);
  *plan = (padding){PAD_CONSTANT};
  for (int axis = 0; axis < s->in->rank; axis++) {
    int64_t growth = s->out->shape[axis] - s->in->shape[axis];
    plan->before[axis] = dim_of(growth / 2);
    plan->after[axis] = dim_of(growth - growth / 2);
  }
  return INGOT_OK;
}

static ingot_status margins_bind(step *s, arena *memory) {
  const node *n = s->layer.node;
  const tensor *x = s->in, *y = s->out;
  bound_margins *b = s->params = ARENA_NEW(memory, bound_margins, 1);
  NEED_MEMORY(b);
  padding plan;
  PASS(find_padding(s, &plan));
  margins_arguments *a = &b->arguments;
  bool is_triangle = n->op == &op_trilu;
  a->mode = !is_triangle ? (int)plan.mode : attr_int(n, "upper", 1) ? KEEPS_UPPER : KEEPS_LOWER;
  int scalar = is_triangle ? 1 : PAD_FILLER;
  if (node_input(n, scalar)) {
    b->scalar_input = scalar;
    a->scalar_size = (int)ingot_dtype_size(s->in[scalar].dtype);
  }
  layout order = layout_row_major(LAYOUT_ANY);
  if (!is_triangle) axes_by_stride(y, order.order);
  b->places = (space){2, y->rank};
  for (int i = 0; i < y->rank; i++) {
    int axis = order.order[y->rank - 1 - i];
    int64_t before = dim_value(plan.before[axis]), first = max_i64(-before, 0);
    int64_t kept = x->shape[axis] - first + min_i64(dim_value(plan.after[axis]), 0);
    b->places.shape[i] = y->shape[axis];
    b->places.strides[i][MOVE_TO] = (int)y->strides[axis];
    b->places.strides[i][MOVE_FROM] = (int)x->strides[axis];
    if (kept <= 0) continue;
    a->before[i] = (int)max_i64(before, 0);
    a->first[i] = (int)first;
    a->kept[i] = (int)kept;
  }
  return INGOT_OK;
}

static ingot_status margins_run(const step *s, const run_env *env) {
  const bound_margins *b = s->params;
  margins_arguments a = b->arguments;
  bool is_row_whole = a.mode < KEEPS_UPPER && !a.first[0] && a.kept[0] == b->places.shape[0];
  a.run = is_row_whole ? move_run_length(&b->places, s->out, s->in) : 1;
  a.move = move_arguments_of(&b->places, s->out, s->in, a.run);
  launch l = {{ceil_div(a.move.count, GROUP_THREADS), 1, 1},
              GROUP_THREADS,
              3,
              {s->out->data, s->in->data, b->scalar_input ? s->in[b->scalar_input].data : NULL},
              &a,
              sizeof a};
  return queue_launch(env->queue, s->layer.compiled, &l);
}

const kernel gpu_margins_kernel = {
    "margins",
    margins_accepts,
    .compile = margins_compile,
    .layouts = margins_layouts,
    .bind = margins_bind,
    .run = margins_run,
};
