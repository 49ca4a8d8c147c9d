// Changes one field of a protobuf message, at any depth, and mends the lengths around it. A change
// of bytes at random would nearly always end at the wire format's checks.
#pragma once

#include "base/protobuf.h"

// Appends a changed `message` to `out`. If `donor` is not empty, the change is a field of that.
void protobuf_mutate(const uint8_t *message, size_t size, const uint8_t *donor, size_t donor_size,
                     uint64_t *random, buffer *out);
// Appends bytes that libFuzzer has changed.
void bytes_mutate(const void *data, size_t size, buffer *out);
// Frees `made`, and gives its size once it is copied to `to`, or 0 if it does not fit.
size_t mutation_deliver(buffer *made, uint8_t *to, size_t capacity);
