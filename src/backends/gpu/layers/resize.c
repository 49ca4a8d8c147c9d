// Resize. The host works out each axis's sources and weights, so they are the reference's exactly.
#include "ops/resize.h"

#include "backends/gpu/layers/layers.h"
// It builds on the header above.
#include "backends/gpu/kernels/resize_arguments.h"
#include "graph/walk.h"

GPU_TEXT(resize);
GPU_TEXT(resize_arguments);

static bool resize_accepts(const node *n) {
  if (n->op != &op_resize) return false;
  const ingot_dtype dtype = n->in[0]->fact.type.dtype;
  return (dtype == INGOT_FLOAT32 || (dtype == INGOT_UINT8 && resize_is_nearest(n))) &&
         (resize_is_nearest(n) || !attr_int(n, "antialias", 0)) && !resize_crops(n);
}

static ingot_status resize_compile(layer *l) {
  buffer code = {0};
  source_inputs(&code, l->node, TEXTS("X"));
  return compile_layer(l, &code, GROUP_THREADS, TEXTS(gpu_text_resize_arguments, gpu_text_resize));
}

// NULL if memory runs out.
static const resize_taps *taps_along(const step *s, int axis, arena *scratch) {
  const int64_t length = s->out->shape[axis];
  resize_taps *taps = ARENA_NEW(scratch, resize_taps, length);
  int64_t *sources = ARENA_NEW(scratch, int64_t, length);
  if (!taps || !sources) return NULL;
  if (!resize_is_nearest(s->layer.node)) {
    resize_filter_taps(s->layer.node, s->in, s->out, axis, taps);
    return taps;
  }
  resize_nearest_sources(s->layer.node, s->in, s->out, axis, sources);
  for (int64_t i = 0; i < length; i++) taps[i] = (resize_taps){1, {sources[i]}, {1}};
  return taps;
}

// Describes the axis, which is next from the inside, and appends its entries to the table.
static void add_axis(const step *s, int axis, const resize_taps *taps, resize_arguments *a,
                     buffer *table) {
  const int64_t length = s->out->shape[axis];
  const int x_stride = step_along(s->in, axis), y_stride = step_along(s->out, axis);
  int bits = 0, span = 1;
  bool is_kept = true;
  for (int64_t i = 0; i < length; i++) {
    while (1 << bits < taps[i].count) bits++;
    is_kept &= taps[i].count == 1 && taps[i].index[0] == i;
  }
  if (!a->rank && is_kept && length > 1) {
    span = a->span = 4;
    a->x_inner = x_stride;
    a->y_inner = y_stride;
    a->vectors = has_fours_along(s->in, axis) | has_fours_along(s->out, axis) << 1;
  }
  if (!a->rank) a->inner_length = (int)length;
  resize_axis *described = &a->axes[a->rank++];
  *described =
      (resize_axis){divisor_of(ceil_div(length, span)), (int)(table->size / sizeof(resize_entry)),
                    bits, length > span ? y_stride * span : 0};
  a->work *= described->places.length;
  a->blends <<= bits;
  for (int64_t i = 0; i < length; i += span) {
    for (int tap = 0; tap < 1 << bits; tap++) {
      resize_entry e = {0};
      if (tap < taps[i].count)
        e = (resize_entry){(int)taps[i].index[tap] * x_stride, taps[i].weight[tap]};
      buffer_append(table, &e, sizeof e);
    }
  }
}

static ingot_status describe_resize(const step *s, arena *scratch, resize_arguments *a,
                                    buffer *table) {
  enum { MAX_LENGTH = 1 << 24 };
  int order[MAX_RANK];
  axes_by_stride(s->out, order);
  // Axes of length 1 go last, so that they never take the innermost one's place.
  for (int ones = 0; ones < 2; ones++) {
    for (int place = s->out->rank - 1; place >= 0; place--) {
      int axis = order[place];
      if ((s->out->shape[axis] == 1) != ones) continue;
      if (s->out->shape[axis] > MAX_LENGTH)
        return fail(INGOT_UNSUPPORTED, "axis %d of its result is longer than %d; check its scales",
                    axis, MAX_LENGTH);
      const resize_taps *taps = taps_along(s, axis, scratch);
      NEED_MEMORY(taps);
      add_axis(s, axis, taps, a, table);
    }
  }
  if (!table->size) buffer_append(table, &(resize_entry){0}, sizeof(resize_entry));  // A scalar.
  return table->failed ? fail_out_of_memory() : INGOT_OK;
}

static ingot_status resize_bind(step *s, arena *memory) {
  resize_arguments a = {.work = 1, .blends = 1, .span = 1};
  arena scratch = {0};
  buffer table = {0};
  ingot_status status = describe_resize(s, &scratch, &a, &table);
  if (!status) s->table = arena_copy(memory, table.data, s->table_bytes = table.size);
  buffer_free(&table);
  arena_free(&scratch);
  PASS(status);
  NEED_MEMORY(s->table);
  return bind_launch(
      s, memory,
      (layer_launch){
          ceil_div(a.work, GROUP_THREADS), GROUP_THREADS, 2, {s->in, s->out}, &a, sizeof a});
}

const kernel gpu_resize_kernel = {"resize",
                                  resize_accepts,
                                  .compile = resize_compile,
                                  .layouts = layouts_like_input,
                                  .bind = resize_bind,
                                  .run = run_launch};
