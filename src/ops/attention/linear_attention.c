// LinearAttention: each head keeps a matrix that tokens write to and read from, one after another.
#include "ops/arguments.h"
#include "ops/elements.h"

enum { QUERY, KEY, VALUE, PAST, DECAY, BETA };
enum { PRESENT = 1, STATES };

static const char *const rules[] = {"gated_delta", "gated", "delta", "linear", NULL};
enum { GATED_DELTA, GATED, DELTA };

// There is a state for each head of the values.
typedef struct {
  int64_t queries, keys, values, results;
} head_counts;

static ingot_status count_heads(const node *n, head_counts *h) {
  PASS(count_attribute(n, "q_num_heads", 0, &h->queries));
  PASS(count_attribute(n, "kv_num_heads", 0, &h->keys));
  h->values = h->keys;
  bool has_own = attr_int(n, "v_num_heads", 0);
  if (has_own) PASS(count_attribute(n, "v_num_heads", 0, &h->values));
  h->results = max_i64(h->queries, h->values);
  REQUIRE(
      h->results % h->keys == 0 && h->values % h->keys == 0 && (!has_own || h->queries == h->keys),
      "%" PRId64 " heads of queries, %" PRId64 " of keys and %" PRId64
      " of values do not fit one another",
      h->queries, h->keys, h->values);
  REQUIRE(h->queries >= h->keys, "'q_num_heads' is below 'kv_num_heads'");
  return INGOT_OK;
}

// An input that has, for each token, one of two widths.
static ingot_status check_either(const fact *f, const tensor_type *query, dim one, dim other,
                                 const char *what) {
  PASS(check_rank(f, 3, what));
  dim width = f && !dim_differs(f->type.dims[2], one) ? one : other;
  return check_shape(f, DIMS(query->dims[0], query->dims[1], width), what);
}

static ingot_status linear_attention_infer(const node *n, const fact *in, tensor_type *out) {
  head_counts h;
  PASS(count_heads(n, &h));
  PASS(check_choice(n, "update_rule", rules));
  int rule = choice_attribute(n, "update_rule", rules);
  REQUIRE((rule == GATED_DELTA || rule == GATED) == (node_input(n, DECAY) != NULL) &&
              (rule == GATED_DELTA || rule == DELTA) == (node_input(n, BETA) != NULL),
          "the gated rules, and only they, take 'decay'; the delta rules, and only they, 'beta'");
  PASS(check_rank(&in[QUERY], 3, "query"));
  PASS(check_rank(&in[VALUE], 3, "value"));
  const tensor_type *query = &in[QUERY].type;
  dim batch = query->dims[0], tokens = query->dims[1], states = dim_of(h.values);
  dim depth = dim_floor_div(query->dims[2], dim_of(h.queries));
  dim width = dim_floor_div(in[VALUE].type.dims[2], states);
  REQUIRE(!dim_is(depth, 0) && !dim_is(width, 0), "its heads are empty");
  PASS(check_shape(&in[QUERY], DIMS(batch, tokens, dim_mul(depth, dim_of(h.queries))), "query"));
  PASS(check_shape(&in[KEY], DIMS(batch, tokens, dim_mul(depth, dim_of(h.keys))), "key"));
  PASS(check_shape(&in[VALUE], DIMS(batch, tokens, dim_mul(width, states)), "value"));
  PASS(check_dtype(OPTIONAL_INPUT(n, in, PAST), FLOAT_TYPES, "past_state"));
  PASS(check_shape(OPTIONAL_INPUT(n, in, PAST), DIMS(batch, states, depth, width), "past_state"));
  PASS(check_either(OPTIONAL_INPUT(n, in, DECAY), query, states, dim_mul(states, depth), "decay"));
  PASS(check_either(OPTIONAL_INPUT(n, in, BETA), query, dim_of(1), states, "beta"));
  out[0] = (tensor_type){out->dtype, 3, {batch, tokens, dim_mul(width, dim_of(h.results))}};
  if (n->out_count > PRESENT)
    out[PRESENT] = (tensor_type){out[PRESENT].dtype, 4, {batch, states, depth, width}};
  if (n->out_count > STATES)
    out[STATES] = (tensor_type){out[STATES].dtype, 5, {batch, tokens, states, depth, width}};
  return INGOT_OK;
}

static ingot_dtype linear_attention_dtype(const node *n, const fact *in, int output) {
  return in[output && node_input(n, PAST) ? PAST : QUERY].type.dtype;
}

typedef struct {
  head_counts heads;
  int64_t depth, width;
  double *state, *probe, *written, *found;  // [depth][width], [depth], [width], [width]
} memory_head;

static memory_head memory_head_of(const node *n, const tensor *in) {
  memory_head m = {0};
  ingot_status_free(count_heads(n, &m.heads));  // Inference has accepted them.
  m.depth = in[QUERY].shape[2] / max_i64(m.heads.queries, 1);
  m.width = in[VALUE].shape[2] / max_i64(m.heads.values, 1);
  return m;
}

static size_t linear_attention_scratch(const node *n, const tensor *in, const tensor *out) {
  memory_head m = memory_head_of(n, in);
  int64_t count = min_i64(mul_saturating(m.depth + 2, m.width + 1), MAX_ELEMENTS * 2);
  return in->shape[0] ? (size_t)count * sizeof(double) : 0;
}

// Loads a head of the queries or the keys as the probe, and multiplies it by the state.
static void look_up(const memory_head *m, const tensor *probes, int64_t index) {
  tensor_load(probes, index * m->depth, 1, m->depth, m->probe);
  memset(m->found, 0, (size_t)m->width * sizeof(double));
  for (int64_t i = 0; i < m->depth; i++)
    for (int64_t j = 0; j < m->width; j++) m->found[j] += m->probe[i] * m->state[i * m->width + j];
}

// `token` counts over the batch too.
static void write_token(const node *n, const tensor *in, const memory_head *m, int64_t token,
                        int64_t head) {
  int64_t index = token * m->heads.values + head;
  for (int64_t i = 0; node_input(n, DECAY) && i < m->depth; i++) {
    bool is_per_head = in[DECAY].shape[2] == m->heads.values;
    double kept = exp(tensor_get(&in[DECAY], is_per_head ? index : index * m->depth + i));
    for (int64_t j = 0; j < m->width; j++) m->state[i * m->width + j] *= kept;
  }
  look_up(m, &in[KEY], index / (m->heads.values / m->heads.keys));
  tensor_load(&in[VALUE], index * m->width, 1, m->width, m->written);
  if (node_input(n, BETA)) {
    double rate = tensor_get(&in[BETA], in[BETA].shape[2] == 1 ? token : index);
    for (int64_t j = 0; j < m->width; j++) m->written[j] = rate * (m->written[j] - m->found[j]);
  }
  for (int64_t i = 0; i < m->depth; i++)
    for (int64_t j = 0; j < m->width; j++)
      m->state[i * m->width + j] += m->probe[i] * m->written[j];
}

static void read_token(const node *n, const tensor *in, const tensor *out, const memory_head *m,
                       int64_t index) {
  double scale = attr_float(n, "scale", 0);
  if (scale == 0) scale = 1 / sqrt((double)m->depth);
  int64_t readers = m->heads.results / m->heads.values;
  for (int64_t result = index * readers; result < (index + 1) * readers; result++) {
    look_up(m, &in[QUERY], result / (m->heads.results / m->heads.queries));
    for (int64_t j = 0; j < m->width; j++)
      tensor_set(out, result * m->width + j, scale * m->found[j]);
  }
}

static ingot_status linear_attention_reference(const node *n, const tensor *in, tensor *out,
                                               void *scratch) {
  memory_head m = memory_head_of(n, in);
  int64_t size = m.depth * m.width, tokens = in->shape[1], heads = m.heads.values;
  m.state = scratch;
  m.probe = m.state + size;
  m.written = m.probe + m.depth;
  m.found = m.written + m.width;
  for (int64_t state = 0; state < in->shape[0] * heads; state++) {
    memset(m.state, 0, (size_t)size * sizeof(double));
    if (node_input(n, PAST)) tensor_load(&in[PAST], state * size, 1, size, m.state);
    for (int64_t token = state / heads * tokens, end = token + tokens; token < end; token++) {
      int64_t index = token * heads + state % heads;
      write_token(n, in, &m, token, state % heads);
      read_token(n, in, out, &m, index);
      if (has_output(n, out, STATES)) tensor_store(&out[STATES], index * size, 1, size, m.state);
    }
    if (has_output(n, out, PRESENT)) tensor_store(&out[PRESENT], state * size, 1, size, m.state);
  }
  return INGOT_OK;
}

const op op_linear_attention = {
    "LinearAttention",
    .since = 27,
    .notes = "Token by token, whatever `chunk_size` says.",
    .min_inputs = 3,
    .max_inputs = 6,
    .max_outputs = 3,
    .attributes = "chunk_size:i kv_num_heads:i q_num_heads:i scale:f update_rule:s v_num_heads:i",
    .types = FLOAT_TYPES,
    .same_type_inputs = ALL_INPUTS & ~INPUT_BIT(PAST),
    .result_dtype = linear_attention_dtype,
    .traits = OP_HEAVY,
    .infer = linear_attention_infer,
    .scratch_bytes = linear_attention_scratch,
    .reference_in_scratch = linear_attention_reference,
    .mixes_axis = mixes_all_but_batch,
};
