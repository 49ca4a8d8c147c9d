// The microkernels on codes and on bfloat16.
#include <math.h>

#include "base/half.h"
#include "checker.h"
#include "graph/tensor.h"

enum { MAX_TAPS = 3, MAX_ROWS = 2 * MAX_TILE_ROWS + 1 };

// Rows, with a copy to show what was written.
typedef struct {
  narrow_rows rows;
  int64_t count, length, bytes;
  const uint8_t *before;
} operand;

static operand random_operand(ingot_dtype dtype, int64_t count, int64_t length) {
  int64_t size = (int64_t)ingot_dtype_size(dtype), pitch = length + random_int(0, 3);
  int64_t span = span_of(count, pitch, length);
  void *data = dtype == INGOT_FLOAT32 ? (void *)random_floats(span) : random_bytes(span * size);
  return (operand){{dtype, data, pitch * size, (random_float() + 2) / 200, (int)random_int(0, 255)},
                   count,
                   length,
                   span * size,
                   memcpy(random_bytes(span * size), data, (size_t)(span * size))};
}

static double stored(const narrow_rows *r, int64_t row, int64_t column) {
  return tensor_get(&(tensor){r->dtype, .data = (char *)r->data + row * r->pitch}, column);
}

static double meant(const narrow_rows *r, int64_t row, int64_t column) {
  double x = stored(r, row, column);
  return r->dtype == INGOT_UINT8 ? (x - r->zero) * r->scale : x;
}

static void check_gaps(const operand *o) {
  int64_t used = o->length * (int64_t)ingot_dtype_size(o->rows.dtype);
  for (int64_t i = 0; i < o->bytes; i++)
    if (i % o->rows.pitch >= used) check_close(((uint8_t *)o->rows.data)[i], o->before[i], 0);
}

static ingot_dtype random_type(int choices) {
  static const ingot_dtype types[] = {INGOT_UINT8, INGOT_FLOAT32, INGOT_BFLOAT16};
  return types[random_int(0, choices - 1)];
}

static ending random_ending(const operand *out) {
  ending e = {
      .activation = random_layer_activation(), .residual_first = random_bool(), .out = out->rows};
  if (!random_int(0, 3)) e.activation = (activation){ACTIVATION_CLAMP, 0, INFINITY};
  if (random_bool()) e.residual = random_operand(random_type(2), out->count, out->length).rows;
  return e;
}

// `x` is the element before the activation and the residual, made of terms of about `size`.
static void check_ended(const ending *e, int64_t row, int64_t column, double x, double size) {
  double added = e->residual.data ? meant(&e->residual, row, column) : 0;
  x = e->residual_first ? activation_reference(e->activation, x + added)
                        : activation_reference(e->activation, x) + added;
  size = 2 * (size + fabs(added) + 1);
  const narrow_rows *out = &e->out;
  if (out->dtype == INGOT_UINT8) {
    x = fmin(fmax(x * (e->factors ? e->factors[column] : 1) / out->scale + out->zero, 0),
             UINT8_MAX);
    if (e->activation.kind == ACTIVATION_SILU) size += CODE_SILU_ERROR / CLOSENESS;
    size = size / out->scale + 0.5 / CLOSENESS;
  } else if (out->dtype == INGOT_BFLOAT16) {
    size += fabs(x) * 0x1p-8 / CLOSENESS;
  }
  check_close(stored(out, row, column), x, size);
}

static const int32_t *random_ints(int64_t count, int64_t most) {
  int32_t *ints = (int32_t *)marked_floats(count);
  for (int64_t i = 0; i < count; i++) ints[i] = (int32_t)random_int(-most, most);
  return ints;
}

typedef struct {
  narrow_gemm_args g;
  const void *rows[3 * MAX_TILE_ROWS * MAX_TAPS];
  operand out;
  ending ending;
  int64_t padded;
} product_case;

static const void **row_entry(const microkernels *mk, product_case *c, int64_t row, int64_t tap) {
  return &c->rows[(row / mk->mr * c->g.taps + tap) * mk->mr + row % mk->mr];
}

// Rows have `depth` elements, or one for each column if that is 0.
static void begin_product(const microkernels *mk, ingot_dtype dtype, int64_t depth,
                          product_case *c) {
  narrow_gemm_args *g = &c->g;
  *g = (narrow_gemm_args){random_int(1, MAX_ROWS), random_int(1, 2 * (int64_t)mk->nr + 3),
                          .taps = random_int(1, MAX_TAPS), .rows = c->rows, .ending = &c->ending};
  if (random_bool()) g->n = round_up(g->n, mk->lanes);
  g->bytes = (depth ? depth : g->n) * (int64_t)ingot_dtype_size(dtype);
  g->a_ahead = random_int(0, 1) << 20;  // Hints may point anywhere.
  g->next_b = (uintptr_t)random_int(0, 1) << 12;
  for (int64_t i = 0; i < g->m * g->taps; i++) {
    tensor row = {dtype, .data = random_bytes(g->bytes)};
    for (int64_t k = 0; dtype == INGOT_BFLOAT16 && k < depth; k++)
      tensor_set(&row, k, random_float());
    *row_entry(mk, c, i / g->taps, i % g->taps) = row.data;
  }
  c->padded = round_up(g->n, mk->lanes);
  c->out = random_operand(random_type(3), g->m, g->n);
  c->ending = random_ending(&c->out);
  c->ending.bias = random_floats(c->padded);
  if (dtype == INGOT_BFLOAT16) return;
  c->ending.scales = random_floats(c->padded);
  c->ending.scale = 1e-4F;
  float *factors = random_floats(c->padded);
  for (int64_t j = 0; j < c->padded; j++) factors[j] = 0.6F + factors[j] * 0.4F;
  if (random_bool()) c->ending.factors = factors;
  g->zeros = (zero_points){random_ints(c->padded, 300), .zero = (int)random_int(0, 255)};
}

// The words of column `column` lie at this pointer, `*width` apart.
static uint32_t *column_words(const microkernels *mk, const product_case *c, int64_t column,
                              int64_t *width) {
  int64_t panel = column / mk->nr * mk->nr;
  *width = min_i64(mk->nr, c->padded - panel);
  return (uint32_t *)c->g.b + panel * c->g.taps * ceil_div(c->g.bytes, 4) + column - panel;
}

static tensor weight_word(const microkernels *mk, const product_case *c, ingot_dtype dtype,
                          int64_t column, int64_t tap, int64_t byte) {
  int64_t width;
  uint32_t *words = column_words(mk, c, column, &width);
  return (tensor){
      dtype,
      .data = (char *)(words + (tap * ceil_div(c->g.bytes, 4) + byte / 4) * width) + byte % 4};
}

static void pad_some_taps(const microkernels *mk, product_case *c) {
  narrow_gemm_args *g = &c->g;
  g->padding = memset(random_bytes(g->bytes), 0, (size_t)g->bytes);
  for (int64_t tap = 0; tap < g->taps; tap++)
    for (int64_t i = 0, count = random_int(0, g->m); i < count; i++)
      *row_entry(mk, c, i, tap) = g->padding;
}

// Such endings have a path of their own, which chance would seldom reach.
static void make_plain(product_case *c) {
  ending *e = &c->ending;
  c->out = random_operand(INGOT_UINT8, c->g.m, c->g.n);
  e->out = c->out.rows;
  e->factors = e->row_scales = NULL;
  e->activation = (activation){random_bool() ? ACTIVATION_CLAMP : ACTIVATION_NONE, 0, INFINITY};
  if (e->residual.data) e->residual = random_operand(INGOT_UINT8, c->g.m, c->g.n).rows;
}

// They must be the true ones, as a kernel may move the codes' zero point.
static const int32_t *sums_of_weights(const microkernels *mk, const product_case *c) {
  const narrow_gemm_args *g = &c->g;
  int32_t *sums = memset(marked_floats(c->padded), 0, (size_t)c->padded * sizeof *sums);
  for (int64_t j = 0; j < g->n; j++) {
    for (int64_t k = 0; k < g->taps * g->bytes; k++) {
      tensor w = weight_word(mk, c, INGOT_INT8, j, k / g->bytes, k % g->bytes);
      sums[j] +=
          (int32_t)tensor_get(&w, 0) - (g->zeros.weight_zeros ? g->zeros.weight_zeros[j] : 0);
    }
  }
  return sums;
}

static void check_gemm_of(const microkernels *mk, ingot_dtype dtype, ingot_dtype weights,
                          void (*multiply)(const narrow_gemm_args *)) {
  const int64_t depth = random_int(1, 37), size = (int64_t)ingot_dtype_size(dtype);
  product_case c;
  begin_product(mk, dtype, depth, &c);
  narrow_gemm_args *g = &c.g;
  int64_t words = c.padded * g->taps * ceil_div(g->bytes, 4);
  g->b = memset(marked_floats(words), 0, (size_t)words * 4);
  for (int64_t i = 0; i < g->n * g->taps * depth; i++) {
    tensor w = weight_word(mk, &c, weights, i % g->n, i / g->n / depth, i / g->n % depth * size);
    tensor_set(&w, 0, size == 1 ? (double)random_int(-128, 127) : random_float());
  }
  if (random_bool()) pad_some_taps(mk, &c);
  if (size == 1 && random_bool()) g->zeros.weight_zeros = random_ints(c.padded, 127);
  if (size == 1) g->zeros.weight_sums = sums_of_weights(mk, &c);
  if (size == 1 && random_bool()) g->zeros.row_zeros = random_bytes(g->m);
  if (size == 1 && random_bool()) c.ending.row_scales = random_floats(g->m);
  if (size == 1 && !random_int(0, 3)) make_plain(&c);
  multiply(g);
  const zero_points *z = &g->zeros;
  for (int64_t i = 0; i < g->m; i++) {
    for (int64_t j = 0; j < g->n; j++) {
      double sum = 0, terms = 0;
      for (int64_t k = 0; k < g->taps * depth; k++) {
        tensor w = weight_word(mk, &c, weights, j, k / depth, k % depth * size);
        double addend =
            tensor_get(&(tensor){dtype, .data = (void *)*row_entry(mk, &c, i, k / depth)},
                       k % depth) *
            (tensor_get(&w, 0) - (z->weight_zeros ? z->weight_zeros[j] : 0));
        sum += addend;
        terms += fabs(addend);
      }
      if (size == 1) {
        sum -= (z->row_zeros ? z->row_zeros[i] : z->zero) * z->weight_sums[j];
        sum *= c.ending.scale * c.ending.scales[j] *
               (c.ending.row_scales ? c.ending.row_scales[i] : 1);
        terms = fabs(sum);
      }
      check_ended(&c.ending, i, j, sum + c.ending.bias[j], terms);
    }
  }
  check_gaps(&c.out);
}

void check_code_gemm(const microkernels *mk) {
  check_gemm_of(mk, INGOT_UINT8, INGOT_INT8, mk->code_gemm);
}

void check_bfloat_gemm(const microkernels *mk) {
  check_gemm_of(mk, INGOT_BFLOAT16, INGOT_BFLOAT16, mk->bfloat_gemm);
}

void check_code_depthwise(const microkernels *mk) {
  product_case c;
  begin_product(mk, INGOT_UINT8, 0, &c);
  const narrow_gemm_args *g = &c.g;
  const int32_t *weights = random_ints(c.padded * g->taps, 255);
  c.g.b = (const uint32_t *)weights;
  mk->code_depthwise(g);
  for (int64_t i = 0; i < g->m; i++) {
    for (int64_t j = 0; j < g->n; j++) {
      const int32_t *filter = weights + (j - j % mk->lanes) * g->taps + j % mk->lanes;
      double sum = -g->zeros.zero * g->zeros.weight_sums[j];
      for (int64_t tap = 0; tap < g->taps; tap++)
        sum += ((const uint8_t *)*row_entry(mk, &c, i, tap))[j] * filter[tap * mk->lanes];
      sum *= c.ending.scale * c.ending.scales[j];
      check_ended(&c.ending, i, j, sum + c.ending.bias[j], fabs(sum));
    }
  }
  check_gaps(&c.out);
}

void check_recode(const microkernels *mk) {
  operand out =
      random_operand(random_type(3), random_int(1, 8), random_int(1, 14 * (int64_t)mk->lanes));
  ending e = random_ending(&out);
  recode_args a = {out.count, out.length,
                   random_operand(random_type(2), out.count, out.length).rows, &e};
  mk->recode(&a);
  for (int64_t i = 0; i < a.rows; i++)
    for (int64_t j = 0; j < a.length; j++) check_ended(&e, i, j, meant(&a.in, i, j), 4);
  check_gaps(&out);
}

void check_code_pool(const microkernels *mk) {
  code_pool_args a = {random_bool(),      random_float(),   (int)random_int(0, 255),
                      random_int(1, 150), random_int(1, 3), random_int(1, 3)};
  a.column_step = a.channels + random_int(0, 2);
  a.row_step = a.columns * a.column_step + random_int(0, 2);
  a.in = random_bytes(span_of(a.rows, a.row_step, span_of(a.columns, a.column_step, a.channels)));
  operand out = random_operand(a.is_max ? INGOT_UINT8 : INGOT_FLOAT32, 1, a.channels);
  a.out = out.rows.data;
  mk->code_pool(&a);
  for (int64_t c = 0; c < a.channels; c++) {
    double peak = 0, sum = 0;
    for (int64_t i = 0; i < a.rows * a.columns; i++) {
      int code = a.in[i / a.columns * a.row_step + i % a.columns * a.column_step + c];
      peak = fmax(peak, code);
      sum += (double)(code - a.zero) * a.scale;
    }
    check_close(stored(&out.rows, 0, c), a.is_max ? peak : sum, fabs(sum) + 1);
  }
}

void check_row_codes(const microkernels *mk) {
  const int64_t length = random_int(1, 5 * (int64_t)mk->lanes);
  float *in = random_floats(length), *factors = random_bool() ? random_floats(length) : NULL;
  const ending e = {.out = random_operand(INGOT_UINT8, 1, length).rows};
  number_range r = mk->range(in, factors, length);
  mk->quantize_row(in, factors, length, &e.out);
  float low = 0, high = 0;
  for (int64_t i = 0; i < length; i++) {
    float x = in[i] * (factors ? factors[i] : 1);
    low = fminf(low, x);
    high = fmaxf(high, x);
    check_ended(&e, 0, i, x, 1);
  }
  check_close(r.low, low, 0);
  check_close(r.high, high, 0);
  check_close(r.is_finite, true, 0);
  in[random_int(0, length - 1)] = random_bool() ? NAN : -INFINITY;
  check_close(mk->range(in, factors, length).is_finite, false, 0);
}
