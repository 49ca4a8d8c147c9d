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

// 0 if it is not a message. Text may pass for one, which does no harm.
static size_t count_fields(pb_reader r) {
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
  size_t count = count_fields(message), gifts = count_fields(donor);
  pb_reader old = message, other = message;
  pb_field field = pick_field(m.random, message, count, &old);
  // The larger of two, so that most changes go where the contents are.
  pb_field rival = pick_field(m.random, message, count, &other);
  if (pb_size(other) > pb_size(old) && (!depth || random_below(m.random, 2))) {
    field = rival;
    old = other;
  }
  buffer_append(m.out, message.at, (size_t)(old.at - message.at));
  pb_reader alike = pick_alike(m.random, donor, field.number);
  size_t way = random_below(m.random, 24);
  if (gifts && (way < 4 || !count_fields(alike) || !count_fields(field.bytes))) {
    if (way % 2) buffer_append(m.out, old.at, pb_size(old));
    pick_field(m.random, donor, gifts, &other);
    buffer_append(m.out, other.at, pb_size(other));
  } else if (gifts || way > 1) {
    change_field(m, field, alike, depth);
  } else if (way) {
    for (size_t copies = random_below(m.random, 8) ? 2 : 10; copies; copies--)
      buffer_append(m.out, old.at, pb_size(old));
  }
  buffer_append(m.out, old.end, (size_t)(message.end - old.end));
}

void protobuf_mutate(const uint8_t *message, size_t size, const uint8_t *donor, size_t donor_size,
                     uint64_t *random, buffer *out) {
  pb_damage damage = PB_SOUND;
  pb_reader whole = {message, message + size, &damage};
  if (!donor_size) donor = message;
  if (count_fields(whole) && random_below(random, 10))
    change_message((mutation){random, whole, out}, whole,
                   (pb_reader){donor, donor + donor_size, &damage}, 0);
  else
    bytes_mutate(message, size, out);
}

size_t mutation_deliver(buffer *made, uint8_t *to, size_t capacity) {
  size_t size = !made->failed && made->size <= capacity ? made->size : 0;
  if (size) memcpy(to, made->data, size);
  buffer_free(made);
  return size;
}
