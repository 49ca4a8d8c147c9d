// ONNX Runtime's products with transpositions before them, or an activation after.
#include <string.h>

#include "ops/arguments.h"
#include "ops/emit.h"
#include "ops/window.h"

static ingot_status turn_operand(const node *n, patch *p, int index, value **turned) {
  value *x = *turned = n->in[index];
  bool swaps = attr_int(n, index ? "transB" : "transA", 0);
  bool moves_rows = attr_int(n, index ? "transBatchB" : "transBatchA", 0);
  if (!swaps && !moves_rows) return INGOT_OK;
  PASS(require_rank(x));
  int rank = rank_of(x);
  if (rank < 2) return INGOT_OK;
  int64_t order[MAX_RANK];
  for (int axis = 0; axis < rank - 2; axis++) order[axis] = axis + moves_rows;
  order[rank - 2 + swaps] = moves_rows ? 0 : rank - 2;
  order[rank - 1 - swaps] = rank - 1;
  *turned = emit_transpose(p, x, order, rank);
  return INGOT_OK;
}

static ingot_status fused_matmul_import(node *n, int opset, patch *p) {
  value *a, *b;
  PASS(check_float_inputs(n));
  PASS(turn_operand(n, p, 0, &a));
  PASS(turn_operand(n, p, 1, &b));
  value *alpha = emit_number(p, a, attr_float(n, "alpha", 1));
  patch_replace(p, n->out[0], EMIT(p, mul, EMIT(p, matmul, a, b), alpha));
  return INGOT_OK;
}

const op op_ms_fused_matmul = {
    "FusedMatMul",        MICROSOFT_DOMAIN,
    .since = 1,           .min_inputs = 2,
    .max_inputs = 2,      .attributes = "alpha:f transA:i transB:i transBatchA:i transBatchB:i",
    .types = FLOAT_TYPES, .import = fused_matmul_import,
};

// A node of `o` with the anchor's attributes, but for the activation's.
static value *emit_unfused(patch *p, const op *o) {
  const node *n = p->anchor;
  attribute kept[16];
  int count = 0;
  for (int i = 0; i < n->attribute_count && count < (int)COUNT_OF(kept); i++)
    if (strncmp(n->attributes[i].name, "activation", strlen("activation")) != 0)
      kept[count++] = n->attributes[i];
  return patch_node(p, o, VALUES(n->in[0], n->in[1], node_input(n, 2)),
                    (attribute_list){kept, count});
}

// Replaces the node's output. The first `count` of `given` are the activation's parameters.
static ingot_status activate(const node *n, patch *p, value *x, const float *given, int count) {
  static const op *const plain[] = {&op_relu, &op_sigmoid, &op_softplus, &op_tanh};
  const char *name = attr_string(n, "activation", "");
  const op *o = op_find("", name);
  value *y = x;
  bool is_plain = false;
  for (size_t i = 0; i < COUNT_OF(plain); i++) is_plain |= o == plain[i];
  if (is_plain)
    y = patch_node(p, o, VALUES(x), NO_ATTRS);
  else if (o == &op_leaky_relu && count >= 1)
    y = patch_node(p, o, VALUES(x), ATTRS(FLOAT_ATTR("alpha", given[0])));
  else if (o == &op_hard_sigmoid && count >= 2)
    y = patch_node(p, o, VALUES(x),
                   ATTRS(FLOAT_ATTR("alpha", given[0]), FLOAT_ATTR("beta", given[1])));
  else if (o == &op_clip && count >= 2)
    y = EMIT(p, clip, x, emit_number(p, x, given[0]), emit_number(p, x, given[1]));
  else if (*name)
    return fail(INGOT_UNSUPPORTED, "Ingot lacks its activation '%s' with %d parameters", name,
                count);
  patch_replace(p, n->out[0], y);
  return INGOT_OK;
}

static ingot_status fused_conv_import(node *n, int opset, patch *p) {
  PASS(check_float_inputs(n));
  const float *parameters = NULL;
  int count = attr_floats(n, "activation_params", &parameters);
  PASS(window_import(n, opset, p));
  value *y = emit_unfused(p, &op_conv);
  return activate(n, p, node_input(n, 3) ? EMIT(p, add, y, n->in[3]) : y, parameters, count);
}

static ingot_status fused_gemm_import(node *n, int opset, patch *p) {
  PASS(check_float_inputs(n));
  bool is_leaky = attr_string_is(n, "activation", "", "LeakyRelu");
  float parameters[] = {attr_float(n, "activation_alpha", is_leaky ? 0.01F : 0.2F),
                        attr_float(n, "activation_beta", 0.5F)};
  return activate(n, p, emit_unfused(p, &op_gemm), parameters, 2);
}

#define ACTIVATED                                                                                  \
  MICROSOFT_DOMAIN,                                                                                \
      .since = 1,                                                                                  \
      .notes = "The activation is Relu, LeakyRelu, Clip, Sigmoid, HardSigmoid, Softplus or Tanh.", \
      .min_inputs = 2, .types = FLOAT_TYPES

const op op_ms_fused_conv = {
    "FusedConv", ACTIVATED, .max_inputs = 4,
    .attributes = WINDOW_ATTRIBUTES " activation:s activation_params:F group:i",
    .import = fused_conv_import};
const op op_ms_fused_gemm = {"FusedGemm", ACTIVATED, .max_inputs = 3,
                             .attributes =
                                 "activation:s activation_alpha:f activation_beta:f "
                                 "activation_gamma:f alpha:f beta:f transA:i transB:i",
                             .import = fused_gemm_import};
