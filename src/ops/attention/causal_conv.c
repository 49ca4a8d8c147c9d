// CausalConvWithState: a depthwise convolution that carries its last inputs from run to run.
#include "ops/network/layer.h"

enum { WEIGHTS = 1, BIAS, PAST };

static const char *const activations[] = {"none", "silu", "swish", NULL};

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
  dim channels;
  if (!dim_merge(x->fact.type.dims[1], weights->fact.type.dims[0], &channels) ||
      !dim_is_known(channels))
    channels = weights->fact.type.dims[0];
  if (!dim_is_known(channels))
    return fail(INGOT_UNSUPPORTED,
                "its number of channels is not known; export the model with the weights' shape");
  value *reach =
      EMIT(p, mul, EMIT(p, sub, emit_lengths(p, weights, 2, 3), INTS(p, 1)), INTS(p, dilation));
  value *state_shape = emit_concat(p, VALUES(emit_lengths(p, x, 0, 2), reach), 0);
  dim history = dim_mul(dim_sub(weights->fact.type.dims[2], dim_of(1)), dim_of(dilation));
  PASS(check_shape(input_fact(n, PAST), DIMS(x->fact.type.dims[0], channels, history),
                   "past_state"));
  value *past = node_input(n, PAST) ? patch_node(p, &op_reshape, VALUES(n->in[PAST], state_shape),
                                                 ATTRS(INT_ATTR("allowzero", 1)))
                                    : EMIT(p, expand, emit_number(p, x, 0), state_shape);
  value *all = emit_concat(p, VALUES(past, x), 2);
  replace_output(p, 1,
                 EMIT(p, slice, all, emit_lengths(p, x, 2, 3), INTS(p, INT64_MAX), INTS(p, 2)), x);
  value *y = patch_node(
      p, &op_conv, VALUES(all, weights, node_input(n, BIAS)),
      ATTRS(INT_ATTR("group", dim_value(channels)), INTS_ATTR("dilations", &dilation, 1)));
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
    .notes = "The number of channels is fixed, and the input has at least one step.",
    .min_inputs = 2,
    .max_inputs = 4,
    .max_outputs = 2,
    .attributes = "activation:s dilation:i",
    .types = FLOAT_TYPES,
    .import = causal_conv_import,
};
