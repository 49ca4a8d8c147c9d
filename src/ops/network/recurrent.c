// RNN, GRU and LSTM: their forms, checks and shapes. The kernel is in cells.c.
#include "ops/arguments.h"
#include "ops/emit.h"
#include "ops/network/cells.h"

static const char *const directions[] = {"forward", "reverse", "bidirectional", NULL};
enum { FORWARD, REVERSE, BOTH };

int recurrent_gates(const node *n) {
  return n->op == &op_lstm ? 4 : n->op == &op_gru ? 3 : n->op == &op_rnn;
}

static int direction_count(const node *n) {
  return choice_attribute(n, "direction", directions) == BOTH ? 2 : 1;
}

bool runs_backwards(const node *n, int direction) {
  return direction || choice_attribute(n, "direction", directions) == REVERSE;
}

recurrence recurrence_of(const node *n, const tensor *in) {
  return (recurrence){recurrent_gates(n), direction_count(n), in->shape[0],
                      in->shape[1],       in->shape[2],       in[RNN_R].shape[2]};
}

ingot_status sample_steps(const node *n, const tensor *in, int64_t sample, int64_t *steps) {
  *steps = node_input(n, RNN_LENGTHS) ? tensor_get_int(&in[RNN_LENGTHS], sample) : in->shape[0];
  if (*steps >= 0 && *steps <= in->shape[0]) return INGOT_OK;
  return fail(INGOT_INVALID_ARGUMENT,
              "'sequence_lens' holds %" PRId64 ", but the input has %" PRId64 " steps", *steps,
              in->shape[0]);
}

static ingot_status put_steps_first(node *n, patch *p) {
  PASS(check_float_inputs(n));
  value *in[RNN_PEEPHOLES + 1] = {0}, *out[RNN_LAST_C + 1] = {0};
  for (int i = 0; i < n->in_count; i++) {
    bool has_batch = i == RNN_X || i == RNN_FIRST_H || i == RNN_FIRST_C;
    in[i] = has_batch && n->in[i] ? TRANSPOSE(p, n->in[i], 1, 0, 2) : n->in[i];
  }
  patch_node_outputs(p, n->op, (value_list){in, n->in_count},
                     (attribute_list){n->attributes, n->attribute_count}, out, n->out_count);
  for (int i = n->out_count - 1; i > RNN_Y; i--)
    patch_replace(p, n->out[i], TRANSPOSE(p, out[i], 1, 0, 2));
  patch_replace(p, n->out[RNN_Y], TRANSPOSE(p, out[RNN_Y], 2, 0, 1, 3));
  return INGOT_OK;
}

static ingot_status recurrent_import(node *n, int opset, patch *p) {
  int64_t layout = attr_int(n, "layout", 0);
  REQUIRE(layout == 0 || layout == 1, "'layout' cannot be %" PRId64, layout);
  patch_drop_attribute(p, "layout");
  patch_drop_attribute(p, "output_sequence");
  pin_rank(p, RNN_X, 3);
  pin_rank(p, RNN_LENGTHS, 1);
  pin_rank(p, RNN_FIRST_H, 3);
  pin_rank(p, RNN_FIRST_C, 3);
  return layout ? put_steps_first(n, p) : INGOT_OK;
}

static ingot_status recurrent_infer(const node *n, const fact *in, tensor_type *out) {
  PASS(check_choice(n, "direction", directions));
  for (int direction = 0; direction < direction_count(n); direction++)
    PASS(cell_of(n, direction, &(cell){0}));
  PASS(check_rank(&in[RNN_X], 3, "X"));
  PASS(check_rank(&in[RNN_R], 3, "R"));
  dim hidden = in[RNN_R].type.dims[2];
  if (attr_find(n, "hidden_size")) hidden = dim_of(attr_int(n, "hidden_size", 0));
  dim ways = dim_of(direction_count(n)), rows = dim_mul(hidden, dim_of(recurrent_gates(n)));
  dim steps = in->type.dims[0], batch = in->type.dims[1];
  PASS(check_shape(&in[RNN_R], DIMS(ways, rows, hidden), "R"));
  PASS(check_shape(&in[RNN_W], DIMS(ways, rows, in->type.dims[2]), "W"));
  PASS(check_shape(OPTIONAL_INPUT(n, in, RNN_B), DIMS(ways, dim_mul(rows, dim_of(2))), "B"));
  PASS(check_dtype(OPTIONAL_INPUT(n, in, RNN_LENGTHS), INDEX_TYPES, "sequence_lens"));
  PASS(check_shape(OPTIONAL_INPUT(n, in, RNN_LENGTHS), DIMS(batch), "sequence_lens"));
  PASS(check_shape(OPTIONAL_INPUT(n, in, RNN_FIRST_H), DIMS(ways, batch, hidden), "initial_h"));
  PASS(check_shape(OPTIONAL_INPUT(n, in, RNN_FIRST_C), DIMS(ways, batch, hidden), "initial_c"));
  PASS(check_shape(OPTIONAL_INPUT(n, in, RNN_PEEPHOLES), DIMS(ways, dim_mul(hidden, dim_of(3))),
                   "P"));
  out[RNN_Y] = (tensor_type){out->dtype, 4, {steps, ways, batch, hidden}};
  for (int i = RNN_LAST_H; i < n->out_count; i++)
    out[i] = (tensor_type){out->dtype, 3, {ways, batch, hidden}};
  return INGOT_OK;
}

static bool recurrent_mixes_axis(const node *n, int axis) { return axis != 1; }

static double recurrent_flops(const node *n, const tensor *in, const tensor *out) {
  recurrence r = recurrence_of(n, in);
  return 2.0 * r.gates * r.directions * (double)(r.steps * r.batch) * (double)r.hidden *
         (double)(r.depth + r.hidden);
}

#define RECURRENT(own_attributes)                                                                \
  .since = 1,                                                                                    \
  .notes =                                                                                       \
      "`clip` bounds what enters the gates. `activation_alpha` and `activation_beta` list only " \
      "the activations that use them. A sample whose `sequence_lens` is 0 ends in a state of "   \
      "zeroes.",                                                                                 \
  .min_inputs = 3,                                                                               \
  .attributes =                                                                                  \
      "activation_alpha:F activation_beta:F activations:S clip:f direction:s hidden_size:i "     \
      "layout:i output_sequence:i" own_attributes,                                               \
  .types = FLOAT_TYPES, .same_type_inputs = ALL_INPUTS & ~INPUT_BIT(RNN_LENGTHS),                \
  .import = recurrent_import, .infer = recurrent_infer, .scratch_bytes = recurrent_scratch,      \
  .reference_in_scratch = recurrent_reference, .mixes_axis = recurrent_mixes_axis,               \
  .flops = recurrent_flops

const op op_rnn = {"RNN", RECURRENT(""), .max_inputs = 6, .max_outputs = 2};
const op op_gru = {"GRU", RECURRENT(" linear_before_reset:i"), .max_inputs = 6, .max_outputs = 2};
const op op_lstm = {"LSTM", RECURRENT(" input_forget:i"), .max_inputs = 8, .max_outputs = 3};
