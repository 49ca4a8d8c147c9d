#include <math.h>

#include "checker.h"

static double depthwise_sum(const microkernels *mk, const depthwise_args *a, int64_t pixel,
                            int64_t c) {
  const int64_t taps = a->kernel_height * a->kernel_width;
  const float *filter = a->filters + c / mk->lanes * a->group * taps * mk->lanes + c % mk->lanes;
  double sum = 0;
  for (int64_t i = 0; i < a->group * taps; i++) {
    int64_t y = a->top + pixel / a->out_width * a->row_stride +
                i % taps / a->kernel_width * a->row_dilation;
    int64_t x = a->left + pixel % a->out_width * a->stride + i % a->kernel_width * a->dilation;
    if (y >= 0 && y < a->in_height && x >= 0 && x < a->in_width)
      sum +=
          (double)a->in[(y * a->in_width + x) * a->in_pitch + c / a->group * a->group + i / taps] *
          filter[i * mk->lanes];
  }
  return sum;
}

void check_depthwise(const microkernels *mk) {
  depthwise_args a = {.group = random_int(0, 3) ? 1 : mk->lanes >> random_int(0, 2)};
  a.channels = a.group * random_int(1, (2 * (int64_t)mk->lanes + 8) / a.group);
  a.kernel_height = random_int(1, a.group > 1 ? 3 : 5);
  a.kernel_width = random_int(0, 3) ? 2 * random_int(1, a.group > 1 ? 1 : 3) + 1 : random_int(1, 9);
  a.stride = random_int(0, 5) ? random_int(1, 2) : 3;
  a.row_stride = random_int(0, 5) ? a.stride : random_int(1, 3);
  a.dilation = random_int(0, 7) ? 1 : 2;
  a.row_dilation = random_int(0, 7) ? 1 : 2;
  a.left = -random_int(0, a.kernel_width);
  a.top = random_int(-a.kernel_height - 2, 2);
  a.out_width = random_int(1, 22);
  a.out_height = random_int(1, 3);
  a.in_width = max_i64(1, a.out_width * a.stride + random_int(-4, 6));
  a.in_height = random_int(0, 7);
  a.in_pitch = a.channels + random_int(0, 2);
  a.out_pitch = a.channels + random_int(0, 2);
  a.in = random_floats(span_of(a.in_height * a.in_width, a.in_pitch, a.channels));
  const int64_t terms = a.group * a.kernel_height * a.kernel_width,
                pixels = a.out_height * a.out_width;
  a.filters = random_floats(round_up(a.channels, mk->lanes) * terms);
  int64_t span = span_of(pixels, a.out_pitch, a.channels);
  a.out = marked_floats(span);
  a.epilogue = random_epilogue(mk, pixels, a.channels);
  mk->depthwise(&a);
  for (int64_t pixel = 0; pixel < pixels; pixel++)
    for (int64_t c = 0; c < a.channels; c++)
      check_close(a.out[pixel * a.out_pitch + c],
                  finished(&a.epilogue, depthwise_sum(mk, &a, pixel, c), pixel, c),
                  3 + (double)terms / 2);
  check_written(a.out, span, pixels * a.channels);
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
