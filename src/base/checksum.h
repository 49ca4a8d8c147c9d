// XXH64 with seed 0: it keeps up with memory on any 64-bit processor, with no special instructions.
#pragma once

#include <stddef.h>
#include <stdint.h>

uint64_t checksum(const void *data, size_t size);

// The same for data that comes in pieces. A zeroed struct has seen none.
typedef struct {
  uint64_t lanes[4], size;
  unsigned char pending[32];
} running_checksum;

void checksum_add(running_checksum *sum, const void *data, size_t size);
uint64_t checksum_result(const running_checksum *sum);
