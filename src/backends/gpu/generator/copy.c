// Copies between any strides, and Tile, which is one that reads its input again and again.
#include <stdlib.h>

#include "backends/gpu/generator/move.h"
#include "ops/ops.h"

GPU_TEXT(copy);

enum { SHORTEST_TILED_AXIS = 8 };

// Goes by tiles if the source is closer together along another axis than the one that is written.
static void tile_if_transposing(move_arguments *a) {
  int closest = 0;
  for (int axis = 1; axis < a->rank; axis++)
    if (a->axes[axis].from && abs(a->axes[axis].from) < abs(a->axes[closest].from)) closest = axis;
  move_axis written = a->axes[0], read = a->axes[closest];
  if (!closest || a->to_size == WIDEST_UNIT ||
      min_i64(written.length.length, read.length.length) < SHORTEST_TILED_AXIS)
    return;
  a->is_tiled = true;
  a->written_length = written.length.length;
  a->read_length = read.length.length;
  a->axes[closest] = a->axes[1];
  a->axes[1] = read;
  for (int axis = 0; axis < 2; axis++) {
    divisor *d = &a->axes[axis].length;
    a->count /= d->length;
    *d = divisor_of(ceil_div(d->length, MOVE_TILE));
    a->count *= d->length;
  }
}

static ingot_status copy_compile(layer *l) { return compile_move(l, "", gpu_text_copy); }

static ingot_status copy_bind(step *s, arena *memory) {
  tensor operands[] = {*s->out, tensor_broadcast(s->in, s->out)};
  space places = space_over(operands, 2, s->out, UINT32_MAX);
  NEED_MEMORY(s->params = arena_copy(memory, &places, sizeof places));
  return INGOT_OK;
}

// How wide a unit can be depends on the addresses, which only a run knows.
static ingot_status copy_run(const step *s, const run_env *env) {
  move_arguments a =
      move_arguments_of(s->params, s->out, s->in, move_run_length(s->params, s->out, s->in));
  tile_if_transposing(&a);
  int64_t groups = a.is_tiled ? a.count : ceil_div(a.count, GROUP_THREADS);
  launch l = {{groups, 1, 1}, GROUP_THREADS, 2, {s->out->data, s->in->data}, &a, sizeof a};
  return queue_launch(env->queue, s->layer.compiled, &l);
}

const kernel gpu_copy_kernel = {"copy", .compile = copy_compile, .bind = copy_bind,
                                .run = copy_run};

static bool tile_accepts(const node *n) { return n->op == &op_tile && moves_plain_elements(n); }

static ingot_status tile_bind(step *s, arena *memory) {
  const tensor *x = s->in, *y = s->out;
  layout order = layout_like(y);
  space places = {2};
  for (int place = y->rank - 1; place >= 0; place--) {
    int axis = order.order[place];
    int64_t length = x->shape[axis];
    space_add_axis(&places, length, (int64_t[]){y->strides[axis], x->strides[axis]});
    space_add_axis(&places, y->shape[axis] / length, (int64_t[]){y->strides[axis] * length, 0});
  }
  NEED_MEMORY(s->params = arena_copy(memory, &places, sizeof places));
  return INGOT_OK;
}

const kernel gpu_tile_kernel = {"tile",
                                tile_accepts,
                                .compile = copy_compile,
                                .layouts = layouts_like_input,
                                .bind = tile_bind,
                                .run = copy_run};
