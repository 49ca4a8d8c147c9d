#include "base/half.h"
#include "checker.h"

static double mapped(const map_args *m, double a, double b) {
  switch (m->kind) {
    case MAP_ADD: return a + b;
    case MAP_SUB: return a - b;
    case MAP_MUL: return a * b;
    case MAP_DIV: return a / b;
    case MAP_PRELU: return a < 0 ? a * b : a;
    case MAP_MAX: return isnan(a + b) ? NAN : fmax(a, b);
    case MAP_MIN: return isnan(a + b) ? NAN : fmin(a, b);
    case MAP_NEG: return -a;
    case MAP_ABS: return fabs(a);
    case MAP_SQRT: return sqrt(a);
    case MAP_RECIPROCAL: return 1 / a;
    case MAP_EXP: return exp(a);
    default: return activation_reference(m->activation, a);
  }
}

static int64_t random_step(void) { return random_bool() ? 1 : random_int(0, 2); }

void check_map(const microkernels *mk) {
  map_args m = {.kind = (map_kind)random_int(MAP_ACTIVATION, MAP_KINDS - 1)};
  m.activation = random_activation();
  m.rows = random_int(1, 3);
  m.length = random_int(1, random_bool() ? 40 : 300);
  m.a_step = random_step();
  m.b_step = random_step();
  m.out_step = max_i64(1, random_step());
  m.a_pitch = random_int(0, 1) * (m.length * m.a_step + 1);
  m.b_pitch = random_int(0, 1) * (m.length * m.b_step + 2);
  m.out_pitch = m.length * m.out_step + random_int(0, 2);
  m.a = random_floats(span_of(m.rows, m.a_pitch, span_of(m.length, m.a_step, 1)));
  m.b = random_floats(span_of(m.rows, m.b_pitch, span_of(m.length, m.b_step, 1)));
  int64_t span = span_of(m.rows, m.out_pitch, span_of(m.length, m.out_step, 1));
  m.out = marked_floats(span);
  mk->map(&m);
  for (int64_t row = 0; row < m.rows; row++) {
    for (int64_t i = 0; i < m.length; i++) {
      double wanted =
          mapped(&m, m.a[row * m.a_pitch + i * m.a_step], m.b[row * m.b_pitch + i * m.b_step]);
      check_close(m.out[row * m.out_pitch + i * m.out_step], wanted,
                  fabs(wanted) * (m.kind == MAP_EXP ? 2 : 1) + (m.kind == MAP_ACTIVATION));
    }
  }
  check_written(m.out, span, m.rows * m.length);
}

// The polynomials, from tiny to huge arguments.
void check_activation_range(const microkernels *mk) {
  enum { COUNT = 100 };
  float *in = random_floats(COUNT), *out = marked_floats(COUNT);
  for (int i = 0; i < COUNT; i++) in[i] = ldexpf(in[i], (int)random_int(-12, i % 8 ? 8 : 120));
  in[random_int(0, COUNT - 1)] = NAN;
  activation a = random_activation();
  mk->map(&(map_args){MAP_ACTIVATION, a, 1, COUNT, in, NULL, out, 1, 0, 1});
  for (int i = 0; i < COUNT; i++) {
    double wanted = activation_reference(a, in[i]);
    check_close(out[i], wanted, a.kind == ACTIVATION_TANH ? 3 * fabs(wanted) : fabs(wanted) + 1);
  }
}

void check_blend(const microkernels *mk) {
  enum { MOST_TERMS = 9 };
  const float *in[MOST_TERMS];
  blend_args a = {(int)random_int(0, MOST_TERMS), random_bool(), random_int(1, 150), in};
  a.weights = random_floats(MOST_TERMS);
  for (int t = 0; t < a.terms; t++) in[t] = random_floats(a.length);
  const float *before = random_floats(a.length);
  a.out = marked_floats(a.length);
  for (int64_t i = 0; a.accumulate && i < a.length; i++) a.out[i] = before[i];
  mk->blend(&a);
  for (int64_t i = 0; i < a.length; i++) {
    double wanted = a.accumulate ? before[i] : 0;
    for (int t = 0; t < a.terms; t++) wanted += (double)a.weights[t] * in[t][i];
    check_close(a.out[i], wanted, a.terms);
  }
}

void check_sum(const microkernels *mk) {
  int64_t length = random_int(0, random_int(0, 20) ? 200 : 9000);
  const float *in = random_floats(length);
  double wanted = 0;
  for (int64_t i = 0; i < length; i++) wanted += in[i];
  check_close(mk->sum(in, length), wanted, 4 * sqrt((double)length));
}

void check_softmax(const microkernels *mk) {
  softmax_args a = {.length = random_int(1, 100)};
  a.scale = ldexpf(1, (int)random_int(-2, 8));
  a.zero_nan_rows = random_bool();
  a.in = random_floats(a.length);
  a.out = marked_floats(a.length);
  float *mask = random_floats(a.length);
  int64_t masked_share = random_int(0, 3);  // In thirds.
  for (int64_t i = 0; i < a.length; i++)
    mask[i] = random_int(0, 2) < masked_share ? -INFINITY : mask[i];
  if (random_bool()) a.mask = mask;
  mk->softmax(&a);
  double scores[100], peak = -INFINITY, sum = 0;
  for (int64_t i = 0; i < a.length; i++) {
    scores[i] = a.in[i] * a.scale + (a.mask ? mask[i] : 0);
    peak = fmax(peak, scores[i]);
  }
  for (int64_t i = 0; i < a.length; i++) sum += exp(scores[i] - peak);
  for (int64_t i = 0; i < a.length; i++) {
    double wanted = isnan(sum) && a.zero_nan_rows ? 0 : exp(scores[i] - peak) / sum;
    check_close(a.out[i], wanted, isinf(scores[i]) ? 0 : wanted * (3 + peak - scores[i]) + 1e-30);
  }
}

void check_layer_norm(const microkernels *mk) {
  layer_norm_args a = {.length = random_int(2, 200), .epsilon = 1e-3F};
  float *in = random_floats(a.length), offset = random_bool() ? 0 : 100;
  for (int64_t i = 0; i < a.length; i++)
    in[i] += offset;  // A one-pass variance would fail on this.
  a.in = in;
  a.scale = random_floats(a.length);
  if (random_bool()) a.shift = random_floats(a.length);
  a.out = marked_floats(a.length);
  mk->layer_norm(&a);
  double mean = 0, variance = a.epsilon;
  for (int64_t i = 0; i < a.length; i++) mean += in[i] / (double)a.length;
  for (int64_t i = 0; i < a.length; i++)
    variance += (in[i] - mean) * (in[i] - mean) / (double)a.length;
  for (int64_t i = 0; i < a.length; i++)
    check_close(a.out[i], (in[i] - mean) / sqrt(variance) * a.scale[i] + (a.shift ? a.shift[i] : 0),
                2 + (1 + offset) / sqrt(variance));
}

void check_halves(const microkernels *mk) {
  const int64_t count = random_int(1, 60);
  float *in = random_floats(count), *back = marked_floats(count);
  for (int64_t i = 0; i < count; i++) in[i] = ldexpf(in[i], (int)random_int(-26, 18));
  uint16_t *halves = (uint16_t *)marked_floats((count + 1) / 2) + count % 2;
  mk->narrow_to_halves(in, halves, count);
  mk->widen_halves(halves, back, count);
  for (int64_t i = 0; i < count; i++) {
    double spacing = ldexp(1, (int)max_i64(ilogbf(in[i]), -14) - 10),
           nearest = nearbyint(in[i] / spacing) * spacing;
    check_close(back[i], fabs(nearest) > 65504 ? copysign(INFINITY, nearest) : nearest, 0);
  }
}

void check_transpose(const microkernels *mk) {
  const int64_t rows = random_int(1, 40), columns = random_int(1, 40);
  const int64_t in_pitch = columns + random_int(0, 2), out_pitch = rows + random_int(0, 2),
                span = span_of(columns, out_pitch, rows);
  float *in = random_floats(span_of(rows, in_pitch, columns)), *out = marked_floats(span);
  mk->transpose(in, in_pitch, rows, columns, out, out_pitch);
  for (int64_t i = 0; i < rows; i++)
    for (int64_t j = 0; j < columns; j++)
      check_close(out[j * out_pitch + i], in[i * in_pitch + j], 0);
  check_written(out, span, rows * columns);
}
