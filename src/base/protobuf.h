// The protobuf wire format. Reading copies nothing, and does not recurse.
#pragma once

#include "base/buffer.h"

typedef enum { PB_VARINT = 0, PB_FIXED64 = 1, PB_BYTES = 2, PB_FIXED32 = 5 } pb_wire;
typedef enum { PB_SOUND, PB_CUT, PB_MALFORMED } pb_damage;

// The unread part of a message or a string. On damage it sets *damage, which nested readers share,
// and reads as ended; so callers check once, after their loops.
typedef struct {
  const uint8_t *at, *end;
  pb_damage *damage;
} pb_reader;

typedef struct {
  uint32_t number;
  pb_wire wire;
  uint64_t integer;  // Zero for PB_BYTES.
  pb_reader bytes;   // The field's payload, whatever its wire type.
} pb_field;

static inline size_t pb_size(pb_reader r) { return (size_t)(r.end - r.at); }
bool pb_next(pb_reader *r, pb_field *field);
// The next field with this number.
bool pb_find(pb_reader *r, uint32_t number, pb_field *field);
// The last field with this number, or an empty one.
pb_field pb_get(pb_reader r, uint32_t number);
size_t pb_count(pb_reader r, uint32_t number);
bool pb_equals(pb_reader r, const char *text);

// Walks a repeated number, packed or not. Start with {message, number, wire type of an element}.
typedef struct {
  pb_reader message;
  uint32_t number;
  pb_wire wire;
  pb_reader run;
} pb_repeated;
bool pb_next_element(pb_repeated *r, uint64_t *bits);
size_t pb_count_elements(pb_repeated r);

void pb_put_int(buffer *b, uint32_t number, int64_t x);
void pb_put_float(buffer *b, uint32_t number, float x);
void pb_put_bytes(buffer *b, uint32_t number, const void *data, size_t size);
void pb_put_string(buffer *b, uint32_t number, const char *text);
// Frees `message`.
void pb_put_message(buffer *b, uint32_t number, buffer *message);
