// Cameras store the sensor's rows, and a tag that says which way is up.
#include <stdlib.h>
#include <string.h>

#include "picture_formats.h"

enum { ORIENTATION_TAG = 0x112, TYPE_LONG = 4, ENTRY_BYTES = 12 };

typedef struct {
  const uint8_t *data;
  size_t size;
} tiff;

// Gives 0 past the end.
static size_t number_at(tiff t, size_t offset, size_t bytes) {
  size_t number = 0;
  for (size_t i = 0; offset < t.size && bytes <= t.size - offset && i < bytes; i++)
    number = number << 8 | t.data[offset + (t.data[0] == 'M' ? i : bytes - 1 - i)];
  return number;
}

int exif_orientation(const uint8_t *exif, size_t size) {
  tiff t = {exif, size};
  if (size >= 6 && memcmp(exif, "Exif\0", 5) == 0) t = (tiff){exif + 6, size - 6};
  if (number_at(t, 2, 2) != 42) return 1;
  size_t directory = number_at(t, 4, 4);
  for (size_t i = 0; i < number_at(t, directory, 2); i++) {
    size_t entry = directory + 2 + i * ENTRY_BYTES;
    if (number_at(t, entry, 2) != ORIENTATION_TAG) continue;
    size_t value = number_at(t, entry + 8, number_at(t, entry + 2, 2) == TYPE_LONG ? 4 : 2);
    return value >= 1 && value <= 8 ? (int)value : 1;
  }
  return 1;
}

outcome exif_make_upright(picture *p, int orientation) {
  if (orientation == 1) return DONE;
  bool transposed = orientation >= 5;
  bool from_right = orientation == 2 || orientation == 3 || orientation >= 7;
  bool from_bottom = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  picture upright = {malloc((size_t)p->width * (size_t)p->height * 3),
                     transposed ? p->height : p->width, transposed ? p->width : p->height};
  NEED_MEMORY(upright.rgb);
  uint8_t *out = upright.rgb;
  for (int y = 0; y < upright.height; y++) {
    for (int x = 0; x < upright.width; x++, out += 3) {
      int column = transposed ? y : x, row = transposed ? x : y;
      if (from_right) column = p->width - 1 - column;
      if (from_bottom) row = p->height - 1 - row;
      memcpy(out, p->rgb + ((size_t)row * (size_t)p->width + (size_t)column) * 3, 3);
    }
  }
  free(p->rgb);
  *p = upright;
  return DONE;
}
