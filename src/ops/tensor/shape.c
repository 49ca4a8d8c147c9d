// Operators that turn shapes into tensors, and lengths into new tensors.
#include "graph/patch.h"
#include "ops/elements.h"
#include "ops/elementwise.h"
#include "ops/ops.h"

static int shape_bound(const node *n, const char *name, int otherwise, int rank) {
  return axis_from_front(clamp_i64(attr_int(n, name, otherwise), -rank, rank), rank);
}

static ingot_status shape_infer(const node *n, const fact *in, tensor_type *out) {
  int rank = in->type.rank;
  if (rank == UNKNOWN_RANK) return set_unknown_lengths(n, 1, out);
  out->rank = 1;
  out->dims[0] =
      dim_of(max_i64(shape_bound(n, "end", rank, rank) - shape_bound(n, "start", 0, rank), 0));
  return INGOT_OK;
}

static bool shape_track(const node *n, const fact *in, const tensor_type *out, dim *elements) {
  int start = shape_bound(n, "start", 0, in->type.rank);
  for (int i = 0; i < tracked_count(out); i++) elements[i] = in->type.dims[start + i];
  return true;
}

static ingot_status shape_reference(const node *n, const tensor *in, tensor *out) {
  int start = shape_bound(n, "start", 0, in->rank);
  for (int i = 0; i < out->shape[0]; i++) tensor_set_int(out, i, in->shape[start + i]);
  return INGOT_OK;
}

#define MEASURES                                        \
  .min_inputs = 1, .max_inputs = 1, .types = ALL_TYPES, \
  .traits = OP_READS_SHAPE_ONLY | OP_TAKES_ANY_RANK, .result_dtype = result_is_index

const op op_shape = {
    "Shape",
    .since = 1,
    MEASURES,
    .attributes = "start:i end:i",
    .infer = shape_infer,
    .track = shape_track,
    .reference = shape_reference,
};

static ingot_status size_infer(const node *n, const fact *in, tensor_type *out) {
  out->rank = 0;
  return INGOT_OK;
}

static bool size_track(const node *n, const fact *in, const tensor_type *out, dim *elements) {
  elements[0] = type_span(&in->type, 0, in->type.rank);
  return in->type.rank != UNKNOWN_RANK;
}

static ingot_status size_reference(const node *n, const tensor *in, tensor *out) {
  tensor_set_int(out, 0, tensor_count(in));
  return INGOT_OK;
}

const op op_size = {
    "Size",
    .since = 1,
    MEASURES,
    .infer = size_infer,
    .track = size_track,
    .reference = size_reference,
};

// The one element that ConstantOfShape repeats.
static tensor filler_of(const node *n) {
  static const float zero = 0;
  const tensor *given = attr_tensor(n, "value");
  return given ? tensor_dense(given->dtype, 0, NULL, given->data)
               : tensor_dense(INGOT_FLOAT32, 0, NULL, &zero);
}

static ingot_dtype fill_dtype(const node *n, const fact *in, int output) {
  return filler_of(n).dtype;
}

static ingot_status fill_infer(const node *n, const fact *in, tensor_type *out) {
  const tensor *given = attr_tensor(n, "value");
  REQUIRE(!given || (tensor_count(given) == 1 && given->data),
          "'value' must have one element, but has shape %s", tensor_shape_text(given).text);
  int_list shape;
  PASS(list_of_input(n, in, 0, "shape", &shape));
  if (shape.count == UNKNOWN_COUNT) return INGOT_OK;
  PASS(check_result_rank(shape.count));
  out->rank = shape.count;
  for (int axis = 0; axis < out->rank; axis++) out->dims[axis] = shape.at[axis];
  return INGOT_OK;
}

static bool fill_track(const node *n, const fact *in, const tensor_type *out, dim *elements) {
  tensor filler = filler_of(n);
  for (int64_t i = 0; i < tracked_count(out); i++) elements[i] = dim_of(tensor_get_int(&filler, 0));
  return true;
}

static ingot_status fill_reference(const node *n, const tensor *in, tensor *out) {
  tensor filler = filler_of(n);
  tensor_copy(out, &filler);
  return INGOT_OK;
}

const op op_constant_of_shape = {
    "ConstantOfShape",
    .since = 9,
    .min_inputs = 1,
    .max_inputs = 1,
    .attributes = "value:t",
    .types = DTYPE_BIT(INGOT_INT64),
    .shape_inputs = INPUT_BIT(0),
    .result_dtype = fill_dtype,
    .infer = fill_infer,
    .track = fill_track,
    .reference = fill_reference,
};

enum { START, LIMIT, DELTA };

static ingot_status range_import(node *n, int opset, patch *p) {
  patch_drop_attribute(p, "stash_type");  // The kernel's double covers every choice.
  return INGOT_OK;
}

static ingot_status real_range_length(const fact *in, dim *length) {
  double start = fact_real(&in[START], 0), limit = fact_real(&in[LIMIT], 0);
  double delta = fact_real(&in[DELTA], 0), count = ceil((limit - start) / delta);
  REQUIRE(delta != 0 && count <= (double)MAX_ELEMENTS,
          "the range from %g to %g in steps of %g is too long", start, limit, delta);
  *length = dim_of((int64_t)fmax(count, 0));
  return INGOT_OK;
}

// Counts from `low` up to `high` in steps of `pace`.
static dim integer_range_length(dim low, dim high, uint64_t pace) {
  if (dim_is_known(low) && dim_is_known(high)) {
    if (dim_value(high) <= dim_value(low)) return dim_of(0);
    uint64_t steps = ((uint64_t)dim_value(high) - (uint64_t)dim_value(low) - 1) / pace;
    return dim_of(steps < INT64_MAX ? (int64_t)steps + 1 : INT64_MAX);
  }
  dim step = dim_of(pace < MAX_ELEMENTS ? (int64_t)pace : MAX_ELEMENTS);
  dim distance = dim_max(dim_sub(high, low), dim_of(0));
  return dim_floor_div(dim_add(distance, dim_sub(step, dim_of(1))), step);
}

static ingot_status range_infer(const node *n, const fact *in, tensor_type *out) {
  static const char *const names[] = {"start", "limit", "delta"};
  for (int i = START; i <= DELTA; i++) PASS(check_scalar(&in[i], names[i]));
  for (int i = START; i <= DELTA; i++)
    if (!fact_has_contents(&in[i])) return set_unknown_lengths(n, 1, out);
  out->rank = 1;
  if (is_float(out->dtype)) return real_range_length(in, &out->dims[0]);
  dim start = fact_element(&in[START], 0), limit = fact_element(&in[LIMIT], 0);
  if (!dim_is_known(fact_element(&in[DELTA], 0))) return set_unknown_lengths(n, 1, out);
  int64_t delta = dim_value(fact_element(&in[DELTA], 0));
  REQUIRE(delta, "'delta' is 0");
  out->dims[0] = delta > 0 ? integer_range_length(start, limit, (uint64_t)delta)
                           : integer_range_length(limit, start, -(uint64_t)delta);
  return INGOT_OK;
}

static ingot_status range_reference(const node *n, const tensor *in, tensor *out) {
  if (is_float(out->dtype)) {
    double start = tensor_get(&in[START], 0), delta = tensor_get(&in[DELTA], 0);
    for (int64_t i = 0; i < out->shape[0]; i++) tensor_set(out, i, start + (double)i * delta);
  } else {
    int64_t start = tensor_get_int(&in[START], 0), delta = tensor_get_int(&in[DELTA], 0);
    for (int64_t i = 0; i < out->shape[0]; i++)
      tensor_set_int(out, i, integer_add(start, integer_mul(i, delta)));
  }
  return INGOT_OK;
}

const op op_range = {
    "Range",
    .since = 11,
    .notes = "Floats are computed in `float64`, whatever `stash_type` says.",
    .min_inputs = 3,
    .max_inputs = 3,
    .attributes = "stash_type:i",
    .types = FLOAT_TYPES | INDEX_TYPES | DTYPE_BIT(INGOT_INT16),
    .same_type_inputs = ALL_INPUTS,
    .shape_inputs = ALL_INPUTS,
    .import = range_import,
    .infer = range_infer,
    .reference = range_reference,
};
