// NonZero and Compress: the elements that a condition selects.
#include "ops/arguments.h"
#include "ops/elements.h"
#include "ops/emit.h"

static ingot_status non_zero_infer(const node *n, const fact *in, tensor_type *out) {
  out->rank = 2;
  out->dims[0] = in->type.rank == UNKNOWN_RANK ? node_unknown_length(n) : dim_of(in->type.rank);
  out->dims[1] = dim_from_data();
  return INGOT_OK;
}

static void mark_non_zero(const tensor *x, int64_t count, uint8_t *restrict marks) {
  const float *floats = x->data;
  const int64_t *integers = x->data;
  if (x->dtype == INGOT_FLOAT32)
    for (int64_t i = 0; i < count; i++) marks[i] = floats[i] != 0;
  else if (x->dtype == INGOT_INT64)
    for (int64_t i = 0; i < count; i++) marks[i] = integers[i] != 0;
  else if (x->dtype == INGOT_STRING)
    for (int64_t i = 0; i < count; i++) marks[i] = *tensor_get_string(x, i) != 0;
  else
    for (int64_t i = 0; i < count; i++) marks[i] = tensor_get(x, i) != 0;
}

// `places` has a row of `found` coordinates for each axis.
static void list_marks(const tensor *x, const uint8_t *marks, int64_t found, int64_t *places) {
  int last = x->rank - 1;
  int64_t row[MAX_RANK] = {0}, length = x->shape[last], *columns = places + last * found;
  for (int64_t listed = 0; listed < found; marks += length) {
    int64_t before = listed;
    // Every column is written and only a marked one kept, so there is no branch to mispredict.
    for (int64_t i = 0; i < length && listed < found; i++) {
      columns[listed] = i;
      listed += marks[i] != 0;
    }
    for (int axis = 0; axis < last; axis++)
      for (int64_t i = before; i < listed; i++) places[axis * found + i] = row[axis];
    for (int axis = last - 1; axis >= 0 && ++row[axis] == x->shape[axis]; axis--) row[axis] = 0;
  }
}

static ingot_status non_zero_evaluate(const node *n, const tensor *in, result_set *r) {
  int64_t count = tensor_count(in), found = 0;
  void *memory = in->data;
  if (in->dtype != INGOT_BOOL) {
    PASS(results_scratch(r, (size_t)count, 1, &memory));
    mark_non_zero(in, count, memory);
  }
  const uint8_t *marks = memory;
  for (int64_t i = 0; i < count; i++) found += marks[i] != 0;
  PASS(result_create(r, 0, 2, (int64_t[]){in->rank, found}));
  if (in->rank && found) list_marks(in, marks, found, r->out->data);
  return INGOT_OK;
}

const op op_non_zero = {
    "NonZero",
    .since = 9,
    .notes = "A string counts unless it is empty. A scalar gives shape [0,0] or [0,1].",
    .min_inputs = 1,
    .max_inputs = 1,
    .types = NUMBER_TYPES | DTYPE_BIT(INGOT_BOOL) | DTYPE_BIT(INGOT_STRING),
    .traits = OP_TAKES_ANY_RANK,
    .result_dtype = result_is_index,
    .infer = non_zero_infer,
    .evaluate = non_zero_evaluate,
};

static ingot_status compress_import(node *n, int opset, patch *p) {
  PASS(check_before_expanding(n));
  value *x = n->in[0], *condition = emit_with_rank(p, n->in[1], 1);
  PASS(check_dtype(&n->in[1]->fact, DTYPE_BIT(INGOT_BOOL), "condition"));
  REQUIRE(!condition || rank_of(condition) == 1, "'condition' must be a list, but has shape %s",
          SHAPE(&condition->fact.type));
  if (!attr_find(n, "axis")) x = EMIT(p, reshape, x, INTS(p, -1));
  value *places = EMIT(p, squeeze, EMIT(p, non_zero, condition), INTS(p, 0));
  patch_replace(p, n->out[0], emit_gather(p, x, places, attr_int(n, "axis", 0)));
  return INGOT_OK;
}

const op op_compress = {
    "Compress",
    .since = 9,
    .notes = "A condition that is true beyond the end of the axis fails the run.",
    .min_inputs = 2,
    .max_inputs = 2,
    .attributes = "axis:i",
    .types = ALL_TYPES,
    .import = compress_import,
};
