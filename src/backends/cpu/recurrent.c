// RNN, GRU and LSTM with constant weights and the default activations. The input of many steps is
// projected at once; each step then adds the state's share. A task takes a range of one direction's
// units in both, so each thread meets the same weights at every step.
#include "ops/recurrent.h"

#include <string.h>

#include "backends/cpu/panels.h"
#include "backends/cpu/product.h"

// A GRU's fourth slot holds the state's share of the candidate, which the reset gate scales.
enum { UPDATE, RESET, CANDIDATE, STATE_SHARE };
enum { INPUT_GATE, OUTPUT_GATE, FORGET_GATE, CELL_GATE };

static bool recurrent_accepts(const node *n) {
  if (!recurrent_gates(n) || n->in[RNN_X]->fact.type.dtype != INGOT_FLOAT32) return false;
  for (int i = RNN_W; i <= RNN_B; i++)
    if (node_input(n, i) && (!n->in[i]->constant || !tensor_count(&n->in[i]->constant->tensor)))
      return false;
  // With a rank, it has passed inference, so the weights fit one another.
  return n->out[RNN_Y]->fact.type.rank != UNKNOWN_RANK && has_plain_cell(n);
}

// For each direction and gate, W's panels; then likewise R's; then each direction's biases by slot.
typedef struct {
  int64_t gates, slots, directions, depth, hidden, padded;
} weight_sizes;

static weight_sizes weight_sizes_of(const layer *l) {
  const tensor *w = &l->node->in[RNN_W]->constant->tensor;
  int64_t gates = recurrent_gates(l->node), hidden = w->shape[1] / gates;
  return (weight_sizes){gates,       gates == 1 ? 1 : 4,
                        w->shape[0], w->shape[2],
                        hidden,      padded_columns(microkernels_of(l), hidden)};
}

static int64_t panels_at(const weight_sizes *w, int input, int64_t direction, int64_t gate) {
  int64_t matrix = direction * w->gates + gate;
  if (input == RNN_W) return matrix * w->depth * w->padded;
  return (w->directions * w->gates * w->depth + matrix * w->hidden) * w->padded;
}

static int64_t bias_at(const weight_sizes *w, int64_t direction, int64_t slot) {
  return panels_at(w, RNN_R, w->directions, 0) + (direction * w->slots + slot) * w->padded;
}

static size_t recurrent_packed_bytes(const layer *l) {
  weight_sizes w = weight_sizes_of(l);
  return (size_t)bias_at(&w, w.directions, 0) * sizeof(float);
}

static ingot_status recurrent_pack(const layer *l, void *packed, block *spare) {
  const node *n = l->node;
  weight_sizes w = weight_sizes_of(l);
  float *to = packed;
  for (int input = RNN_W; input <= RNN_R; input++) {
    constant_stream stream = {n->in[input]->constant, spare};
    int64_t depth = input == RNN_W ? w.depth : w.hidden;
    for (int64_t matrix = 0; matrix < w.directions * w.gates; matrix++)
      PASS(pack_stream(microkernels_of(l), &stream,
                       (matrix_source){NULL, 1, depth, w.hidden, 0, 1, depth},
                       to + panels_at(&w, input, 0, matrix)));
  }
  if (!node_input(n, RNN_B)) return INGOT_OK;
  tensor biases;
  PASS(constant_borrow(n->in[RNN_B]->constant, spare, &biases));
  const float *from = biases.data;
  for (int64_t part = 0; part < w.directions * 2 * w.gates; part++) {
    int64_t gate = part % w.gates;
    bool is_state_share = w.gates == 3 && gate == CANDIDATE && part / w.gates % 2;
    float *sums = to + bias_at(&w, part / w.gates / 2, is_state_share ? STATE_SHARE : gate);
    for (int64_t unit = 0; unit < w.hidden; unit++) sums[unit] += *from++;
  }
  return INGOT_OK;
}

typedef struct {
  weight_sizes w;
  int64_t batch, chunk_steps;
  int64_t range_units, ranges;  // A direction's units are cut into whole panels.
  bool resets_first, backwards[2];
} recurrent_params;

// The floats of one direction: each row's input and slots, then two states and the cells.
static int64_t direction_floats(const recurrent_params *p) {
  int64_t row = p->w.depth + p->w.slots * p->w.padded;
  return round_up(p->batch * (p->chunk_steps * row + 3 * p->w.padded), MAX_LANES);
}

static ingot_status recurrent_bind(step *s, arena *memory) {
  // Fewer products than this in a step take no longer than handing them to another core.
  enum { CHUNK_ROWS = 8 * MAX_TILE_ROWS, MIN_TASK_WORK = 24 << 10 };
  const node *n = s->layer.node;
  recurrent_params p = {weight_sizes_of(&s->layer), s->in->shape[1]};
  p.chunk_steps = ceil_div(CHUNK_ROWS, p.batch);
  int64_t worthwhile = mul_saturating(p.batch, p.w.gates * p.w.hidden * p.w.hidden) / MIN_TASK_WORK;
  int64_t ranges = clamp_i64(worthwhile, 1, ceil_div(s->layer.device->threads, p.w.directions));
  p.range_units = round_up(ceil_div(p.w.hidden, ranges), microkernels_of(&s->layer)->nr);
  p.ranges = ceil_div(p.w.hidden, p.range_units);
  p.resets_first = p.w.gates == 3 && !attr_int(n, "linear_before_reset", 0);
  for (int i = 0; i < p.w.directions; i++) p.backwards[i] = runs_backwards(n, i);
  s->scratch_bytes = (size_t)(p.w.directions * direction_floats(&p)) * sizeof(float);
  NEED_MEMORY(s->params = arena_copy(memory, &p, sizeof p));
  return INGOT_OK;
}

// What the tasks of one run share. They all work in the first thread's scratch memory.
typedef struct {
  const step *step;
  float *memory;
  int64_t first_step, steps, now;  // The chunk in hand, and the step, as each sample counts them.
} recurrent_job;

// One task's part of that. Rows are `padded` floats apart, or `slot_pitch` in `slots`.
typedef struct {
  const step *step;
  const recurrent_params *p;
  int64_t direction, first, units, slot_pitch;
  float *inputs, *slots, *state, *next_state, *cells;
} share;

static share share_of(const recurrent_job *j, int64_t task, int64_t now) {
  const recurrent_params *p = j->step->params;
  int64_t first = task % p->ranges * p->range_units, states = p->batch * p->w.padded;
  share s = {j->step,
             p,
             task / p->ranges,
             first,
             min_i64(p->range_units, p->w.hidden - first),
             p->w.slots * p->w.padded};
  s.cells = j->memory + s.direction * direction_floats(p);
  s.state = s.cells + (1 + now % 2) * states;
  s.next_state = s.cells + (2 - now % 2) * states;
  s.slots = s.cells + 3 * states;
  s.inputs = s.slots + p->chunk_steps * p->batch * s.slot_pitch;
  s.slots += (now - j->first_step) * p->batch * s.slot_pitch;
  return s;
}

// Where a sample's step `now` lies in X and Y, or -1 if the sample has ended.
static int64_t place_in_time(const share *s, int64_t sample, int64_t now) {
  const tensor *in = s->step->in, *lengths = OPTIONAL_INPUT(s->step->layer.node, in, RNN_LENGTHS);
  int64_t length = lengths ? tensor_get_int(lengths, sample) : in->shape[0];
  return now >= length ? -1 : s->p->backwards[s->direction] ? length - 1 - now : now;
}

static float *slot_of(const share *s, int64_t slot) {
  return s->slots + slot * s->p->w.padded + s->first;
}

// Multiplies `rows` rows of `a` by a gate's W or R, into a slot.
static void multiply(const share *s, int input, int64_t gate, const float *a, int64_t rows,
                     int64_t slot) {
  enum { BLOCK_UNITS = 64 };  // Whole panels, whose weights stay in cache from row to row.
  const weight_sizes *w = &s->p->w;
  const microkernels *mk = microkernels_of(&s->step->layer);
  const float *packed = s->step->layer.packed;
  int64_t depth = input == RNN_W ? w->depth : w->hidden;
  for (int64_t done = 0; done < s->units; done += BLOCK_UNITS) {
    int64_t unit = s->first + done;
    gemm_args g = {.n = padded_columns(mk, min_i64(BLOCK_UNITS, s->units - done)),
                   .k = depth,
                   .b = packed + panels_at(w, input, s->direction, gate) + unit * depth,
                   .b_depth = depth,
                   .c = slot_of(s, slot) + done,
                   .c_pitch = s->slot_pitch,
                   .accumulate = input == RNN_R && gate == slot,
                   .epilogue = {packed + bias_at(w, s->direction, slot) + unit}};
    multiply_small(mk, g, a, input == RNN_W ? depth : w->padded, rows);
  }
}

// The next two work on this task's units of every sample.
static void activate(const share *s, activation_kind kind, const float *from, int64_t from_pitch,
                     int64_t slot) {
  microkernels_of(&s->step->layer)
      ->map(&(map_args){MAP_ACTIVATION,
                        {kind},
                        s->p->batch,
                        s->units,
                        from,
                        .out = slot_of(s, slot),
                        .a_step = 1,
                        .out_step = 1,
                        .a_pitch = from_pitch,
                        .out_pitch = s->slot_pitch});
}

static void open_gate(const share *s, int64_t gate, activation_kind kind) {
  multiply(s, RNN_R, gate, s->state, s->p->batch, gate);
  activate(s, kind, slot_of(s, gate), s->slot_pitch, gate);
}

// One sample's part of a share, from the task's first unit on.
typedef struct {
  float *slots[4], *state, *next_state, *cells;
  int64_t time;
} sample_view;

static sample_view view_sample(const share *s, int64_t sample, int64_t now) {
  int64_t at = sample * s->p->w.padded + s->first;
  sample_view v = {
      .state = s->state + at, s->next_state + at, s->cells + at, place_in_time(s, sample, now)};
  for (int slot = 0; slot < 4; slot++)
    v.slots[slot] = slot_of(s, slot % s->p->w.slots) + sample * s->slot_pitch;
  return v;
}

static void update_lstm_cells(const share *s, int64_t now) {
  for (int gate = INPUT_GATE; gate <= CELL_GATE; gate++)
    open_gate(s, gate, gate == CELL_GATE ? ACTIVATION_TANH : ACTIVATION_SIGMOID);
  for (int64_t sample = 0; sample < s->p->batch; sample++) {
    sample_view v = view_sample(s, sample, now);
    for (int64_t i = 0, units = v.time < 0 ? 0 : s->units; i < units; i++)
      v.cells[i] =
          v.slots[FORGET_GATE][i] * v.cells[i] + v.slots[INPUT_GATE][i] * v.slots[CELL_GATE][i];
  }
  activate(s, ACTIVATION_TANH, s->cells + s->first, s->p->w.padded, CELL_GATE);
}

// Where the reset comes first, every task needs all of the reset state, which `cells` then holds.
static void reset_task(void *job, int64_t task, int member) {
  const recurrent_job *j = job;
  share s = share_of(j, task, j->now);
  open_gate(&s, RESET, ACTIVATION_SIGMOID);
  for (int64_t sample = 0; sample < s.p->batch; sample++) {
    sample_view v = view_sample(&s, sample, j->now);
    for (int64_t i = 0; i < s.units; i++) v.cells[i] = v.slots[RESET][i] * v.state[i];
  }
}

static void find_gru_candidates(const share *s, int64_t now) {
  bool resets_first = s->p->resets_first;
  open_gate(s, UPDATE, ACTIVATION_SIGMOID);
  if (!resets_first) open_gate(s, RESET, ACTIVATION_SIGMOID);
  multiply(s, RNN_R, CANDIDATE, resets_first ? s->cells : s->state, s->p->batch, STATE_SHARE);
  for (int64_t sample = 0; sample < s->p->batch; sample++) {
    sample_view v = view_sample(s, sample, now);
    for (int64_t i = 0; i < s->units; i++)
      v.slots[CANDIDATE][i] += (resets_first ? 1 : v.slots[RESET][i]) * v.slots[STATE_SHARE][i];
  }
  activate(s, ACTIVATION_TANH, slot_of(s, CANDIDATE), s->slot_pitch, CANDIDATE);
}

static void write_state(const share *s, int64_t sample, int64_t now) {
  const weight_sizes *w = &s->p->w;
  sample_view v = view_sample(s, sample, now);
  int64_t units = s->units;
  size_t bytes = (size_t)units * sizeof(float);
  if (v.time < 0 || w->gates == 1)
    memcpy(v.next_state, v.time < 0 ? v.state : v.slots[0], bytes);
  else if (w->gates == 4)
    for (int64_t i = 0; i < units; i++)
      v.next_state[i] = v.slots[OUTPUT_GATE][i] * v.slots[CELL_GATE][i];
  else
    for (int64_t i = 0; i < units; i++)
      v.next_state[i] =
          v.slots[CANDIDATE][i] + v.slots[UPDATE][i] * (v.state[i] - v.slots[CANDIDATE][i]);
  int64_t row = ((v.time < 0 ? now : v.time) * w->directions + s->direction) * s->p->batch + sample;
  float *y = (float *)s->step->out->data + row * w->hidden + s->first;
  if (v.time < 0)
    memset(y, 0, bytes);
  else
    memcpy(y, v.next_state, bytes);
}

static void step_task(void *job, int64_t task, int member) {
  const recurrent_job *j = job;
  share s = share_of(j, task, j->now);
  if (s.p->w.gates == 4)
    update_lstm_cells(&s, j->now);
  else if (s.p->w.gates == 3)
    find_gru_candidates(&s, j->now);
  else
    open_gate(&s, 0, ACTIVATION_TANH);
  for (int64_t sample = 0; sample < s.p->batch; sample++) write_state(&s, sample, j->now);
}

static void project_task(void *job, int64_t task, int member) {
  const recurrent_job *j = job;
  share s = share_of(j, task, j->first_step);
  for (int64_t gate = 0; gate < s.p->w.gates; gate++)
    multiply(&s, RNN_W, gate, s.inputs, j->steps * s.p->batch, gate);
}

static void gather_inputs(const recurrent_job *j, const share *s) {
  int64_t batch = s->p->batch, depth = s->p->w.depth;
  for (int64_t row = 0; row < j->steps * batch; row++) {
    int64_t time = max_i64(place_in_time(s, row % batch, j->first_step + row / batch), 0);
    memcpy(s->inputs + row * depth,
           (const float *)j->step->in->data + (time * batch + row % batch) * depth,
           (size_t)depth * sizeof(float));
  }
}

// Copies one direction's states and cells in from the inputs, or out to the outputs.
static void exchange_states(const share *s, bool outwards) {
  const node *n = s->step->layer.node;
  size_t bytes = (size_t)s->p->w.hidden * sizeof(float);
  for (int64_t index = 0; index < 2 * s->p->batch; index++) {
    int is_cell = (int)(index % 2), input = RNN_FIRST_H + is_cell, output = RNN_LAST_H + is_cell;
    int64_t sample = index / 2, at = (s->direction * s->p->batch + sample) * s->p->w.hidden;
    float *own = (is_cell ? s->cells : s->state) + sample * s->p->w.padded;
    bool is_skipped = node_input(n, RNN_LENGTHS) && place_in_time(s, sample, 0) < 0;
    if (outwards && node_output(n, output))
      memcpy((float *)s->step->out[output].data + at, own, bytes);
    else if (!outwards && node_input(n, input) && !is_skipped)
      memcpy(own, (const float *)s->step->in[input].data + at, bytes);
    else if (!outwards)
      memset(own, 0, bytes);
  }
}

static ingot_status recurrent_run(const step *s, const run_env *env) {
  const recurrent_params *p = s->params;
  int64_t steps = s->in->shape[0], tasks = p->w.directions * p->ranges, length;
  for (int64_t sample = 0; sample < p->batch; sample++)
    PASS(sample_steps(s->layer.node, s->in, sample, &length));
  recurrent_job j = {s, scratch_of(env, 0)};
  for (int64_t task = 0; task < tasks; task += p->ranges) {
    share whole = share_of(&j, task, 0);
    exchange_states(&whole, false);
  }
  for (; j.first_step < steps; j.first_step += j.steps) {
    j.steps = min_i64(p->chunk_steps, steps - j.first_step);
    for (int64_t task = 0; task < tasks; task += p->ranges) {
      share whole = share_of(&j, task, j.first_step);
      gather_inputs(&j, &whole);
    }
    team_run(env->team, project_task, &j, tasks);
    for (j.now = j.first_step; j.now < j.first_step + j.steps; j.now++) {
      if (p->resets_first) team_run(env->team, reset_task, &j, tasks);
      team_run(env->team, step_task, &j, tasks);
    }
  }
  for (int64_t task = 0; task < tasks; task += p->ranges) {
    share whole = share_of(&j, task, steps);
    exchange_states(&whole, true);
  }
  return INGOT_OK;
}

const kernel recurrent_kernel = {
    "recurrent",
    recurrent_accepts,
    .packed_inputs = INPUT_BIT(RNN_W) | INPUT_BIT(RNN_R) | INPUT_BIT(RNN_B),
    .packed_bytes = recurrent_packed_bytes,
    .pack = recurrent_pack,
    .bind = recurrent_bind,
    .run = recurrent_run};
