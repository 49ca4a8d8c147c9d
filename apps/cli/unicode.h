// Between UTF-8 and code points.
#pragma once

#include <stddef.h>
#include <stdint.h>

// Writes `count` code points, less the zeros at their end, and a NUL, in at most 4 * count + 1
// bytes. Gives the place after the NUL, or NULL if a zero or a non-character is among them.
char *utf8_encode(const uint32_t *points, size_t count, char *to);
// Reads a code point and moves past it. The end gives 0 and stays; a stray byte gives U+FFFD.
uint32_t utf8_next(const char **text);
