#include "base/checksum.h"

#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "files are read as little-endian");

static const uint64_t prime1 = 0x9E3779B185EBCA87U, prime2 = 0xC2B2AE3D27D4EB4FU,
                      prime3 = 0x165667B19E3779F9U, prime4 = 0x85EBCA77C2B2AE63U,
                      prime5 = 0x27D4EB2F165667C5U;

static uint64_t rotate(uint64_t x, int bits) { return x << bits | x >> (64 - bits); }

static uint64_t mix(uint64_t lane, uint64_t word) {
  return rotate(lane + word * prime2, 31) * prime1;
}

static uint64_t word_at(const unsigned char *bytes, size_t size) {
  uint64_t word = 0;
  memcpy(&word, bytes, size);
  return word;
}

enum { STRIPE = 32 };

static void add_stripes(uint64_t lanes[4], const unsigned char *bytes, size_t stripes) {
  uint64_t a = lanes[0], b = lanes[1], c = lanes[2], d = lanes[3];
  for (size_t i = 0; i < stripes; i++, bytes += STRIPE) {
    a = mix(a, word_at(bytes, 8));
    b = mix(b, word_at(bytes + 8, 8));
    c = mix(c, word_at(bytes + 16, 8));
    d = mix(d, word_at(bytes + 24, 8));
  }
  memcpy(lanes, (uint64_t[]){a, b, c, d}, STRIPE);
}

void checksum_add(running_checksum *sum, const void *data, size_t size) {
  if (!size) return;
  if (!sum->size) memcpy(sum->lanes, (uint64_t[]){prime1 + prime2, prime2, 0, 0 - prime1}, STRIPE);
  const unsigned char *bytes = data;
  size_t held = sum->size % STRIPE;
  sum->size += size;
  if (held && held + size >= STRIPE) {
    memcpy(sum->pending + held, bytes, STRIPE - held);
    add_stripes(sum->lanes, sum->pending, 1);
    bytes += STRIPE - held;
    size -= STRIPE - held;
    held = 0;
  }
  add_stripes(sum->lanes, bytes, size / STRIPE);
  memcpy(sum->pending + held, bytes + size / STRIPE * STRIPE, size % STRIPE);
}

static uint64_t merge_lanes(const uint64_t lanes[4]) {
  uint64_t hash =
      rotate(lanes[0], 1) + rotate(lanes[1], 7) + rotate(lanes[2], 12) + rotate(lanes[3], 18);
  for (int i = 0; i < 4; i++) hash = (hash ^ mix(0, lanes[i])) * prime1 + prime4;
  return hash;
}

uint64_t checksum_result(const running_checksum *sum) {
  const unsigned char *bytes = sum->pending;
  uint64_t hash = (sum->size >= STRIPE ? merge_lanes(sum->lanes) : prime5) + sum->size;
  size_t at = 0, size = sum->size % STRIPE;
  for (; at + 8 <= size; at += 8)
    hash = rotate(hash ^ mix(0, word_at(bytes + at, 8)), 27) * prime1 + prime4;
  for (; at + 4 <= size; at += 4)
    hash = rotate(hash ^ word_at(bytes + at, 4) * prime1, 23) * prime2 + prime3;
  for (; at < size; at++) hash = rotate(hash ^ bytes[at] * prime5, 11) * prime1;
  hash = (hash ^ hash >> 33) * prime2;
  hash = (hash ^ hash >> 29) * prime3;
  return hash ^ hash >> 32;
}

uint64_t checksum(const void *data, size_t size) {
  running_checksum sum = {0};
  checksum_add(&sum, data, size);
  return checksum_result(&sum);
}
