// A client and the server's own connection code, on the two ends of a socket pair and on one loop.
#pragma once

#include "transport/connection.h"

typedef struct client {
  buffer unsent;
  size_t piece;    // The most to write at once.
  bool has_ended;  // It shuts its side once `unsent` is out.
  // It may add to `unsent`, and end.
  void (*hear)(struct client *self, const char *data, size_t size);
} client;

void conversations_start(const dialect *spoken);
// Returns once the server has closed the connection and freed its calls. Frees `unsent`.
void converse(client *c);
// Some inputs go a few bytes at a time, as the readers must take any split.
static inline size_t piece_for(size_t size) { return size % 8 ? SIZE_MAX : size / 16 + 1; }
