// A bitmap font of printable ASCII, drawn for Ingot.
#pragma once

#include <stdbool.h>

enum { FONT_WIDTH = 5, FONT_HEIGHT = 8 };

bool font_has_dot(char letter, int x, int y);
// Drops the accents from UTF-8 text, in place; false if it has other letters that the font lacks.
bool font_reduce_to_ascii(char *text);
