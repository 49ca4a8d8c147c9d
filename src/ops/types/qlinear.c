// ONNX Runtime's operators on codes: each dequantises, computes in float32, and quantises.
#include "ops/types/quantized.h"
#include "ops/window.h"

#define ROUNDING_NOTE "Computed in float32, so a code may differ by one from ONNX Runtime's."
#define QLINEAR(name, least, most)                                                   \
  name, MICROSOFT_DOMAIN, .since = 1, .notes = ROUNDING_NOTE, .min_inputs = (least), \
                          .max_inputs = (most)

static value *dequantized_input(patch *p, int first) {
  return emit_dequantize(p, quantized_input(p->anchor, first));
}

// Quantises `y` by inputs `scale` and `scale + 1`, as the node's result.
static ingot_status finish(patch *p, value *y, int scale, const value *like) {
  node *n = p->anchor;
  patch_replace(p, n->out[0],
                emit_quantize(p, y, n->in[scale], node_input(n, scale + 1), dtype_of(like)));
  return INGOT_OK;
}

// `detail` is the operator on floats, which takes the node's attributes.
static ingot_status unary_import(node *n, int opset, patch *p) {
  PASS(check_quantized_node(n, INPUT_BIT(3)));
  bool channels_last = take_channels_last(p);
  value *x = dequantized_input(p, 0);
  if (channels_last) x = emit_channels_first(p, x);
  value *y = patch_node_like(p, n->op->detail, n, VALUES(x), NO_ATTRS);
  return finish(p, channels_last ? emit_channels_last(p, y) : y, 3, n->in[0]);
}

#define UNARY(name, real) \
  QLINEAR(name, 2, 5), .types = BYTE_TYPES, .import = unary_import, .detail = &(real)

const op op_qlinear_sigmoid = {UNARY("QLinearSigmoid", op_sigmoid)};
const op op_qlinear_leaky_relu = {UNARY("QLinearLeakyRelu", op_leaky_relu),
                                  .attributes = "alpha:f"};
const op op_qlinear_global_average_pool = {
    UNARY("QLinearGlobalAveragePool", op_global_average_pool), .attributes = "channels_last:i"};
const op op_qlinear_average_pool = {
    UNARY("QLinearAveragePool", op_average_pool),
    .attributes = WINDOW_ATTRIBUTES " ceil_mode:i channels_last:i count_include_pad:i"};

static ingot_status binary_import(node *n, int opset, patch *p) {
  PASS(check_quantized_node(n, INPUT_BIT(3) | INPUT_BIT(4) | INPUT_BIT(6)));
  value *a = dequantized_input(p, 0), *b = dequantized_input(p, 3);
  return finish(p, patch_node(p, n->op->detail, VALUES(a, b), NO_ATTRS), 6, n->in[0]);
}

#define BINARY(name, real) \
  QLINEAR(name, 2, 8), .types = BYTE_TYPES, .import = binary_import, .detail = &(real)

const op op_qlinear_add = {BINARY("QLinearAdd", op_add)};
const op op_qlinear_mul = {BINARY("QLinearMul", op_mul)};

static ingot_status softmax_import(node *n, int opset, patch *p) {
  PASS(check_quantized_node(n, INPUT_BIT(3)));
  bool flattens = attr_int(n, "opset", 13) < 13;
  attribute axis = INT_ATTR("axis", attr_int(n, "axis", flattens ? 1 : -1));
  value *x = dequantized_input(p, 0), *y;
  if (flattens) {
    value *rows = patch_node(p, &op_flatten, VALUES(x), ATTRS(axis));
    y = emit_reshape_like(p, EMIT(p, softmax, rows), x);
  } else {
    y = patch_node(p, &op_softmax, VALUES(x), ATTRS(axis));
  }
  return finish(p, y, 3, n->in[0]);
}

const op op_qlinear_softmax = {QLINEAR("QLinearSoftmax", 2, 5), .attributes = "axis:i opset:i",
                               .types = BYTE_TYPES, .import = softmax_import};

static ingot_status where_import(node *n, int opset, patch *p) {
  PASS(check_before_expanding(n));
  value *a = dequantized_input(p, 1), *b = dequantized_input(p, 4);
  return finish(p, EMIT(p, where, n->in[0], a, b), 7, n->in[1]);
}

const op op_qlinear_where = {QLINEAR("QLinearWhere", 9, 9), .types = DTYPE_BIT(INGOT_BOOL),
                             .import = where_import};

static ingot_status concat_import(node *n, int opset, patch *p) {
  PASS(check_before_expanding(n));
  REQUIRE(attr_find(n, "axis"), "attribute 'axis' is missing");
  REQUIRE(n->in_count % 3 == 2, "each tensor must come with its scale and its zero point");
  int count = n->in_count / 3;
  value **parts = ARENA_NEW(n->graph->arena, value *, count);
  NEED_MEMORY(parts);
  for (int i = 0; i < count; i++) parts[i] = dequantized_input(p, 2 + 3 * i);
  return finish(p, emit_concat(p, (value_list){parts, count}, attr_int(n, "axis", 0)), 0, n->in[2]);
}

const op op_qlinear_concat = {QLINEAR("QLinearConcat", 5, ANY_NUMBER), .attributes = "axis:i",
                              .types = DTYPE_BIT(INGOT_FLOAT32), .import = concat_import};

// These two brought 16- and 4-bit codes before ONNX had them.
static ingot_status standard_import(node *n, int opset, patch *p) {
  n->op = n->op->detail;
  return INGOT_OK;
}

#define AS_STANDARD(name, standard)                                                              \
  name, MICROSOFT_DOMAIN, .since = 1, .notes = "As ONNX's.", .min_inputs = 2, .max_inputs = 3,   \
                          .attributes = "axis:i", .types = ALL_TYPES, .import = standard_import, \
                          .detail = &(standard)

const op op_microsoft_quantize_linear = {AS_STANDARD("QuantizeLinear", op_quantize_linear)};
const op op_microsoft_dequantize_linear = {AS_STANDARD("DequantizeLinear", op_dequantize_linear)};
