#include <string.h>

#include "base/half.h"
#include "onnx/reader.h"

// The kind that a row such as "axis:i pads:I" gives the name, or 0.
static attribute_kind declared_kind(const char *row, pb_reader name) {
  size_t length = pb_size(name);
  for (const char *at = row; at; at = strchr(at, ' ')) {
    at += *at == ' ';
    if (strcspn(at, ":") != length || at[length] != ':' || memcmp(at, name.at, length) != 0)
      continue;
    switch (at[length + 1]) {
      case 'i': return ATTR_INT;
      case 'f': return ATTR_FLOAT;
      case 's': return ATTR_STRING;
      case 't': return ATTR_TENSOR;
      case 'I': return ATTR_INTS;
      default: return ATTR_FLOATS;
    }
  }
  return 0;
}

static ingot_status read_list(reader *r, pb_repeated elements, attribute *a) {
  size_t count = pb_count_elements(elements), size = a->kind == ATTR_INTS ? 8 : 4;
  if (count > INT32_MAX) return fail(INGOT_UNSUPPORTED, "it is too long");
  char *list = arena_alloc(r->arena, count, size);
  NEED_MEMORY(list);
  for (uint64_t bits; (size_t)a->count < count && pb_next_element(&elements, &bits); a->count++)
    memcpy(list + (size_t)a->count * size, &bits, size);
  if (a->kind == ATTR_INTS)
    a->ints = (const int64_t *)list;
  else
    a->floats = (const float *)list;
  return INGOT_OK;
}

static ingot_status read_contents(reader *r, pb_reader message, attribute *a) {
  uint64_t stated = pb_get(message, ATTRIBUTE_TYPE).integer;
  if (stated && stated != a->kind) return fail(INGOT_INVALID_MODEL, "it has the wrong type");
  switch (a->kind) {
    case ATTR_INT: a->integer = (int64_t)pb_get(message, ATTRIBUTE_INT).integer; break;
    case ATTR_FLOAT:
      a->real = float_from_bits((uint32_t)pb_get(message, ATTRIBUTE_FLOAT).integer);
      break;
    case ATTR_STRING:
      NEED_MEMORY(a->string = read_string(r->arena, pb_get(message, ATTRIBUTE_STRING).bytes));
      break;
    case ATTR_TENSOR: return read_tensor(r, pb_get(message, ATTRIBUTE_TENSOR).bytes, &a->tensor);
    case ATTR_INTS: return read_list(r, (pb_repeated){message, ATTRIBUTE_INTS, PB_VARINT}, a);
    case ATTR_FLOATS: return read_list(r, (pb_repeated){message, ATTRIBUTE_FLOATS, PB_FIXED32}, a);
  }
  return INGOT_OK;
}

static ingot_status read_attribute(reader *r, pb_reader message, const char *row, attribute *a) {
  pb_reader name = pb_get(message, ATTRIBUTE_NAME).bytes;
  NEED_MEMORY(a->name = read_string(r->arena, name));
  a->kind = declared_kind(row, name);
  if (!a->kind) return fail(INGOT_UNSUPPORTED, "Ingot does not know its attribute '%s'", a->name);
  TRY(read_contents(r, message, a), "attribute '%s'", a->name);
  return INGOT_OK;
}

ingot_status read_attributes(reader *r, pb_reader message, node *n) {
  NEED_MEMORY(n->attributes = ARENA_NEW(r->arena, attribute, pb_count(message, NODE_ATTRIBUTE)));
  for (pb_field field; pb_find(&message, NODE_ATTRIBUTE, &field); n->attribute_count++) {
    attribute *a = &n->attributes[n->attribute_count];
    PASS(read_attribute(r, field.bytes, n->op->attributes, a));
    if (attr_find(n, a->name))
      return fail(INGOT_INVALID_MODEL, "it has attribute '%s' twice", a->name);
  }
  return INGOT_OK;
}

ingot_status read_constant_node(reader *r, pb_reader message, constant **c) {
  if (pb_count(message, NODE_ATTRIBUTE) != 1)
    return fail(INGOT_INVALID_MODEL, "it must have exactly one attribute");
  attribute a = {0};
  PASS(read_attribute(r, pb_get(message, NODE_ATTRIBUTE).bytes,
                      "value:t value_int:i value_ints:I value_float:f value_floats:F", &a));
  if (a.kind == ATTR_TENSOR) {
    *c = a.tensor;
    return INGOT_OK;
  }
  bool is_list = a.kind == ATTR_INTS || a.kind == ATTR_FLOATS;
  bool is_integer = a.kind == ATTR_INT || a.kind == ATTR_INTS;
  *c = constant_create(r->arena, is_integer ? INGOT_INT64 : INGOT_FLOAT32, is_list,
                       (int64_t[]){a.count});
  NEED_MEMORY(*c);
  // The members of an attribute's union share one address.
  memcpy((*c)->tensor.data, is_list ? (const void *)a.ints : &a.integer,
         tensor_bytes(&(*c)->tensor));
  return INGOT_OK;
}
