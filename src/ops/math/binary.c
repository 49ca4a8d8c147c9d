// Elementwise operators that combine their inputs two at a time: arithmetic, comparison and logic.
#include "ops/elements.h"
#include "ops/elementwise.h"
#include "ops/emit.h"

typedef enum {
  ADD,
  SUB,
  MUL,
  DIV,
  POW,
  MOD,
  FMOD,
  MIN,
  MAX,
  CLIP,
  PRELU,
  BIT_AND,
  BIT_OR,
  BIT_XOR,
  SHIFT_LEFT,
  SHIFT_RIGHT,
  EQUAL,
  UNEQUAL,
  LESS,
  LESS_OR_EQUAL,
  GREATER,
  GREATER_OR_EQUAL,
} operation;

// How input `index` joins the result of those before it.
static operation operation_of(const node *n, int index) {
  operation kind = *(const operation *)n->op->detail;
  if (kind == CLIP) return index == 1 ? MAX : MIN;
  if (kind == SHIFT_LEFT && attr_string_is(n, "direction", "", "RIGHT")) return SHIFT_RIGHT;
  return kind == MOD && attr_int(n, "fmod", 0) ? FMOD : kind;
}

static double floored_remainder(double a, double b) {
  double rest = fmod(a, b);
  if (rest == 0) return copysign(0, b);
  return (rest < 0) != (b < 0) ? rest + b : rest;
}

static inline double combine_reals(operation kind, double a, double b) {
  switch (kind) {
    case ADD: return a + b;
    case SUB: return a - b;
    case MUL: return a * b;
    case DIV: return a / b;
    case POW: return b == 2 ? a * a : pow(a, b);
    case MOD: return floored_remainder(a, b);
    case FMOD: return fmod(a, b);
    case MIN: return real_min(a, b);
    case MAX: return real_max(a, b);
    case PRELU: return a < 0 ? a * b : a;
    case EQUAL: return a == b;
    case LESS: return a < b;
    case LESS_OR_EQUAL: return a <= b;
    case GREATER: return a > b;
    case GREATER_OR_EQUAL: return a >= b;
    default: return a != b;
  }
}

static int64_t integer_pow(int64_t base, int64_t exponent, ingot_dtype exponent_type) {
  if (integer_less(exponent, 0, exponent_type) && base != 1 && base != -1) return 0;
  int64_t power = 1;
  for (uint64_t bits = (uint64_t)exponent; bits; bits >>= 1, base = integer_mul(base, base))
    if (bits & 1) power = integer_mul(power, base);
  return power;
}

static int64_t integer_sub(int64_t a, int64_t b) { return integer_add(a, integer_mul(b, -1)); }

static int64_t integer_remainder(int64_t a, int64_t b, ingot_dtype dtype, bool floored) {
  int64_t rest = integer_sub(a, integer_mul(integer_div(a, b, dtype), b));
  bool signs_differ = integer_less(rest, 0, dtype) != integer_less(b, 0, dtype);
  return floored && rest && signs_differ ? rest + b : rest;
}

// Narrow integers arrive extended to 64 bits, so only shifts beyond those need care.
static int64_t shift_right(int64_t a, uint64_t places, ingot_dtype dtype) {
  uint64_t fill = integer_less(a, 0, dtype) ? UINT64_MAX : 0;
  return (int64_t)(places < 64 ? (((uint64_t)a ^ fill) >> places) ^ fill : fill);
}

static bool divides(operation kind) { return kind == DIV || kind == MOD || kind == FMOD; }

// `dtype` is b's. Where the operation divides, b is not zero.
static inline int64_t combine_integers(operation kind, int64_t a, int64_t b, ingot_dtype dtype) {
  switch (kind) {
    case ADD: return integer_add(a, b);
    case SUB: return integer_sub(a, b);
    case MUL: return integer_mul(a, b);
    case DIV: return integer_div(a, b, dtype);
    case POW: return integer_pow(a, b, dtype);
    case MOD: return integer_remainder(a, b, dtype, true);
    case FMOD: return integer_remainder(a, b, dtype, false);
    case MIN: return integer_less(a, b, dtype) ? a : b;
    case MAX: return integer_less(a, b, dtype) ? b : a;
    case PRELU: return integer_less(a, 0, dtype) ? integer_mul(a, b) : a;
    case BIT_AND: return a & b;
    case BIT_OR: return a | b;
    case BIT_XOR: return a ^ b;
    case SHIFT_LEFT: return (uint64_t)b < 64 ? (int64_t)((uint64_t)a << b) : 0;
    case SHIFT_RIGHT: return shift_right(a, (uint64_t)b, dtype);
    case EQUAL: return a == b;
    case LESS: return integer_less(a, b, dtype);
    case LESS_OR_EQUAL: return !integer_less(b, a, dtype);
    case GREATER: return integer_less(b, a, dtype);
    case GREATER_OR_EQUAL: return !integer_less(a, b, dtype);
    default: return a != b;
  }
}

static ingot_status combine_integer_chunks(operation kind, chunk *a, const chunk *b, int64_t count,
                                           ingot_dtype dtype) {
  for (int64_t i = 0; i < count; i++) {
    if (divides(kind) && !b->integer[i])
      return fail(INGOT_INVALID_ARGUMENT, "an integer is divided by zero");
    a->integer[i] = combine_integers(kind, a->integer[i], b->integer[i], dtype);
  }
  return INGOT_OK;
}

static void combine_real_chunks(operation kind, chunk *a, const chunk *b, int64_t count) {
  if (kind == MUL)  // Folding scales every weight of a model, so this loop has no switch in it.
    for (int64_t i = 0; i < count; i++) a->real[i] *= b->real[i];
  else
    for (int64_t i = 0; i < count; i++) a->real[i] = combine_reals(kind, a->real[i], b->real[i]);
}

static ingot_status compare_strings(const tensor *in, const tensor *out) {
  tensor a = tensor_broadcast(&in[0], out), b = tensor_broadcast(&in[1], out);
  for (int64_t i = 0, count = tensor_count(out); i < count; i++)
    tensor_set_int(out, i,
                   !strcmp(tensor_get_string(&a, strided_offset(&a, a.rank, i)),
                           tensor_get_string(&b, strided_offset(&b, b.rank, i))));
  return INGOT_OK;
}

static ingot_status binary_reference(const node *n, const tensor *in, tensor *out) {
  if (in->dtype == INGOT_STRING) return compare_strings(in, out);
  bool integers = !is_float(in[0].dtype) && !(n->in_count > 1 && is_float(in[1].dtype));
  chunk a, b;
  for (int64_t first = 0, total = tensor_count(out); first < total; first += CHUNK) {
    int64_t count = min_i64(CHUNK, total - first);
    chunk_load(&in[0], out, first, count, integers, &a);
    for (int index = 1; index < n->in_count; index++) {
      if (in[index].dtype == INGOT_DTYPE_UNDEFINED) continue;
      operation kind = operation_of(n, index);
      chunk_load(&in[index], out, first, count, integers, &b);
      if (integers)
        PASS(combine_integer_chunks(kind, &a, &b, count, in[index].dtype));
      else
        combine_real_chunks(kind, &a, &b, count);
    }
    chunk_store(out, first, count, integers, &a);
  }
  return INGOT_OK;
}

// Whether low + margin <= high is settled either way, and which.
static bool settle_order(dim low, dim high, int64_t margin, dim *holds) {
  dim slack = dim_sub(dim_sub(high, low), dim_of(margin));
  *holds = dim_of(dim_is_nonnegative(slack));
  return dim_is_nonnegative(slack) || dim_is_nonnegative(dim_sub(dim_of(-1), slack));
}

static bool combine_dims(operation kind, dim a, dim b, dim *result) {
  if (divides(kind) && dim_is(b, 0)) return false;
  if (dim_is_known(a) && dim_is_known(b)) {
    *result = dim_of(combine_integers(kind, dim_value(a), dim_value(b), INGOT_INT64));
    return true;
  }
  switch (kind) {
    case ADD: *result = dim_add(a, b); return true;
    case SUB: *result = dim_sub(a, b); return true;
    case MUL: *result = dim_mul(a, b); return true;
    case MIN: *result = dim_min(a, b); return true;
    case MAX: *result = dim_max(a, b); return true;
    case DIV: *result = dim_floor_div(a, b); return dim_is_nonnegative(a) && dim_is_nonnegative(b);
    case MOD:
    case FMOD:
      *result = dim_sub(a, dim_mul(dim_floor_div(a, b), b));
      return dim_is_nonnegative(a) && dim_is_nonnegative(b);
    case EQUAL: *result = dim_of(dim_same(a, b)); return dim_same(a, b) || dim_differs(a, b);
    case LESS: return settle_order(a, b, 1, result);
    case LESS_OR_EQUAL: return settle_order(a, b, 0, result);
    case GREATER: return settle_order(b, a, 1, result);
    case GREATER_OR_EQUAL: return settle_order(b, a, 0, result);
    default: return false;
  }
}

static bool binary_track(const node *n, const fact *in, const tensor_type *out, dim *elements) {
  for (int index = 0; index < n->in_count; index++)
    if (!dtype_in(in[index].type.dtype, TRACKED_TYPES)) return false;
  for (int64_t i = 0; i < tracked_count(out); i++) {
    elements[i] = tracked_operand(&in[0], out, i);
    for (int index = 1; index < n->in_count; index++) {
      dim operand = tracked_operand(&in[index], out, i);
      if (!combine_dims(operation_of(n, index), elements[i], operand, &elements[i])) return false;
    }
    if (!tracked_narrow(&elements[i], out->dtype)) return false;
  }
  return true;
}

static ingot_status pow_infer(const node *n, const fact *in, tensor_type *out) {
  PASS(check_dtype(&in[1], NUMBER_TYPES, "exponent"));
  return infer_broadcast(n, in, out);
}

static ingot_status mod_infer(const node *n, const fact *in, tensor_type *out) {
  int64_t truncated = attr_int(n, "fmod", 0);
  REQUIRE(truncated == 0 || truncated == 1, "'fmod' must be 0 or 1, not %" PRId64, truncated);
  return infer_broadcast(n, in, out);
}

static ingot_status shift_infer(const node *n, const fact *in, tensor_type *out) {
  const char *direction = attr_string(n, "direction", "");
  REQUIRE(!strcmp(direction, "LEFT") || !strcmp(direction, "RIGHT"),
          "'direction' must be LEFT or RIGHT, not '%s'", direction);
  return infer_broadcast(n, in, out);
}

// Gives the second input trailing axes of length 1, so that its first lies under `axis` of the
// other.
static ingot_status align_second_input(node *n, int64_t axis, patch *p) {
  PASS(check_before_replacing(n));
  value *a = n->in[0], *b = n->in[1];
  PASS(require_rank(a));
  PASS(require_rank(b));
  if (dim_is(type_span(&b->fact.type, 0, rank_of(b)), 1)) return INGOT_OK;
  PASS(check_axis(axis, &a->fact.type));
  int missing = rank_of(a) - axis_from_front(axis, rank_of(a)) - rank_of(b);
  REQUIRE(missing >= 0, "shape %s does not fit into %s at axis %" PRId64, SHAPE(&b->fact.type),
          SHAPE(&a->fact.type), axis);
  int64_t axes[MAX_RANK];
  for (int i = 0; i < missing; i++) axes[i] = rank_of(b) + i;
  if (missing) patch_set_input(p, 1, EMIT(p, unsqueeze, b, patch_ints(p, axes, missing)));
  return INGOT_OK;
}

// Before opset 7 broadcasting had to be asked for, and could start at any axis.
static ingot_status pair_import(node *n, int opset, patch *p) {
  if (opset < 7 && attr_int(n, "broadcast", 0) && attr_find(n, "axis"))
    PASS(align_second_input(n, attr_int(n, "axis", 0), p));
  drop_old_attribute(p, "broadcast", opset, 7);
  drop_old_attribute(p, "axis", opset, 7);
  return import_without_hints(n, opset, p);
}

// Before opset 7 a list of slopes had one for each channel.
static ingot_status prelu_import(node *n, int opset, patch *p) {
  if (opset < 7 && rank_of(node_input(n, 1)) == 1 && rank_of(node_input(n, 0)) != 1)
    PASS(align_second_input(n, 1, p));
  return import_without_hints(n, opset, p);
}

static ingot_status mean_import(node *n, int opset, patch *p) {
  PASS(check_before_expanding(n));
  value *total = patch_node(p, &op_sum, (value_list){n->in, n->in_count}, NO_ATTRS);
  patch_replace(p, n->out[0], EMIT(p, div, total, emit_number(p, total, n->in_count)));
  return import_without_hints(n, opset, p);
}

static ingot_status prelu_infer(const node *n, const fact *in, tensor_type *out) {
  PASS(check_stretches_to(&in[1], &in[0].type, "slope"));
  return infer_same_shape(n, in, out);
}

static ingot_status clip_import(node *n, int opset, patch *p) {
  patch_attribute_to_input(p, "min", 1);
  patch_attribute_to_input(p, "max", 2);
  return import_without_hints(n, opset, p);
}

static ingot_status clip_infer(const node *n, const fact *in, tensor_type *out) {
  PASS(check_scalar(OPTIONAL_INPUT(n, in, 1), "min"));
  PASS(check_scalar(OPTIONAL_INPUT(n, in, 2), "max"));
  return infer_same_shape(n, in, out);
}

#define OLD_PAIR \
  .since = 1, .attributes = "broadcast:i axis:i consumed_inputs:I", .import = pair_import
#define WRAPS "Integers are exact, and wrap."
#define DIVIDES WRAPS " Dividing an integer by zero fails the run."
#define PASSES_NAN "NaN is passed on."
#define COMBINES(kind, allowed)                                                \
  .types = (allowed), .traits = OP_ELEMENTWISE, .reference = binary_reference, \
  .detail = (&(const operation){kind})
#define PAIR .min_inputs = 2, .max_inputs = 2, .same_type_inputs = ALL_INPUTS
#define ARITHMETIC(kind, allowed) \
  PAIR, COMBINES(kind, allowed), .infer = infer_broadcast, .track = binary_track
#define PREDICATE(kind, allowed) ARITHMETIC(kind, allowed), .result_dtype = result_is_bool
#define VARIADIC(kind, allowed)                                                               \
  .min_inputs = 1, .max_inputs = ANY_NUMBER, .same_type_inputs = ALL_INPUTS,                  \
  .attributes = "consumed_inputs:I", .import = import_without_hints, COMBINES(kind, allowed), \
  .infer = infer_broadcast, .track = binary_track

const op op_add = {"Add", OLD_PAIR, ARITHMETIC(ADD, NUMBER_TYPES), .notes = WRAPS};
const op op_sub = {"Sub", OLD_PAIR, ARITHMETIC(SUB, NUMBER_TYPES), .notes = WRAPS};
const op op_mul = {"Mul", OLD_PAIR, ARITHMETIC(MUL, NUMBER_TYPES), .notes = WRAPS};
const op op_div = {"Div", OLD_PAIR, ARITHMETIC(DIV, NUMBER_TYPES), .notes = DIVIDES};
const op op_min = {"Min", .since = 1, VARIADIC(MIN, NUMBER_TYPES), .notes = PASSES_NAN};
const op op_max = {"Max", .since = 1, VARIADIC(MAX, NUMBER_TYPES), .notes = PASSES_NAN};
const op op_sum = {"Sum", .since = 1, VARIADIC(ADD, FLOAT_TYPES)};

const op op_equal = {
    "Equal", OLD_PAIR,
    PREDICATE(EQUAL, NUMBER_TYPES | DTYPE_BIT(INGOT_BOOL) | DTYPE_BIT(INGOT_STRING))};
const op op_less = {"Less", OLD_PAIR, PREDICATE(LESS, NUMBER_TYPES)};
const op op_less_or_equal = {"LessOrEqual", .since = 12, PREDICATE(LESS_OR_EQUAL, NUMBER_TYPES)};
const op op_greater = {"Greater", OLD_PAIR, PREDICATE(GREATER, NUMBER_TYPES)};
const op op_greater_or_equal = {"GreaterOrEqual", .since = 12,
                                PREDICATE(GREATER_OR_EQUAL, NUMBER_TYPES)};
const op op_and = {"And", OLD_PAIR, PREDICATE(MIN, DTYPE_BIT(INGOT_BOOL))};
const op op_or = {"Or", OLD_PAIR, PREDICATE(MAX, DTYPE_BIT(INGOT_BOOL))};
const op op_xor = {"Xor", OLD_PAIR, PREDICATE(UNEQUAL, DTYPE_BIT(INGOT_BOOL))};

const op op_bitwise_and = {"BitwiseAnd", .since = 18, ARITHMETIC(BIT_AND, INTEGER_TYPES)};
const op op_bitwise_or = {"BitwiseOr", .since = 18, ARITHMETIC(BIT_OR, INTEGER_TYPES)};
const op op_bitwise_xor = {"BitwiseXor", .since = 18, ARITHMETIC(BIT_XOR, INTEGER_TYPES)};

const op op_bit_shift = {
    "BitShift",
    .since = 11,
    .notes = "A shift that is negative, or as wide as the type, moves every bit out.",
    PAIR,
    COMBINES(SHIFT_LEFT, INTEGER_TYPES),
    .attributes = "direction:s",
    .infer = shift_infer,
};

const op op_mean = {
    "Mean",
    .since = 1,
    .min_inputs = 1,
    .max_inputs = ANY_NUMBER,
    .attributes = "consumed_inputs:I",
    .types = FLOAT_TYPES,
    .same_type_inputs = ALL_INPUTS,
    .import = mean_import,
};

const op op_pow = {
    "Pow",
    OLD_PAIR,
    .notes = WRAPS " An integer to a negative power is truncated.",
    .min_inputs = 2,
    .max_inputs = 2,
    COMBINES(POW, FLOAT_TYPES | INDEX_TYPES),
    .infer = pow_infer,
};

const op op_mod = {
    "Mod",
    .since = 10,
    .notes = DIVIDES,
    PAIR,
    COMBINES(MOD, NUMBER_TYPES),
    .attributes = "fmod:i",
    .infer = mod_infer,
    .track = binary_track,
};

const op op_prelu = {
    "PRelu",
    .since = 1,
    .notes = "Before opset 7, a list of slopes lies along axis 1.",
    PAIR,
    .attributes = "consumed_inputs:I",
    .import = prelu_import,
    COMBINES(PRELU, WIDE_NUMBER_TYPES),
    .infer = prelu_infer,
};

const op op_clip = {
    "Clip",
    .since = 1,
    .min_inputs = 1,
    .max_inputs = 3,
    .same_type_inputs = ALL_INPUTS,
    COMBINES(CLIP, NUMBER_TYPES),
    .attributes = "min:f max:f consumed_inputs:I",
    .import = clip_import,
    .infer = clip_infer,
};
