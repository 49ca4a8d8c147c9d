// .ingot files. The mutator mends their checksums, so that each input is a file that users could
// be given.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/checksum.h"
#include "model_trial.h"
#include "mutators.h"

// As Ingot writes it: this, the weights, then the two sections.
typedef struct {
  char magic_and_versions[16];
  uint64_t file_size, section_count;
  struct {
    char tag[8];
    uint64_t offset, size, checksum;
  } sections[2];
  uint64_t checksum;
} front;

void harness_start(void) {}

void harness_try(const uint8_t *data, size_t size) { model_trial(data, size); }

static bool is_inside(uint64_t offset, uint64_t count, size_t size) {
  return offset <= size && count <= size - offset;
}

// Moves `at` to the value of the next entry with this key.
static bool find_entry(char **at, const char *end, const char *key, uint64_t *number) {
  char *found = memmem(*at, (size_t)(end - *at), key, strlen(key)), text[17] = {0};
  if (!found || end - found < (ptrdiff_t)(strlen(key) + sizeof text)) return false;
  *at = found + strlen(key) + 1;
  memcpy(text, *at, sizeof text - 1);
  *number = strtoull(text, NULL, 10);
  return true;
}

static void mend_weights(char *file, size_t size) {
  char *at = file, *end = file + size, digits[17];
  for (uint64_t offset, length, unused; find_entry(&at, end, "offset\x12", &offset) &&
                                        find_entry(&at, end, "length\x12", &length) &&
                                        find_entry(&at, end, "xxh64\x12", &unused);) {
    if (!is_inside(offset, length, size)) continue;
    snprintf(digits, sizeof digits, "%016" PRIx64, checksum(file + offset, length));
    memcpy(at, digits, sizeof digits - 1);
  }
}

static void mend_checksums(char *file, size_t size) {
  front f;
  if (size < sizeof f) return;
  mend_weights(file, size);
  memcpy(&f, file, sizeof f);
  f.file_size = size;
  for (int i = 0; i < 2; i++)
    if (is_inside(f.sections[i].offset, f.sections[i].size, size))
      f.sections[i].checksum = checksum(file + f.sections[i].offset, f.sections[i].size);
  f.checksum = checksum(&f, offsetof(front, checksum));
  memcpy(file, &f, sizeof f);
}

static bool read_front(const uint8_t *data, size_t size, front *f) {
  if (size < sizeof *f) return false;
  memcpy(f, data, sizeof *f);
  return f->sections[0].offset >= sizeof *f &&
         is_inside(f->sections[0].offset, f->sections[0].size, size) &&
         is_inside(f->sections[1].offset, f->sections[1].size, size);
}

static void change_section(const uint8_t *data, front f, int changed, const uint8_t *donor,
                           size_t donor_size, uint64_t *random, buffer *made) {
  buffer_append(made, data, f.sections[0].offset);
  for (int i = 0; i < 2; i++) {
    const uint8_t *old = data + f.sections[i].offset;
    f.sections[i].offset = made->size;
    if (i != changed)
      buffer_append(made, old, f.sections[i].size);
    else if (i == 0)
      protobuf_mutate(old, f.sections[i].size, donor, donor_size, random, made);
    else
      bytes_mutate(old, f.sections[i].size, made);
    f.sections[i].size = made->size - f.sections[i].offset;
  }
  if (!made->failed) memcpy(made->data, &f, sizeof f);
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t *first, size_t first_size, const uint8_t *second,
                                 size_t second_size, uint8_t *out, size_t capacity, unsigned seed) {
  uint64_t random = seed;
  buffer made = {0};
  front f, donor;
  bool has_donor = read_front(second, second_size, &donor);
  size_t way = random_below(&random, 12);
  if (way && read_front(first, first_size, &f))
    change_section(first, f, way < 3, has_donor ? second + donor.sections[0].offset : NULL,
                   has_donor ? donor.sections[0].size : 0, &random, &made);
  else
    bytes_mutate(first, first_size, &made);
  if (!made.failed && random_below(&random, 50)) mend_checksums(made.data, made.size);
  return mutation_deliver(&made, out, capacity);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed) {
  return LLVMFuzzerCustomCrossOver(data, size, NULL, 0, data, capacity, seed);
}
