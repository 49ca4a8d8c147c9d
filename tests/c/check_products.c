#include <math.h>
#include <string.h>

#include "checker.h"

enum { MAX_TAPS = 4 };

static double packed_element(const microkernels *mk, const gemm_args *g, int64_t depth,
                             int64_t column) {
  int64_t panel = column / mk->nr * mk->nr,
          width = min_i64(mk->nr, round_up(g->n - panel, mk->lanes));
  return g->b[panel * g->b_depth + (g->b_start + depth) * width + column - panel];
}

// `rows` has room for MAX_TAPS tiles. C has no pointer yet.
static gemm_args random_product(const microkernels *mk, int64_t k, const float **rows) {
  gemm_args g = {.m = random_bool() ? mk->mr : (int)random_int(1, mk->mr),
                 .taps = (int)random_int(1, MAX_TAPS),
                 .k = k,
                 .rows = rows};
  g.n = random_bool() ? mk->lanes * random_int(1, 9) : random_int(1, 2 * (int64_t)mk->nr + 3);
  g.a_start = random_int(0, 3);
  g.b_start = random_int(0, 3);
  g.b_depth = g.b_start + g.taps * g.k + random_int(0, 2);
  g.b = random_floats(g.b_depth * round_up(g.n, mk->lanes));
  for (int tap = 0; tap < g.taps; tap++)
    for (int i = 0; i < g.m; i++) rows[tap * mk->mr + i] = random_floats(g.a_start + g.k);
  g.c_pitch = g.n + random_int(0, 3);
  g.accumulate = random_bool();
  g.finish = random_bool();
  g.epilogue = random_epilogue(mk, g.m, g.n);
  g.a_ahead = random_int(0, 1) << 20;  // Hints may point anywhere.
  g.next_b_bytes = random_int(0, 1) << 12;
  return g;
}

// `multiply` must give what `g` says, with up to `slack` times the rounding error of plain sums.
static void check_product(const microkernels *mk, gemm_args g, double slack,
                          void (*multiply)(const microkernels *mk, const gemm_args *g)) {
  const int64_t span = span_of(g.m, g.c_pitch, g.n);
  const float *earlier = random_floats(span);
  g.c = marked_floats(span);
  for (int i = 0; g.accumulate && i < g.m; i++)
    for (int64_t j = 0; j < g.n; j++) g.c[i * g.c_pitch + j] = earlier[i * g.c_pitch + j];

  multiply(mk, &g);
  epilogue e = g.finish ? g.epilogue : (epilogue){g.epilogue.bias};
  if (g.accumulate) e.bias = NULL;
  for (int i = 0; i < g.m; i++) {
    for (int64_t j = 0; j < g.n; j++) {
      double sum = g.accumulate ? earlier[i * g.c_pitch + j] : 0, scale = 3;
      for (int64_t depth = 0; depth < g.taps * g.k; depth++) {
        double product = g.rows[depth / g.k * mk->mr + i][g.a_start + depth % g.k] *
                         packed_element(mk, &g, depth, j);
        sum += product;
        scale += fabs(product);
      }
      check_close(g.c[i * g.c_pitch + j], finished(&e, sum, i, j), scale * slack);
    }
  }
  check_written(g.c, span, g.m * g.n);
}

static void multiply_plainly(const microkernels *mk, const gemm_args *g) { mk->gemm(g); }

void check_gemm(const microkernels *mk) {
  const float *rows[MAX_TAPS * MAX_TILE_ROWS] = {0};
  check_product(mk, random_product(mk, random_int(0, 37), rows), 1, multiply_plainly);
}

enum { MAX_PAIRED_K = 36, MAX_PANELS = 3 };

static void multiply_in_pairs(const microkernels *mk, const gemm_args *plain) {
  gemm_args g = *plain;
  const int64_t depth = g.taps * g.k, columns = round_up(g.n, mk->lanes);
  float *b =
      memcpy(random_floats(g.b_depth * columns), g.b, (size_t)(g.b_depth * columns) * sizeof *b);
  float *factors = random_floats(depth);
  for (int64_t k = 0; k < depth; k++) factors[k] = copysignf(random_bool() ? 2 : 1, factors[k]);
  paired_panel panels[MAX_PANELS];
  for (int64_t column = 0; column < columns; column += mk->nr) {
    const int64_t width = min_i64(mk->nr, columns - column);
    mk->paired->pair_panel(b + column * g.b_depth + g.b_start * width, depth, width, factors,
                           &panels[column / mk->nr]);
    panels[column / mk->nr].can_pair &= random_int(0, 4) > 0;
  }
  for (int64_t k = 0; k < depth; k++) factors[k] = 1 / factors[k];
  paired_rows *a = (paired_rows *)random_floats((int64_t)(sizeof *a / sizeof(float)) +
                                                MAX_TILE_ROWS * odd_lines(depth));
  mk->paired->pair_rows(&g, factors, a);
  assert_true(a->can_pair);
  g.b = b;
  mk->paired->gemm(&g, a, panels);
}

void check_paired_gemm(const microkernels *mk) {
  const float *rows[MAX_TAPS * MAX_TILE_ROWS] = {0};
  const gemm_args g = random_product(mk, 4 * random_int(1, MAX_PAIRED_K / 4), rows);
  // Rows and weights of unlike sizes, and a row of zeros.
  const int exponent = (int)random_int(-30, 30), zero_row = (int)random_int(0, 2 * (int64_t)g.m);
  for (int64_t i = 0; i < g.b_depth * round_up(g.n, mk->lanes); i++)
    ((float *)g.b)[i] = ldexpf(g.b[i], -exponent);
  for (int i = 0; i < g.taps * mk->mr; i++)
    for (int64_t k = 0; rows[i] && k < g.a_start + g.k; k++)
      ((float *)rows[i])[k] = i % mk->mr == zero_row ? 0 : ldexpf(rows[i][k], exponent);
  check_product(mk, g, 2, multiply_in_pairs);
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
