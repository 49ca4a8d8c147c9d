// Operators that look each element up in a list.
#include "ops/elements.h"
#include "ops/ml/predictor.h"

typedef struct {
  map keys;
  dtype_set types;
  int64_t count;
  tensor values;  // One for each key, and then the default.
} encoder;

static ingot_status create_encoder(node *n, const tensor *keys, encoder **made) {
  encoder *e = *made = ARENA_NEW(n->graph->arena, encoder, 1);
  NEED_MEMORY(n->prepared = e);
  REQUIRE(keys->dtype, "it has no keys or categories");
  e->types = dictionary_types(keys);
  e->count = tensor_count(keys);
  return dictionary_create(n->graph->arena, keys, &e->keys);
}

// ---- LabelEncoder and CategoryMapper

static ingot_status store_default(const node *n, const tensor *values, int64_t at) {
  bool is_text = values->dtype == INGOT_STRING, is_real = is_float(values->dtype);
  tensor given = ATTR_LIST(n, "default_tensor",
                           is_text   ? "default_string"
                           : is_real ? "default_float"
                                     : "default_int64");
  REQUIRE(!given.dtype || (tensor_count(&given) == 1 && (given.dtype == INGOT_STRING) == is_text),
          "its default must be one element of its values' type");
  if (is_text)
    ((const char **)values->data)[at] = given.dtype ? tensor_get_string(&given, 0) : "_Unused";
  else if (is_real)
    tensor_set(values, at, given.dtype ? tensor_get(&given, 0) : -0.0);
  else
    tensor_set_int(values, at, given.dtype ? tensor_get_int(&given, 0) : -1);
  return INGOT_OK;
}

static ingot_status prepare_mapping(node *n, tensor keys, tensor values) {
  encoder *e;
  PASS(create_encoder(n, &keys, &e));
  REQUIRE(values.dtype && tensor_count(&values) == e->count,
          "it has %" PRId64 " keys, but %" PRId64 " values", e->count, tensor_count(&values));
  constant *c = constant_create(n->graph->arena, values.dtype, 1, (int64_t[]){e->count + 1});
  NEED_MEMORY(c);
  e->values = c->tensor;
  if (e->count) memcpy(e->values.data, values.data, tensor_bytes(&values));
  return store_default(n, &e->values, e->count);
}

// From strings to integers, or the other way, as the input's type asks.
static ingot_status prepare_either_way(node *n, tensor strings, tensor integers) {
  PASS(check_before_replacing(n));
  bool from_text = n->in[0]->fact.type.dtype == INGOT_STRING;
  return prepare_mapping(n, from_text ? strings : integers, from_text ? integers : strings);
}

static ingot_status category_mapper_import(node *n, int opset, patch *p) {
  return prepare_either_way(n, ATTR_LIST(n, "cats_strings"), ATTR_LIST(n, "cats_int64s"));
}

static ingot_status label_encoder_import(node *n, int opset, patch *p) {
  if (opset > 1)
    return prepare_mapping(
        n, ATTR_LIST(n, "keys_tensor", "keys_strings", "keys_int64s", "keys_floats"),
        ATTR_LIST(n, "values_tensor", "values_strings", "values_int64s", "values_floats"));
  tensor classes = ATTR_LIST(n, "classes_strings");
  int64_t *places = ARENA_NEW(n->graph->arena, int64_t, classes.shape[0]);
  NEED_MEMORY(places);
  for (int64_t i = 0; i < classes.shape[0]; i++) places[i] = i;
  return prepare_either_way(n, classes, tensor_dense(INGOT_INT64, 1, classes.shape, places));
}

static ingot_dtype mapping_dtype(const node *n, const fact *in, int output) {
  return ((const encoder *)n->prepared)->values.dtype;
}

static ingot_status mapping_infer(const node *n, const fact *in, tensor_type *out) {
  PASS(check_dtype(in, ((const encoder *)n->prepared)->types, "X"));
  return infer_same_shape(n, in, out);
}

static ingot_status mapping_reference(const node *n, const tensor *in, tensor *out) {
  const encoder *e = n->prepared;
  for (int64_t i = 0, count = tensor_count(in); i < count; i++) {
    int64_t place = dictionary_find(&e->keys, in, i);
    copy_element(element_address(out, i), element_address(&e->values, place < 0 ? e->count : place),
                 (int64_t)ingot_dtype_size(out->dtype));
  }
  return INGOT_OK;
}

#define ENCODER(name)                                            \
  name, ML_DOMAIN, .since = 1, .min_inputs = 1, .max_inputs = 1, \
                   .types = NUMBER_TYPES | DTYPE_BIT(INGOT_STRING)
#define MAPPING(name)                                                   \
  ENCODER(name), .result_dtype = mapping_dtype, .infer = mapping_infer, \
                 .reference = mapping_reference

const op op_category_mapper = {
    MAPPING("CategoryMapper"),
    .attributes = "cats_int64s:I cats_strings:S default_int64:i default_string:s",
    .import = category_mapper_import,
};

const op op_label_encoder = {
    MAPPING("LabelEncoder"),
    .notes = "In every opset a NaN key matches any NaN, and the last of equal keys counts.",
    .attributes =
        "classes_strings:S default_float:f default_int64:i default_string:s "
        "default_tensor:t keys_floats:F keys_int64s:I keys_strings:S keys_tensor:t "
        "values_floats:F values_int64s:I values_strings:S values_tensor:t",
    .import = label_encoder_import,
};

// ---- OneHotEncoder

static ingot_status one_hot_import(node *n, int opset, patch *p) {
  encoder *e;
  tensor categories = ATTR_LIST(n, "cats_strings");
  if (!tensor_count(&categories)) categories = ATTR_LIST(n, "cats_int64s");
  PASS(create_encoder(n, &categories, &e));
  if (categories.dtype != INGOT_STRING) e->types = NUMBER_TYPES;
  return INGOT_OK;
}

static ingot_dtype one_hot_dtype(const node *n, const fact *in, int output) {
  return INGOT_FLOAT32;
}

static ingot_status one_hot_infer(const node *n, const fact *in, tensor_type *out) {
  PASS(check_result_rank(in->type.rank + 1));
  PASS(mapping_infer(n, in, out));
  out->dims[out->rank++] = dim_of(((const encoder *)n->prepared)->count);
  return INGOT_OK;
}

static int64_t find_category(const encoder *e, const tensor *x, int64_t at) {
  if (!is_float(x->dtype)) return dictionary_find(&e->keys, x, at);
  int64_t whole = tensor_get_int(x, at);
  if (isnan(tensor_get(x, at))) return -1;
  return dictionary_find(&e->keys, &(tensor){INGOT_INT64, .data = &whole}, 0);
}

static ingot_status one_hot_reference(const node *n, const tensor *in, tensor *out) {
  const encoder *e = n->prepared;
  memset(out->data, 0, tensor_bytes(out));
  for (int64_t i = 0, count = tensor_count(in); i < count; i++) {
    int64_t place = find_category(e, in, i);
    if (place >= 0)
      ((float *)out->data)[i * e->count + place] = 1;
    else if (!attr_int(n, "zeros", 1))
      return fail(INGOT_INVALID_ARGUMENT,
                  "element %" PRId64 " is none of the categories that the model was trained with",
                  i);
  }
  return INGOT_OK;
}

const op op_one_hot_encoder = {
    ENCODER("OneHotEncoder"),
    .notes = "Floats are truncated to integers, and NaN is no category.",
    .attributes = "cats_int64s:I cats_strings:S zeros:i",
    .import = one_hot_import,
    .result_dtype = one_hot_dtype,
    .infer = one_hot_infer,
    .reference = one_hot_reference,
};
