// Colour conversion, resampling and normalisation of a picture's rows.
#include "backends/cpu/kernels/pixel_kernels.h"
#include "backends/cpu/kernels/vec_pixels.h"

_Static_assert(PIXEL_BLOCK % LANES == 0, "a block is whole vectors");

enum { HALF = 1 << (RESAMPLE_WEIGHT_BITS - 1) };

// The samples of pixels i to i + LANES. It reads as if for twice as many.
INLINE words load_samples(const uint8_t *p, int64_t i, size_t step, int shift) {
  const words lanes = words_load(lane_numbers);
  p += (size_t)(i >> shift) * step;
  if (!shift) return step == 1 ? words_from_bytes(p) : words_from_pairs(p);
  if (step == 1) return words_permute(words_from_bytes(p), lanes >> 1);
  return words_permute(step == 2 ? words_from_bytes(p) : words_from_pairs(p), lanes & ~1);
}

// Inlined for each kind of line. `count` is rounded up to whole vectors.
INLINE void convert(const yuv_line *line, int64_t count, size_t luma_step, size_t chroma_step,
                    int shift, uint32_t *pixels) {
  const yuv_line l = *line;
  const yuv_matrix m = l.matrix;
  const int32_t bias = (1 << (YUV_BITS - 1)) - m.black * m.luma_gain;
  for (int64_t i = 0; i < count; i += LANES) {
    words luma = load_samples(l.luma, i, luma_step, 0) * m.luma_gain + bias;
    words cb = load_samples(l.cb, i, chroma_step, shift) - 128;
    words cr = load_samples(l.cr, i, chroma_step, shift) - 128;
    words red = words_clamp_to_byte((luma + cr * m.red_cr) >> YUV_BITS);
    words green = words_clamp_to_byte((luma + cb * m.green_cb + cr * m.green_cr) >> YUV_BITS);
    words blue = words_clamp_to_byte((luma + cb * m.blue_cb) >> YUV_BITS);
    words packed = red | green << 8 | blue << 16;
    memcpy(pixels + i, &packed, sizeof packed);
  }
}

// Converts what whole vectors can read in place, and gives the number of pixels.
static int64_t convert_in_place(const yuv_line *l, uint32_t *pixels) {
  const int64_t count = (l->count - LANES) / LANES * LANES;
  if (count <= 0 || l->cb_step != l->cr_step) return 0;
  if (l->luma_step == 1 && l->cb_step == 1 && !l->chroma_shift)
    convert(l, count, 1, 1, 0, pixels);
  else if (l->luma_step == 1 && l->cb_step == 1)
    convert(l, count, 1, 1, 1, pixels);
  else if (l->luma_step == 1 && l->cb_step == 2 && l->chroma_shift)
    convert(l, count, 1, 2, 1, pixels);
  else if (l->luma_step == 2 && l->cb_step == 4 && l->chroma_shift)
    convert(l, count, 2, 4, 1, pixels);
  else
    return 0;
  return count;
}

static void collect(const uint8_t *from, size_t step, int64_t first, int64_t count, int shift,
                    uint8_t *to) {
  from += (size_t)(first >> shift) * step;
  for (size_t i = 0; i <= (size_t)(count - 1) >> shift; i++) to[i] = from[i * step];
}

// The end of a line, and all of one with unusual steps, are first collected into neighbouring
// bytes.
static void from_yuv(const yuv_line *l, uint32_t *pixels) {
  enum { PIECE = 128 };
  uint8_t luma[PIECE] = {0}, cb[PIECE] = {0}, cr[PIECE] = {0};
  const yuv_line piece = {luma, cb, cr, .matrix = l->matrix};
  for (int64_t i = convert_in_place(l, pixels); i < l->count; i += PIECE) {
    int64_t count = min_i64(l->count - i, PIECE);
    collect(l->luma, l->luma_step, i, count, 0, luma);
    collect(l->cb, l->cb_step, i, count, l->chroma_shift, cb);
    collect(l->cr, l->cr_step, i, count, l->chroma_shift, cr);
    if (l->chroma_shift)
      convert(&piece, count, 1, 1, 1, pixels + i);
    else
      convert(&piece, count, 1, 1, 0, pixels + i);
  }
}

static void reverse(uint32_t *pixels, int64_t count) {
  const words backwards = LANES - 1 - words_load(lane_numbers);
  int64_t i = 0, end = count;
  for (; i + LANES <= end - LANES; i += LANES, end -= LANES) {
    words low = words_permute(words_load(pixels + i), backwards);
    words high = words_permute(words_load(pixels + end - LANES), backwards);
    memcpy(pixels + i, &high, sizeof high);
    memcpy(pixels + end - LANES, &low, sizeof low);
  }
  for (; i < --end; i++) {
    uint32_t kept = pixels[i];
    pixels[i] = pixels[end];
    pixels[end] = kept;
  }
}

typedef uint8_t byte_block __attribute__((vector_size(16)));
_Static_assert(sizeof(byte_block) == PIXEL_BLOCK, "the shuffles are spelled out");

#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (byte_block){__VA_ARGS__})
#endif

// Interleaving the two halves of the rows four times over transposes them.
INLINE void transpose_block(const uint8_t *in, size_t in_pitch, uint8_t *out, size_t out_pitch) {
  byte_block rows[2][16];
  UNROLL
  for (size_t i = 0; i < 16; i++) memcpy(&rows[0][i], in + i * in_pitch, sizeof(byte_block));
  UNROLL
  for (int round = 0; round < 4; round++) {
    UNROLL
    for (size_t i = 0; i < 8; i++) {
      byte_block a = rows[round % 2][i], b = rows[round % 2][i + 8], *to = rows[1 - round % 2];
      to[2 * i] = SHUFFLE(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
      to[2 * i + 1] = SHUFFLE(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
    }
  }
  UNROLL
  for (size_t i = 0; i < 16; i++) memcpy(out + i * out_pitch, &rows[0][i], sizeof(byte_block));
}

static void transpose(const uint8_t *in, size_t in_pitch, int64_t rows, int64_t columns,
                      uint8_t *out, size_t out_pitch) {
  size_t i = 0;
  for (; i + PIXEL_BLOCK <= (size_t)rows; i += PIXEL_BLOCK)
    for (size_t j = 0; j < (size_t)columns; j += PIXEL_BLOCK)
      transpose_block(in + i * in_pitch + j, in_pitch, out + j * out_pitch + i, out_pitch);
  for (; i < (size_t)rows; i++)
    for (size_t j = 0; j < (size_t)columns; j++) out[j * out_pitch + i] = in[i * in_pitch + j];
}

INLINE void across(pixel_filter f, int64_t taps, const uint32_t *pixels, uint8_t *levels) {
  for (int64_t i = 0; i < f.pitch; i += LANES) {
    const words start = words_load(f.start + i);
    const int32_t first = f.start[i], last = f.start[i + LANES - 1];
    words red = (words){0} + HALF, green = red, blue = red;
#pragma GCC unroll 2
    for (int64_t t = 0; t < taps; t++) {
      words pixel = words_pick(pixels + t, start, first, last);
      words weight = words_load(f.weights + t * f.pitch + i);
      red += (pixel & 255) * weight;
      green += (pixel >> 8 & 255) * weight;
      blue += (pixel >> 16 & 255) * weight;
    }
    words_to_bytes(levels + i, red >> RESAMPLE_WEIGHT_BITS);
    words_to_bytes(levels + f.pitch + i, green >> RESAMPLE_WEIGHT_BITS);
    words_to_bytes(levels + 2 * f.pitch + i, blue >> RESAMPLE_WEIGHT_BITS);
  }
}

static void filter_across(const pixel_filter *f, const uint32_t *pixels, uint8_t *levels) {
  if (f->taps == 2)
    across(*f, 2, pixels, levels);
  else
    across(*f, f->taps, pixels, levels);
}

INLINE void down(const uint8_t *const *rows, const int32_t *weights, int64_t taps, int64_t count,
                 uint8_t *out) {
  for (int64_t i = 0; i < count; i += LANES) {
    words sum = (words){0} + HALF;
#pragma GCC unroll 2
    for (int64_t t = 0; t < taps; t++) sum += words_from_bytes(rows[t] + i) * weights[t];
    words_to_bytes(out + i, sum >> RESAMPLE_WEIGHT_BITS);
  }
}

static void filter_down(const uint8_t *const *rows, const int32_t *weights, int64_t taps,
                        int64_t count, uint8_t *out) {
  if (taps == 2)  // Copies, which stay in registers as `out` cannot alias them.
    down((const uint8_t *[]){rows[0], rows[1]}, (int32_t[]){weights[0], weights[1]}, 2, count, out);
  else
    down(rows, weights, taps, count, out);
}

#if defined(ISA_AVX512) || defined(ISA_AVX2) || defined(ISA_NEON)
INLINE void apply(level_formula f, bool in_floats, const uint8_t *levels, int64_t count,
                  bool to_halves, void *out) {
  const float scale = (float)f.scale, mean = (float)f.mean, gain = (float)f.gain;
  int64_t i = 0;
  for (; i + LANES <= count; i += LANES) {
    words level = words_from_bytes(levels + i);
    vec x = in_floats ? (__builtin_convertvector(level, vec) * scale - mean) * gain
                      : words_apply(level, f.scale, f.mean, f.gain);
    if (to_halves)
      vec_store_halves((uint16_t *)out + i, x);
    else
      vec_store((float *)out + i, x);
  }
  for (; i < count; i++) {
    float x = in_floats ? ((float)levels[i] * scale - mean) * gain
                        : (float)((levels[i] * f.scale - f.mean) * f.gain);
    if (to_halves)
      ((uint16_t *)out)[i] = half_from_float(x);
    else
      ((float *)out)[i] = x;
  }
}

static void normalise(const level_formula *f, const uint8_t *levels, int64_t count, bool to_halves,
                      void *out) {
  if (f->in_floats && to_halves)
    apply(*f, true, levels, count, true, out);
  else
    apply(*f, f->in_floats, levels, count, to_halves, out);
}
#else
#define normalise NULL
#endif

const pixel_kernels ISA_NAME(pixel_kernels) = {from_yuv,      reverse,     transpose,
                                               filter_across, filter_down, normalise};
