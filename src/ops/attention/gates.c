// GELU and Swish with a bias before them, or a factor after.
#include "ops/arguments.h"
#include "ops/emit.h"

static value *emit_gelu(patch *p, value *x, const char *approximation) {
  return patch_node(p, &op_gelu, VALUES(x), ATTRS(STRING_ATTR("approximate", approximation)));
}

static value *emit_swish(patch *p, value *x, double alpha) {
  return EMIT(p, mul, x, EMIT(p, sigmoid, EMIT(p, mul, x, emit_number(p, x, alpha))));
}

static ingot_status biased_gelu_import(node *n, int opset, patch *p) {
  PASS(check_float_inputs(n));
  value *x = node_input(n, 1) ? EMIT(p, add, n->in[0], n->in[1]) : n->in[0];
  patch_replace(p, n->out[0], emit_gelu(p, x, n->op == &op_ms_fast_gelu ? "tanh" : "none"));
  return INGOT_OK;
}

static ingot_status quick_gelu_import(node *n, int opset, patch *p) {
  PASS(check_float_inputs(n));
  patch_replace(p, n->out[0], emit_swish(p, n->in[0], attr_float(n, "alpha", 1.702F)));
  return INGOT_OK;
}

#define GELU(fewest, most) \
  MICROSOFT_DOMAIN, .since = 1, .min_inputs = (fewest), .max_inputs = (most), .types = FLOAT_TYPES

const op op_ms_gelu = {"Gelu", GELU(1, 1), .import = biased_gelu_import};
const op op_ms_bias_gelu = {"BiasGelu", GELU(2, 2), .import = biased_gelu_import};
const op op_ms_fast_gelu = {"FastGelu", GELU(1, 2), .import = biased_gelu_import};
const op op_ms_quick_gelu = {"QuickGelu", GELU(1, 1), .attributes = "alpha:f",
                             .import = quick_gelu_import};

static ingot_status gated_import(node *n, int opset, patch *p) {
  PASS(check_float_inputs(n));
  const tensor_type *type = &n->in[0]->fact.type;
  if (type->rank != UNKNOWN_RANK)
    PASS(check_shape(input_fact(n, 1), (dim_list){type->dims, type->rank}, "B"));
  value *x = emit_widened(p, n->in[0]);
  value *gate = n->op == &op_geglu ? emit_gelu(p, x, attr_string(n, "approximate", "none"))
                                   : emit_swish(p, x, attr_float(n, "alpha", 1));
  replace_output(p, 0, EMIT(p, mul, gate, emit_widened(p, n->in[1])), n->in[0]);
  return INGOT_OK;
}

#define GATED .min_inputs = 2, .max_inputs = 2, .types = FLOAT_TYPES, .import = gated_import

const op op_swiglu = {"SwiGLU", .since = 28, GATED, .attributes = "alpha:f"};
const op op_geglu = {"GeGLU", .since = 29, GATED, .attributes = "approximate:s"};
