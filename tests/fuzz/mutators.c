#include "mutators.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "harness.h"

enum { DEEPEST = 16 };

typedef struct {
  uint64_t *random;
  pb_reader whole;
  buffer *out;
} mutation;

static bool is_text(pb_reader r) {
  while (r.at < r.end && *r.at >= ' ' && *r.at <= '~') r.at++;
  return r.at == r.end;
}

// 0 if it is not a message.
static size_t count_fields(pb_reader r) {
  if (is_text(r)) return 0;
  pb_damage damage = PB_SOUND;
  r.damage = &damage;
  size_t count = 0;
  for (pb_field field; pb_next(&r, &field);) count++;
  return damage ? 0 : count;
}

// `whole` gets the field with its tag.
static pb_field pick_field(uint64_t *random, pb_reader r, size_t count, pb_reader *whole) {
  pb_field field = {0};
  for (size_t left = random_below(random, count) + 1; left; left--) {
    *whole = r;
    pb_next(&r, &field);
    whole->end = r.at;
  }
  return field;
}

// How much there is to gain by changing it. Another name mostly just breaks a reference.
static size_t weight_of(pb_field field, int depth) {
  if (field.wire != PB_BYTES) return depth ? 8 : 2;
  if (is_text(field.bytes)) return 1;
  if (depth >= DEEPEST || !count_fields(field.bytes)) return 12;
  size_t sum = 1;
  for (pb_field inner; pb_next(&field.bytes, &inner);) sum += weight_of(inner, depth + 1);
  return sum;
}

static pb_field pick_by_weight(uint64_t *random, pb_reader r, int depth, pb_reader *whole) {
  pb_field chosen = {0}, field;
  size_t sum = 0;
  for (const uint8_t *start = r.at; pb_next(&r, &field); start = r.at) {
    size_t weight = weight_of(field, depth);
    if (random_below(random, sum += weight) >= weight) continue;
    chosen = field;
    *whole = (pb_reader){start, r.at, r.damage};
  }
  return chosen;
}

static int64_t changed_integer(uint64_t *random, uint64_t old) {
  switch (random_below(random, 8)) {
    case 0:
    case 1: return (int64_t)(old + random_below(random, 5) - 2);
    case 2:
    case 3: return (int64_t)random_below(random, 9) - 3;
    case 4: return (int64_t)random_below(random, 32);
    case 5: return (int64_t)((uint64_t)INT64_MAX + random_below(random, 3) - 1);
    default: break;
  }
  static const int powers[] = {8, 16, 20, 30, 31, 32, 33, 40, 61, 62};
  uint64_t near =
      ((uint64_t)1 << powers[random_below(random, COUNT_OF(powers))]) + random_below(random, 3) - 1;
  return (int64_t)(random_below(random, 4) ? near : -near);
}

static float edge_float(uint64_t *random) {
  static const float edges[] = {0,    -1,     0.5F,    3,        1e-30F,   1e-45F,    1e5F,
                                3e9F, -1e19F, FLT_MAX, -FLT_MAX, INFINITY, -INFINITY, NAN};
  return edges[random_below(random, COUNT_OF(edges))];
}

void bytes_mutate(const void *data, size_t size, buffer *out) {
  size_t capacity = size + size / 2 + 48;
  uint8_t *room = malloc(capacity);
  if (!room) return;
  if (size) memcpy(room, data, size);
  buffer_append(out, room, LLVMFuzzerMutate(room, size, capacity));
  free(room);
}

// Such as a tensor's name from elsewhere in the input.
static pb_reader pick_leaf(uint64_t *random, pb_reader r) {
  pb_reader whole;
  for (size_t count; (count = count_fields(r));) r = pick_field(random, r, count, &whole).bytes;
  return r;
}

// Bytes are text, or else an array of numbers, whose length must stay.
static void change_leaf(const mutation *m, pb_reader leaf, buffer *out) {
  size_t size = pb_size(leaf), way = random_below(m->random, 6);
  if (size && size % 4 == 0 && way < 4) {
    buffer_append(out, leaf.at, size);
    if (out->failed) return;
    int64_t integer = changed_integer(m->random, 1);
    float real = edge_float(m->random);
    size_t width = size % 8 == 0 && way < 2 ? 8 : 4;
    char *at = out->data + random_below(m->random, size / width) * width;
    memcpy(at, way == 3 ? (void *)&real : &integer, width);
  } else if (way % 2) {
    bytes_mutate(leaf.at, size, out);
  } else {
    pb_reader other = way ? pick_leaf(m->random, m->whole) : (pb_reader){leaf.at, leaf.at};
    buffer_append(out, other.at, pb_size(other));
  }
}

// One of the donor's fields of that number, or none.
static pb_reader pick_alike(uint64_t *random, pb_reader donor, uint32_t number) {
  pb_field field = {.bytes = {donor.at, donor.at, donor.damage}};
  size_t count = count_fields(donor) ? pb_count(donor, number) : 0;
  for (size_t left = count ? random_below(random, count) + 1 : 0; left; left--)
    pb_find(&donor, number, &field);
  return field.bytes;
}

static void change_message(mutation m, pb_reader message, pb_reader donor, int depth);

static void change_field(mutation m, pb_field field, pb_reader donor, int depth) {
  if (field.wire == PB_BYTES) {
    buffer inner = {0};
    if (depth < DEEPEST && count_fields(field.bytes) && random_below(m.random, 16))
      change_message((mutation){m.random, m.whole, &inner}, field.bytes, donor, depth + 1);
    else
      change_leaf(&m, field.bytes, &inner);
    pb_put_message(m.out, field.number, &inner);
  } else if (field.wire == PB_FIXED32) {
    pb_put_float(m.out, field.number, edge_float(m.random));
  } else {
    pb_put_int(m.out, field.number, changed_integer(m.random, field.integer));
  }
}

static void change_message(mutation m, pb_reader message, pb_reader donor, int depth) {
  size_t gifts = count_fields(donor);
  pb_reader old = message, other = message;
  pb_field field = pick_by_weight(m.random, message, depth, &old);
  buffer_append(m.out, message.at, (size_t)(old.at - message.at));
  pb_reader alike = pick_alike(m.random, donor, field.number);
  bool is_message = field.wire == PB_BYTES && count_fields(field.bytes);
  size_t way = random_below(m.random, !is_message ? 8 : depth ? 24 : 200);
  if (gifts && depth && (way < 4 || !is_message)) {
    if (way % 2) buffer_append(m.out, old.at, pb_size(old));
    pick_field(m.random, donor, gifts, &other);
    buffer_append(m.out, other.at, pb_size(other));
  } else if (way > 1) {
    change_field(m, field, alike, depth);
  } else if (way) {
    for (size_t copies = random_below(m.random, 8) ? 2 : 10; copies; copies--)
      buffer_append(m.out, old.at, pb_size(old));
  }
  buffer_append(m.out, old.end, (size_t)(message.end - old.end));
}

// Gives every field 1 of some small value another. In ONNX those are the lengths and the element
// types, which must often change together.
static void change_everywhere(uint64_t *random, const uint8_t *message, size_t size, buffer *out) {
  enum { TAG = 1 << 3 | PB_VARINT };
  size_t start = random_below(random, size);
  const uint8_t *found = memchr(message + start, TAG, size - 1 - start);
  uint8_t to = (uint8_t)random_below(random, random_below(random, 2) ? 3 : 29);
  for (size_t i = 0; i < size; i++) {
    bool is_alike = found && i && message[i - 1] == TAG && message[i] == found[1];
    buffer_append(out, is_alike ? &to : &message[i], 1);
  }
}

void protobuf_mutate(const uint8_t *message, size_t size, const uint8_t *donor, size_t donor_size,
                     uint64_t *random, buffer *out) {
  pb_damage damage = PB_SOUND;
  pb_reader whole = {message, message + size, &damage};
  // libFuzzer offers a donor every second time, but a graft seldom takes.
  if (random_below(random, 3)) donor_size = 0;
  if (!donor_size) donor = message;
  size_t way = count_fields(whole) ? random_below(random, 16) : 0;
  if (way > 3)
    change_message((mutation){random, whole, out}, whole,
                   (pb_reader){donor, donor + donor_size, &damage}, 0);
  else if (way)
    change_everywhere(random, message, size, out);
  else
    bytes_mutate(message, size, out);
}

size_t mutation_deliver(buffer *made, uint8_t *to, size_t capacity) {
  size_t size = !made->failed && made->size <= capacity ? made->size : 0;
  if (size) memcpy(to, made->data, size);
  buffer_free(made);
  return size;
}
