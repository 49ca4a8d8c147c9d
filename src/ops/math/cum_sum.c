// CumSum: running totals along an axis.
#include "ops/arguments.h"
#include "ops/elements.h"
#include "ops/ops.h"

static ingot_status cum_sum_infer(const node *n, const fact *in, tensor_type *out) {
  PASS(check_dtype(&in[1], INDEX_TYPES, "axis"));
  PASS(check_scalar(&in[1], "axis"));
  if (in[1].data) PASS(check_axis(dim_value(fact_element(&in[1], 0)), &in[0].type));
  return infer_same_shape(n, in, out);
}

static void sum_lane(const tensor *x, const tensor *y, lane l, bool exclusive) {
  double real_total = 0;
  int64_t integer_total = 0;
  for (int64_t i = 0; i < l.length; i++) {
    int64_t at = lane_place(l, i);
    if (is_float(x->dtype)) {
      double before = real_total;
      real_total += tensor_get(x, at);
      tensor_set(y, at, exclusive ? before : real_total);
    } else {
      int64_t before = integer_total;
      integer_total = integer_add(integer_total, tensor_get_int(x, at));
      tensor_set_int(y, at, exclusive ? before : integer_total);
    }
  }
}

static ingot_status cum_sum_reference(const node *n, const tensor *in, tensor *out) {
  tensor_type type = type_of_tensor(in);
  PASS(check_axis(tensor_get_int(&in[1], 0), &type));
  int axis = axis_from_front(tensor_get_int(&in[1], 0), in->rank);
  bool reverse = attr_int(n, "reverse", 0), exclusive = attr_int(n, "exclusive", 0);
  for (int64_t i = 0, lanes = lane_count(in, axis); i < lanes; i++) {
    lane l = lane_at(in, axis, i);
    if (reverse) l = (lane){lane_place(l, l.length - 1), -l.stride, l.length};
    sum_lane(in, out, l, exclusive);
  }
  return INGOT_OK;
}

static bool cum_sum_mixes_axis(const node *n, int axis) {
  const fact *named = &n->in[1]->fact;
  if (!named->data || !dim_is(type_span(&named->type, 0, named->type.rank), 1)) return true;
  return names_axis(n, dim_value(fact_element(named, 0)), axis);
}

const op op_cum_sum = {
    "CumSum",
    .since = 11,
    .min_inputs = 2,
    .max_inputs = 2,
    .attributes = "exclusive:i reverse:i",
    .types = WIDE_NUMBER_TYPES,
    .infer = cum_sum_infer,
    .reference = cum_sum_reference,
    .mixes_axis = cum_sum_mixes_axis,
};
