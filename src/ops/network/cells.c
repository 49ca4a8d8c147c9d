// The recurrent operators' kernel: their activations, and one step of each cell.
#include "ops/network/cells.h"

#include <strings.h>

#include "ops/arguments.h"
#include "ops/elements.h"

enum {
  SIGMOID,
  TANH,
  RELU,
  SOFTSIGN,
  SOFTPLUS,
  LEAKY,
  THRESHOLDED,
  ELU,
  AFFINE,
  SCALED_TANH,
  HARD
};

static const struct {
  const char *name;
  int parameters;
  float alpha, beta;
} curves[] = {
    {"Sigmoid"},
    {"Tanh"},
    {"Relu"},
    {"Softsign"},
    {"Softplus"},
    {"LeakyRelu", 1, 0.01F},
    {"ThresholdedRelu", 1, 1},
    {"Elu", 1, 1},
    {"Affine", 2, 1, 0},
    {"ScaledTanh", 2, 1, 1},
    {"HardSigmoid", 2, 0.2F, 0.5F},
};

static double follow(curve c, double x) {
  switch (c.kind) {
    case SIGMOID: return 1 / (1 + exp(-x));
    case TANH: return tanh(x);
    case RELU: return real_max(x, 0);
    case SOFTSIGN: return x / (1 + fabs(x));
    case SOFTPLUS: return real_max(x, 0) + log1p(exp(-fabs(x)));
    case LEAKY: return x < 0 ? c.alpha * x : x;
    case THRESHOLDED: return x > c.alpha ? x : 0;
    case ELU: return x < 0 ? c.alpha * expm1(x) : x;
    case AFFINE: return c.alpha * x + c.beta;
    case SCALED_TANH: return c.alpha * tanh(c.beta * x);
    default: return real_min(real_max(c.alpha * x + c.beta, 0), 1);
  }
}

static double next_parameter(const node *n, const char *name, int *used, float otherwise) {
  const float *list;
  return *used < attr_floats(n, name, &list) ? list[(*used)++] : otherwise;
}

ingot_status cell_of(const node *n, int direction, cell *c) {
  int gates = recurrent_gates(n), each = gates == 1 ? 1 : gates - 1, alphas = 0, betas = 0;
  *c = (cell){{gates == 1 ? TANH : SIGMOID},
              {TANH},
              {TANH},
              attr_float(n, "clip", INFINITY),
              attr_int(n, "input_forget", 0),
              attr_int(n, "linear_before_reset", 0)};
  REQUIRE(c->clip > 0, "'clip' cannot be %g", c->clip);
  const char *const *names;
  int count = attr_strings(n, "activations", &names);
  REQUIRE(!count || count >= (direction + 1) * each,
          "'activations' has %d elements, but each direction needs %d", count, each);
  for (int i = 0; count && i < (direction + 1) * each; i++) {
    curve found = {0};
    while (strcasecmp(names[i], curves[found.kind].name) != 0)
      REQUIRE(++found.kind < (int)COUNT_OF(curves), "there is no activation '%s'", names[i]);
    if (curves[found.kind].parameters > 0)
      found.alpha = next_parameter(n, "activation_alpha", &alphas, curves[found.kind].alpha);
    if (curves[found.kind].parameters > 1)
      found.beta = next_parameter(n, "activation_beta", &betas, curves[found.kind].beta);
    *(i % each == 0 ? &c->f : i % each == 1 ? &c->g : &c->h) = found;
  }
  return INGOT_OK;
}

bool has_plain_cell(const node *n) {
  int directions = attr_string_is(n, "direction", "", "bidirectional") ? 2 : 1;
  bool is_plain = !node_input(n, RNN_PEEPHOLES);
  for (int direction = 0; direction < directions; direction++) {
    cell c;
    ingot_status status = cell_of(n, direction, &c);
    is_plain &= !status && c.f.kind == (recurrent_gates(n) == 1 ? TANH : SIGMOID) &&
                c.g.kind == TANH && c.h.kind == TANH && isinf(c.clip) && !c.couples_gates;
    ingot_status_free(status);
  }
  return is_plain;
}

// One direction's weights and one sample's state. Absent inputs are zeroes.
typedef struct {
  recurrence sizes;
  cell cell;
  double *w, *r, *biases, *peepholes;
  double *x, *h, *c, *from_x, *from_h;
} machine;

// Gives the number of elements that it takes. `memory` may be NULL.
static int64_t lay_out(machine *m, double *memory) {
  int64_t hidden = m->sizes.hidden, rows = m->sizes.gates * hidden, used = 0;
  const struct {
    double **array;
    int64_t count;
  } parts[] = {
      {&m->w, rows * m->sizes.depth},
      {&m->r, rows * hidden},
      {&m->biases, 2 * rows},
      {&m->peepholes, 3 * hidden},
      {&m->x, m->sizes.depth},
      {&m->h, hidden},
      {&m->c, hidden},
      {&m->from_x, rows},
      {&m->from_h, rows},
  };
  for (size_t i = 0; i < COUNT_OF(parts); used += parts[i++].count)
    if (memory) *parts[i].array = memory + used;
  return used;
}

size_t recurrent_scratch(const node *n, const tensor *in, const tensor *out) {
  machine m = {recurrence_of(n, in)};
  return m.sizes.hidden ? (size_t)lay_out(&m, NULL) * sizeof(double) : 0;
}

// Rows [first, end) of matrix * vector + biases.
static void project(const double *matrix, const double *vector, int64_t depth, const double *biases,
                    int64_t first, int64_t end, double *results) {
  for (int64_t row = first; row < end; row++) {
    double sum = biases[row];
    for (int64_t i = 0; i < depth; i++) sum += matrix[row * depth + i] * vector[i];
    results[row] = sum;
  }
}

static double gate(const machine *m, curve c, int index, int64_t unit, double added) {
  int64_t row = index * m->sizes.hidden + unit;
  double x = m->from_x[row] + m->from_h[row] + added;
  return follow(c, real_min(real_max(x, -m->cell.clip), m->cell.clip));
}

static void step_lstm(const machine *m) {
  int64_t hidden = m->sizes.hidden;
  for (int64_t i = 0; i < hidden; i++) {
    const double *peep = m->peepholes + i;
    double input = gate(m, m->cell.f, 0, i, peep[0] * m->c[i]);
    double forget =
        m->cell.couples_gates ? 1 - input : gate(m, m->cell.f, 2, i, peep[2 * hidden] * m->c[i]);
    m->c[i] = forget * m->c[i] + input * gate(m, m->cell.g, 3, i, 0);
    m->h[i] = gate(m, m->cell.f, 1, i, peep[hidden] * m->c[i]) * follow(m->cell.h, m->c[i]);
  }
}

static void step_gru(const machine *m) {
  int64_t hidden = m->sizes.hidden;
  double *reset_state = m->c, *candidate = m->from_h + 2 * hidden;
  for (int64_t i = 0; i < hidden; i++) {
    double reset = gate(m, m->cell.f, 1, i, 0);
    candidate[i] *= reset;
    reset_state[i] = reset * m->h[i];
  }
  if (!m->cell.resets_last)
    project(m->r, reset_state, hidden, m->biases + 3 * hidden, 2 * hidden, 3 * hidden, m->from_h);
  for (int64_t i = 0; i < hidden; i++) {
    double update = gate(m, m->cell.f, 0, i, 0);
    m->h[i] = (1 - update) * gate(m, m->cell.g, 2, i, 0) + update * m->h[i];
  }
}

static void take_step(const machine *m) {
  int64_t hidden = m->sizes.hidden, rows = m->sizes.gates * hidden;
  project(m->w, m->x, m->sizes.depth, m->biases, 0, rows, m->from_x);
  project(m->r, m->h, hidden, m->biases + rows, 0, rows, m->from_h);
  if (m->sizes.gates == 4)
    step_lstm(m);
  else if (m->sizes.gates == 3)
    step_gru(m);
  else
    for (int64_t i = 0; i < hidden; i++) m->h[i] = gate(m, m->cell.f, 0, i, 0);
}

// Loads part `index` of an input that is made of parts of `count` elements.
static void load_part(const node *n, const tensor *in, int input, int64_t index, int64_t count,
                      double *to) {
  if (node_input(n, input))
    tensor_load(&in[input], index * count, 1, count, to);
  else
    memset(to, 0, (size_t)count * sizeof *to);
}

static ingot_status run_sample(const node *n, const tensor *in, const tensor *out, const machine *m,
                               int direction, int64_t sample) {
  recurrence r = m->sizes;
  int64_t steps, state = direction * r.batch + sample;
  PASS(sample_steps(n, in, sample, &steps));
  if (!steps && node_input(n, RNN_LENGTHS)) return INGOT_OK;
  load_part(n, in, RNN_FIRST_H, state, r.hidden, m->h);
  load_part(n, in, RNN_FIRST_C, state, r.hidden, m->c);
  for (int64_t done = 0; done < steps; done++) {
    int64_t step = runs_backwards(n, direction) ? steps - 1 - done : done;
    load_part(n, in, RNN_X, step * r.batch + sample, r.depth, m->x);
    take_step(m);
    tensor_store(out, (step * r.directions * r.batch + state) * r.hidden, 1, r.hidden, m->h);
  }
  for (int i = RNN_LAST_H; i <= RNN_LAST_C; i++)
    if (has_output(n, out, i))
      tensor_store(&out[i], state * r.hidden, 1, r.hidden, i == RNN_LAST_H ? m->h : m->c);
  return INGOT_OK;
}

ingot_status recurrent_reference(const node *n, const tensor *in, tensor *out, void *scratch) {
  machine m = {recurrence_of(n, in)};
  lay_out(&m, scratch);
  for (int i = 0; i < n->out_count; i++)
    if (has_output(n, out, i) && tensor_count(&out[i]))
      memset(out[i].data, 0, tensor_bytes(&out[i]));
  int64_t hidden = m.sizes.hidden, rows = m.sizes.gates * hidden;
  for (int direction = 0; direction < m.sizes.directions; direction++) {
    PASS(cell_of(n, direction, &m.cell));
    load_part(n, in, RNN_W, direction, rows * m.sizes.depth, m.w);
    load_part(n, in, RNN_R, direction, rows * hidden, m.r);
    load_part(n, in, RNN_B, direction, 2 * rows, m.biases);
    load_part(n, in, RNN_PEEPHOLES, direction, 3 * hidden, m.peepholes);
    for (int64_t sample = 0; sample < m.sizes.batch; sample++)
      PASS(run_sample(n, in, out, &m, direction, sample));
  }
  return INGOT_OK;
}
