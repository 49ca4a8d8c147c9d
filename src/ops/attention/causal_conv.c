// CausalConvWithState: a depthwise convolution that carries its last inputs from run to run.
#include "ops/arguments.h"
#include "ops/emit.h"

enum { WEIGHTS = 1, BIAS, PAST };

static const char *const activations[] = {"none", "silu", "swish", NULL};

static value *zero_steps(patch *p, value *x, value *count) {
  return EMIT(p, expand, emit_number(p, x, 0),
              emit_concat(p, VALUES(emit_lengths(p, x, 0, 2), count), 0));
}

static ingot_status causal_conv_import(node *n, int opset, patch *p) {
  int64_t dilation;
  PASS(check_float_inputs(n));
  PASS(check_choice(n, "activation", activations));
  PASS(count_attribute(n, "dilation", 1, &dilation));
  PASS(check_rank(input_fact(n, 0), 3, "input"));
  PASS(check_rank(input_fact(n, WEIGHTS), 3, "weight"));
  pin_rank(p, 0, 3);
  pin_rank(p, WEIGHTS, 3);
  if (p->status) return INGOT_OK;
  value *x = n->in[0], *weights = n->in[WEIGHTS];
  dim channels = weights->fact.type.dims[0];
  if (!dim_is_known(channels)) channels = x->fact.type.dims[1];
  if (!dim_is_known(channels))
    return fail(INGOT_UNSUPPORTED,
                "its number of channels is not known; export the model with the weights' shape");
  value *reach =
      EMIT(p, mul, EMIT(p, sub, emit_lengths(p, weights, 2, 3), INTS(p, 1)), INTS(p, dilation));
  dim history = dim_mul(dim_sub(weights->fact.type.dims[2], dim_of(1)), dim_of(dilation));
  PASS(check_shape(input_fact(n, PAST), DIMS(x->fact.type.dims[0], channels, history),
                   "past_state"));
  value *past = zero_steps(p, x, reach);
  if (node_input(n, PAST)) past = emit_reshape_like(p, n->in[PAST], past);
  // Conv needs a whole window, so an input that may be empty gets a step more, which is cut again.
  bool may_be_empty = !dim_is_known(x->fact.type.dims[2]) || dim_is(x->fact.type.dims[2], 0);
  value *all =
      emit_concat(p, VALUES(past, x, may_be_empty ? zero_steps(p, x, INTS(p, 1)) : NULL), 2);
  value *length = emit_lengths(p, x, 2, 3);
  replace_output(p, 1, EMIT(p, slice, all, length, EMIT(p, add, length, reach), INTS(p, 2)), x);
  value *y = patch_node(
      p, &op_conv, VALUES(all, weights, node_input(n, BIAS)),
      ATTRS(INT_ATTR("group", dim_value(channels)), INTS_ATTR("dilations", &dilation, 1)));
  if (may_be_empty) y = emit_slice(p, y, 2, 0, -1);
  if (choice_attribute(n, "activation", activations)) {
    y = emit_widened(p, y);
    y = EMIT(p, mul, y, EMIT(p, sigmoid, y));
  }
  replace_output(p, 0, y, x);
  return INGOT_OK;
}

const op op_causal_conv_with_state = {
    "CausalConvWithState",
    .since = 27,
    .notes = "The number of channels is fixed.",
    .min_inputs = 2,
    .max_inputs = 4,
    .max_outputs = 2,
    .attributes = "activation:s dilation:i",
    .types = FLOAT_TYPES,
    .import = causal_conv_import,
};
