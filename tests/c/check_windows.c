#include <math.h>

#include "checker.h"

static double depthwise_sum(const microkernels *mk, const depthwise_args *a, int64_t out_x,
                            int64_t c) {
  const float *filter =
      a->filters + c / mk->lanes * a->kernel_height * a->kernel_width * mk->lanes + c % mk->lanes;
  double sum = 0;
  for (int64_t y = 0; y < a->tap_rows; y++) {
    for (int64_t tap = 0; tap < a->kernel_width; tap++) {
      int64_t x = out_x * a->stride + tap * a->dilation - a->pad_left;
      if (x >= 0 && x < a->in_width)
        sum += (double)a->in[y * a->in_row_step + x * a->in_pitch + c] *
               filter[((a->first_tap_row + y) * a->kernel_width + tap) * mk->lanes];
    }
  }
  return sum;
}

void check_depthwise(const microkernels *mk) {
  depthwise_args a = {.channels = random_int(1, 3 * (int64_t)mk->lanes)};
  a.kernel_height = random_int(1, 5);
  a.kernel_width = random_int(0, 3) ? 2 * random_int(1, 3) + 1 : random_int(1, 9);
  a.stride = random_int(0, 5) ? random_int(1, 2) : 3;
  a.dilation = random_int(0, 5) ? 1 : 2;
  a.pad_left = random_int(0, a.kernel_width);
  a.out_width = random_int(1, 24);
  a.in_width = max_i64(1, a.out_width * a.stride + random_int(-4, 6));
  a.first_tap_row = random_int(0, a.kernel_height - 1);
  a.tap_rows = random_int(0, a.kernel_height - a.first_tap_row);
  a.in_pitch = a.channels + random_int(0, 2);
  a.out_pitch = a.channels + random_int(0, 2);
  a.in_row_step = a.in_width * a.in_pitch;
  a.in = random_floats(span_of(a.tap_rows * a.in_width, a.in_pitch, a.channels));
  a.filters = random_floats(round_up(a.channels, mk->lanes) * a.kernel_height * a.kernel_width);
  int64_t span = span_of(a.out_width, a.out_pitch, a.channels);
  a.out = marked_floats(span);
  a.epilogue = random_epilogue(mk, a.out_width, a.channels);
  mk->depthwise(&a);
  for (int64_t x = 0; x < a.out_width; x++)
    for (int64_t c = 0; c < a.channels; c++)
      check_close(a.out[x * a.out_pitch + c],
                  finished(&a.epilogue, depthwise_sum(mk, &a, x, c), x, c),
                  3 + (double)(a.tap_rows * a.kernel_width) / 2);
  check_written(a.out, span, a.out_width * a.channels);
}

void check_pool(const microkernels *mk) {
  pool_args a = {.is_max = random_bool()};
  a.scale = random_float();
  a.channels = random_int(1, 9 * (int64_t)mk->lanes);
  a.rows = random_int(1, 4);
  a.columns = random_int(1, 5);
  a.column_step = a.channels + random_int(0, 3);
  a.row_step = a.column_step * (a.columns + random_int(0, 2));
  a.in = random_floats(span_of(a.rows, a.row_step, span_of(a.columns, a.column_step, a.channels)));
  a.out = marked_floats(a.channels);
  mk->pool(&a);
  for (int64_t c = 0; c < a.channels; c++) {
    double peak = -INFINITY, sum = 0;
    for (int64_t i = 0; i < a.rows * a.columns; i++) {
      double x = a.in[i / a.columns * a.row_step + i % a.columns * a.column_step + c];
      peak = fmax(peak, x);
      sum += x;
    }
    check_close(a.out[c], a.is_max ? peak : sum * a.scale,
                a.is_max ? 0 : (double)(a.rows * a.columns));
  }
}
