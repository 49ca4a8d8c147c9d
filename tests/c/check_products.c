#include <math.h>

#include "checker.h"

enum { MAX_TAPS = 4 };

static double packed_element(const microkernels *mk, const gemm_args *g, int64_t depth,
                             int64_t column) {
  int64_t panel = column / mk->nr * mk->nr,
          width = min_i64(mk->nr, round_up(g->n - panel, mk->lanes));
  return g->b[panel * g->b_depth + (g->b_start + depth) * width + column - panel];
}

void check_gemm(const microkernels *mk) {
  const float *rows[MAX_TAPS * MAX_TILE_ROWS] = {0};
  gemm_args g = {.m = random_bool() ? mk->mr : (int)random_int(1, mk->mr),
                 .taps = (int)random_int(1, MAX_TAPS),
                 .rows = rows};
  g.n = random_bool() ? mk->lanes * random_int(1, 9) : random_int(1, 2 * (int64_t)mk->nr + 3);
  g.k = random_int(0, 37);
  g.a_start = random_int(0, 3);
  g.b_start = random_int(0, 3);
  g.b_depth = g.b_start + g.taps * g.k + random_int(0, 2);
  g.b = random_floats(g.b_depth * round_up(g.n, mk->lanes));
  for (int tap = 0; tap < g.taps; tap++)
    for (int i = 0; i < g.m; i++) rows[tap * mk->mr + i] = random_floats(g.a_start + g.k);
  g.c_pitch = g.n + random_int(0, 3);
  int64_t span = span_of(g.m, g.c_pitch, g.n);
  g.c = marked_floats(span);
  g.accumulate = random_bool();
  g.finish = random_bool();
  g.epilogue = random_epilogue(mk, g.m, g.n);
  g.a_ahead = random_int(0, 1) << 20;  // Hints may point anywhere.
  g.next_b_bytes = random_int(0, 1) << 12;
  const float *earlier = random_floats(span);
  for (int i = 0; g.accumulate && i < g.m; i++)
    for (int64_t j = 0; j < g.n; j++) g.c[i * g.c_pitch + j] = earlier[i * g.c_pitch + j];

  mk->gemm(&g);
  epilogue e = g.finish ? g.epilogue : (epilogue){g.epilogue.bias};
  if (g.accumulate) e.bias = NULL;
  for (int i = 0; i < g.m; i++) {
    for (int64_t j = 0; j < g.n; j++) {
      double sum = g.accumulate ? earlier[i * g.c_pitch + j] : 0, scale = 3;
      for (int64_t depth = 0; depth < g.taps * g.k; depth++) {
        double product = rows[depth / g.k * mk->mr + i][g.a_start + depth % g.k] *
                         packed_element(mk, &g, depth, j);
        sum += product;
        scale += fabs(product);
      }
      check_close(g.c[i * g.c_pitch + j], finished(&e, sum, i, j), scale);
    }
  }
  check_written(g.c, span, g.m * g.n);
}

// The three transforms together, with one filter for each channel, must be a 3x3 convolution.
void check_winograd(const microkernels *mk) {
  const int tile = random_bool() ? 2 : 4, size = tile + 2, positions = size * size;
  const int64_t channels = random_int(1, 3 * (int64_t)mk->lanes),
                padded = round_up(channels, mk->lanes);
  const int64_t stride = padded + random_int(0, 2), span = span_of(positions, stride, padded);
  const float *pixels[36], *filters = random_floats(span_of(9, stride, padded));
  for (int i = 0; i < positions; i++) pixels[i] = random_floats(channels);
  float *products = marked_floats(span), *filter_row = marked_floats(size * padded);
  mk->winograd_input(&(winograd_input_args){tile, channels, pixels, products, stride});
  check_written(products, span, positions * padded);
  for (int64_t row = 0; row < size; row++) {
    mk->winograd_filter(
        &(winograd_filter_args){tile, (int)row, filters, filter_row, padded, stride});
    for (int64_t i = 0; i < size * padded; i++)
      products[(row * size + i / padded) * stride + i % padded] *= filter_row[i];
  }

  winograd_output_args a = {tile, tile, tile, channels, products, stride};
  if (random_bool()) a.rows = (int)random_int(1, tile);
  if (random_bool()) a.columns = (int)random_int(1, tile);
  a.image_width = a.columns + random_int(0, 2);
  a.out_pitch = channels + random_int(0, 2);
  const int64_t pixel_span = span_of(a.rows, a.image_width, a.columns),
                out_span = span_of(pixel_span, a.out_pitch, channels);
  a.out = marked_floats(out_span);
  a.epilogue = random_epilogue(mk, pixel_span, channels);
  mk->winograd_output(&a);
  for (int place = 0; place < a.rows * a.columns; place++) {
    int y = place / a.columns, x = place % a.columns;
    for (int64_t c = 0, pixel = y * a.image_width + x; c < channels; c++) {
      double sum = 0;
      for (int tap = 0; tap < 9; tap++)
        sum += (double)pixels[(y + tap / 3) * size + x + tap % 3][c] * filters[tap * stride + c];
      check_close(a.out[pixel * a.out_pitch + c], finished(&a.epilogue, sum, pixel, c),
                  tile == 2 ? 4 : 16);
    }
  }
  check_written(a.out, out_span, channels * a.rows * a.columns);
}
