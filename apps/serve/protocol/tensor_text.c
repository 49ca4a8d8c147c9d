#include "protocol/tensor_text.h"

#include "protocol/decimal.h"
#include "unicode.h"

static const char *const names[] = {
    [INGOT_BOOL] = "BOOL",     [INGOT_UINT8] = "UINT8",   [INGOT_UINT16] = "UINT16",
    [INGOT_UINT32] = "UINT32", [INGOT_UINT64] = "UINT64", [INGOT_INT8] = "INT8",
    [INGOT_INT16] = "INT16",   [INGOT_INT32] = "INT32",   [INGOT_INT64] = "INT64",
    [INGOT_FLOAT16] = "FP16",  [INGOT_BFLOAT16] = "BF16", [INGOT_FLOAT32] = "FP32",
    [INGOT_FLOAT64] = "FP64",  [INGOT_STRING] = "BYTES"};
enum { NAME_COUNT = sizeof names / sizeof *names };

const char *datatype_name(ingot_dtype dtype) {
  return (int)dtype < NAME_COUNT && names[dtype] ? names[dtype] : "INVALID";
}

serve_error *datatype_from_name(span name, ingot_dtype *dtype) {
  for (int i = 0; i < NAME_COUNT; i++) {
    if (!names[i] || !span_is(name, names[i])) continue;
    *dtype = (ingot_dtype)i;
    return NULL;
  }
  return error_invalid(
      "invalid datatype '%.*s'; use BOOL, UINT8 to UINT64, INT8 to INT64, FP16, BF16, FP32, FP64 "
      "or "
      "BYTES",
      SPAN_ARGS(name));
}

serve_error *tensor_add_axis(serve_tensor *t, int64_t length) {
  if (t->rank == SERVE_MAX_RANK)
    return error_invalid("a shape may have at most %d dimensions", SERVE_MAX_RANK);
  if (length < 0)
    return error_invalid("a shape may not hold %" PRId64 "; give each length", length);
  t->shape[t->rank++] = length;
  return NULL;
}

size_t tensor_count_elements(const serve_tensor *t) {
  size_t count = 1;
  for (int axis = 0; axis < t->rank; axis++)
    if (__builtin_mul_overflow(count, t->shape[axis], &count)) count = SIZE_MAX;
  return count;
}

// Takes the first element off the contents of a BYTES tensor. False at the end.
static bool tensor_next_string(span *rest, span *element) {
  uint32_t size;
  if (rest->size < sizeof size) return false;
  memcpy(&size, rest->data, sizeof size);
  if (size > rest->size - sizeof size) return false;
  *element = (span){rest->data + sizeof size, size};
  *rest = (span){element->data + size, rest->size - sizeof size - size};
  return true;
}

static bool is_signed(ingot_dtype dtype) {
  return dtype == INGOT_INT8 || dtype == INGOT_INT16 || dtype == INGOT_INT32 ||
         dtype == INGOT_INT64;
}

static serve_error *check_has_json_form(ingot_dtype dtype) {
  if (dtype != INGOT_FLOAT16 && dtype != INGOT_BFLOAT16) return NULL;
  return error_invalid("%s data cannot be sent as JSON; use the binary data format",
                       datatype_name(dtype));
}

// ---- Reading -----------------------------------------------------------------------------------

typedef struct {
  json_reader *r;
  ingot_dtype dtype;
  size_t width, wanted, count;
  char *to;
} element_sink;

static bool store_integer(element_sink *sink, const json_number *n) {
  uint64_t magnitude, largest = UINT64_MAX >> (64 - 8 * sink->width);
  if (is_signed(sink->dtype))
    largest = largest / 2 + n->negative;
  else if (n->negative)
    largest = 0;
  if (!decimal_to_magnitude(n, &magnitude) || magnitude > largest) return false;
  uint64_t bits = n->negative ? -magnitude : magnitude;
  memcpy(sink->to, &bits, sink->width);
  return true;
}

static void read_element(element_sink *sink) {
  json_reader *r = sink->r;
  json_number n;
  span text;
  if (sink->dtype == INGOT_STRING) {
    if (!json_read_string(r, &text)) return;
    uint32_t size = (uint32_t)json_unescape(text, sink->to + sizeof size);
    sink->to = (char *)mempcpy(sink->to, &size, sizeof size) + size;
    return;
  }
  if (sink->dtype == INGOT_BOOL) {
    json_read_bool(r, (bool *)sink->to);
  } else if (json_read_number(r, &n)) {
    bool fits = sink->dtype == INGOT_FLOAT32   ? decimal_to_float(&n, (float *)sink->to)
                : sink->dtype == INGOT_FLOAT64 ? decimal_to_double(&n, (double *)sink->to)
                                               : store_integer(sink, &n);
    if (!fits)
      json_fail(r, error_invalid("%.*s is not a value of type %s", SPAN_ARGS(n.text),
                                 datatype_name(sink->dtype)));
  }
  sink->to += sink->width;
}

static void read_array(element_sink *sink, int depth) {
  json_reader *r = sink->r;
  for (bool first = true; json_next_item(r, &first);) {
    if (json_peek(r) != '[' && sink->count++ < sink->wanted)
      read_element(sink);
    else if (json_peek(r) != '[')
      json_skip(r);
    else if (depth < DEEPEST_JSON)
      read_array(sink, depth + 1);
    else
      json_fail(r, error_invalid("the data nests more than %d deep", DEEPEST_JSON));
  }
}

size_t tensor_read_json(json_reader *r, ingot_dtype dtype, size_t count, void *to) {
  serve_error *error = check_has_json_form(dtype);
  if (error) return json_fail(r, error);
  element_sink sink = {r, dtype, ingot_dtype_size(dtype), count, 0, to};
  read_array(&sink, 1);
  if (!r->error && sink.count != count)
    json_fail(r,
              error_invalid("the shape has %zu elements, but the data has %zu", count, sink.count));
  return (size_t)(sink.to - (char *)to);
}

// ---- Writing -----------------------------------------------------------------------------------

// The length of the character at `at`, or 0 if it is not UTF-8.
static size_t character_size(const char *at, const char *end) {
  char copy[5] = "";
  memcpy(copy, at, end - at < 4 ? (size_t)(end - at) : 4);
  const char *next = copy;
  utf8_next(&next);
  return next - copy > 1 ? (size_t)(next - copy) : 0;
}

bool write_json_string(buffer *out, span text) {
  bool is_utf8 = true;
  buffer_put(out, "\"");
  for (const char *at = text.data, *end = at + text.size; at < end;) {
    const char *plain = at;
    while (at < end && (signed char)*at >= ' ' && *at != '"' && *at != '\\') at++;
    buffer_append(out, plain, (size_t)(at - plain));
    if (at == end) break;
    size_t size = *at & 0x80 ? character_size(at, end) : 0;
    is_utf8 &= size || !(*at & 0x80);
    if (size)
      buffer_append(out, at, size);
    else
      buffer_printf(out, "\\u%04x", *at & 0x80 ? 0xfffd : *at);
    at += size ? size : 1;
  }
  buffer_put(out, "\"");
  return is_utf8;
}

static char *write_element(char *to, const serve_tensor *t, size_t i) {
  switch (t->dtype) {
    case INGOT_FLOAT32: return write_float(to, ((const float *)t->data)[i]);
    case INGOT_FLOAT64: return write_double(to, ((const double *)t->data)[i]);
    case INGOT_BOOL: return stpcpy(to, ((const uint8_t *)t->data)[i] ? "true" : "false");
    case INGOT_INT8: return write_signed(to, ((const int8_t *)t->data)[i]);
    case INGOT_INT16: return write_signed(to, ((const int16_t *)t->data)[i]);
    case INGOT_INT32: return write_signed(to, ((const int32_t *)t->data)[i]);
    case INGOT_INT64: return write_signed(to, ((const int64_t *)t->data)[i]);
    case INGOT_UINT8: return write_unsigned(to, ((const uint8_t *)t->data)[i]);
    case INGOT_UINT16: return write_unsigned(to, ((const uint16_t *)t->data)[i]);
    case INGOT_UINT32: return write_unsigned(to, ((const uint32_t *)t->data)[i]);
    default: return write_unsigned(to, ((const uint64_t *)t->data)[i]);
  }
}

serve_error *tensor_write_json(const serve_tensor *t, buffer *out) {
  SERVE_PASS(check_has_json_form(t->dtype));
  buffer_put(out, "[");
  span rest = {t->data, t->bytes}, element;
  for (size_t i = 0, count = tensor_count_elements(t); i < count; i++) {
    char *to = buffer_reserve(out, LONGEST_NUMBER + 1);
    SERVE_NEED(to);
    if (i) *to++ = ',';
    buffer_commit(out, t->dtype == INGOT_STRING ? to : write_element(to, t, i));
    if (t->dtype == INGOT_STRING && tensor_next_string(&rest, &element) &&
        !write_json_string(out, element))
      return error_invalid("element %zu is not UTF-8, as JSON needs; use the binary data format",
                           i);
  }
  buffer_put(out, "]");
  return NULL;
}
