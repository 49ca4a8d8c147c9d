#include "base/protobuf.h"

#include <string.h>

static bool stop(pb_reader *r, pb_damage damage) {
  if (*r->damage == PB_SOUND) *r->damage = damage;
  r->at = r->end;
  return false;
}

static bool read_varint(pb_reader *r, uint64_t *x) {
  *x = 0;
  for (int shift = 0; shift < 70; shift += 7) {
    if (r->at == r->end) return stop(r, PB_CUT);
    uint8_t byte = *r->at++;
    *x |= (uint64_t)(byte & 0x7f) << shift;
    if (byte < 0x80) return true;
  }
  return stop(r, PB_MALFORMED);
}

static bool read_number(pb_reader *r, pb_wire wire, uint64_t *bits) {
  if (wire == PB_VARINT) return read_varint(r, bits);
  if (wire != PB_FIXED32 && wire != PB_FIXED64) return stop(r, PB_MALFORMED);
  size_t size = wire == PB_FIXED32 ? 4 : 8;
  if (pb_size(*r) < size) return stop(r, PB_CUT);
  *bits = 0;
  memcpy(bits, r->at, size);
  r->at += size;
  return true;
}

bool pb_next(pb_reader *r, pb_field *field) {
  uint64_t tag;
  if (r->at == r->end || !read_varint(r, &tag)) return false;
  if (tag < 8 || tag > UINT32_MAX) return stop(r, PB_MALFORMED);
  *field = (pb_field){(uint32_t)(tag >> 3), (pb_wire)(tag & 7), 0, *r};
  if (field->wire == PB_BYTES) {
    uint64_t size;
    if (!read_varint(r, &size)) return false;
    if (size > pb_size(*r)) return stop(r, PB_CUT);
    field->bytes.at = r->at;
    r->at += size;
  } else if (!read_number(r, field->wire, &field->integer)) {
    return false;
  }
  field->bytes.end = r->at;
  return true;
}

bool pb_find(pb_reader *r, uint32_t number, pb_field *field) {
  while (pb_next(r, field))
    if (field->number == number) return true;
  return false;
}

pb_field pb_get(pb_reader r, uint32_t number) {
  pb_field last = {.bytes = {r.end, r.end, r.damage}};
  for (pb_field field; pb_find(&r, number, &field);) last = field;
  return last;
}

size_t pb_count(pb_reader r, uint32_t number) {
  size_t count = 0;
  for (pb_field field; pb_find(&r, number, &field);) count++;
  return count;
}

bool pb_equals(pb_reader r, const char *text) {
  return pb_size(r) == strlen(text) && (!*text || !memcmp(r.at, text, pb_size(r)));
}

bool pb_next_element(pb_repeated *r, uint64_t *bits) {
  while (r->run.at == r->run.end) {
    pb_field field;
    if (!pb_find(&r->message, r->number, &field)) return false;
    if (field.wire != r->wire && field.wire != PB_BYTES) return stop(&r->message, PB_MALFORMED);
    r->run = field.bytes;
  }
  return read_number(&r->run, r->wire, bits);
}

size_t pb_count_elements(pb_repeated r) {
  size_t count = 0;
  for (uint64_t bits; pb_next_element(&r, &bits);) count++;
  return count;
}

static void put_varint(buffer *b, uint64_t x) {
  uint8_t bytes[10];
  size_t size = 0;
  for (; x >= 0x80; x >>= 7) bytes[size++] = (uint8_t)(x | 0x80);
  bytes[size++] = (uint8_t)x;
  buffer_append(b, bytes, size);
}

static void put_tag(buffer *b, uint32_t number, pb_wire wire) {
  put_varint(b, (uint64_t)number << 3 | wire);
}

void pb_put_int(buffer *b, uint32_t number, int64_t x) {
  put_tag(b, number, PB_VARINT);
  put_varint(b, (uint64_t)x);
}

void pb_put_float(buffer *b, uint32_t number, float x) {
  put_tag(b, number, PB_FIXED32);
  buffer_append(b, &x, sizeof x);
}

void pb_put_bytes(buffer *b, uint32_t number, const void *data, size_t size) {
  put_tag(b, number, PB_BYTES);
  put_varint(b, size);
  buffer_append(b, data, size);
}

void pb_put_string(buffer *b, uint32_t number, const char *text) {
  pb_put_bytes(b, number, text, strlen(text));
}

void pb_put_message(buffer *b, uint32_t number, buffer *message) {
  pb_put_bytes(b, number, message->data, message->size);
  b->failed |= message->failed;
  buffer_free(message);
}
