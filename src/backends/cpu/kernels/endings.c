// From sums or codes to a layer's result, and the other small kernels on codes.
#include "backends/cpu/kernels/plain_ending.h"

// So that the activations round alike with and without instructions for it.
#define vec_fma(a, b, c) ((a) * (b) + (c))
#include "backends/cpu/kernels/formula_functions.h"

// An ending takes this many vectors at once, as each is a long chain of dependent steps. Where
// there are fewer, the last is repeated.
enum { CHAINS = MR };

// Where the chains' vectors lie in some rows: chain i at first + offsets[i], in bytes.
typedef struct {
  char *first;
  int64_t offsets[CHAINS];
} places;

INLINE int64_t element_bytes(const narrow_rows *r) {
  return r->dtype == INGOT_UINT8 ? 1 : r->dtype == INGOT_FLOAT32 ? 4 : 2;
}

INLINE places places_in(const narrow_rows *r, int64_t row, int64_t column, int64_t step,
                        int count) {
  places p = {r->data ? (char *)r->data + row * r->pitch + column * element_bytes(r) : NULL};
  UNROLL
  for (int i = 0; i < CHAINS; i++) p.offsets[i] = (i < count ? i : count - 1) * step;
  return p;
}

INLINE void add_rows(const narrow_rows *r, const places *at, int64_t count, vec *x) {
  if (r->dtype == INGOT_UINT8) {
    UNROLL
    for (int i = 0; i < CHAINS; i++)
      x[i] += load_row(INGOT_UINT8, r, at->first + at->offsets[i], count);
  } else {
    UNROLL
    for (int i = 0; i < CHAINS; i++)
      x[i] += load_row(INGOT_FLOAT32, r, at->first + at->offsets[i], count);
  }
}

INLINE void activate_chains(activation_kind kind, const activation *a, vec *x) {
  UNROLL
  for (int i = 0; i < CHAINS; i++) x[i] = vec_activate(kind, a->alpha, a->beta, x[i]);
}

static __attribute__((noinline)) void activate_slowly(const activation *a, vec *x) {
  if (a->kind == ACTIVATION_FORMULA)
    isa_formula_of_vectors(a->formula, apply_formula_function, (float *)x, (float *)x,
                           (int64_t)CHAINS * LANES);
  else
    for (int i = 0; i < CHAINS; i++) x[i] = vec_activate(a->kind, a->alpha, a->beta, x[i]);
}

// Codes are coarse, so a cubic will do for the power of two.
INLINE vec coarse_silu(vec x) {
  vec power = vec_clamp(x * -1.44269504F, -64, 64), shifted = power + 0x1.8p23F;
  vec r = power - (shifted - 0x1.8p23F);
  vec p = ((r * 0.0551716688F + 0.242611148F) * r + 0.693260988F) * r + 0.999928072F;
  return x / (1.0F + (vec)((uvec)p + ((uvec)shifted << 23)));
}

// Codes are the result times `multiplier`, or without one over their scale.
INLINE void finish_chains(const settled_ending *s, const vec *multiplier, const places *residual,
                          const places *out, int64_t count, vec *x) {
  if (s->adds_first) add_rows(&s->residual, residual, count, x);
  if (s->activation.kind == ACTIVATION_SILU && s->out.dtype == INGOT_UINT8) {
    UNROLL
    for (int i = 0; i < CHAINS; i++) x[i] = coarse_silu(x[i]);
  } else if (s->activation.kind == ACTIVATION_SILU) {
    activate_chains(ACTIVATION_SILU, &s->activation, x);
  } else if (s->activation.kind == ACTIVATION_GELU) {
    activate_chains(ACTIVATION_GELU, &s->activation, x);
  } else if (s->activation.kind == ACTIVATION_CLAMP) {
    activate_chains(ACTIVATION_CLAMP, &s->activation, x);
  } else if (s->activation.kind != ACTIVATION_NONE) {
    vec spilled[CHAINS];
    UNROLL
    for (int i = 0; i < CHAINS; i++) spilled[i] = x[i];
    activate_slowly(&s->activation, spilled);
    UNROLL
    for (int i = 0; i < CHAINS; i++) x[i] = spilled[i];
  }
  if (s->adds_last) add_rows(&s->residual, residual, count, x);
  if (s->out.dtype == INGOT_UINT8) {
    UNROLL
    for (int i = 0; i < CHAINS; i++) {
      vec steps = multiplier ? x[i] * *multiplier : x[i] / s->out.scale;
      ivec_store_codes_upto((uint8_t *)out->first + out->offsets[i],
                            steps_to_codes(steps, s->low, s->high, s->out.zero), count);
    }
  } else if (s->out.dtype == INGOT_FLOAT32) {
    UNROLL
    for (int i = 0; i < CHAINS; i++)
      vec_store_upto((float *)(out->first + out->offsets[i]), x[i], count);
  } else {
    UNROLL
    for (int i = 0; i < CHAINS; i++)
      vec_store_bfloats_upto(out->first + out->offsets[i], x[i], count);
  }
}

// `count` columns from `column` on, which is at most a vector.
INLINE void finish_column(const ending *e, const settled_ending *s, const ivec *sums, int64_t row,
                          int m, int64_t column, int64_t count) {
  vec x[CHAINS], bias = vec_load(e->bias + column);
  if (e->scales) {
    vec scales = vec_load(e->scales + column) * e->scale;
    UNROLL
    for (int i = 0; i < CHAINS; i++)
      x[i] = ivec_to_floats(sums[(ptrdiff_t)(i < m ? i : m - 1) * TILE_VECTORS]) * scales;
  } else {
    UNROLL
    for (int i = 0; i < CHAINS; i++)
      x[i] = (vec)sums[(ptrdiff_t)(i < m ? i : m - 1) * TILE_VECTORS];
  }
  if (e->row_scales) {
    UNROLL
    for (int i = 0; i < CHAINS; i++) x[i] *= e->row_scales[row + (i < m ? i : m - 1)];
  }
  UNROLL
  for (int i = 0; i < CHAINS; i++) x[i] += bias;
  places residual = places_in(&s->residual, row, column, s->residual.pitch, m);
  places out = places_in(&s->out, row, column, s->out.pitch, m);
  vec multiplier =
      e->factors ? vec_load(e->factors + column) * s->reciprocal : vec_set(s->reciprocal);
  finish_chains(s, &multiplier, &residual, &out, count, x);
}

static __attribute__((noinline)) void finish_ragged(const ending *e, const ivec *sums, int64_t row,
                                                    int m, int64_t column, int64_t width) {
  const settled_ending s = settle(e);
  for (int64_t done = 0; done < width; done += LANES)
    finish_column(e, &s, sums++, row, m, column + done, width - done);
}

static __attribute__((noinline)) void finish_columns(const ending *e, const ivec *sums, int64_t row,
                                                     int m, int64_t column, int64_t width) {
  const settled_ending s = settle(e);
  for (; m == CHAINS && width >= LANES; width -= LANES, column += LANES)
    finish_column(e, &s, sums++, row, CHAINS, column, LANES);
  if (width) finish_ragged(e, sums, row, m, column, width);
}

void isa_finish_sums(const ending *e, const ivec *sums, int64_t row, int m, int64_t column,
                     int64_t width) {
  const settled_ending s = settle(e);
  if (width < NR || !is_plain(e, &s))
    finish_columns(e, sums, row, m, column, width);
  else if (s.residual.data)
    finish_plain_rows(e, &s, sums, row, m, column, true);
  else
    finish_plain_rows(e, &s, sums, row, m, column, false);
}

// `chains` vectors of `count` elements, which follow one another in a row or lie in successive
// rows.
INLINE void recode_chains(const recode_args *a, const settled_ending *s, int64_t row,
                          int64_t column, bool along_row, int chains, int64_t count) {
  const narrow_rows *all[] = {&a->in, &s->residual, &s->out};
  places at[3];
  UNROLL
  for (int i = 0; i < 3; i++)
    at[i] = places_in(all[i], row, column,
                      along_row ? LANES * element_bytes(all[i]) : all[i]->pitch, chains);
  vec x[CHAINS];
  UNROLL
  for (int i = 0; i < CHAINS; i++) x[i] = -vec_zero();  // Adding it changes nothing, even -0.
  add_rows(&a->in, &at[0], count, x);
  finish_chains(s, NULL, &at[1], &at[2], count, x);
}

void isa_recode(const recode_args *a) {
  const settled_ending s = settle(a->ending);
  const int64_t stretch = (int64_t)CHAINS * LANES, whole = a->length / stretch * stretch;
  for (int64_t row = 0; row < a->rows; row++)
    for (int64_t column = 0; column < whole; column += stretch)
      recode_chains(a, &s, row, column, true, CHAINS, LANES);
  for (int64_t row = 0; row < a->rows; row += CHAINS)
    for (int64_t column = whole; column < a->length; column += LANES)
      recode_chains(a, &s, row, column, false, (int)min_i64(CHAINS, a->rows - row),
                    a->length - column);
}

// Loops of this fixed length are vectorised.
enum { POOL_BYTES = sizeof(vec) };

INLINE void pool_maximum(const code_pool_args *a, int64_t channel, int64_t count) {
  uint8_t peaks[POOL_BYTES] = {0};
  for (int64_t y = 0; y < a->rows; y++) {
    for (int64_t x = 0; x < a->columns; x++) {
      const uint8_t *pixel = a->in + y * a->row_step + x * a->column_step + channel;
      for (int64_t i = 0; i < count; i++) peaks[i] = pixel[i] > peaks[i] ? pixel[i] : peaks[i];
    }
  }
  memcpy((uint8_t *)a->out + channel, peaks, (size_t)count);
}

void isa_code_pool(const code_pool_args *a) {
  int64_t channel = 0;
  if (a->is_max) {
    for (; channel + POOL_BYTES <= a->channels; channel += POOL_BYTES)
      pool_maximum(a, channel, POOL_BYTES);
    for (; channel + 16 <= a->channels; channel += 16) pool_maximum(a, channel, 16);
    if (channel < a->channels) pool_maximum(a, channel, a->channels - channel);
    return;
  }
  for (; channel < a->channels; channel += LANES) {
    ivec sum = {0};
    for (int64_t y = 0; y < a->rows; y++)
      for (int64_t x = 0; x < a->columns; x++)
        sum += ivec_load_codes_upto(a->in + y * a->row_step + x * a->column_step + channel,
                                    a->channels - channel) -
               a->zero;
    vec_store_upto((float *)a->out + channel, ivec_to_floats(sum) * a->scale,
                   a->channels - channel);
  }
}

INLINE vec load_scaled(const float *in, const float *factors, int64_t at, int64_t count) {
  vec x = vec_load_upto(in + at, count);
  return factors ? x * vec_load_upto(factors + at, count) : x;
}

number_range isa_range(const float *in, const float *factors, int64_t length) {
  vec low = vec_zero(), high = low;
  uvec taint = {0};
  for (int64_t i = 0; i < length; i += LANES) {
    vec x = load_scaled(in, factors, i, length - i);
    low = vec_min(x, low);
    high = vec_max(x, high);
    taint |= (uvec)(x * 0.0F);
  }
  return (number_range){-vec_peak(-low), vec_peak(high), vec_sum((vec)taint) == 0};
}

void isa_quantize_row(const float *in, const float *factors, int64_t length,
                      const narrow_rows *out) {
  const settled_ending s = settle(&(ending){.out = *out});
  int64_t i = 0;
  for (; i + NR <= length; i += NR) {
    vec steps[TILE_VECTORS];
    UNROLL
    for (int64_t j = 0; j < TILE_VECTORS; j++)
      steps[j] = load_scaled(in, factors, i + j * LANES, LANES) * s.reciprocal;
    store_steps((uint8_t *)s.out.data + i, steps, s.low, s.high, s.out.zero);
  }
  for (; i < length; i += LANES) {
    vec steps = load_scaled(in, factors, i, length - i) * s.reciprocal;
    ivec_store_codes_upto((uint8_t *)s.out.data + i,
                          steps_to_codes(steps, s.low, s.high, s.out.zero), length - i);
  }
}
