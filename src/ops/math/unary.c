// Functions of one element: mathematics, tests and activations.
#include "ops/elements.h"
#include "ops/elementwise.h"
#include "ops/emit.h"

typedef enum {
  // These have an exact form for integers.
  NEG,
  ABS,
  SIGN,
  NOT,
  BITWISE_NOT,
  RELU,
  // These are always computed on reals.
  SQRT,
  RECIPROCAL,
  EXP,
  LOG,
  ERF,
  TANH,
  SIN,
  COS,
  TAN,
  ASIN,
  ACOS,
  ATAN,
  SINH,
  COSH,
  ASINH,
  ACOSH,
  ATANH,
  EXPM1,
  LOG1P,
  FLOOR,
  CEIL,
  ROUND,
  IS_NAN,
  IS_INF,
  LEAKY_RELU,
  SIGMOID,
  HARD_SIGMOID,
  HARD_SWISH,
  GELU,
  GELU_TANH,
  SOFTPLUS,
  SOFTSIGN,
  MISH,
  ELU,
  SELU,
  CELU,
  THRESHOLDED_RELU,
  SHRINK,
} function_kind;

// A function with its node's attributes.
typedef struct {
  function_kind kind;
  double alpha, beta;
  bool detect_negative, detect_positive;
} function;

static function function_of(const node *n) {
  function_kind kind = *(const function_kind *)n->op->detail;
  switch (kind) {
    case GELU:
      return (function){attr_string_is(n, "approximate", "none", "tanh") ? GELU_TANH : GELU};
    case IS_INF:
      return (function){kind, .detect_negative = attr_int(n, "detect_negative", 1),
                        .detect_positive = attr_int(n, "detect_positive", 1)};
    case LEAKY_RELU: return (function){kind, attr_float(n, "alpha", 0.01F)};
    case HARD_SIGMOID:
      return (function){kind, attr_float(n, "alpha", 0.2F), attr_float(n, "beta", 0.5F)};
    case SELU:
      return (function){kind, attr_float(n, "alpha", 1.67326319F),
                        attr_float(n, "gamma", 1.05070102F)};
    case SHRINK: return (function){kind, attr_float(n, "lambd", 0.5F), attr_float(n, "bias", 0)};
    default: return (function){kind, attr_float(n, "alpha", 1)};
  }
}

static double clamp_to_unit(double x) { return real_min(real_max(x, 0), 1); }

static inline double apply_to_real(const function *f, double x) {
  switch (f->kind) {
    case NEG: return -x;
    case ABS: return fabs(x);
    case SQRT: return sqrt(x);
    case RECIPROCAL: return 1 / x;
    case EXP: return exp(x);
    case LOG: return log(x);
    case ERF: return erf(x);
    case TANH: return tanh(x);
    case SIN: return sin(x);
    case COS: return cos(x);
    case TAN: return tan(x);
    case ASIN: return asin(x);
    case ACOS: return acos(x);
    case ATAN: return atan(x);
    case SINH: return sinh(x);
    case COSH: return cosh(x);
    case ASINH: return asinh(x);
    case ACOSH: return acosh(x);
    case ATANH: return atanh(x);
    case EXPM1: return expm1(x);
    case LOG1P: return log1p(x);
    case FLOOR: return floor(x);
    case CEIL: return ceil(x);
    case ROUND: return rint(x);
    case SIGN: return isnan(x) ? x : (x > 0) - (x < 0);
    case NOT: return x == 0;
    case IS_NAN: return isnan(x) != 0;
    case IS_INF: return isinf(x) && (x < 0 ? f->detect_negative : f->detect_positive);
    case RELU: return real_max(x, 0);
    case LEAKY_RELU: return x < 0 ? f->alpha * x : x;
    case SIGMOID: return 1 / (1 + exp(-x));
    case HARD_SIGMOID: return clamp_to_unit(f->alpha * x + f->beta);
    case HARD_SWISH: return x * clamp_to_unit(x / 6 + 0.5);
    case GELU: return x / 2 * erfc(-x * M_SQRT1_2);
    case GELU_TANH: return x / 2 * (1 + tanh(sqrt(M_2_PI) * (x + 0.044715 * x * x * x)));
    case SOFTSIGN: return x / (1 + fabs(x));
    case MISH: return x * tanh(log_add_exp(x, 0));
    case ELU: return x < 0 ? f->alpha * expm1(x) : x;
    case SELU: return f->beta * (x < 0 ? f->alpha * expm1(x) : x);
    case CELU: return x < 0 ? f->alpha * expm1(x / f->alpha) : x;
    case THRESHOLDED_RELU: return x > f->alpha ? x : 0;
    case SHRINK: return x < -f->alpha ? x + f->beta : x > f->alpha ? x - f->beta : 0;
    default: return log_add_exp(x, 0);  // Softplus.
  }
}

static int64_t apply_to_integer(function_kind kind, int64_t x, ingot_dtype dtype) {
  bool negative = integer_less(x, 0, dtype);
  switch (kind) {
    case NEG: return integer_mul(x, -1);
    case ABS: return negative ? integer_mul(x, -1) : x;
    case SIGN: return negative ? -1 : x != 0;
    case RELU: return negative ? 0 : x;
    case BITWISE_NOT: return ~x;
    default: return !x;
  }
}

static ingot_status unary_reference(const node *n, const tensor *in, tensor *out) {
  function f = function_of(n);
  bool integers = !is_float(in->dtype) && f.kind <= RELU;
  chunk c;
  for (int64_t first = 0, total = tensor_count(out); first < total; first += CHUNK) {
    int64_t count = min_i64(CHUNK, total - first);
    chunk_load(in, out, first, count, integers, &c);
    if (integers)
      for (int64_t i = 0; i < count; i++)
        c.integer[i] = apply_to_integer(f.kind, c.integer[i], in->dtype);
    else
      for (int64_t i = 0; i < count; i++) c.real[i] = apply_to_real(&f, c.real[i]);
    chunk_store(out, first, count, integers, &c);
  }
  return INGOT_OK;
}

static bool unary_track(const node *n, const fact *in, const tensor_type *out, dim *elements) {
  function_kind kind = function_of(n).kind;
  for (int64_t i = 0; i < tracked_count(out); i++) {
    dim x = fact_element(in, i);
    if (!dim_is_known(x) && kind != NEG) return false;
    elements[i] = dim_is_known(x) ? dim_of(apply_to_integer(kind, dim_value(x), out->dtype))
                                  : dim_sub(dim_of(0), x);
    if (!tracked_narrow(&elements[i], out->dtype)) return false;
  }
  return true;
}

static ingot_status unary_infer(const node *n, const fact *in, tensor_type *out) {
  const char *form = attr_string(n, "approximate", "none");
  REQUIRE(!strcmp(form, "none") || !strcmp(form, "tanh"),
          "'approximate' must be none or tanh, not '%s'", form);
  return infer_same_shape(n, in, out);
}

static ingot_status selu_import(node *n, int opset, patch *p) {
  if (opset < 6) {  // The defaults had fewer digits.
    patch_set_attribute(p, FLOAT_ATTR("alpha", attr_float(n, "alpha", 1.6732F)));
    patch_set_attribute(p, FLOAT_ATTR("gamma", attr_float(n, "gamma", 1.0507F)));
  }
  return import_without_hints(n, opset, p);
}

static ingot_status swish_import(node *n, int opset, patch *p) {
  PASS(check_before_expanding(n));
  value *x = n->in[0];
  float alpha = attr_float(n, "alpha", 1);
  value *scaled = alpha == 1 ? x : EMIT(p, mul, x, emit_number(p, x, alpha));
  patch_replace(p, n->out[0], EMIT(p, mul, x, EMIT(p, sigmoid, scaled)));
  return INGOT_OK;
}

// For an operator that dates from opset 1.
#define OLD_WITH(list) \
  .since = 1, .attributes = "consumed_inputs:I" list, .import = import_without_hints
#define OLD OLD_WITH("")
#define UNARY(kind, allowed)                                                      \
  .min_inputs = 1, .max_inputs = 1, .types = (allowed), .traits = OP_ELEMENTWISE, \
  .infer = unary_infer, .reference = unary_reference, .detail = (&(const function_kind){kind})

const op op_neg = {"Neg", OLD, UNARY(NEG, FLOAT_TYPES | SIGNED_TYPES), .track = unary_track};
const op op_abs = {"Abs", OLD, UNARY(ABS, NUMBER_TYPES), .track = unary_track};
const op op_sign = {"Sign", .since = 9, UNARY(SIGN, NUMBER_TYPES)};
const op op_sqrt = {"Sqrt", OLD, UNARY(SQRT, FLOAT_TYPES)};
const op op_reciprocal = {"Reciprocal", OLD, UNARY(RECIPROCAL, FLOAT_TYPES)};
const op op_exp = {"Exp", OLD, UNARY(EXP, FLOAT_TYPES)};
const op op_log = {"Log", OLD, UNARY(LOG, FLOAT_TYPES)};
const op op_erf = {"Erf", .since = 9, UNARY(ERF, NUMBER_TYPES)};
const op op_tanh = {"Tanh", OLD, UNARY(TANH, FLOAT_TYPES)};
const op op_sin = {"Sin", .since = 7, UNARY(SIN, FLOAT_TYPES)};
const op op_cos = {"Cos", .since = 7, UNARY(COS, FLOAT_TYPES)};
const op op_tan = {"Tan", .since = 7, UNARY(TAN, FLOAT_TYPES)};
const op op_asin = {"Asin", .since = 7, UNARY(ASIN, FLOAT_TYPES)};
const op op_acos = {"Acos", .since = 7, UNARY(ACOS, FLOAT_TYPES)};
const op op_atan = {"Atan", .since = 7, UNARY(ATAN, FLOAT_TYPES)};
const op op_sinh = {"Sinh", .since = 9, UNARY(SINH, FLOAT_TYPES)};
const op op_cosh = {"Cosh", .since = 9, UNARY(COSH, FLOAT_TYPES)};
const op op_asinh = {"Asinh", .since = 9, UNARY(ASINH, FLOAT_TYPES)};
const op op_acosh = {"Acosh", .since = 9, UNARY(ACOSH, FLOAT_TYPES)};
const op op_atanh = {"Atanh", .since = 9, UNARY(ATANH, FLOAT_TYPES)};
const op op_expm1 = {"Expm1", .since = 29, UNARY(EXPM1, FLOAT_TYPES)};
const op op_log1p = {"Log1p", .since = 29, UNARY(LOG1P, FLOAT_TYPES)};
const op op_floor = {"Floor", OLD, UNARY(FLOOR, FLOAT_TYPES)};
const op op_ceil = {"Ceil", OLD, UNARY(CEIL, FLOAT_TYPES)};
const op op_round = {"Round", .since = 11, UNARY(ROUND, FLOAT_TYPES)};

const op op_not = {"Not", .since = 1, UNARY(NOT, DTYPE_BIT(INGOT_BOOL)), .track = unary_track};
const op op_bitwise_not = {"BitwiseNot", .since = 18, UNARY(BITWISE_NOT, INTEGER_TYPES)};
const op op_is_nan = {"IsNaN", .since = 9, UNARY(IS_NAN, FLOAT_TYPES | TINY_FLOAT_TYPES),
                      .result_dtype = result_is_bool};
const op op_is_inf = {"IsInf", .since = 10, UNARY(IS_INF, FLOAT_TYPES | TINY_FLOAT_TYPES),
                      .result_dtype = result_is_bool,
                      .attributes = "detect_negative:i detect_positive:i"};

const op op_relu = {"Relu", OLD, UNARY(RELU, FLOAT_TYPES | SIGNED_TYPES)};
const op op_leaky_relu = {"LeakyRelu", OLD_WITH(" alpha:f"), UNARY(LEAKY_RELU, FLOAT_TYPES)};
const op op_sigmoid = {"Sigmoid", OLD, UNARY(SIGMOID, FLOAT_TYPES)};
const op op_hard_sigmoid = {"HardSigmoid", OLD_WITH(" alpha:f beta:f"),
                            UNARY(HARD_SIGMOID, FLOAT_TYPES)};
const op op_hard_swish = {"HardSwish", .since = 14, UNARY(HARD_SWISH, FLOAT_TYPES)};
const op op_gelu = {"Gelu", .since = 20, UNARY(GELU, FLOAT_TYPES), .attributes = "approximate:s"};
const op op_softplus = {"Softplus", .since = 1, UNARY(SOFTPLUS, FLOAT_TYPES)};
const op op_softsign = {"Softsign", .since = 1, UNARY(SOFTSIGN, FLOAT_TYPES)};
const op op_mish = {"Mish", .since = 18, UNARY(MISH, FLOAT_TYPES)};
const op op_elu = {"Elu", OLD_WITH(" alpha:f"), UNARY(ELU, FLOAT_TYPES)};
const op op_selu = {"Selu", .since = 1, UNARY(SELU, FLOAT_TYPES),
                    .attributes = "alpha:f gamma:f consumed_inputs:I", .import = selu_import};
const op op_celu = {"Celu", .since = 12, UNARY(CELU, FLOAT_TYPES), .attributes = "alpha:f"};
const op op_thresholded_relu = {"ThresholdedRelu", .since = 10,
                                UNARY(THRESHOLDED_RELU, FLOAT_TYPES), .attributes = "alpha:f"};
const op op_shrink = {"Shrink", .since = 9, UNARY(SHRINK, NUMBER_TYPES),
                      .attributes = "bias:f lambd:f",
                      .notes = "Integers are computed in `float64`, then truncated and saturated."};

const op op_swish = {
    "Swish",
    .since = 24,
    .min_inputs = 1,
    .max_inputs = 1,
    .attributes = "alpha:f",
    .types = FLOAT_TYPES,
    .import = swish_import,
};
