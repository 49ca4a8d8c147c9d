#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "onnx/bit_packing.h"
#include "onnx/reader.h"

static ingot_status read_shape(pb_repeated dims, uint64_t code, tensor *t) {
  tensor_type type = {code < 256 ? (ingot_dtype)code : INGOT_DTYPE_UNDEFINED};
  if (!ingot_dtype_size(type.dtype))
    return fail(INGOT_UNSUPPORTED, "its type is %s, which Ingot lacks",
                ingot_dtype_name(type.dtype));
  for (uint64_t length; pb_next_element(&dims, &length);) {
    if (type.rank == MAX_RANK) return fail(INGOT_UNSUPPORTED, "it has over %d axes", MAX_RANK);
    type.dims[type.rank++] = dim_of((int64_t)length);
  }
  PASS(type_check_size(&type));
  *t = type_tensor(&type, NULL);
  return INGOT_OK;
}

static ingot_status wrong_size(const tensor *t, uint64_t found, const char *unit) {
  return fail(INGOT_INVALID_MODEL,
              "it is %s %s, but holds %" PRIu64 " %s; the file is damaged, so export it again",
              ingot_dtype_name(t->dtype), tensor_shape_text(t).text, found, unit);
}

static bool climbs_out(const char *location) {
  if (location[0] == '/') return true;
  for (const char *part = location; part; part = strchr(part, '/')) {
    part += *part == '/';
    if (!strncmp(part, "..", 2) && (part[2] == '/' || !part[2])) return true;
  }
  return false;
}

static ingot_status open_weight_file(reader *r, const char *location, const source **file) {
  const char *model_path = r->input->file->path;
  if (!model_path)
    return fail(INGOT_INVALID_ARGUMENT,
                "its data is in the external file '%s'; load the model from its path, not from "
                "memory",
                location);
  if (!*location || climbs_out(location))
    return fail(INGOT_INVALID_MODEL,
                "its external file '%s' is outside the model's folder; save the model again with "
                "its weights beside it",
                location);
  if ((*file = map_get(&r->weight_files, location, strlen(location)))) return INGOT_OK;
  const char *slash = strrchr(model_path, '/');
  char *path = arena_printf(r->scratch, "%.*s%s", slash ? (int)(slash + 1 - model_path) : 0,
                            model_path, location);
  NEED_MEMORY(path);
  TRY(source_open(r->input->sources, path, false),
      "its external weights must be copied along with the model, to '%s'", path);
  *file = *r->input->sources;
  r->allowance->stored_bytes += (double)(*file)->size;
  return map_put(&r->weight_files, location, strlen(location), *r->input->sources);
}

static ingot_status parse_number(const char *text, int base, uint64_t *number) {
  char *end;
  errno = 0;
  *number = strtoull(text, &end, base);
  if (errno || end == text || *end)
    return fail(INGOT_INVALID_MODEL, "'%s' in its external data is not a number", text);
  return INGOT_OK;
}

static ingot_status locate_external(reader *r, pb_reader message, constant *c) {
  const char *location = "";
  uint64_t bytes = tensor_bytes(&c->tensor), length = bytes;
  for (pb_field entry; pb_find(&message, TENSOR_EXTERNAL, &entry);) {
    pb_reader key = pb_get(entry.bytes, ENTRY_KEY).bytes;
    const char *text = read_string(r->scratch, pb_get(entry.bytes, ENTRY_VALUE).bytes);
    NEED_MEMORY(text);
    if (pb_equals(key, "location")) location = text;
    if (pb_equals(key, "offset")) PASS(parse_number(text, 10, &c->offset));
    if (pb_equals(key, "length")) PASS(parse_number(text, 10, &length));
    if (pb_equals(key, CHECKSUM_KEY)) PASS(parse_number(text, 16, &c->checksum));
  }
  if (length != bytes) return wrong_size(&c->tensor, length, "bytes");
  c->has_checksum = r->input->is_engine;
  c->source = r->input->file;
  if (!r->input->is_engine) PASS(open_weight_file(r, location, &c->source));
  if (c->offset > c->source->size || bytes > c->source->size - c->offset)
    return fail(INGOT_INVALID_MODEL,
                "its data lies past the end of '%s', which has only %" PRIu64
                " bytes; copy or download that file again (with `git lfs pull` if it is a Git LFS "
                "pointer)",
                location, c->source->size);
  return INGOT_OK;
}

static pb_repeated typed_elements(pb_reader message, ingot_dtype dtype) {
  switch (dtype) {
    case INGOT_FLOAT32: return (pb_repeated){message, TENSOR_FLOATS, PB_FIXED32};
    case INGOT_FLOAT64: return (pb_repeated){message, TENSOR_DOUBLES, PB_FIXED64};
    case INGOT_INT64: return (pb_repeated){message, TENSOR_INT64S, PB_VARINT};
    case INGOT_UINT32:
    case INGOT_UINT64: return (pb_repeated){message, TENSOR_UINT64S, PB_VARINT};
    default: return (pb_repeated){message, TENSOR_INT32S, PB_VARINT};
  }
}

static ingot_status decode_elements(reader *r, pb_repeated elements, tensor *t) {
  size_t count = pb_count_elements(elements), size = ingot_dtype_size(t->dtype);
  if (count != (size_t)tensor_count(t)) return wrong_size(t, count, "elements");
  char *to = t->data = arena_alloc(r->arena, count, size);
  NEED_MEMORY(to);
  for (uint64_t bits; count-- && pb_next_element(&elements, &bits); to += size)
    memcpy(to, &bits, size);
  return INGOT_OK;
}

static ingot_status locate_inline(reader *r, pb_reader message, constant *c) {
  pb_field raw = pb_get(message, TENSOR_RAW);
  if (!pb_size(raw.bytes)) {
    pb_repeated elements = typed_elements(message, c->tensor.dtype);
    // One packed run of floats is laid out as raw data is.
    if (elements.wire == PB_VARINT || pb_count(message, elements.number) != 1)
      return decode_elements(r, elements, &c->tensor);
    raw = pb_get(message, elements.number);
  }
  size_t size = pb_size(raw.bytes);
  if (size != tensor_bytes(&c->tensor)) return wrong_size(&c->tensor, size, "bytes");
  // A function that a plug-in gave is not in the file.
  uint64_t offset = (uintptr_t)raw.bytes.at - (uintptr_t)r->input->file_bytes;
  bool is_in_file = offset <= r->input->offset + r->input->size;
  if (size <= SMALL_CONSTANT_BYTES || !is_in_file)
    NEED_MEMORY(c->tensor.data = arena_copy(r->arena, raw.bytes.at, size));
  if (!is_in_file) return INGOT_OK;
  c->source = r->input->file;
  c->offset = offset;
  return INGOT_OK;
}

static ingot_status locate(reader *r, pb_reader message, constant *c) {
  if (pb_get(message, TENSOR_LOCATION).integer != LOCATION_EXTERNAL)
    return locate_inline(r, message, c);
  PASS(locate_external(r, message, c));
  return tensor_bytes(&c->tensor) > SMALL_CONSTANT_BYTES ? INGOT_OK : constant_keep(r->arena, c);
}

static ingot_status read_strings(reader *r, pb_reader message, tensor *t) {
  size_t count = pb_count(message, TENSOR_STRINGS);
  if (count != (size_t)tensor_count(t)) return wrong_size(t, count, "strings");
  const char **to = t->data = ARENA_NEW(r->arena, const char *, count);
  NEED_MEMORY(to);
  for (pb_field text; pb_find(&message, TENSOR_STRINGS, &text); to++) {
    NEED_MEMORY(*to = read_string(r->arena, text.bytes));
    if (strlen(*to) != pb_size(text.bytes))
      return fail(INGOT_UNSUPPORTED, "one of its strings holds a NUL, which Ingot does not allow");
  }
  return INGOT_OK;
}

static ingot_status read_bit_packed(reader *r, pb_reader message, tensor *t) {
  // In int32_data, 6-bit elements are the only ones that are not packed.
  if (dtype_bits(t->dtype) == 6 && pb_count(message, TENSOR_INT32S))
    return decode_elements(r, typed_elements(message, t->dtype), t);
  constant packed = {tensor_dense(INGOT_UINT8, 1, (int64_t[]){(int64_t)bytes_in_file(t)}, NULL)};
  PASS(locate(r, message, &packed));
  PASS(reader_check_room(r, tensor_bytes(t)));
  NEED_MEMORY(t->data = arena_alloc(r->arena, tensor_bytes(t), 1));
  block spare = {0};
  tensor contents;
  ingot_status status = constant_borrow(&packed, &spare, &contents);
  if (!status) unpack_bits(contents.data, t);
  block_free(&spare);
  return status;
}

ingot_status read_tensor(reader *r, pb_reader message, constant **c) {
  NEED_MEMORY(*c = ARENA_NEW(r->arena, constant, 1));
  tensor *t = &(*c)->tensor;
  PASS(read_shape((pb_repeated){message, TENSOR_DIMS, PB_VARINT},
                  pb_get(message, TENSOR_TYPE).integer, t));
  if (t->dtype == INGOT_STRING) return read_strings(r, message, t);
  return is_bit_packed(t->dtype) ? read_bit_packed(r, message, t) : locate(r, message, *c);
}

// Indices are either places in the flattened tensor, or rows of coordinates. -1 if out of range.
static int64_t sparse_place(const tensor *indices, int64_t index, const tensor *dense) {
  int64_t place = 0, axes = indices->rank == 1 ? 1 : dense->rank;
  for (int axis = 0; axis < axes; axis++) {
    int64_t at = tensor_get_int(indices, index * axes + axis);
    int64_t length = indices->rank == 1 ? tensor_count(dense) : dense->shape[axis];
    if (at < 0 || at >= length) return -1;
    place = place * length + at;
  }
  return place;
}

ingot_status read_sparse_tensor(reader *r, pb_reader message, constant **c) {
  constant *values, *indices;
  PASS(read_tensor(r, pb_get(message, SPARSE_VALUES).bytes, &values));
  pb_field listed = pb_get(message, SPARSE_INDICES);
  if (listed.number)
    PASS(read_tensor(r, listed.bytes, &indices));
  else  // One that has no values need not list their places.
    NEED_MEMORY(indices = constant_create(r->arena, INGOT_INT64, 1, (int64_t[]){0}));
  PASS(constant_keep(r->arena, values));
  PASS(constant_keep(r->arena, indices));
  const tensor *from = &values->tensor, *where = &indices->tensor;
  tensor dense;
  PASS(read_shape((pb_repeated){message, SPARSE_DIMS, PB_VARINT}, from->dtype, &dense));
  int64_t count = tensor_count(from);
  if (where->dtype != INGOT_INT64 ||
      tensor_count(where) != count * (where->rank == 1 ? 1 : dense.rank))
    return fail(INGOT_INVALID_MODEL, "its indices do not fit its values; export the model again");
  PASS(reader_check_room(r, tensor_bytes(&dense)));
  NEED_MEMORY(*c = constant_create(r->arena, dense.dtype, dense.rank, dense.shape));
  int64_t size = (int64_t)ingot_dtype_size(dense.dtype);
  for (int64_t i = 0; i < count; i++) {
    int64_t place = sparse_place(where, i, &dense);
    if (place < 0)
      return fail(INGOT_INVALID_MODEL, "an index is out of range; export the model again");
    memcpy((char *)(*c)->tensor.data + place * size, (char *)from->data + i * size, (size_t)size);
  }
  return INGOT_OK;
}
