#include "backends/cpu/kernels/epilogue.h"

// A tile is SPAN outputs of ROWS rows: with their weights and an input they fill the registers.
#define SPAN 7
#define ROWS (TILE_VECTORS / 2)
#define MAX_KERNEL 7

// Where loading part of a vector costs nothing, the form for edges also takes a last, partial one.
#ifdef ISA_AVX512
enum { SLIDES_PARTS = true };
#else
enum { SLIDES_PARTS = false };
#endif

// What is constant in each compiled form.
typedef struct {
  int kernel_width, stride;
  bool is_grouped, near_edge;
} form;

// For vec_pick(): gives every lane that member of its group.
INLINE vec_bits member_lanes(int group, int member) {
  vec_bits lanes;
  memcpy(&lanes, lane_numbers, sizeof lanes);
  return (lanes & (uint32_t)-group) | (uint32_t)member;
}

INLINE vec vec_pick(vec x, vec_bits lanes) {
#ifdef __clang__
  return __builtin_shufflevector(x, lanes);
#else
  return __builtin_shuffle(x, lanes);
#endif
}

// A row of inputs under a tile. The first may lie outside the picture, so its address is a number.
typedef struct {
  uintptr_t first, pitch;
  uint32_t inside;  // A bit for each.
  int width;        // In channels.
  vec_bits lanes;
} input_row;

// Loads each input once for all the outputs that it feeds, in the tile's rows [first, end).
// `filter` has the weights for row `first`.
INLINE void slide_row(form f, int first, int end, input_row row, const float *filter, vec *sums) {
  vec w[ROWS][MAX_KERNEL];
  OPAQUE(filter);
  UNROLL
  for (int r = first; r < end; r++) {
    UNROLL
    for (int tap = 0; tap < f.kernel_width; tap++)
      w[r][tap] =
          vec_load(filter + (int64_t)(tap - (r - first) * f.stride * f.kernel_width) * LANES);
  }
  UNROLL
  for (int i = 0; i < (SPAN - 1) * f.stride + f.kernel_width; i++, row.first += row.pitch) {
    OPAQUE(row.first);
    if (f.near_edge) __asm__ volatile("" : "+r"(row.inside));  // Or each bit is kept in memory.
    if (f.near_edge && __builtin_expect(!(row.inside >> i & 1), 0)) continue;
    const float *at = (const float *)row.first;
    vec input = SLIDES_PARTS && f.near_edge ? vec_load_part(at, row.width) : vec_load(at);
    if (f.is_grouped) input = vec_pick(input, row.lanes);
    UNROLL
    for (int r = first; r < end; r++) {
      UNROLL
      for (int out = 0; out < SPAN; out++) {
        int tap = i - out * f.stride;
        if (tap >= 0 && tap < f.kernel_width)
          sums[r * SPAN + out] = vec_accumulate(sums[r * SPAN + out], input, w[r][tap]);
      }
    }
  }
}

typedef struct {
  int64_t top, left;  // The input under its first output's first tap.
  int rows, columns;
  epilogue epilogue;
  float *out;
} tile_place;

INLINE tile_place place_tile(const depthwise_args *a, int64_t y, int64_t x, int most_rows) {
  const int64_t pixel = y * a->out_width + x;
  return (tile_place){a->top + y * a->row_stride,
                      a->left + x * a->stride,
                      (int)min_i64(most_rows, a->out_height - y),
                      (int)min_i64(SPAN, a->out_width - x),
                      epilogue_at(a->epilogue, pixel, 0),
                      a->out + pixel * a->out_pitch};
}

// The input rows that a tile reads, from its filter's row `skipped` on: some feed its first row
// alone, then some both, then some the second.
typedef struct {
  int64_t skipped, step;
  int counts[3];
} tile_inputs;

INLINE tile_inputs inputs_of(const depthwise_args *a, const tile_place *t) {
  const int64_t first = max_i64(0, -t->top),
                end = max_i64(first, min_i64(a->kernel_height + (t->rows - 1) * a->row_stride,
                                             a->in_height - t->top)),
                shared = t->rows > 1 ? clamp_i64(a->row_stride, first, end) : end,
                second = clamp_i64(a->kernel_height, shared, end);
  return (tile_inputs){first,
                       a->in_width * a->in_pitch * (int64_t)sizeof(float),
                       {(int)(shared - first), (int)(second - shared), (int)(end - second)}};
}

INLINE void slide_rows(form f, const tile_inputs *in, input_row row, const float *filter,
                       vec *sums) {
  const int64_t row_floats = (int64_t)f.kernel_width * LANES;
  UNROLL
  for (int part = 0; part < 2 * ROWS - 1; part++) {
    if (part == 2) filter -= f.stride * row_floats;
    for (int left = in->counts[part]; left;
         left--, row.first += (uintptr_t)in->step, filter += row_floats)
      slide_row(f, part / 2, part ? ROWS : 1, row, filter, sums);
  }
}

static void finish_part(const depthwise_args *a, const tile_place *t, int64_t channel, vec *sums) {
  for (int i = 0; t->rows > 1 && i < t->columns; i++) sums[t->columns + i] = sums[SPAN + i];
  isa_finish_ragged_tile(&t->epilogue,
                         &(tile_target){t->rows * t->columns, 1, channel, a->channels - channel,
                                        t->out, a->out_pitch, t->columns, a->out_width},
                         sums);
}

// One tile, for the vectors of channels that begin in [first, end).
INLINE void slide_tile(form f, const depthwise_args *a, const tile_place *t, uint32_t inside,
                       int64_t first, int64_t end) {
  const tile_inputs in = inputs_of(a, t);
  const int64_t filter_floats = a->kernel_height * f.kernel_width * LANES,
                pitch = a->in_pitch * (int64_t)sizeof(float);
  input_row row = {
      (uintptr_t)a->in + (uintptr_t)((t->top + in.skipped) * in.step + t->left * pitch),
      (uintptr_t)pitch, inside};
  const float *filter =
      a->filters + min_i64(in.skipped, a->kernel_height + f.stride) * f.kernel_width * LANES;
  row.first += (uintptr_t)first * sizeof(float);
  filter += first / LANES * a->group * filter_floats;
  for (int64_t channel = first; channel < end; channel += LANES, row.first += sizeof(vec)) {
    row.width = SLIDES_PARTS && f.near_edge ? (int)min_i64(LANES, a->channels - channel) : LANES;
    const bool is_whole = t->columns == SPAN && row.width == LANES;
    vec sums[ROWS * SPAN];
    const vec bias = t->epilogue.bias ? vec_load(t->epilogue.bias + channel) : vec_zero();
    UNROLL
    for (int i = 0; i < ROWS * SPAN; i++) sums[i] = bias;
    for (int member = 0; member < (f.is_grouped ? a->group : 1);
         member++, filter += filter_floats) {
      if (f.is_grouped) row.lanes = member_lanes(a->group, member);
      slide_rows(f, &in, row, filter, sums);
    }
    if (is_whole && t->rows == ROWS) {
      finish_tile(
          &t->epilogue,
          &(tile_target){ROWS * SPAN, 1, channel, LANES, t->out, a->out_pitch, SPAN, a->out_width},
          sums);
    } else if (ROWS > 1 && is_whole) {
      finish_tile(&t->epilogue, &(tile_target){SPAN, 1, channel, LANES, t->out, a->out_pitch},
                  sums);
    } else {
      vec spilled[ROWS * SPAN];
      UNROLL
      for (int i = 0; i < ROWS * SPAN; i++) spilled[i] = sums[i];
      finish_part(a, t, channel, spilled);
    }
  }
}

static int64_t sliding_channels(const depthwise_args *a) {
  return SLIDES_PARTS ? a->channels : a->channels / LANES * LANES;
}

INLINE void slide(form f, const depthwise_args *shared) {
  const depthwise_args a = *shared;  // A copy cannot be changed by the stores.
  const int64_t whole = a.channels / LANES * LANES, slid = sliding_channels(&a);
  const int reach = (SPAN - 1) * f.stride + f.kernel_width;
  for (int64_t y = 0; y < a.out_height; y += ROWS) {
    for (int64_t x = 0; x < a.out_width; x += SPAN) {
      const tile_place t = place_tile(&a, y, x, ROWS);
      const int64_t first = clamp_i64(-t.left, 0, reach),
                    end = clamp_i64(a.in_width - t.left, first, reach);
      const bool is_inside = end - first == reach;
      if (is_inside) slide_tile(f, &a, &t, 0, 0, whole);
      if (!is_inside || whole < slid)
        slide_tile((form){f.kernel_width, f.stride, f.is_grouped, true}, &a, &t,
                   (1U << end) - (1U << first), is_inside ? whole : 0, slid);
    }
  }
}

// Any filter, stride and dilation, and a last vector that is not full.
static void convolve_span(const depthwise_args *a, const tile_place *t, int64_t channel) {
  const int64_t width = a->channels - channel;
  vec sums[SPAN], spilled[SPAN],
      bias = t->epilogue.bias ? vec_load(t->epilogue.bias + channel) : vec_zero();
  UNROLL
  for (int i = 0; i < SPAN; i++) sums[i] = bias;
  const float *filter = a->filters + channel * a->group * a->kernel_height * a->kernel_width;
  for (int member = 0; member < a->group; member++) {
    const vec_bits lanes = member_lanes(a->group, member);
    for (int64_t j = 0; j < a->kernel_height; j++, filter += a->kernel_width * LANES) {
      const int64_t y = t->top + j * a->row_dilation;
      if (y < 0 || y >= a->in_height) continue;
      const float *row = a->in + y * a->in_width * a->in_pitch + channel;
      for (int64_t tap = 0; tap < a->kernel_width; tap++) {
        vec w = vec_load(filter + tap * LANES);
        UNROLL
        for (int i = 0; i < SPAN; i++) {
          int64_t x = t->left + i * a->stride + tap * a->dilation;
          if ((uint64_t)x >= (uint64_t)a->in_width) continue;
          vec input = vec_load_upto(row + x * a->in_pitch, width);
          sums[i] = vec_fma(a->group > 1 ? vec_pick(input, lanes) : input, w, sums[i]);
        }
      }
    }
  }
  UNROLL
  for (int i = 0; i < SPAN; i++) spilled[i] = sums[i];
  finish_part(a, t, channel, spilled);
}

#define EACH_FORM(DO) \
  DO(3, 1, 0) DO(3, 2, 0) DO(5, 1, 0) DO(5, 2, 0) DO(7, 1, 0) DO(3, 1, 1) DO(3, 2, 1)
#define DEFINE_FORM(width, stride, is_grouped)                                      \
  static void slide_##width##_by_##stride##_##is_grouped(const depthwise_args *a) { \
    slide((form){width, stride, is_grouped}, a);                                    \
  }
#define LIST_FORM(width, stride, is_grouped) \
  [width][stride][is_grouped] = slide_##width##_by_##stride##_##is_grouped,

EACH_FORM(DEFINE_FORM)
static void (*const sliders[MAX_KERNEL + 1][3][2])(const depthwise_args *) = {EACH_FORM(LIST_FORM)};

// A tile's two rows must be as far apart as its columns, and leave no input row out.
static bool can_slide(const depthwise_args *a) {
  return a->dilation == 1 && a->row_dilation == 1 && a->kernel_width <= MAX_KERNEL &&
         a->stride <= 2 && sliders[a->kernel_width][a->stride][a->group > 1] &&
         (a->out_height == 1 || ROWS == 1 ||
          (a->row_stride == a->stride && a->kernel_height >= a->stride));
}

void isa_depthwise(const depthwise_args *a) {
  assert(a->group >= 1 && LANES % a->group == 0 && a->channels % a->group == 0);
  int64_t done = 0;
  if (can_slide(a)) {
    sliders[a->kernel_width][a->stride][a->group > 1](a);
    done = sliding_channels(a);
  }
  for (int64_t y = 0; done < a->channels && y < a->out_height; y++) {
    for (int64_t x = 0; x < a->out_width; x += SPAN) {
      const tile_place t = place_tile(a, y, x, 1);
      for (int64_t channel = done; channel < a->channels; channel += LANES)
        convolve_span(a, &t, channel);
    }
  }
}
