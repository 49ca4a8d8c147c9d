// Running totals along an axis: CumSum, CumProd and LogCumSumExp.
#include "ops/arguments.h"
#include "ops/elements.h"
#include "ops/ops.h"

typedef enum { SUM, PRODUCT, LOG_SUM_EXP } total_kind;

static total_kind kind_of(const node *n) { return *(const total_kind *)n->op->detail; }

static ingot_status cumulative_infer(const node *n, const fact *in, tensor_type *out) {
  const fact *axis = OPTIONAL_INPUT(n, in, 1);
  PASS(check_dtype(axis, INDEX_TYPES, "axis"));
  PASS(check_scalar(axis, "axis"));
  if (!axis) PASS(check_axis(attr_int(n, "axis", 0), &in->type));
  if (axis && axis->data) PASS(check_axis(dim_value(fact_element(axis, 0)), &in->type));
  return infer_same_shape(n, in, out);
}

static void total_reals(total_kind kind, const tensor *x, const tensor *y, lane l, bool exclusive) {
  double total = kind == LOG_SUM_EXP ? -INFINITY : (double)(kind == PRODUCT);
  for (int64_t i = 0; i < l.length; i++) {
    double before = total, next = tensor_get(x, lane_place(l, i));
    total = kind == SUM ? total + next : kind == PRODUCT ? total * next : log_add_exp(total, next);
    tensor_set(y, lane_place(l, i), exclusive ? before : total);
  }
}

static void total_integers(total_kind kind, const tensor *x, const tensor *y, lane l,
                           bool exclusive) {
  int64_t total = kind == PRODUCT;
  for (int64_t i = 0; i < l.length; i++) {
    int64_t before = total, next = tensor_get_int(x, lane_place(l, i));
    total = kind == SUM ? integer_add(total, next) : integer_mul(total, next);
    tensor_set_int(y, lane_place(l, i), exclusive ? before : total);
  }
}

static ingot_status cumulative_reference(const node *n, const tensor *in, tensor *out) {
  tensor_type type = type_of_tensor(in);
  int64_t named = node_input(n, 1) ? tensor_get_int(&in[1], 0) : attr_int(n, "axis", 0);
  PASS(check_axis(named, &type));
  int axis = axis_from_front(named, in->rank);
  bool reverse = attr_int(n, "reverse", 0), exclusive = attr_int(n, "exclusive", 0);
  for (int64_t i = 0, lanes = lane_count(in, axis); i < lanes; i++) {
    lane l = lane_at(in, axis, i);
    if (reverse) l = (lane){lane_place(l, l.length - 1), -l.stride, l.length};
    (is_float(in->dtype) ? total_reals : total_integers)(kind_of(n), in, out, l, exclusive);
  }
  return INGOT_OK;
}

static bool cumulative_mixes_axis(const node *n, int axis) {
  if (!node_input(n, 1)) return names_axis(n, attr_int(n, "axis", 0), axis);
  const fact *named = &n->in[1]->fact;
  if (!named->data || !dim_is(type_span(&named->type, 0, named->type.rank), 1)) return true;
  return names_axis(n, dim_value(fact_element(named, 0)), axis);
}

#define TOTALS(kind)                                            \
  .infer = cumulative_infer, .reference = cumulative_reference, \
  .mixes_axis = cumulative_mixes_axis, .detail = (&(const total_kind){kind})
#define AXIS_AS_INPUT                                                      \
  .min_inputs = 2, .max_inputs = 2, .attributes = "exclusive:i reverse:i", \
  .types = WIDE_NUMBER_TYPES

const op op_cum_sum = {"CumSum", .since = 11, AXIS_AS_INPUT, TOTALS(SUM)};
const op op_cum_prod = {"CumProd", .since = 26, AXIS_AS_INPUT, TOTALS(PRODUCT)};

const op op_log_cum_sum_exp = {
    "LogCumSumExp",         .since = 29,          .min_inputs = 1,     .max_inputs = 1,
    .attributes = "axis:i", .types = FLOAT_TYPES, TOTALS(LOG_SUM_EXP),
};
