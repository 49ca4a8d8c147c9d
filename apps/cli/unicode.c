#include "unicode.h"

#include <stdbool.h>

enum { REPLACEMENT = 0xfffd };

static bool is_character(uint32_t point) {
  return point && point <= 0x10ffff && (point < 0xd800 || point > 0xdfff);
}

static int trailing_bytes(uint32_t point) {
  return (point > 0x7f) + (point > 0x7ff) + (point > 0xffff);
}

char *utf8_encode(const uint32_t *points, size_t count, char *to) {
  static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
  while (count && !points[count - 1]) count--;
  for (size_t i = 0; i < count; i++) {
    if (!is_character(points[i])) return NULL;
    int more = trailing_bytes(points[i]);
    *to++ = (char)(leads[more] | points[i] >> 6 * more);
    while (more--) *to++ = (char)(0x80 | (points[i] >> 6 * more & 0x3f));
  }
  *to = 0;
  return to + 1;
}

uint32_t utf8_next(const char **text) {
  const uint8_t *at = (const uint8_t *)*text;
  if (!*at) return 0;
  ++*text;
  if (*at < 0x80) return *at;
  if (*at < 0xc0 || *at >= 0xf8) return REPLACEMENT;
  int more = 1 + (*at >= 0xe0) + (*at >= 0xf0);
  uint32_t point = *at & 0x3fU >> more;
  for (int i = 1; i <= more; i++) {
    if ((at[i] & 0xc0) != 0x80) return REPLACEMENT;
    point = point << 6 | (at[i] & 0x3f);
  }
  if (!is_character(point) || trailing_bytes(point) != more) return REPLACEMENT;
  *text += more;
  return point;
}
