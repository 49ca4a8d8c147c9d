// Declared types, and the versions of operator sets.
#include <ctype.h>
#include <string.h>

#include "onnx/reader.h"
#include "ops/ops.h"

ingot_status read_dtype(pb_reader message, ingot_dtype *dtype) {
  unsigned containers = 0;
  if (pb_count(message, TYPE_OPTIONAL)) {
    containers |= OPTIONAL_OF;
    message = pb_get(pb_get(message, TYPE_OPTIONAL).bytes, CONTAINER_ELEMENT).bytes;
  }
  if (pb_count(message, TYPE_SEQUENCE)) {
    containers |= SEQUENCE_OF;
    message = pb_get(pb_get(message, TYPE_SEQUENCE).bytes, CONTAINER_ELEMENT).bytes;
  }
  pb_field tensor_field = pb_get(message, TYPE_TENSOR);
  if (!tensor_field.number)
    return fail(INGOT_UNSUPPORTED, "it is not a tensor, a sequence of tensors or an optional");
  uint64_t code = pb_get(tensor_field.bytes, TENSOR_TYPE_ELEMENT).integer;
  ingot_dtype element = code < 256 ? (ingot_dtype)code : INGOT_DTYPE_UNDEFINED;
  if (!ingot_dtype_size(element))
    return fail(INGOT_UNSUPPORTED, "its type is %s, which Ingot lacks", ingot_dtype_name(element));
  *dtype = (ingot_dtype)(element | containers);
  return INGOT_OK;
}

static pb_field declared_shape(pb_reader info) {
  return pb_get(pb_get(pb_get(info, INFO_TYPE).bytes, TYPE_TENSOR).bytes, TENSOR_TYPE_SHAPE);
}

int read_declared_rank(pb_reader info) {
  pb_field shape = declared_shape(info);
  size_t rank = pb_count(shape.bytes, SHAPE_DIM);
  return shape.number && rank <= MAX_RANK ? (int)rank : UNKNOWN_RANK;
}

// Some exporters write "?", "-1" or "None" on every variable axis, and do not mean them as equal.
static bool is_real_name(const char *name) {
  bool is_word = isalpha((unsigned char)*name) || *name == '_' || (unsigned char)*name >= 0x80;
  return is_word && strcmp(name, "None") != 0;
}

ingot_status read_declared_type(reader *r, pb_reader info, symbol_table *symbols,
                                tensor_type *type) {
  PASS(read_dtype(pb_get(info, INFO_TYPE).bytes, &type->dtype));
  pb_field shape = declared_shape(info);
  type->rank = shape.number || dtype_is_container(type->dtype) ? 0 : UNKNOWN_RANK;
  for (pb_field axis; pb_find(&shape.bytes, SHAPE_DIM, &axis);) {
    if (type->rank == MAX_RANK) return fail(INGOT_UNSUPPORTED, "it has over %d axes", MAX_RANK);
    pb_field length = pb_get(axis.bytes, DIM_VALUE);
    const char *name = read_string(r->arena, pb_get(axis.bytes, DIM_NAME).bytes);
    NEED_MEMORY(name);
    type->dims[type->rank++] = length.number && (int64_t)length.integer >= 0
                                   ? dim_of((int64_t)length.integer)
                                   : dim_symbol(symbols, is_real_name(name) ? name : NULL);
  }
  return type_check_size(type);
}

ingot_status read_opsets(pb_reader message, uint32_t number, opsets *versions) {
  for (pb_field entry; pb_find(&message, number, &entry);) {
    pb_reader domain = pb_get(entry.bytes, OPSET_DOMAIN).bytes;
    uint64_t stated = pb_get(entry.bytes, OPSET_VERSION).integer;
    int version = stated < INT32_MAX ? (int)stated : INT32_MAX;
    if (pb_equals(domain, ML_DOMAIN)) versions->ml = version;
    if (pb_equals(domain, MICROSOFT_DOMAIN)) versions->microsoft = version;
    if (pb_size(domain) && !pb_equals(domain, "ai.onnx")) continue;
    if (version > NEWEST_OPSET)
      return fail(INGOT_UNSUPPORTED,
                  "the model is of opset %" PRIu64
                  ", and this Ingot knows up to %d; export it for that one, or update Ingot",
                  stated, NEWEST_OPSET);
    versions->onnx = version;
  }
  return INGOT_OK;
}

int opset_of(const op *o, opsets versions) {
  if (!o->domain) return versions.onnx;
  // Converters often leave these two out, and other runtimes do not mind.
  return (int)max_i64(1, strcmp(o->domain, ML_DOMAIN) != 0 ? versions.microsoft : versions.ml);
}
