// Writes tensors, types and attributes.
#include <stdio.h>
#include <stdlib.h>

#include "base/checksum.h"
#include "onnx/bit_packing.h"
#include "onnx/writer.h"

void put_entry(buffer *b, uint32_t number, const char *key, const char *text) {
  buffer entry = {0};
  pb_put_string(&entry, ENTRY_KEY, key);
  pb_put_string(&entry, ENTRY_VALUE, text);
  pb_put_message(b, number, &entry);
}

static void put_external_number(buffer *b, const char *key, uint64_t number, bool hexadecimal) {
  char text[24];
  snprintf(text, sizeof text, hexadecimal ? "%016" PRIx64 : "%" PRIu64, number);
  put_entry(b, TENSOR_EXTERNAL, key, text);
}

static ingot_status put_data(const weight_store *store, buffer *b, const void *data, size_t bytes) {
  if (!store || bytes <= SMALL_CONSTANT_BYTES) {
    pb_put_bytes(b, TENSOR_RAW, data, bytes);
    return INGOT_OK;
  }
  uint64_t offset;
  PASS(store->append(store->user, data, bytes, &offset));
  put_entry(b, TENSOR_EXTERNAL, "location", store->location);
  put_external_number(b, "offset", offset, false);
  put_external_number(b, "length", bytes, false);
  if (store->with_checksums) put_external_number(b, CHECKSUM_KEY, checksum(data, bytes), true);
  pb_put_int(b, TENSOR_LOCATION, LOCATION_EXTERNAL);
  return INGOT_OK;
}

static ingot_status put_contents(const weight_store *store, buffer *b, const tensor *t) {
  if (t->dtype == INGOT_STRING) {
    for (int64_t i = 0; i < tensor_count(t); i++)
      pb_put_string(b, TENSOR_STRINGS, tensor_get_string(t, i));
    return INGOT_OK;
  }
  if (!is_bit_packed(t->dtype)) return put_data(store, b, t->data, tensor_bytes(t));
  uint8_t *packed = calloc(bytes_in_file(t) + 1, 1);
  NEED_MEMORY(packed);
  pack_bits(t, packed);
  ingot_status status = put_data(store, b, packed, bytes_in_file(t));
  free(packed);
  return status;
}

ingot_status put_tensor(tensor_writer *w, buffer *b, uint32_t number, const char *name,
                        const constant *c) {
  tensor t;
  PASS(constant_borrow(c, &w->spare, &t));
  buffer message = {0};
  for (int axis = 0; axis < t.rank; axis++) pb_put_int(&message, TENSOR_DIMS, t.shape[axis]);
  pb_put_int(&message, TENSOR_TYPE, t.dtype);
  pb_put_string(&message, TENSOR_NAME, name);
  ingot_status status = put_contents(w->store, &message, &t);
  pb_put_message(b, number, &message);
  return status;
}

static void put_shape(buffer *b, const tensor_type *type) {
  buffer shape = {0};
  for (int axis = 0; axis < type->rank; axis++) {
    dim d = type->dims[axis];
    buffer length = {0};
    if (dim_is_known(d)) pb_put_int(&length, DIM_VALUE, dim_value(d));
    if (dim_name(d)) pb_put_string(&length, DIM_NAME, dim_name(d));
    pb_put_message(&shape, SHAPE_DIM, &length);
  }
  pb_put_message(b, TENSOR_TYPE_SHAPE, &shape);
}

static void put_type(buffer *b, uint32_t number, const tensor_type *type) {
  buffer message = {0}, inner = {0};
  unsigned outermost = type->dtype & OPTIONAL_OF ? OPTIONAL_OF : type->dtype & SEQUENCE_OF;
  if (outermost) {
    put_type(&inner, CONTAINER_ELEMENT,
             &(tensor_type){(ingot_dtype)(type->dtype & ~outermost), UNKNOWN_RANK});
    pb_put_message(&message, outermost == OPTIONAL_OF ? TYPE_OPTIONAL : TYPE_SEQUENCE, &inner);
  } else {
    pb_put_int(&inner, TENSOR_TYPE_ELEMENT, type->dtype);
    if (type->rank != UNKNOWN_RANK) put_shape(&inner, type);
    pb_put_message(&message, TYPE_TENSOR, &inner);
  }
  pb_put_message(b, number, &message);
}

void put_info(buffer *b, uint32_t number, const char *name, const tensor_type *type) {
  buffer info = {0};
  pb_put_string(&info, INFO_NAME, name);
  put_type(&info, INFO_TYPE, type);
  pb_put_message(b, number, &info);
}

ingot_status put_attribute(tensor_writer *w, buffer *b, const attribute *a) {
  buffer message = {0};
  ingot_status status = INGOT_OK;
  pb_put_string(&message, ATTRIBUTE_NAME, a->name);
  switch (a->kind) {
    case ATTR_FLOAT: pb_put_float(&message, ATTRIBUTE_FLOAT, a->real); break;
    case ATTR_INT: pb_put_int(&message, ATTRIBUTE_INT, a->integer); break;
    case ATTR_STRING: pb_put_string(&message, ATTRIBUTE_STRING, a->string); break;
    case ATTR_TENSOR: status = put_tensor(w, &message, ATTRIBUTE_TENSOR, "", a->tensor); break;
    case ATTR_FLOATS:
      for (int i = 0; i < a->count; i++) pb_put_float(&message, ATTRIBUTE_FLOATS, a->floats[i]);
      break;
    case ATTR_STRINGS:
      for (int i = 0; i < a->count; i++) pb_put_string(&message, ATTRIBUTE_STRINGS, a->strings[i]);
      break;
    case ATTR_NODE: break;  // Only in a lowered graph, which is never written.
    case ATTR_TYPE:
      put_type(&message, ATTRIBUTE_TYPE_PROTO,
               &(tensor_type){(ingot_dtype)a->integer, UNKNOWN_RANK});
      break;
    case ATTR_INTS:
      for (int i = 0; i < a->count; i++) pb_put_int(&message, ATTRIBUTE_INTS, a->ints[i]);
      break;
  }
  pb_put_int(&message, ATTRIBUTE_TYPE, a->kind);
  pb_put_message(b, NODE_ATTRIBUTE, &message);
  return status;
}
