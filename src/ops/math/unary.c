// Functions of one element: mathematics, tests and activations.
#include "ops/elements.h"
#include "ops/elementwise.h"
#include "ops/ops.h"

typedef enum {
  NEG,
  ABS,
  SQRT,
  RECIPROCAL,
  EXP,
  LOG,
  ERF,
  TANH,
  SIN,
  COS,
  FLOOR,
  CEIL,
  ROUND,
  SIGN,
  NOT,
  IS_NAN,
  IS_INF,
  RELU,
  LEAKY_RELU,
  SIGMOID,
  HARD_SIGMOID,
  HARD_SWISH,
  GELU,
  GELU_TANH,
  SOFTPLUS,
} function_kind;

// A function with its node's attributes.
typedef struct {
  function_kind kind;
  double alpha, beta;
  bool detect_negative, detect_positive;
} function;

static function function_of(const node *n) {
  function f = {*(const function_kind *)n->op->detail};
  if (attr_string_is(n, "approximate", "none", "tanh")) f.kind = GELU_TANH;
  f.alpha = attr_float(n, "alpha", f.kind == LEAKY_RELU ? 0.01F : 0.2F);
  f.beta = attr_float(n, "beta", 0.5F);
  f.detect_negative = attr_int(n, "detect_negative", 1);
  f.detect_positive = attr_int(n, "detect_positive", 1);
  return f;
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
    default: return real_max(x, 0) + log1p(exp(-fabs(x)));  // Softplus, without overflow.
  }
}

static int64_t apply_to_integer(function_kind kind, int64_t x, ingot_dtype dtype) {
  bool negative = integer_less(x, 0, dtype);
  switch (kind) {
    case NEG: return integer_mul(x, -1);
    case ABS: return negative ? integer_mul(x, -1) : x;
    case SIGN: return negative ? -1 : x != 0;
    case RELU: return negative ? 0 : x;
    default: return !x;
  }
}

static ingot_status unary_reference(const node *n, const tensor *in, tensor *out) {
  function f = function_of(n);
  bool integers = !is_float(in->dtype);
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

#define UNARY(kind, allowed)                                                      \
  .min_inputs = 1, .max_inputs = 1, .types = (allowed), .traits = OP_ELEMENTWISE, \
  .infer = unary_infer, .reference = unary_reference, .detail = (&(const function_kind){kind})

const op op_neg = {"Neg", .since = 1, UNARY(NEG, FLOAT_TYPES | SIGNED_TYPES), .track = unary_track};
const op op_abs = {"Abs", .since = 1, UNARY(ABS, NUMBER_TYPES), .track = unary_track};
const op op_sign = {"Sign", .since = 9, UNARY(SIGN, NUMBER_TYPES)};
const op op_sqrt = {"Sqrt", .since = 1, UNARY(SQRT, FLOAT_TYPES)};
const op op_reciprocal = {"Reciprocal", .since = 1, UNARY(RECIPROCAL, FLOAT_TYPES)};
const op op_exp = {"Exp", .since = 1, UNARY(EXP, FLOAT_TYPES)};
const op op_log = {"Log", .since = 1, UNARY(LOG, FLOAT_TYPES)};
const op op_erf = {"Erf", .since = 9, UNARY(ERF, FLOAT_TYPES)};
const op op_tanh = {"Tanh", .since = 1, UNARY(TANH, FLOAT_TYPES)};
const op op_sin = {"Sin", .since = 7, UNARY(SIN, FLOAT_TYPES)};
const op op_cos = {"Cos", .since = 7, UNARY(COS, FLOAT_TYPES)};
const op op_floor = {"Floor", .since = 1, UNARY(FLOOR, FLOAT_TYPES)};
const op op_ceil = {"Ceil", .since = 1, UNARY(CEIL, FLOAT_TYPES)};
const op op_round = {"Round", .since = 11, UNARY(ROUND, FLOAT_TYPES)};

const op op_not = {"Not", .since = 1, UNARY(NOT, DTYPE_BIT(INGOT_BOOL)), .track = unary_track};
const op op_is_nan = {"IsNaN", .since = 9, UNARY(IS_NAN, FLOAT_TYPES),
                      .result_dtype = result_is_bool};
const op op_is_inf = {"IsInf", .since = 10, UNARY(IS_INF, FLOAT_TYPES),
                      .result_dtype = result_is_bool,
                      .attributes = "detect_negative:i detect_positive:i"};

const op op_relu = {"Relu", .since = 1, UNARY(RELU, FLOAT_TYPES | SIGNED_TYPES)};
const op op_leaky_relu = {"LeakyRelu", .since = 1, UNARY(LEAKY_RELU, FLOAT_TYPES),
                          .attributes = "alpha:f"};
const op op_sigmoid = {"Sigmoid", .since = 1, UNARY(SIGMOID, FLOAT_TYPES)};
const op op_hard_sigmoid = {"HardSigmoid", .since = 1, UNARY(HARD_SIGMOID, FLOAT_TYPES),
                            .attributes = "alpha:f beta:f"};
const op op_hard_swish = {"HardSwish", .since = 14, UNARY(HARD_SWISH, FLOAT_TYPES)};
const op op_gelu = {"Gelu", .since = 20, UNARY(GELU, FLOAT_TYPES), .attributes = "approximate:s"};
const op op_softplus = {"Softplus", .since = 1, UNARY(SOFTPLUS, FLOAT_TYPES)};
