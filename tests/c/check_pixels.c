// The kernels that turn a picture's bytes into a model's input.
#include <math.h>

#include "backends/cpu/processor.h"
#include "base/half.h"
#include "checker.h"

extern const pixel_kernels pixel_kernels_portable_wide;

static const pixel_kernels *pixels_of(const microkernels *mk) {
  for (const instruction_set *set = instruction_sets; set->kernels; set++)
    if (set->kernels == mk) return set->pixels;
#ifdef WITHOUT_PORTABLE_WIDE
  return NULL;
#else
  return &pixel_kernels_portable_wide;
#endif
}

static int level_of(double sum, int bits) {
  return (int)fmin(fmax(floor(ldexp(sum, -bits) + 0.5), 0), 255);
}

static int32_t *random_words(int64_t count, int64_t low, int64_t high) {
  int32_t *words = (int32_t *)random_bytes(4 * count);
  for (int64_t i = 0; i < count; i++) words[i] = (int32_t)random_int(low, high);
  return words;
}

void check_from_yuv(const microkernels *mk) {
  int64_t count = random_int(1, 300), luma_step = random_int(1, 2), step = 1 << random_int(0, 2);
  int shift = random_bool();
  const uint8_t *luma = random_bytes((count - 1) * luma_step + 1),
                *cb = random_bytes(((count - 1) >> shift) * step + 1),
                *cr = random_bytes(((count - 1) >> shift) * step + 1);
  const int32_t *k = random_words(5, -150000, 150000);
  yuv_matrix m = {(int32_t)random_int(0, 16), k[0], k[1], k[2], k[3], k[4]};
  uint32_t *got = (uint32_t *)random_words(round_up(count, PIXEL_BLOCK), 0, 0);
  pixels_of(mk)->from_yuv(
      &(yuv_line){luma, cb, cr, (size_t)luma_step, (size_t)step, (size_t)step, shift, count, m},
      got);
  bool reversed = random_bool();
  if (reversed) pixels_of(mk)->reverse(got, count);
  for (int64_t i = 0; i < count; i++) {
    double y = (double)(luma[i * luma_step] - m.black) * m.luma_gain;
    double u = cb[(i >> shift) * step] - 128, v = cr[(i >> shift) * step] - 128;
    assert_int_equal(got[reversed ? count - 1 - i : i] & 0xffffff,
                     level_of(y + v * m.red_cr, YUV_BITS) |
                         level_of(y + u * m.green_cb + v * m.green_cr, YUV_BITS) << 8 |
                         level_of(y + u * m.blue_cb, YUV_BITS) << 16);
  }
}

void check_pixel_filters(const microkernels *mk) {
  enum { MOST_TAPS = 5, BITS = RESAMPLE_WEIGHT_BITS };
  int64_t taps = random_int(1, MOST_TAPS), pitch = PIXEL_BLOCK * random_int(1, 4);
  int32_t *start = random_words(pitch, 0, random_int(0, 12));
  for (int64_t i = 1; i < pitch; i++) start[i] += start[i - 1];
  const int32_t *weights = random_words(taps * pitch, -(1 << BITS) / taps, (3 << BITS) / 2 / taps);
  const uint32_t *pixels = (const uint32_t *)random_words(
      start[pitch - 1] + taps + 4 * (int64_t)PIXEL_BLOCK, INT32_MIN, INT32_MAX);
  uint8_t *across = random_bytes(3 * pitch), *down = random_bytes(3 * pitch);
  const uint8_t *rows[MOST_TAPS] = {0};
  for (int64_t t = 0; t < taps; t++) rows[t] = random_bytes(3 * pitch);
  pixels_of(mk)->filter_across(&(pixel_filter){taps, pitch, start, weights}, pixels, across);
  pixels_of(mk)->filter_down(rows, weights, taps, 3 * pitch, down);
  for (int64_t at = 0; at < 3 * pitch; at++) {
    double across_sum = 0, down_sum = 0;
    for (int64_t t = 0, i = at % pitch; t < taps; t++) {
      across_sum += (double)(pixels[start[i] + t] >> at / pitch * 8 & 255) * weights[t * pitch + i];
      down_sum += (double)rows[t][at] * weights[t];
    }
    assert_int_equal(across[at], level_of(across_sum, BITS));
    assert_int_equal(down[at], level_of(down_sum, BITS));
  }
}

void check_byte_transpose(const microkernels *mk) {
  int64_t rows = random_int(1, 50), columns = PIXEL_BLOCK * random_int(1, 2);
  int64_t in_pitch = columns + random_int(0, 9), out_pitch = rows + random_int(0, 9);
  const uint8_t *in = random_bytes(span_of(rows, in_pitch, columns));
  uint8_t *out = random_bytes(span_of(columns, out_pitch, rows));
  pixels_of(mk)->transpose(in, (size_t)in_pitch, rows, columns, out, (size_t)out_pitch);
  for (int64_t i = 0; i < rows; i++)
    for (int64_t j = 0; j < columns; j++)
      assert_int_equal(out[j * out_pitch + i], in[i * in_pitch + j]);
}

void check_normalise(const microkernels *mk) {
  int64_t count = random_int(1, 70);
  const uint8_t *levels = random_bytes(count);
  level_formula f = {random_float(), random_float(), random_float(), random_bool()};
  float *singles = marked_floats(count);
  uint16_t *halves = (uint16_t *)random_bytes(2 * count);
  pixels_of(mk)->normalise(&f, levels, count, false, singles);
  pixels_of(mk)->normalise(&f, levels, count, true, halves);
  for (int64_t i = 0; i < count; i++) {
    check_close(singles[i], (levels[i] * f.scale - f.mean) * f.gain, levels[i] + 1);
    assert_int_equal(halves[i], half_from_float(singles[i]));
  }
}
