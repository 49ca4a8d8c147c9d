// Operators that sum up axes: reductions, global pooling, ArgMax and ArgMin.
#include "graph/walk.h"
#include "ops/arguments.h"
#include "ops/elements.h"
#include "ops/emit.h"

typedef enum { SUM, MEAN, L2, LOG_SUM, LOG_SUM_EXP, PRODUCT, MAX, MIN } reduction;

static reduction reduction_of(const node *n) { return *(const reduction *)n->op->detail; }

static void reduce_shape(const node *n, const tensor_type *x, axis_set reduced, tensor_type *out) {
  bool keep = attr_int(n, "keepdims", 1);
  out->rank = 0;
  for (int axis = 0; axis < x->rank; axis++)
    if (keep || !axis_in(axis, reduced))
      out->dims[out->rank++] = axis_in(axis, reduced) ? dim_of(1) : x->dims[axis];
}

static inline double fold_real(reduction kind, double total, double x) {
  switch (kind) {
    case L2: return total + x * x;
    case LOG_SUM_EXP: return log_add_exp(total, x);
    case PRODUCT: return total * x;
    case MAX: return real_max(total, x);
    case MIN: return real_min(total, x);
    default: return total + x;
  }
}

static int64_t fold_integer(reduction kind, int64_t total, int64_t x, ingot_dtype dtype) {
  switch (kind) {
    case PRODUCT: return integer_mul(total, x);
    case MAX: return integer_less(total, x, dtype) ? x : total;
    case MIN: return integer_less(total, x, dtype) ? total : x;
    default: return integer_add(total, x);
  }
}

static double real_identity(reduction kind) {
  if (kind == MAX || kind == LOG_SUM_EXP) return -INFINITY;
  return kind == MIN ? INFINITY : (double)(kind == PRODUCT);
}

static double finish_real(reduction kind, double total, int64_t count) {
  switch (kind) {
    case MEAN: return count ? total / (double)count : 0;
    case L2: return sqrt(total);
    case LOG_SUM: return log(total);
    default: return total;
  }
}

static bool is_exact(reduction kind) {
  return kind != L2 && kind != LOG_SUM && kind != LOG_SUM_EXP;
}

// These reduce the elements that `w` visits from `start`. The integer one needs at least one.
static double reduce_reals(reduction kind, const tensor *x, int64_t start, const walk *w) {
  int64_t rows = walk_row_count(w), length = walk_row_length(w), stride = walk_row_stride(w, 0);
  double total = real_identity(kind);
  for (int64_t row = 0; row < rows; row++) {
    int64_t at[WALK_OPERANDS];
    walk_row_offsets(w, row, at);
    for (int64_t i = 0; i < length; i++)
      total = fold_real(kind, total, tensor_get(x, start + at[0] + i * stride));
  }
  return finish_real(kind, total, rows * length);
}

static int64_t reduce_integers(reduction kind, const tensor *x, int64_t start, const walk *w) {
  int64_t rows = walk_row_count(w), length = walk_row_length(w), stride = walk_row_stride(w, 0);
  int64_t total = tensor_get_int(x, start);
  for (int64_t row = 0; row < rows; row++) {
    int64_t at[WALK_OPERANDS];
    walk_row_offsets(w, row, at);
    for (int64_t i = row == 0; i < length; i++)
      total = fold_integer(kind, total, tensor_get_int(x, start + at[0] + i * stride), x->dtype);
  }
  return kind == MEAN ? integer_div(total, rows * length, x->dtype) : total;
}

static void reduce_axes(reduction kind, const tensor *x, axis_set reduced, const tensor *y) {
  tensor kept = *x, group = *x;
  for (int axis = 0; axis < x->rank; axis++)
    (axis_in(axis, reduced) ? &kept : &group)->shape[axis] = 1;
  // An empty group gives the real identity, which saturates to the integer one.
  bool empty = !tensor_count(&group), integers = !is_float(x->dtype) && is_exact(kind) && !empty;
  if (empty) group = tensor_dense(x->dtype, 1, (int64_t[]){0}, NULL);
  if (empty && x->dtype == INGOT_BOOL) kind = kind == MAX ? SUM : PRODUCT;
  walk w = walk_over((const tensor *[]){&group}, 1);
  for (int64_t i = 0, count = tensor_count(y); i < count; i++) {
    int64_t start = strided_offset(&kept, kept.rank, i);
    if (integers)
      tensor_set_int(y, i, reduce_integers(kind, x, start, &w));
    else
      tensor_set(y, i, reduce_reals(kind, x, start, &w));
  }
}

static ingot_status reduce_import(node *n, int opset, patch *p) {
  patch_attribute_to_input(p, "axes", 1);
  return INGOT_OK;
}

// ReduceL1 and ReduceSumSquare.
static ingot_status sum_of_terms_import(node *n, int opset, patch *p) {
  PASS(check_before_expanding(n));
  PASS(reduce_import(n, opset, p));
  value *x = n->in[0], *terms = n->op == &op_reduce_l1 ? EMIT(p, abs, x) : EMIT(p, mul, x, x);
  patch_replace(p, n->out[0],
                patch_node_like(p, &op_reduce_sum, n, VALUES(terms, node_input(n, 1)), NO_ATTRS));
  return INGOT_OK;
}

static ingot_status reduced_axes(const node *n, int_list *axes, int rank, axis_set *reduced) {
  if (!axes->count && !attr_int(n, "noop_with_empty_axes", 0)) *axes = list_counting(rank);
  return list_to_axes(axes, rank, reduced);
}

static ingot_status reduce_infer(const node *n, const fact *in, tensor_type *out) {
  const tensor_type *x = &in[0].type;
  int_list axes;
  axis_set reduced;
  PASS(list_of_input(n, in, 1, "axes", &axes));
  REQUIRE(axes.count <= x->rank, "%d axes of shape %s cannot be reduced", axes.count, SHAPE(x));
  if (!axes.known && attr_int(n, "keepdims", 1)) return set_unknown_lengths(n, x->rank, out);
  if (axes.count == UNKNOWN_COUNT) return INGOT_OK;
  if (!axes.known) return set_unknown_lengths(n, x->rank - axes.count, out);
  PASS(reduced_axes(n, &axes, x->rank, &reduced));
  reduce_shape(n, x, reduced, out);
  return INGOT_OK;
}

static ingot_status reduce_reference(const node *n, const tensor *in, tensor *out) {
  fact facts[2] = {0};
  if (node_input(n, 1)) facts[1] = fact_of_tensor(&in[1]);
  int_list axes;
  axis_set reduced;
  PASS(list_of_input(n, facts, 1, "axes", &axes));
  PASS(reduced_axes(n, &axes, in->rank, &reduced));
  reduce_axes(reduction_of(n), in, reduced, out);
  return INGOT_OK;
}

static bool reduce_mixes_axis(const node *n, int axis) {
  const fact *axes = node_input(n, 1) ? &n->in[1]->fact : NULL;
  if (axes && !axes->data) return true;
  int64_t count = axes ? dim_value(type_span(&axes->type, 0, axes->type.rank)) : 0;
  for (int64_t i = 0; i < count; i++)
    if (names_axis(n, dim_value(fact_element(axes, i)), axis)) return true;
  return !count && !attr_int(n, "noop_with_empty_axes", 0);
}

#define TAKES_AXES(allowed)                                                                   \
  .min_inputs = 1, .max_inputs = 2, .attributes = "axes:I keepdims:i noop_with_empty_axes:i", \
  .types = (allowed)
#define REDUCES(kind, allowed)                                                \
  TAKES_AXES(allowed), .shape_inputs = INPUT_BIT(1), .import = reduce_import, \
                       .infer = reduce_infer, .reference = reduce_reference,  \
                       .mixes_axis = reduce_mixes_axis, .detail = (&(const reduction){kind})
#define ORDERED_TYPES (NUMBER_TYPES | DTYPE_BIT(INGOT_BOOL))
#define INEXACT "Integers are computed in `float64`, then truncated and saturated."
#define EXTREME "NaN is passed on."

const op op_reduce_sum = {"ReduceSum", .since = 1, REDUCES(SUM, WIDE_NUMBER_TYPES)};
const op op_reduce_mean = {
    "ReduceMean", .since = 1, REDUCES(MEAN, WIDE_NUMBER_TYPES),
    .notes = "The mean of nothing, which ONNX leaves undefined, is 0, as in ONNX Runtime."};
const op op_reduce_l2 = {"ReduceL2", .since = 1, REDUCES(L2, WIDE_NUMBER_TYPES), .notes = INEXACT};
const op op_reduce_prod = {"ReduceProd", .since = 1, REDUCES(PRODUCT, WIDE_NUMBER_TYPES)};
const op op_reduce_max = {"ReduceMax", .since = 1, REDUCES(MAX, ORDERED_TYPES), .notes = EXTREME};
const op op_reduce_min = {"ReduceMin", .since = 1, REDUCES(MIN, ORDERED_TYPES), .notes = EXTREME};
const op op_reduce_log_sum = {"ReduceLogSum", .since = 1, REDUCES(LOG_SUM, WIDE_NUMBER_TYPES),
                              .notes = INEXACT};
const op op_reduce_log_sum_exp = {"ReduceLogSumExp", .since = 1,
                                  REDUCES(LOG_SUM_EXP, WIDE_NUMBER_TYPES), .notes = INEXACT};
const op op_reduce_l1 = {"ReduceL1", .since = 1, TAKES_AXES(WIDE_NUMBER_TYPES),
                         .import = sum_of_terms_import};
const op op_reduce_sum_square = {"ReduceSumSquare", .since = 1, TAKES_AXES(WIDE_NUMBER_TYPES),
                                 .import = sum_of_terms_import};

static const axis_set spatial_axes = ~3U;

static ingot_status global_pool_infer(const node *n, const fact *in, tensor_type *out) {
  REQUIRE(in->type.rank >= 2, "the input has shape %s, which lacks channels", SHAPE(&in->type));
  reduce_shape(n, &in->type, spatial_axes, out);
  return INGOT_OK;
}

static ingot_status global_pool_reference(const node *n, const tensor *in, tensor *out) {
  reduce_axes(reduction_of(n), in, spatial_axes, out);
  return INGOT_OK;
}

static bool global_pool_mixes_axis(const node *n, int axis) { return axis_in(axis, spatial_axes); }

#define POOLS_GLOBALLY(kind)                                                          \
  .min_inputs = 1, .max_inputs = 1, .types = FLOAT_TYPES, .infer = global_pool_infer, \
  .reference = global_pool_reference, .mixes_axis = global_pool_mixes_axis,           \
  .detail = (&(const reduction){kind})

const op op_global_average_pool = {"GlobalAveragePool", .since = 1, POOLS_GLOBALLY(MEAN)};
const op op_global_max_pool = {"GlobalMaxPool", .since = 1, POOLS_GLOBALLY(MAX)};

static ingot_status arg_infer(const node *n, const fact *in, tensor_type *out) {
  const tensor_type *x = &in->type;
  PASS(check_axis(attr_int(n, "axis", 0), x));
  int axis = axis_attribute(n, 0, x->rank);
  reduce_shape(n, x, 1U << axis, out);
  REQUIRE(!dim_is(x->dims[axis], 0) || dim_is(type_span(out, 0, out->rank), 0),
          "axis %d of shape %s has no element to choose", axis, SHAPE(x));
  return INGOT_OK;
}

// Whether the element at `a` is strictly more extreme than the one at `b`. NaN beats any number.
static bool beats(reduction kind, const tensor *x, int64_t a, int64_t b) {
  int64_t low = kind == MAX ? b : a, high = kind == MAX ? a : b;
  if (!is_float(x->dtype))
    return integer_less(tensor_get_int(x, low), tensor_get_int(x, high), x->dtype);
  return tensor_get(x, low) < tensor_get(x, high) ||
         (isnan(tensor_get(x, a)) && !isnan(tensor_get(x, b)));
}

static ingot_status arg_reference(const node *n, const tensor *in, tensor *out) {
  reduction kind = reduction_of(n);
  int axis = axis_attribute(n, 0, in->rank);
  bool last_wins = attr_int(n, "select_last_index", 0);
  for (int64_t index = 0, lanes = tensor_count(out); index < lanes; index++) {
    lane l = lane_at(in, axis, index);
    int64_t best = 0;
    for (int64_t i = 1; i < l.length; i++) {
      int64_t holder = lane_place(l, best), rival = lane_place(l, i);
      if (last_wins ? !beats(kind, in, holder, rival) : beats(kind, in, rival, holder)) best = i;
    }
    tensor_set_int(out, index, best);
  }
  return INGOT_OK;
}

static bool arg_mixes_axis(const node *n, int axis) {
  return names_axis(n, attr_int(n, "axis", 0), axis);
}

#define FINDS(kind)                                                                           \
  .min_inputs = 1, .max_inputs = 1, .attributes = "axis:i keepdims:i select_last_index:i",    \
  .types = NUMBER_TYPES, .result_dtype = result_is_index, .notes = "NaN beats every number.", \
  .infer = arg_infer, .reference = arg_reference, .mixes_axis = arg_mixes_axis,               \
  .detail = (&(const reduction){kind})

const op op_arg_max = {"ArgMax", .since = 1, FINDS(MAX)};
const op op_arg_min = {"ArgMin", .since = 1, FINDS(MIN)};
