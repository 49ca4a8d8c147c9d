// All that a client sends on an HTTP connection.
#include "conversation.h"
#include "harness.h"
#include "mutators.h"

void harness_start(void) { conversations_start(&http_dialect); }

static void hear(client *self, const char *data, size_t size) { tell("%.*s", (int)size, data); }

void harness_try(const uint8_t *data, size_t size) {
  client c = {.piece = piece_for(size), .has_ended = true, .hear = hear};
  buffer_append(&c.unsent, data, size);
  converse(&c);
}

// A change within the body of the last request mends its Content-Length.
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed) {
  static const char key[] = "\nContent-Length: ";
  const char *start = (const char *)data, *end = start + size, *length = NULL;
  for (const char *at = start; (at = memmem(at, (size_t)(end - at), key, strlen(key)));)
    length = at += strlen(key);
  const char *gap = length ? memmem(length, (size_t)(end - length), "\r\n\r\n", 4) : NULL;
  if (!gap || !random_below(&(uint64_t){seed}, 3)) return LLVMFuzzerMutate(data, size, capacity);
  buffer body = {0}, made = {0};
  bytes_mutate(gap + 4, (size_t)(end - gap - 4), &body);
  buffer_append(&made, start, (size_t)(length - start));
  buffer_printf(&made, "%zu\r\n\r\n", body.size);
  buffer_append(&made, body.data, body.size);
  buffer_free(&body);
  return mutation_deliver(&made, data, capacity);
}
