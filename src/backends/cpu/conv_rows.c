#include "backends/cpu/conv_rows.h"

#include <string.h>

#include "backends/cpu/conv.h"
#include "backends/cpu/kernels/quads.h"

enum { DEPTH, HEIGHT, WIDTH };

bool is_stem(const node *n, const window *w) {
  const tensor *weights = conv_weights(n);
  bool is_modest = w->pad_begin[WIDTH] < w->kernel[WIDTH] && w->pad_end[WIDTH] < w->kernel[WIDTH] &&
                   w->stride[HEIGHT] <= w->kernel[HEIGHT];
  return weights->rank == 4 && weights->shape[1] <= 4 && attr_int(n, "group", 1) == 1 &&
         is_modest && w->kernel[WIDTH] > 1 && w->dilation[WIDTH] == 1 && w->dilation[HEIGHT] == 1;
}

product_size conv_product_size(const node *n, const window *w, const tensor *out) {
  product_size size = conv_filter_size(n);
  size.m = tensor_span(out, 2, out->rank);
  if (is_stem(n, w))
    return (product_size){out->shape[0], size.m, size.n, size.k * w->kernel[WIDTH],
                          w->kernel[HEIGHT]};
  size.m = mul_saturating(size.m, out->shape[0]);
  return size;
}

static int64_t element_size(const tensor *x) { return (int64_t)ingot_dtype_size(x->dtype); }

static ingot_status bind_taps(const step *s, int64_t taps, arena *memory, conv_rows *r) {
  const window *w = &r->window;
  int64_t *offsets = ARENA_NEW(memory, int64_t, taps);
  NEED_MEMORY((r->tap_offsets = offsets) && (r->padding = ARENA_NEW(memory, char, r->tap_bytes)));
  for (int axis = 0; axis < 3; axis++)  // Then no window lies wholly inside.
    if ((w->kernel[axis] - 1) * w->dilation[axis] >= w->input[axis]) return INGOT_OK;
  for (int64_t i = 0; i < w->kernel[DEPTH]; i++)
    for (int64_t j = 0; j < w->kernel[HEIGHT]; j++)
      for (int64_t k = 0; k < w->kernel[WIDTH]; k++)
        *offsets++ = ((i * w->dilation[DEPTH] * w->input[HEIGHT] + j * w->dilation[HEIGHT]) *
                          w->input[WIDTH] +
                      k * w->dilation[WIDTH]) *
                     lane_pitch(s->in, 1) * element_size(s->in);
  return INGOT_OK;
}

ingot_status conv_rows_bind(step *s, const product_plan *plan, arena *memory, conv_rows *r) {
  const node *n = s->layer.node;
  const window *w = &r->window;
  r->window = conv_window(n, s->in, s->out);
  r->is_stem = is_stem(n, w);
  r->tap_bytes = s->in->shape[1] / (r->is_stem ? 1 : plan->size.repeats) * element_size(s->in);
  r->is_pointwise = plan->size.taps == 1;
  for (int axis = 0; axis < 3; axis++)
    r->is_pointwise &=
        w->stride[axis] == 1 && !w->pad_begin[axis] && w->input[axis] == w->output[axis];
  s->scratch_bytes = product_table_bytes(plan) + (size_t)r->tap_bytes;
  if (!r->is_stem) return bind_taps(s, plan->size.taps, memory, r);
  r->band_width = (w->output[WIDTH] - 1) * w->stride[WIDTH] + w->kernel[WIDTH];
  int64_t band_rows =
      (plan->max_rows / w->output[WIDTH] + 1) * w->stride[HEIGHT] + w->kernel[HEIGHT];
  s->scratch_bytes += (size_t)(band_rows * r->band_width * r->tap_bytes) + sizeof(uint32_t);
  return INGOT_OK;
}

// The pixels of one sample, from the group's first channel on.
typedef struct {
  const char *first, *padding;
  int64_t pitch;
} picture;

static void list_edge_taps(const window *w, const picture *from, const int64_t *corner, int mr,
                           const void **entry) {
  for (int64_t i = 0, z = corner[DEPTH]; i < w->kernel[DEPTH]; i++, z += w->dilation[DEPTH]) {
    for (int64_t j = 0, y = corner[HEIGHT]; j < w->kernel[HEIGHT]; j++, y += w->dilation[HEIGHT]) {
      bool has_line = z >= 0 && z < w->input[DEPTH] && y >= 0 && y < w->input[HEIGHT];
      int64_t line = has_line ? (z * w->input[HEIGHT] + y) * w->input[WIDTH] : 0;
      for (int64_t k = 0, x = corner[WIDTH]; k < w->kernel[WIDTH];
           k++, x += w->dilation[WIDTH], entry += mr)
        *entry = has_line && x >= 0 && x < w->input[WIDTH] ? from->first + (line + x) * from->pitch
                                                           : from->padding;
    }
  }
}

static bool is_inside(const window *w, int axis, int64_t start) {
  return start >= 0 && start + (w->kernel[axis] - 1) * w->dilation[axis] < w->input[axis];
}

static void list_pixels(const conv_rows *r, const product_task *t, int64_t taps, int mr,
                        picture all, const void **table) {
  const window *w = &r->window;
  const int64_t width = w->output[WIDTH], end = t->first_row + t->rows;
  const int64_t sample_bytes = w->input[DEPTH] * w->input[HEIGHT] * w->input[WIDTH] * all.pitch;
  const int64_t *restrict offsets = r->tap_offsets;
  for (int64_t row = t->first_row, lane = 0; row < end;) {
    int64_t line = row / width, plane = line / w->output[HEIGHT];
    int64_t corner[3] = {plane % w->output[DEPTH], line % w->output[HEIGHT], row % width};
    for (int axis = 0; axis < 3; axis++)
      corner[axis] = corner[axis] * w->stride[axis] - w->pad_begin[axis];
    picture from = all;
    from.first += plane / w->output[DEPTH] * sample_bytes;
    bool has_lines = is_inside(w, DEPTH, corner[DEPTH]) && is_inside(w, HEIGHT, corner[HEIGHT]);
    int64_t top =
        has_lines ? (corner[DEPTH] * w->input[HEIGHT] + corner[HEIGHT]) * w->input[WIDTH] : 0;
    for (int64_t stop = min_i64(end, (line + 1) * width); row < stop; row++) {
      if (has_lines && is_inside(w, WIDTH, corner[WIDTH])) {
        const char *pixel = from.first + (top + corner[WIDTH]) * from.pitch;
        for (int64_t tap = 0; tap < taps; tap++) table[tap * mr + lane] = pixel + offsets[tap];
      } else {
        list_edge_taps(w, &from, corner, mr, table + lane);
      }
      corner[WIDTH] += w->stride[WIDTH];
      if (++lane < mr) continue;
      lane = 0;
      table += taps * mr;
    }
  }
}

static inline void interleave(const char *restrict from, int64_t from_step, int64_t count,
                              char *restrict to, int64_t to_step, size_t size) {
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; i++) memcpy(to + i * to_step, from + i * from_step, size);
}

// The commonest picture: three dense planes of floats. Returns how many pixels it has done.
static int64_t interleave_three(const float *from, int64_t plane, int64_t count, float *to) {
  int64_t i = 0;
  // Each pixel is stored with a fourth float, which the next one overwrites.
  for (; i + 4 < count; i += 4) {
    quad r[4] = {0};
#pragma GCC unroll 3
    for (int c = 0; c < 3; c++) memcpy(&r[c], from + c * plane + i, sizeof(quad));
    transpose_quads(r);
#pragma GCC unroll 4
    for (int j = 0; j < 4; j++) memcpy(to + 3 * (i + j), &r[j], sizeof(quad));
  }
  return i;
}

// Copies input columns [from, to) of padded row `y` into a row of the band.
static void stage_row(const conv_rows *r, const tensor *x, int64_t sample, int64_t y, int64_t from,
                      int64_t to, int padding_byte, char *row) {
  const window *w = &r->window;
  const int64_t pixel = r->tap_bytes, left = w->pad_begin[WIDTH], size = element_size(x);
  y -= w->pad_begin[HEIGHT];
  bool has_line = y >= 0 && y < w->input[HEIGHT];
  int64_t first = has_line ? clamp_i64(left, from, to) : to,
          end = clamp_i64(left + w->input[WIDTH], first, to);
  memset(row + from * pixel, padding_byte, (size_t)((first - from) * pixel));
  memset(row + end * pixel, padding_byte, (size_t)((to - end) * pixel));
  if (first == end) return;
  const char *start = (const char *)x->data + size * (sample * x->strides[0] + y * x->strides[2]);
  if (x->strides[1] == 1 && x->strides[3] == x->shape[1]) {
    memcpy(row + first * pixel, start + (first - left) * pixel, (size_t)((end - first) * pixel));
    return;
  }
  if (size == sizeof(float) && x->shape[1] == 3 && x->strides[3] == 1)
    first += interleave_three((const float *)start + first - left, x->strides[1], end - first,
                              (float *)(row + first * pixel));
  for (int64_t c = 0; c < x->shape[1]; c++) {
    const char *line = start + size * (c * x->strides[1] + (first - left) * x->strides[3]);
    char *target = row + first * pixel + c * size;
    if (size == 1)
      interleave(line, x->strides[3], end - first, target, pixel, 1);
    else
      interleave(line, x->strides[3] * size, end - first, target, pixel, sizeof(float));
  }
}

static void stage_band(const conv_rows *r, const tensor *x, const product_task *t, int mr,
                       int padding_byte, const void **table, char *band) {
  const window *w = &r->window;
  const int64_t width = w->output[WIDTH], pitch = r->band_width * r->tap_bytes;
  const int64_t top = t->first_row / width, bottom = (t->first_row + t->rows - 1) / width;
  const int64_t taps = w->kernel[HEIGHT], step_bytes = w->stride[WIDTH] * r->tap_bytes;
  int64_t column = t->first_row % width, from = 0, to = r->band_width;
  if (top == bottom) {
    from = column * w->stride[WIDTH];
    to = (column + t->rows - 1) * w->stride[WIDTH] + w->kernel[WIDTH];
  }
  for (int64_t y = 0; y < (bottom - top) * w->stride[HEIGHT] + taps; y++)
    stage_row(r, x, t->repeat, top * w->stride[HEIGHT] + y, from, to, padding_byte,
              band + y * pitch);
  for (int64_t row = 0, lane = 0; row < t->rows; row++) {
    for (int64_t tap = 0; tap < taps; tap++)
      table[tap * mr + lane] = band + tap * pitch + column * step_bytes;
    if (++lane == mr) {
      lane = 0;
      table += taps * mr;
    }
    if (++column == width && row + 1 < t->rows) {
      column = 0;
      band += w->stride[HEIGHT] * pitch;
    }
  }
}

int64_t conv_rows_list(const conv_rows *r, const step *s, const product_plan *plan,
                       const product_task *t, int padding_byte, void *scratch) {
  const int mr = microkernels_of(&s->layer)->mr;
  char *room = (char *)scratch + product_table_bytes(plan);
  if (t->has_rows) return 0;
  if (r->is_stem) {
    stage_band(r, s->in, t, mr, padding_byte, scratch, room);
    return 0;
  }
  picture all = {(const char *)s->in->data + t->repeat * r->tap_bytes, r->padding,
                 lane_pitch(s->in, 1) * element_size(s->in)};
  if (r->is_pointwise) {
    product_list_rows(scratch, all.first + t->first_row * all.pitch, all.pitch, t->rows);
    return all.pitch;
  }
  if (padding_byte) all.padding = memset(room, padding_byte, (size_t)r->tap_bytes);
  list_pixels(r, t, plan->size.taps, mr, all, scratch);
  return all.pitch * r->window.stride[WIDTH];
}
