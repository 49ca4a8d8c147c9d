#include <string.h>

#include "base/half.h"
#include "onnx/scope.h"

// The letter that a row such as "axis:i pads:I" gives the name, or 0.
static char declared_letter(const char *row, pb_reader name) {
  size_t length = pb_size(name);
  for (const char *at = row; at; at = strchr(at, ' ')) {
    at += *at == ' ';
    if (strcspn(at, ":") != length || at[length] != ':' || memcmp(at, name.at, length) != 0)
      continue;
    return at[length + 1];
  }
  return 0;
}

static char stated_letter(pb_reader message) {
  static const char letters[] = {
      [ATTR_FLOAT] = 'f',  [ATTR_INT] = 'i',  [ATTR_STRING] = 's', [ATTR_TENSOR] = 't',
      [ATTR_FLOATS] = 'F', [ATTR_INTS] = 'I', [ATTR_STRINGS] = 'S'};
  uint64_t stated = pb_get(message, ATTRIBUTE_TYPE).integer;
  return letters[stated < sizeof letters ? stated : 0];
}

static attribute_kind kind_of_letter(char letter) {
  switch (letter) {
    case 'i': return ATTR_INT;
    case 'f': return ATTR_FLOAT;
    case 's': return ATTR_STRING;
    case 't': return ATTR_TENSOR;
    case 'I': return ATTR_INTS;
    case 'F': return ATTR_FLOATS;
    case 'S': return ATTR_STRINGS;
    default: return ATTR_TYPE;
  }
}

static ingot_status read_strings(reader *r, pb_reader message, attribute *a) {
  size_t count = pb_count(message, ATTRIBUTE_STRINGS);
  if (count > INT32_MAX) return fail(INGOT_UNSUPPORTED, "it is too long");
  const char **list = ARENA_NEW(r->arena, const char *, count);
  NEED_MEMORY(a->strings = list);
  for (pb_field text; pb_find(&message, ATTRIBUTE_STRINGS, &text);)
    NEED_MEMORY(list[a->count++] = read_string(r->arena, text.bytes));
  return INGOT_OK;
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
    case ATTR_STRINGS: return read_strings(r, message, a);
    case ATTR_TYPE: {
      ingot_dtype dtype;
      PASS(read_dtype(pb_get(message, ATTRIBUTE_TYPE_PROTO).bytes, &dtype));
      a->integer = dtype;
      break;
    }
    case ATTR_INTS: return read_list(r, (pb_repeated){message, ATTRIBUTE_INTS, PB_VARINT}, a);
    case ATTR_FLOATS: return read_list(r, (pb_repeated){message, ATTRIBUTE_FLOATS, PB_FIXED32}, a);
    case ATTR_NODE: break;  // No operator's row has one.
  }
  return INGOT_OK;
}

// The AttributeProto with this name among the fields with this number.
static bool find_named(pb_reader message, uint32_t number, pb_reader name, pb_reader *found) {
  for (pb_field field; pb_find(&message, number, &field);) {
    pb_reader other = pb_get(field.bytes, ATTRIBUTE_NAME).bytes;
    if (pb_size(other) != pb_size(name) || memcmp(other.at, name.at, pb_size(name)) != 0) continue;
    *found = field.bytes;
    return true;
  }
  return false;
}

// Within a function, an attribute may stand for one of the caller's, or else for a default.
static written_attribute follow_reference(scope *s, pb_reader message) {
  pb_reader name = pb_get(message, ATTRIBUTE_REFERENCE).bytes, found;
  if (!pb_size(name) || !s->call) return (written_attribute){message, s};
  const pending_node *caller = s->call->node;
  written_attribute a = {message};
  if (find_named(caller->message, NODE_ATTRIBUTE, name, &found))
    a = follow_reference(s->call->caller, found);
  if (!a.scope && find_named(caller->function->message, FUNCTION_DEFAULT, name, &found))
    a = (written_attribute){found, s};
  return a;
}

written_attribute find_attribute(scope *s, const pending_node *p, const char *name) {
  pb_reader found;
  return find_named(p->message, NODE_ATTRIBUTE, pb_text(name), &found) ? follow_reference(s, found)
                                                                       : (written_attribute){0};
}

static ingot_status read_by_row(scope *s, const pending_node *p, const char *row, node *n) {
  reader *r = s->reader;
  pb_reader message = p->message;
  NEED_MEMORY(n->attributes = ARENA_NEW(r->arena, attribute, pb_count(message, NODE_ATTRIBUTE)));
  for (pb_field field; pb_find(&message, NODE_ATTRIBUTE, &field);) {
    pb_reader name = pb_get(field.bytes, ATTRIBUTE_NAME).bytes;
    written_attribute written = follow_reference(s, field.bytes);
    if (!written.scope) continue;
    char letter = declared_letter(row, name);
    if (row && !strcmp(row, ANY_ATTRIBUTES)) letter = stated_letter(written.message);
    if (letter == 'g') continue;
    // ONNX leaves names that start so to tools, for their own notes.
    if (!letter && pb_size(name) > 2 && !memcmp(name.at, "__", 2)) continue;
    if (!letter)
      return fail(INGOT_UNSUPPORTED, "Ingot does not know its attribute '%.*s'", PB_TEXT(name));
    attribute a = {read_string(r->arena, name), kind_of_letter(letter)};
    NEED_MEMORY(a.name);
    TRY(read_contents(r, written.message, &a), "attribute '%s'", a.name);
    if (attr_find(n, a.name))
      return fail(INGOT_INVALID_MODEL, "it has attribute '%s' twice", a.name);
    n->attributes[n->attribute_count++] = a;
  }
  return INGOT_OK;
}

ingot_status read_attributes(scope *s, const pending_node *p, node *n) {
  PASS(read_by_row(s, p, n->op->attributes, n));
  for (const attribute *a = n->attributes; a < n->attributes + n->attribute_count; a++)
    if (a->kind == ATTR_TENSOR) PASS(constant_keep(s->reader->arena, a->tensor));
  return INGOT_OK;
}

ingot_status read_constant_node(scope *s, const pending_node *p, constant **c) {
  reader *r = s->reader;
  written_attribute sparse = find_attribute(s, p, "sparse_value");
  if (sparse.scope)
    return read_sparse_tensor(r, pb_get(sparse.message, ATTRIBUTE_SPARSE_TENSOR).bytes, c);
  node holder = {0};
  PASS(read_by_row(s, p,
                   "value:t value_int:i value_ints:I value_float:f value_floats:F value_string:s "
                   "value_strings:S",
                   &holder));
  if (holder.attribute_count != 1)
    return fail(INGOT_INVALID_MODEL, "it must have exactly one attribute");
  const attribute *a = holder.attributes;
  if (a->kind == ATTR_TENSOR) {
    *c = a->tensor;
    return INGOT_OK;
  }
  bool is_list = a->kind == ATTR_INTS || a->kind == ATTR_FLOATS || a->kind == ATTR_STRINGS;
  ingot_dtype dtype = a->kind == ATTR_INT || a->kind == ATTR_INTS       ? INGOT_INT64
                      : a->kind == ATTR_FLOAT || a->kind == ATTR_FLOATS ? INGOT_FLOAT32
                                                                        : INGOT_STRING;
  NEED_MEMORY(*c = constant_create(r->arena, dtype, is_list, (int64_t[]){a->count}));
  // The members of an attribute's union share one address.
  memcpy((*c)->tensor.data, is_list ? (const void *)a->ints : &a->integer,
         tensor_bytes(&(*c)->tensor));
  return INGOT_OK;
}
