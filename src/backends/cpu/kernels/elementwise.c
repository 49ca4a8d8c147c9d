#include "backends/cpu/kernels/epilogue.h"

INLINE void activate_as(activation_kind kind, activation a, const float *in, float *out,
                        int64_t count) {
  int64_t i = 0;
  // Two at a time, as one polynomial is a long chain of dependent steps.
  for (; i + 2 * (int64_t)LANES <= count; i += 2 * (int64_t)LANES) {
    vec x = vec_activate(kind, a.alpha, a.beta, vec_load(in + i));
    vec y = vec_activate(kind, a.alpha, a.beta, vec_load(in + i + LANES));
    vec_store(out + i, x);
    vec_store(out + i + LANES, y);
  }
  for (; i < count; i += LANES)
    vec_store_upto(out + i, vec_activate(kind, a.alpha, a.beta, vec_load_upto(in + i, count - i)),
                   count - i);
}

void isa_activate(const activation *a, const float *in, float *out, int64_t count) {
  switch (a->kind) {
    case ACTIVATION_CLAMP: activate_as(ACTIVATION_CLAMP, *a, in, out, count); break;
    case ACTIVATION_SIGMOID: activate_as(ACTIVATION_SIGMOID, *a, in, out, count); break;
    case ACTIVATION_SILU: activate_as(ACTIVATION_SILU, *a, in, out, count); break;
    case ACTIVATION_GELU: activate_as(ACTIVATION_GELU, *a, in, out, count); break;
    case ACTIVATION_LEAKY: activate_as(ACTIVATION_LEAKY, *a, in, out, count); break;
    case ACTIVATION_HARD_SWISH: activate_as(ACTIVATION_HARD_SWISH, *a, in, out, count); break;
    case ACTIVATION_FORMULA: isa_formula_of_vectors(a->formula, NULL, in, out, count); break;
    default: activate_as(a->kind, *a, in, out, count);
  }
}

// Like next_row(), without dividing. *place counts along the span.
INLINE int64_t next_row_by_counting(const tile_target *t, int64_t pitch, int64_t row, int *place) {
  if (++*place != t->span) return row + pitch;
  *place = 0;
  return row + (t->line_pixels - t->span + 1) * pitch;
}

static void add_ragged_residual(const epilogue *e, const tile_target *t, vec *sums) {
  int64_t row = t->column;
  for (int i = 0, place = 0; i < t->rows;
       i++, row = next_row_by_counting(t, e->residual_pitch, row, &place))
    for (int j = 0; j < t->vectors; j++)
      *sums++ += vec_load_upto(e->residual + row + (int64_t)j * LANES, tile_width(t, j));
}

void isa_finish_ragged_tile(const epilogue *e, const tile_target *shared, vec *sums) {
  const tile_target copy = *shared, *t = &copy;
  if (e->residual && e->residual_first) add_ragged_residual(e, t, sums);
  if (e->activation.kind != ACTIVATION_NONE)
    isa_activate(&e->activation, (float *)sums, (float *)sums,
                 (int64_t)t->rows * t->vectors * LANES);
  if (e->residual && !e->residual_first) add_ragged_residual(e, t, sums);
  int64_t row = t->column;
  for (int i = 0, place = 0; i < t->rows;
       i++, row = next_row_by_counting(t, t->out_pitch, row, &place))
    for (int j = 0; j < t->vectors; j++)
      vec_store_upto(t->out + row + (int64_t)j * LANES, *sums++, tile_width(t, j));
}

INLINE vec combine(map_kind kind, vec a, vec b) {
  switch (kind) {
    case MAP_ADD: return a + b;
    case MAP_SUB: return a - b;
    case MAP_MUL: return a * b;
    case MAP_DIV: return a / b;
    case MAP_MAX: return vec_unless_nan(a, vec_max(a, b));
    case MAP_MIN: return vec_unless_nan(a, vec_min(a, b));
    case MAP_NEG: return -a;
    case MAP_ABS: return vec_abs(a);
    case MAP_SQRT: return vec_sqrt(a);
    case MAP_RECIPROCAL: return 1.0F / a;
    case MAP_EXP: return vec_exp(a);
    default: return vec_if_less(a, vec_zero(), a * b, a);
  }
}

INLINE void combine_rows(map_kind kind, map_args m) {
  for (int64_t row = 0; row < m.rows; row++) {
    const float *a = m.a + row * m.a_pitch, *b = m.b + row * m.b_pitch;
    float *out = m.out + row * m.out_pitch;
    int64_t i = 0;
    if (m.a_step && m.b_step)
      for (; i + LANES <= m.length; i += LANES)
        vec_store(out + i, combine(kind, vec_load(a + i), vec_load(b + i)));
    for (; i < m.length; i += LANES) {
      vec x = m.a_step ? vec_load_upto(a + i, m.length - i) : vec_set(*a);
      vec y = m.b_step ? vec_load_upto(b + i, m.length - i) : vec_set(*b);
      vec_store_upto(out + i, combine(kind, x, y), m.length - i);
    }
  }
}

static void map_contiguous(const map_args *m) {
  switch (m->kind) {
    case MAP_ADD: combine_rows(MAP_ADD, *m); break;
    case MAP_SUB: combine_rows(MAP_SUB, *m); break;
    case MAP_MUL: combine_rows(MAP_MUL, *m); break;
    case MAP_DIV: combine_rows(MAP_DIV, *m); break;
    case MAP_PRELU: combine_rows(MAP_PRELU, *m); break;
    default: combine_rows(m->kind, *m); break;
    case MAP_ACTIVATION:
      for (int64_t row = 0; row < m->rows; row++)
        isa_activate(&m->activation, m->a + row * m->a_pitch, m->out + row * m->out_pitch,
                     m->length);
  }
}

// Collects a stretch of each operand, so that it is contiguous.
static void map_scattered(const map_args *m, int64_t row) {
  enum { STRETCH = 128 };
  float a[STRETCH], b[STRETCH], out[STRETCH];
  for (int64_t start = 0; start < m->length; start += STRETCH) {
    int64_t count = min_i64(STRETCH, m->length - start);
    for (int64_t i = 0; i < count; i++) a[i] = m->a[row * m->a_pitch + (start + i) * m->a_step];
    for (int64_t i = 0; m->kind != MAP_ACTIVATION && i < count; i++)
      b[i] = m->b[row * m->b_pitch + (start + i) * m->b_step];
    map_contiguous(&(map_args){m->kind, m->activation, 1, count, a, b, out, 1, 1, 1});
    for (int64_t i = 0; i < count; i++)
      m->out[row * m->out_pitch + (start + i) * m->out_step] = out[i];
  }
}

void isa_map(const map_args *m) {
  bool inputs_fit = m->kind == MAP_ACTIVATION ? m->a_step == 1 : !((m->a_step | m->b_step) & ~1);
  if (inputs_fit && m->out_step == 1)
    map_contiguous(m);
  else
    for (int64_t row = 0; row < m->rows; row++) map_scattered(m, row);
}
