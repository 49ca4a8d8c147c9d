// F(2x2) interpolates at 0, 1, -1 and infinity. F(4x4) uses 0, +-5/8, +-3/2 and infinity: these are
// exact in binary and give a third of the rounding error of the usual +-1, +-2.
#include "backends/cpu/kernels/epilogue.h"

#define A 0.625F
#define B 1.5F
#define AA (A * A)
#define BB (B * B)
#define MAX_PATCH 6

INLINE vec scaled_sum(float scale, vec x, vec y) { return vec_fma(vec_set(scale), x, y); }

// The one-dimensional transforms, applied along each axis in turn.
INLINE void transform_input(int tile, const vec *d, vec *r) {
  if (tile == 2) {
    r[0] = d[0] - d[2];
    r[1] = d[1] + d[2];
    r[2] = d[2] - d[1];
    r[3] = d[3] - d[1];
    return;
  }
  vec even_a = scaled_sum(-BB, d[2], d[4]), odd_a = scaled_sum(-BB, d[1], d[3]);
  vec even_b = scaled_sum(-AA, d[2], d[4]), odd_b = scaled_sum(-AA, d[1], d[3]);
  r[0] = scaled_sum(AA * BB, d[0], scaled_sum(-(AA + BB), d[2], d[4]));
  r[1] = scaled_sum(A, odd_a, even_a);
  r[2] = scaled_sum(-A, odd_a, even_a);
  r[3] = scaled_sum(B, odd_b, even_b);
  r[4] = scaled_sum(-B, odd_b, even_b);
  r[5] = scaled_sum(AA * BB, d[1], scaled_sum(-(AA + BB), d[3], d[5]));
}

INLINE void transform_output(int tile, const vec *m, vec *y) {
  vec sum_a = m[1] + m[2], difference_a = m[1] - m[2];
  if (tile == 2) {
    y[0] = m[0] + sum_a;
    y[1] = difference_a + m[3];
    return;
  }
  vec sum_b = m[3] + m[4], difference_b = m[3] - m[4];
  y[0] = m[0] + sum_a + sum_b;
  y[1] = scaled_sum(A, difference_a, difference_b * B);
  y[2] = scaled_sum(AA, sum_a, sum_b * BB);
  y[3] = scaled_sum(AA * A, difference_a, scaled_sum(BB * B, difference_b, m[5]));
}

// A filter becomes its polynomial's value at each point, over that point's Lagrange denominator.
static const float points[2][MAX_PATCH] = {{0, 1, -1}, {0, A, -A, B, -B}};
#define AT_A (1 / (2 * AA * (AA - BB)))
#define AT_B (1 / (2 * BB * (BB - AA)))
static const float weights[2][MAX_PATCH] = {{1, 0.5F, 0.5F},
                                            {1 / (AA * BB), AT_A, AT_A, AT_B, AT_B}};

INLINE void transform_filter(int tile, const vec *g, vec *u) {
  const float *point = points[tile == 4], *weight = weights[tile == 4];
  u[0] = tile == 2 ? g[0] : g[0] * weight[0];
  UNROLL
  for (int i = 1; i < tile; i += 2) {
    vec even = (tile == 2 ? g[0] + g[2] : scaled_sum(point[i] * point[i], g[2], g[0])) * weight[i];
    u[i] = scaled_sum(point[i] * weight[i], g[1], even);
    u[i + 1] = scaled_sum(-point[i] * weight[i], g[1], even);
  }
  u[tile + 1] = g[2];
}

INLINE void filter_row(int tile, winograd_filter_args a) {
  float point = points[tile == 4][a.row], weight = weights[tile == 4][a.row];
  bool is_last = a.row == tile + 1, is_single = is_last || a.row == 0;
  for (int64_t i = 0; i < a.count; i += LANES) {
    vec g[3], u[MAX_PATCH];
    UNROLL
    for (int x = 0; x < 3; x++) {
      const float *column = a.filters + x * a.tap_stride + i;
      g[x] = is_last ? vec_load(column + 6 * a.tap_stride) : vec_load(column) * weight;
      if (is_single) continue;
      g[x] = scaled_sum(weight * point, vec_load(column + 3 * a.tap_stride), g[x]);
      g[x] = scaled_sum(weight * point * point, vec_load(column + 6 * a.tap_stride), g[x]);
    }
    transform_filter(tile, g, u);
    UNROLL
    for (int x = 0; x < tile + 2; x++) vec_store(a.transformed + x * a.count + i, u[x]);
  }
}

void isa_winograd_filter(const winograd_filter_args *a) {
  assert(a->count % LANES == 0 && a->row < a->tile + 2);
  if (a->tile == 2)
    filter_row(2, *a);
  else
    filter_row(4, *a);
}

INLINE void input_patch(int tile, const winograd_input_args *a, int64_t channel, int64_t width) {
  const int size = tile + 2;
  vec columns[MAX_PATCH][MAX_PATCH], line[MAX_PATCH], result[MAX_PATCH];
  const int64_t stride = a->position_stride;
  float *to = a->transformed + channel;
  int64_t at = 0;
  UNROLL
  for (int x = 0; x < size; x++) {
    UNROLL
    for (int y = 0; y < size; y++)
      line[y] = vec_load_upto(a->pixels[y * size + x] + channel, width);
    transform_input(tile, line, columns[x]);
  }
  UNROLL
  for (int y = 0; y < size; y++) {
    UNROLL
    for (int x = 0; x < size; x++) line[x] = columns[x][y];
    transform_input(tile, line, result);
    UNROLL
    for (int x = 0; x < size; x++, at += stride) {
      OPAQUE(at);
      vec_store(to + at, result[x]);
    }
  }
}

INLINE void input_channels(int tile, const winograd_input_args *a) {
  int64_t channel = 0;
  for (; channel + LANES <= a->channels; channel += LANES) input_patch(tile, a, channel, LANES);
  if (channel < a->channels) input_patch(tile, a, channel, a->channels - channel);
}

void isa_winograd_input(const winograd_input_args *a) {
  if (a->tile == 2)
    input_channels(2, a);
  else
    input_channels(4, a);
}

INLINE void output_patch(int tile, const winograd_output_args *a, int64_t channel, vec *sums) {
  const int size = tile + 2;
  vec rows[MAX_PATCH][4], line[MAX_PATCH], result[4];
  const float *from = a->products + channel;
  int64_t at = 0;
  UNROLL
  for (int y = 0; y < size; y++) {
    UNROLL
    for (int x = 0; x < size; x++, at += a->position_stride) {
      OPAQUE(at);
      line[x] = vec_load(from + at);
    }
    transform_output(tile, line, rows[y]);
  }
  vec bias = a->epilogue.bias ? vec_load(a->epilogue.bias + channel) : vec_zero();
  UNROLL
  for (int x = 0; x < tile; x++) {
    UNROLL
    for (int y = 0; y < size; y++) line[y] = rows[y][x];
    transform_output(tile, line, result);
    UNROLL
    for (int y = 0; y < tile; y++) sums[y * tile + x] = result[y] + bias;
  }
}

INLINE void output_channels(int tile, const winograd_output_args *a) {
  const int count = a->rows * a->columns;
  for (int64_t channel = 0; channel < a->channels; channel += LANES) {
    vec sums[16], inside[16];
    output_patch(tile, a, channel, sums);
    int64_t width = a->channels - channel;
    if (count == tile * tile && width >= LANES) {
      finish_tile(&a->epilogue,
                  &(tile_target){tile * tile, 1, channel, LANES, a->out, a->out_pitch, tile,
                                 a->image_width},
                  sums);
      continue;
    }
    int kept = 0;
    UNROLL
    for (int i = 0; i < tile * tile; i++) {
      if (i / tile < a->rows && i % tile < a->columns) inside[kept++] = sums[i];
    }
    isa_finish_ragged_tile(
        &a->epilogue,
        &(tile_target){count, 1, channel, width, a->out, a->out_pitch, a->columns, a->image_width},
        inside);
  }
}

void isa_winograd_output(const winograd_output_args *a) {
  assert(a->rows >= 1 && a->rows <= a->tile && a->columns >= 1 && a->columns <= a->tile);
  if (a->tile == 2)
    output_channels(2, a);
  else
    output_channels(4, a);
}
