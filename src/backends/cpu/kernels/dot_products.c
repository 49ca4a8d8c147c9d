// Products of narrow elements. A word of a row, four codes or two bfloats, meets a vector of words.
#include "backends/cpu/kernels/plain_ending.h"

enum { WORD = 4, LINE_BYTES = 64 };

// As in vec_accumulate(), assembly keeps each sum in its register.
#if defined(__AVX512VNNI__)
#define DOT(instruction, sum, a, b) \
  __asm__ volatile(instruction " %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b))
#elif defined(__AVXVNNI__)
#define DOT(instruction, sum, a, b) \
  __asm__ volatile("%{vex%} " instruction " %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b))
#elif defined(__ARM_FEATURE_DOTPROD)
#define DOT(word, sum, a, b) \
  __asm__ volatile("sdot %0.4s, %2.16b, %1.4b[" #word "]" : "+w"(sum) : "w"(a), "w"(b))
#endif

// Arm multiplies bytes only of one signedness. So there codes count from -128, and their zero
// points too, which leaves every difference of the two as it was.
#ifdef ISA_NEON
enum { CODE_SHIFT = 128 };
#else
enum { CODE_SHIFT = 0 };
#endif

// sum + the products of the 16-bit halves of `codes`, each a byte, and of `weights`. A lane of the
// portable form must have one product, or both within 16 bits.
INLINE ivec add_pairs(ivec sum, ivec codes, ivec weights, bool has_two) {
#if defined(DOT) && !defined(ISA_NEON)
  DOT("vpdpwssd", sum, codes, weights);
#elif defined(ISA_AVX512) || defined(ISA_AVX2)
  sum += ivec_pair_products(codes, weights);
  __asm__ volatile("" : "+v"(sum));
#else
  if (!has_two) return sum + codes * weights;
  uvec products = (uvec)((short_vec)codes * (short_vec)weights);
  sum += ((ivec)(products << 16) >> 16) + ((ivec)products >> 16);
#endif
  return sum;
}

// Word `at` of a row, or the row's last `tail` bytes if that is not 0.
INLINE ivec broadcast_word(const char *row, int64_t at, int tail) {
  uint32_t word = 0;
  if (!tail) {
    memcpy(&word, row + at, WORD);
  } else if (at) {
    memcpy(&word, row + at + tail - WORD, WORD);
    word >>= 8 * (WORD - tail);
  } else {
    for (int i = 0; i < tail; i++) word |= (uint32_t)(uint8_t)row[i] << 8 * i;
  }
  return ivec_set((int32_t)word);
}

// Without dot products the even bytes and the odd ones are widened in turn. The one instruction
// that multiplies bytes would saturate.
#ifdef DOT
enum { PASSES = 1 };
#else
enum { PASSES = 2 };
#endif

#ifdef ISA_NEON
INLINE int8x16_t signed_codes(ivec codes) { return (int8x16_t)((uint8x16_t)codes ^ CODE_SHIFT); }

// Here a pass takes the first two bytes of every word, or the last two, into half a vector.
INLINE ivec widen_weights(ivec w, int pass) {
  if (PASSES == 1) return w;
  const int16x8_t pairs = (int16x8_t)w;
  return (ivec)(pass ? vuzp2q_s16(pairs, pairs) : vuzp1q_s16(pairs, pairs));
}

INLINE ivec add_word(bool of_bfloats, ivec sum, ivec word, ivec weights, int pass) {
#ifdef DOT
  DOT(0, sum, signed_codes(word), weights);
#else
  const int8x8_t codes = vget_low_s8(signed_codes(widen_weights(word, pass)));
  const int16x8_t products = vmull_s8(codes, vget_low_s8((int8x16_t)weights));
  __asm__ volatile("sadalp %0.4s, %1.8h" : "+w"(sum) : "w"(products));
#endif
  return sum;
}
#else
INLINE ivec widen_weights(ivec w, int pass) {
  return PASSES == 1 ? w : (ivec)((short_vec)(pass ? (ushort_vec)w : (ushort_vec)w << 8) >> 8);
}

INLINE ivec add_word(bool of_bfloats, ivec sum, ivec word, ivec weights, int pass) {
#ifdef __AVX512BF16__
  if (of_bfloats) {
    DOT("vdpbf16ps", sum, word, weights);
    return sum;
  }
#endif
#ifdef DOT
  DOT("vpdpbusd", sum, word, weights);
  return sum;
#else
  return add_pairs(sum, (ivec)(pass ? (ushort_vec)word >> 8 : (ushort_vec)word & 0xff), weights,
                   true);
#endif
}
#endif

typedef struct {
  bool of_bfloats;
  int m, vectors;
} tile_kind;

INLINE void multiply_word(tile_kind t, const char *const *a, int64_t at, int tail,
                          const uint32_t *b, ivec *sums) {
  UNROLL
  for (int pass = 0; pass < PASSES; pass++) {
    ivec weights[TILE_VECTORS];
    if (pass) OPAQUE(at);  // Loading again is cheaper than keeping the words.
    UNROLL
    for (int j = 0; j < t.vectors; j++)
      weights[j] = widen_weights(ivec_load(b + (int64_t)j * LANES), pass);
    UNROLL
    for (int i = 0; i < t.m; i++) {
      ivec word = broadcast_word(a[i], at, tail);
      UNROLL
      for (int j = 0; j < t.vectors; j++)
        sums[i * t.vectors + j] =
            add_word(t.of_bfloats, sums[i * t.vectors + j], word, weights[j], pass);
    }
  }
}

#ifdef __ARM_FEATURE_DOTPROD
INLINE ivec add_nth_word(ivec sum, int8x16_t codes, int word, ivec weights) {
  if (word == 0) DOT(0, sum, codes, weights);
  if (word == 1) DOT(1, sum, codes, weights);
  if (word == 2) DOT(2, sum, codes, weights);
  if (word == 3) DOT(3, sum, codes, weights);
  return sum;
}

// A vector of each row at once, as SDOT can take any word of a register.
INLINE void multiply_four_words(tile_kind t, const char *const *a, int64_t at, const uint32_t *b,
                                ivec *sums) {
  int8x16_t codes[MR];
  UNROLL
  for (int i = 0; i < t.m; i++) codes[i] = signed_codes(ivec_load(a[i] + at));
  UNROLL
  for (int word = 0; word < LANES; word++) {
    UNROLL
    for (int j = 0; j < t.vectors; j++, b += LANES) {
      const ivec weights = ivec_load(b);
      UNROLL
      for (int i = 0; i < t.m; i++)
        sums[i * t.vectors + j] = add_nth_word(sums[i * t.vectors + j], codes[i], word, weights);
    }
  }
}
#endif

// Spreads the prefetching of the next weights evenly over the work.
typedef struct {
  uintptr_t at;
  int64_t step;
} prefetcher;

// A tile's rows, and the taps from `first` up to `end`, which are those that it needs.
typedef struct {
  const void *const *table;
  int64_t first, end;
} tile_rows;

INLINE bool is_all_padding(const narrow_gemm_args *g, const void *const *tap, int m) {
  for (int i = 0; i < m; i++)
    if (tap[i] != g->padding) return false;
  return true;
}

// At the top and the bottom of a picture, a filter's first or last taps meet only padding.
INLINE tile_rows without_padding(const narrow_gemm_args *g, const void *const *table, int m) {
  tile_rows r = {table, 0, g->taps};
  if (CODE_SHIFT != 0) return r;  // Shifted, its zeros count.
  while (r.end - r.first > 1 && is_all_padding(g, table + r.first * MR, m)) r.first++;
  while (r.end - r.first > 1 && is_all_padding(g, table + (r.end - 1) * MR, m)) r.end--;
  return r;
}

INLINE void multiply_tile(tile_kind t, const narrow_gemm_args *g, const tile_rows *needed,
                          int64_t column, prefetcher *ahead, ivec *result) {
  const int64_t width = (int64_t)t.vectors * LANES, whole = g->bytes & -WORD;
  const int tail = (int)(g->bytes - whole);
  const uint32_t *b = g->b + (column * g->taps + needed->first * width) * ceil_div(g->bytes, WORD);
  prefetcher next_b = *ahead;
  ivec sums[MR * TILE_VECTORS];
  UNROLL
  for (int j = 0; j < t.vectors; j++) {
    ivec start = {0};
    if (!t.of_bfloats)
      start = ivec_load(g->zeros.weight_sums + column + (int64_t)j * LANES) *
              (CODE_SHIFT - g->zeros.zero);
    UNROLL
    for (int i = 0; i < t.m; i++) sums[i * t.vectors + j] = start;
  }
  const void *const *rows = needed->table + needed->first * MR;
  const void *const *end = needed->table + needed->end * MR;
  do {
    const char *a[MR];
    UNROLL
    for (int i = 0; i < t.m; i++) a[i] = rows[i];
    int64_t at = 0;
#ifdef __ARM_FEATURE_DOTPROD
    for (; at + (int64_t)sizeof(ivec) <= whole; at += sizeof(ivec), b += LANES * width) {
      OPAQUE(at);
      UNROLL
      for (int word = 0; word < LANES; word++, next_b.at += (uintptr_t)next_b.step)
        prefetch_far(next_b.at);
      multiply_four_words(t, a, at, b, sums);
    }
#endif
    for (; at < whole; at += WORD, b += width) {
      OPAQUE(at);
      prefetch_far(next_b.at);
      next_b.at += (uintptr_t)next_b.step;
      multiply_word(t, a, at, 0, b, sums);
    }
    if (tail) {
      multiply_word(t, a, whole, tail, b, sums);
      b += width;
    }
  } while ((rows += MR) < end);
  ahead->at = next_b.at;
  UNROLL
  for (int i = 0; i < t.m; i++) {
    UNROLL
    for (int j = 0; j < t.vectors; j++) result[i * TILE_VECTORS + j] = sums[i * t.vectors + j];
  }
}

typedef void tile_fn(const narrow_gemm_args *g, const tile_rows *rows, int64_t column,
                     prefetcher *ahead, ivec *result);

#define DEFINE_TILE(name, of_bfloats, m, vectors)                                       \
  static void name##_##m##x##vectors(const narrow_gemm_args *g, const tile_rows *rows,  \
                                     int64_t column, prefetcher *ahead, ivec *result) { \
    multiply_tile((tile_kind){of_bfloats, m, vectors}, g, rows, column, ahead, result); \
  }
#define CODE_TILE(m, vectors) DEFINE_TILE(codes, false, m, vectors)
#define LIST_CODE_TILE(m, vectors) [(vectors)-1][(m)-1] = codes_##m##x##vectors,

EACH_TILE(CODE_TILE)
static tile_fn *const code_tiles[TILE_VECTORS][MR] = {EACH_TILE(LIST_CODE_TILE)};

static int32_t sum_of_row(const narrow_gemm_args *g, const void *const *taps) {
  ivec sums = {0};
  for (int64_t tap = 0; tap < g->taps; tap++)
    for (int64_t at = 0; at < g->bytes; at += LANES)
      sums += ivec_load_codes_upto((const uint8_t *)taps[tap * MR] + at, g->bytes - at);
  int32_t sum = (int32_t)(-CODE_SHIFT * g->taps * g->bytes);
  for (int i = 0; i < LANES; i++) sum += sums[i];
  return sum;
}

// sums[i][j] -= for_row[i] * for_column[j]
INLINE void take_off(const int32_t *for_row, int m, const int32_t *for_column, int64_t width,
                     ivec *sums) {
  for (int64_t j = 0; j * LANES < width; j++)
    for (int i = 0; i < m; i++)
      sums[(int64_t)i * TILE_VECTORS + j] -= ivec_load(for_column + j * LANES) * for_row[i];
}

INLINE void prefetch_tile(const narrow_rows *r, int64_t row, int m, int64_t column, int64_t width,
                          bool to_write) {
  int64_t size = r->dtype == INGOT_UINT8 ? 1 : r->dtype == INGOT_FLOAT32 ? 4 : 2;
  uintptr_t first = (uintptr_t)r->data + (uintptr_t)(row * r->pitch + column * size);
  for (int i = 0; i < m; i++, first += (uintptr_t)r->pitch) {
    for (int64_t at = 0; at < width * size; at += LINE_BYTES) {
      if (to_write)
        prefetch_to_write(first + (uintptr_t)at);
      else
        prefetch_near(first + (uintptr_t)at);
    }
  }
}

// Of a filter's taps, the last is the one that meets new pixels.
INLINE void prefetch_later_rows(const narrow_gemm_args *g, const void *const *rows, int m) {
  for (int i = 0; g->a_ahead && i < m; i++)
    for (int64_t at = 0; at < g->bytes; at += LINE_BYTES)
      prefetch_far((uintptr_t)rows[(g->taps - 1) * MR + i] + (uintptr_t)(g->a_ahead + at));
}

// A whole tile with a plain ending, whose sums never leave the registers.
static void plain_code_tile(const narrow_gemm_args *g, const settled_ending *s,
                            const tile_rows *needed, int64_t row, int64_t column,
                            prefetcher *ahead) {
  ivec sums[MR * TILE_VECTORS];
  UNROLL
  for (int i = 0; i < MR; i++)
    prefetch_to_write((uintptr_t)s->out.data + (uintptr_t)((row + i) * s->out.pitch + column));
  if (s->residual.data) {
    UNROLL
    for (int i = 0; i < MR; i++)
      prefetch_near((uintptr_t)s->residual.data +
                    (uintptr_t)((row + i) * s->residual.pitch + column));
  }
  multiply_tile((tile_kind){false, MR, TILE_VECTORS}, g, needed, column, ahead, sums);
  OPAQUE(s);
  OPAQUE(g);
  if (s->residual.data)
    finish_plain_rows(g->ending, s, sums, row, MR, column, true);
  else
    finish_plain_rows(g->ending, s, sums, row, MR, column, false);
}

// The same in floats. `row_zeros` are less the common zero point, or NULL.
static void float_code_tile(const narrow_gemm_args *g, const int32_t *row_zeros,
                            const tile_rows *needed, int64_t row, int64_t column,
                            prefetcher *ahead) {
  ivec sums[MR * TILE_VECTORS];
  multiply_tile((tile_kind){false, MR, TILE_VECTORS}, g, needed, column, ahead, sums);
  OPAQUE(g);
  if (row_zeros) {
    UNROLL
    for (int i = 0; i < MR * TILE_VECTORS; i++)
      sums[i] -= ivec_load(g->zeros.weight_sums + column + (int64_t)(i % TILE_VECTORS) * LANES) *
                 row_zeros[i / TILE_VECTORS];
  }
  finish_in_floats(g->ending, sums, row, column);
}

INLINE void multiply(const narrow_gemm_args *g, tile_fn *const tiles[TILE_VECTORS][MR]) {
  const ending *e = g->ending;
  const zero_points *z = &g->zeros;
  prefetcher next_b = {(uintptr_t)g->rows};  // With nothing to fetch, it stays on a warm line.
  if (g->next_b)
    next_b = (prefetcher){g->next_b, min_i64(ceil_div(NR * WORD, ceil_div(g->m, MR)), LINE_BYTES)};
  const settled_ending s = settle(e);
  const bool ends_plainly = is_plain(e, &s) && !z->row_zeros && !z->weight_zeros;
  const bool ends_in_floats = is_plain_in_floats(e) && !z->weight_zeros;
  for (int64_t row = 0; row < g->m; row += MR) {
    const void *const *rows = g->rows + row * g->taps;
    const int m = (int)min_i64(MR, g->m - row);
    int32_t row_zeros[MR], row_sums[MR];
    for (int i = 0; z->row_zeros && i < m; i++) row_zeros[i] = z->row_zeros[row + i] - z->zero;
    for (int i = 0; z->weight_zeros && i < m; i++) row_sums[i] = sum_of_row(g, rows + i);
    prefetch_later_rows(g, rows, m);
    const tile_rows needed = without_padding(g, rows, m);
    for (int64_t column = 0; column < g->n; column += NR) {
      const int64_t width = min_i64(NR, g->n - column);
      if (ends_plainly && m == MR && width == NR) {
        plain_code_tile(g, &s, &needed, row, column, &next_b);
        continue;
      }
      ivec sums[MR * TILE_VECTORS];
      prefetch_tile(&e->out, row, m, column, width, true);
      if (e->residual.data) prefetch_tile(&e->residual, row, m, column, width, false);
      if (ends_in_floats && m == MR && width == NR) {
        float_code_tile(g, z->row_zeros ? row_zeros : NULL, &needed, row, column, &next_b);
        continue;
      }
      tiles[(width - 1) / LANES][m - 1](g, &needed, column, &next_b, sums);
      if (z->row_zeros) take_off(row_zeros, m, z->weight_sums + column, width, sums);
      if (z->weight_zeros) take_off(row_sums, m, z->weight_zeros + column, width, sums);
      isa_finish_sums(e, sums, row, m, column, width);
    }
  }
}

void isa_code_gemm(const narrow_gemm_args *g) { multiply(g, code_tiles); }

#ifdef __AVX512BF16__
#define BFLOAT_TILE(m, vectors) DEFINE_TILE(bfloats, true, m, vectors)
#define LIST_BFLOAT_TILE(m, vectors) [(vectors)-1][(m)-1] = bfloats_##m##x##vectors,

EACH_TILE(BFLOAT_TILE)
static tile_fn *const bfloat_tiles[TILE_VECTORS][MR] = {EACH_TILE(LIST_BFLOAT_TILE)};

void isa_bfloat_gemm(const narrow_gemm_args *g) { multiply(g, bfloat_tiles); }
#endif

INLINE void filter_column(const code_depthwise_args *g, const void *const *rows, int m,
                          int64_t column, int64_t count, ivec *result) {
  const uint32_t *weights = g->b + column * g->taps;
  ivec sums[MR], start = ivec_load(g->zeros.weight_sums + column) * -g->zeros.zero;
  UNROLL
  for (int i = 0; i < MR; i++) sums[i] = start;
  for (int64_t tap = 0; tap < g->taps; tap++, rows += MR, weights += LANES) {
    UNROLL
    for (int i = 0; i < MR; i++) {
      ivec codes = ivec_load_codes_upto((const uint8_t *)rows[i < m ? i : 0] + column, count);
      sums[i] = add_pairs(sums[i], codes, ivec_load(weights), false);
    }
  }
  UNROLL
  for (int i = 0; i < MR; i++) result[(ptrdiff_t)i * TILE_VECTORS] = sums[i];
}

void isa_code_depthwise(const code_depthwise_args *g) {
  for (int64_t row = 0; row < g->m; row += MR) {
    const void *const *rows = g->rows + row * g->taps;
    const int m = (int)min_i64(MR, g->m - row);
    for (int64_t column = 0; column < g->n; column += NR) {
      const int64_t width = min_i64(NR, g->n - column);
      ivec sums[MR * TILE_VECTORS];
      for (int64_t done = 0; done < width; done += LANES) {
        if (m == MR && width - done >= LANES)
          filter_column(g, rows, MR, column + done, LANES, sums + done / LANES);
        else
          filter_column(g, rows, m, column + done, width - done, sums + done / LANES);
      }
      isa_finish_sums(g->ending, sums, row, m, column, width);
    }
  }
}
