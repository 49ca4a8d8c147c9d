// Convolution as a sum of matrix products over the filter's taps, on channels-last data.
#include "backends/cpu/conv.h"

#include <string.h>

#include "backends/cpu/panels.h"
#include "backends/cpu/product.h"
#include "ops/fused.h"
#include "ops/ops.h"

enum { DEPTH, HEIGHT, WIDTH };

bool is_constant_conv(const node *n) {
  return (n->op == &op_conv || n->op == &op_fused_conv) && is_float32_node(n) &&
         n->in[1]->constant && tensor_count(conv_weights(n)) &&
         (!node_input(n, FUSED_BIAS) || n->in[FUSED_BIAS]->constant);
}

window conv_window(const node *n, const tensor *in, const tensor *out) {
  window w = window_of(n, in, conv_weights(n), out);
  return window_in_3d(&w);
}

// A first layer has too few channels to fill the microkernel's loop. So each task copies the band
// of the picture that it needs, padded and channels-last, in which a whole filter row is one tap.
static bool is_stem(const node *n, const window *w) {
  const tensor *weights = conv_weights(n);
  bool is_modest = w->pad_begin[WIDTH] < w->kernel[WIDTH] && w->pad_end[WIDTH] < w->kernel[WIDTH] &&
                   w->stride[HEIGHT] <= w->kernel[HEIGHT];
  return weights->rank == 4 && weights->shape[1] <= 4 && attr_int(n, "group", 1) == 1 &&
         is_modest && w->kernel[WIDTH] > 1 && w->dilation[WIDTH] == 1 && w->dilation[HEIGHT] == 1;
}

static product_size size_of(const node *n, const window *w, const tensor *out) {
  product_size size = conv_filter_size(n);
  size.m = tensor_span(out, 2, out->rank);
  if (is_stem(n, w))
    return (product_size){out->shape[0], size.m, size.n, size.k * w->kernel[WIDTH],
                          w->kernel[HEIGHT]};
  size.m = mul_saturating(size.m, out->shape[0]);
  return size;
}

static int conv_tactics(const layer *l, const tensor *in, const tensor *out, tactic *list) {
  window w = conv_window(l->node, in, out);
  product_size size = size_of(l->node, &w, out);
  bool winograd_is_best = false;
  int count = is_stem(l->node, &w) ? 0 : winograd_tactics(l, in, out, list, &winograd_is_best);
  tactic direct[MAX_TACTICS];
  int direct_count = product_tactics(l, &size, is_stem(l->node, &w) ? "stem" : "direct", direct);
  if (winograd_is_best) {
    list[count] = direct[0];
    return count + 1;
  }
  count = (int)min_i64(count, 2);
  memmove(list + direct_count, list, (size_t)count * sizeof *list);
  memcpy(list, direct, (size_t)direct_count * sizeof *list);
  return count + direct_count;
}

static void conv_layouts(const layer *l, const tensor *in, const tensor *out, layout *in_layouts,
                         layout *out_layouts) {
  channels_last_layouts(l, in, out, in_layouts, out_layouts);
  window w = conv_window(l->node, in, out);
  if (is_stem(l->node, &w) && !is_winograd(&l->tactic)) in_layouts[0].kind = LAYOUT_ANY;
}

typedef struct {
  product_plan product;
  window window;
  bool is_stem, is_pointwise;
  int64_t band_width, group_floats;
  const float *zeros;
  epilogue epilogue;
} conv_params;

static ingot_status conv_bind(step *s, arena *memory) {
  if (is_winograd(&s->layer.tactic)) return winograd_bind(s, memory);
  conv_params *p = s->params = ARENA_NEW(memory, conv_params, 1);
  NEED_MEMORY(p);
  const node *n = s->layer.node;
  const window *w = &p->window;
  p->window = conv_window(n, s->in, s->out);
  product_size size = size_of(n, w, s->out), filter = conv_filter_size(n);
  p->product = product_plan_for(&s->layer, &size);
  p->is_stem = is_stem(n, w);
  p->is_pointwise = filter.taps == 1;
  for (int axis = 0; axis < 3; axis++)
    p->is_pointwise &=
        w->stride[axis] == 1 && !w->pad_begin[axis] && w->input[axis] == w->output[axis];
  p->group_floats = conv_group_floats(&s->layer);
  p->epilogue = bind_epilogue(s, conv_bias(&s->layer), 1);
  NEED_MEMORY(p->zeros = ARENA_NEW(memory, float, size.k));
  s->scratch_bytes = product_table_bytes(&p->product);
  if (!p->is_stem) return INGOT_OK;
  p->band_width = (w->output[WIDTH] - 1) * w->stride[WIDTH] + w->kernel[WIDTH];
  int64_t band_rows =
      (p->product.max_rows / w->output[WIDTH] + 1) * w->stride[HEIGHT] + w->kernel[HEIGHT];
  s->scratch_bytes += (size_t)(band_rows * p->band_width * filter.k) * sizeof(float);
  return INGOT_OK;
}

// Lists the pixel under each tap for each of the task's rows; `image` is the group's first channel.
static void list_pixels(const conv_params *p, const product_task *t, int mr, const float *image,
                        int64_t pitch, const float **table) {
  const window *w = &p->window;
  int64_t at[3], rest = t->first_row;
  for (int axis = WIDTH; axis >= DEPTH; axis--) {
    at[axis] = rest % w->output[axis];
    rest /= w->output[axis];
  }
  for (int64_t row = 0, lane = 0; row < t->rows; row++) {
    const float **entry = table + lane;
    int64_t left = at[WIDTH] * w->stride[WIDTH] - w->pad_begin[WIDTH];
    for (int64_t i = 0; i < w->kernel[DEPTH]; i++) {
      int64_t z = at[DEPTH] * w->stride[DEPTH] - w->pad_begin[DEPTH] + i * w->dilation[DEPTH];
      for (int64_t j = 0; j < w->kernel[HEIGHT]; j++) {
        int64_t y = at[HEIGHT] * w->stride[HEIGHT] - w->pad_begin[HEIGHT] + j * w->dilation[HEIGHT];
        bool has_line = z >= 0 && z < w->input[DEPTH] && y >= 0 && y < w->input[HEIGHT];
        int64_t line =
            has_line ? ((rest * w->input[DEPTH] + z) * w->input[HEIGHT] + y) * w->input[WIDTH] : 0;
        for (int64_t k = 0, x = left; k < w->kernel[WIDTH];
             k++, x += w->dilation[WIDTH], entry += mr)
          *entry =
              has_line && x >= 0 && x < w->input[WIDTH] ? image + (line + x) * pitch : p->zeros;
      }
    }
    if (++lane == mr) {
      lane = 0;
      table += p->product.size.taps * mr;
    }
    int axis = WIDTH;
    for (; axis >= DEPTH && ++at[axis] == w->output[axis]; axis--) at[axis] = 0;
    rest += axis < DEPTH;
  }
}

// Copies input columns [from, to) of padded row `y` into a row of the band.
static void stage_row(const conv_params *p, const tensor *x, int64_t sample, int64_t y,
                      int64_t from, int64_t to, float *row) {
  const window *w = &p->window;
  const int64_t channels = x->shape[1], left = w->pad_begin[WIDTH], stride = x->strides[3];
  y -= w->pad_begin[HEIGHT];
  bool is_inside = y >= 0 && y < w->input[HEIGHT];
  int64_t first = is_inside ? clamp_i64(left, from, to) : to,
          end = clamp_i64(left + w->input[WIDTH], first, to);
  memset(row + from * channels, 0, (size_t)((first - from) * channels) * sizeof(float));
  memset(row + end * channels, 0, (size_t)((to - end) * channels) * sizeof(float));
  for (int64_t c = 0; c < channels && first < end; c++) {
    const float *line =
        (const float *)x->data + sample * x->strides[0] + c * x->strides[1] + y * x->strides[2];
    for (int64_t i = first; i < end; i++) row[i * channels + c] = line[(i - left) * stride];
  }
}

static void stage_band(const conv_params *p, const tensor *x, const product_task *t, int mr,
                       const float **table, float *band) {
  const window *w = &p->window;
  const int64_t width = w->output[WIDTH], channels = x->shape[1], pitch = p->band_width * channels;
  const int64_t top = t->first_row / width, bottom = (t->first_row + t->rows - 1) / width;
  int64_t column = t->first_row % width, from = 0, to = p->band_width;
  if (top == bottom) {
    from = column * w->stride[WIDTH];
    to = (column + t->rows - 1) * w->stride[WIDTH] + w->kernel[WIDTH];
  }
  for (int64_t y = 0; y < (bottom - top) * w->stride[HEIGHT] + w->kernel[HEIGHT]; y++)
    stage_row(p, x, t->repeat, top * w->stride[HEIGHT] + y, from, to, band + y * pitch);
  for (int64_t row = 0, lane = 0; row < t->rows; row++) {
    for (int64_t tap = 0; tap < w->kernel[HEIGHT]; tap++)
      table[tap * mr + lane] = band + tap * pitch + column * w->stride[WIDTH] * channels;
    if (++lane == mr) {
      lane = 0;
      table += w->kernel[HEIGHT] * mr;
    }
    if (++column == width && row + 1 < t->rows) {
      column = 0;
      band += w->stride[HEIGHT] * pitch;
    }
  }
}

static void conv_task(const step *s, int64_t index, void *scratch) {
  const conv_params *p = s->params;
  const microkernels *mk = microkernels_of(&s->layer);
  const product_size *size = &p->product.size;
  product_task t = product_task_at(&p->product, mk, index);
  int64_t group = p->is_stem ? 0 : t.repeat, first_pixel = p->is_stem ? t.repeat * size->m : 0;
  product_operands o = {scratch, 0, (const float *)s->layer.packed + group * p->group_floats,
                        .out_pitch = lane_pitch(s->out, 1)};
  o.out = (float *)s->out->data + first_pixel * o.out_pitch + group * size->n;
  o.epilogue = epilogue_at(current_epilogue(s, p->epilogue), first_pixel, group * size->n);
  o.epilogue.bias = p->epilogue.bias + group * padded_columns(mk, size->n);

  const float *image = (const float *)s->in->data + group * size->k;
  int64_t pitch = lane_pitch(s->in, 1);
  if (p->is_stem) {
    stage_band(p, s->in, &t, mk->mr, scratch,
               (float *)((char *)scratch + product_table_bytes(&p->product)));
  } else if (p->is_pointwise) {
    product_list_rows(scratch, image + t.first_row * pitch, pitch, t.rows);
    o.row_distance = pitch;
  } else {
    list_pixels(p, &t, mk->mr, image, pitch, scratch);
    o.row_distance = pitch * p->window.stride[WIDTH];
    o.padding = p->zeros;
  }
  product_run(&p->product, mk, &t, &o);
}

static ingot_status conv_run(const step *s, const run_env *env) {
  if (is_winograd(&s->layer.tactic))
    winograd_run(s, env);
  else
    run_tasks(s, env, conv_task, product_task_count(&((const conv_params *)s->params)->product));
  return INGOT_OK;
}

const kernel conv_kernel = {"conv",
                            is_constant_conv,
                            conv_tactics,
                            .packed_inputs = INPUT_BIT(1) | INPUT_BIT(FUSED_BIAS),
                            .packed_bytes = conv_packed_bytes,
                            .pack = conv_pack,
                            .layouts = conv_layouts,
                            .bind = conv_bind,
                            .run = conv_run};
