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

static uint64_t hash_stripes(const unsigned char *bytes, size_t stripes) {
  uint64_t a = prime1 + prime2, b = prime2, c = 0, d = 0 - prime1;
  for (size_t i = 0; i < stripes; i++, bytes += 32) {
    a = mix(a, word_at(bytes, 8));
    b = mix(b, word_at(bytes + 8, 8));
    c = mix(c, word_at(bytes + 16, 8));
    d = mix(d, word_at(bytes + 24, 8));
  }
  uint64_t hash = rotate(a, 1) + rotate(b, 7) + rotate(c, 12) + rotate(d, 18);
  const uint64_t lanes[] = {a, b, c, d};
  for (int i = 0; i < 4; i++) hash = (hash ^ mix(0, lanes[i])) * prime1 + prime4;
  return hash;
}

uint64_t checksum(const void *data, size_t size) {
  const unsigned char *bytes = data;
  uint64_t hash = (size >= 32 ? hash_stripes(bytes, size / 32) : prime5) + size;
  size_t at = size / 32 * 32;
  for (; at + 8 <= size; at += 8)
    hash = rotate(hash ^ mix(0, word_at(bytes + at, 8)), 27) * prime1 + prime4;
  for (; at + 4 <= size; at += 4)
    hash = rotate(hash ^ word_at(bytes + at, 4) * prime1, 23) * prime2 + prime3;
  for (; at < size; at++) hash = rotate(hash ^ bytes[at] * prime5, 11) * prime1;
  hash = (hash ^ hash >> 33) * prime2;
  hash = (hash ^ hash >> 29) * prime3;
  return hash ^ hash >> 32;
}
