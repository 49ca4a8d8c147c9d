#pragma once

#include <stddef.h>
#include <stdint.h>

// XXH64 with seed 0: it keeps up with memory on any 64-bit processor, with no special instructions.
uint64_t checksum(const void *data, size_t size);
