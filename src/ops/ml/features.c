// Operators that prepare features, written in terms of ONNX's ordinary ones.
#include <math.h>

#include "ops/emit.h"
#include "ops/ml/predictor.h"

static ingot_status replace_with(patch *p, value *y) {
  patch_replace(p, p->anchor->out[0], y);
  return INGOT_OK;
}

#define EXPANSION(name, inputs, hook) \
  name, ML_DOMAIN, .since = 1, .min_inputs = (inputs), .max_inputs = (inputs), .import = (hook)

// A list with one number, or one for each feature of `x`, in the type of `x`.
static value *for_each_feature(patch *p, value *x, tensor list) {
  value *numbers = patch_tensor(p, list.dtype, list.shape[0] != 1, list.shape, list.data);
  if (numbers && rank_of(x) != UNKNOWN_RANK)
    patch_fail(p, check_stretches_to(&numbers->fact, &x->fact.type, "its list"));
  return emit_cast(p, numbers, dtype_of(x));
}

static ingot_status scaler_import(node *n, int opset, patch *p) {
  PASS(check_before_expanding(n));
  value *x = is_float(dtype_of(n->in[0])) ? n->in[0] : emit_cast(p, n->in[0], INGOT_FLOAT32);
  tensor offset = ATTR_LIST(n, "offset"), scale = ATTR_LIST(n, "scale");
  if (tensor_count(&offset)) x = EMIT(p, sub, x, for_each_feature(p, x, offset));
  if (tensor_count(&scale)) x = EMIT(p, mul, x, for_each_feature(p, x, scale));
  return replace_with(p, emit_cast(p, x, INGOT_FLOAT32));
}

const op op_scaler = {EXPANSION("Scaler", 1, scaler_import), .attributes = "offset:F scale:F",
                      .types = FEATURE_TYPES};

static ingot_status normalizer_import(node *n, int opset, patch *p) {
  static const char *const names[] = {"MAX", "L1", "L2"};
  static const op *const reductions[] = {&op_reduce_max, &op_reduce_sum, &op_reduce_l2};
  int norm;
  PASS(check_before_expanding(n));
  PASS(find_choice("norm", attr_string(n, "norm", "MAX"), names, COUNT_OF(names), &norm));
  value *x = emit_cast(p, n->in[0], INGOT_FLOAT32);
  value *terms = reductions[norm] == &op_reduce_sum ? EMIT(p, abs, x) : x;
  value *size = patch_node(p, reductions[norm], VALUES(terms, INTS(p, -1)), NO_ATTRS);
  value *is_zero = EMIT(p, equal, size, emit_number(p, x, 0));
  return replace_with(p, EMIT(p, div, x, EMIT(p, where, is_zero, emit_number(p, x, 1), size)));
}

const op op_normalizer = {EXPANSION("Normalizer", 1, normalizer_import), .attributes = "norm:s",
                          .types = FEATURE_TYPES};

static ingot_status binarizer_import(node *n, int opset, patch *p) {
  PASS(check_before_expanding(n));
  ingot_dtype dtype = dtype_of(n->in[0]);
  value *x = emit_cast(p, n->in[0], is_float(dtype) ? dtype : INGOT_FLOAT64);
  value *above = EMIT(p, greater, x, emit_number(p, x, attr_float(n, "threshold", 0)));
  return replace_with(p, emit_cast(p, above, dtype));
}

const op op_binarizer = {EXPANSION("Binarizer", 1, binarizer_import), .attributes = "threshold:f",
                         .types = FEATURE_TYPES};

static ingot_status imputer_import(node *n, int opset, patch *p) {
  PASS(check_before_expanding(n));
  value *x = n->in[0], *is_missing;
  bool is_real = is_float(dtype_of(x));
  const char *name = is_real ? "imputed_value_floats" : "imputed_value_int64s";
  tensor imputed = ATTR_LIST(n, name);
  REQUIRE(tensor_count(&imputed), "attribute '%s' is missing", name);
  float mark = attr_float(n, "replaced_value_float", 0);
  if (is_real)
    is_missing = isnan(mark) ? EMIT(p, is_nan, x) : EMIT(p, equal, x, emit_number(p, x, mark));
  else
    is_missing = EMIT(p, equal, emit_cast(p, x, INGOT_INT64),
                      emit_index(p, attr_int(n, "replaced_value_int64", 0)));
  return replace_with(p, EMIT(p, where, is_missing, for_each_feature(p, x, imputed), x));
}

const op op_imputer = {EXPANSION("Imputer", 1, imputer_import),
                       .attributes =
                           "imputed_value_floats:F imputed_value_int64s:I "
                           "replaced_value_float:f replaced_value_int64:i",
                       .types = FEATURE_TYPES};

static ingot_status extractor_import(node *n, int opset, patch *p) {
  PASS(check_before_expanding(n));
  PASS(require_rank(n->in[0]));
  value *x = rank_of(n->in[0]) == 1 ? EMIT(p, unsqueeze, n->in[0], INTS(p, 0)) : n->in[0];
  return replace_with(p, emit_gather(p, x, EMIT(p, reshape, n->in[1], INTS(p, -1)), -1));
}

const op op_array_feature_extractor = {
    EXPANSION("ArrayFeatureExtractor", 2, extractor_import),
    .notes = "An input of one axis gives one row. Negative indices count from the end.",
    .types = FEATURE_TYPES | DTYPE_BIT(INGOT_STRING)};

// Rows of float32, cut or filled with zeros to `width`.
static value *rows_of_width(patch *p, value *x, int64_t width) {
  x = patch_node(p, &op_flatten, VALUES(emit_cast(p, x, INGOT_FLOAT32)),
                 ATTRS(INT_ATTR("axis", rank_of(x) > 1)));
  if (!x || dim_is(x->fact.type.dims[1], width)) return x;
  return emit_slice(p, EMIT(p, pad, x, INTS(p, 0, 0, 0, width)), 1, 0, width);
}

static ingot_status vectorizer_import(node *n, int opset, patch *p) {
  PASS(check_before_expanding(n));
  const int64_t *widths;
  REQUIRE(attr_ints(n, "inputdimensions", &widths) == n->in_count,
          "'inputdimensions' must have a length for each of its %d inputs", n->in_count);
  value **parts = ARENA_NEW(n->graph->arena, value *, n->in_count);
  NEED_MEMORY(parts);
  for (int i = 0; i < n->in_count; i++) {
    REQUIRE(widths[i] >= 0, "'inputdimensions' holds %" PRId64, widths[i]);
    PASS(require_rank(n->in[i]));
    parts[i] = rows_of_width(p, n->in[i], widths[i]);
  }
  return replace_with(p, emit_concat(p, (value_list){parts, n->in_count}, 1));
}

const op op_feature_vectorizer = {
    "FeatureVectorizer",
    ML_DOMAIN,
    .since = 1,
    .notes = "An input is cut, or filled with zeros, to its length in `inputdimensions`.",
    .min_inputs = 1,
    .max_inputs = ANY_NUMBER,
    .attributes = "inputdimensions:I",
    .types = FEATURE_TYPES,
    .import = vectorizer_import,
};

static ingot_status zip_map_import(node *n, int opset, patch *p) {
  PASS(check_before_expanding(n));
  return replace_with(p, EMIT(p, identity, n->in[0]));
}

const op op_zip_map = {
    EXPANSION("ZipMap", 1, zip_map_import),
    .notes =
        "Ingot has no maps: the result is the tensor of probabilities, with a column for each "
        "label in the model's order.",
    .attributes = "classlabels_int64s:I classlabels_strings:S", .types = DTYPE_BIT(INGOT_FLOAT32)};
