#include "draw.h"

#include <math.h>
#include <string.h>

#include "font.h"

typedef struct {
  uint8_t rgb[3];
} colour;

// Sizes are in dots, which grow with the photo.
enum { TAG_HEIGHT = FONT_HEIGHT + 3, LETTER_STEP = FONT_WIDTH + 1, PIXELS_PER_DOT = 320 };

static int smaller(int a, int b) { return a < b ? a : b; }
static int larger(int a, int b) { return a > b ? a : b; }

// Light enough for black text. Steps of the golden ratio keep neighbouring classes' hues apart.
static colour class_colour(int class_id) {
  double hue = class_id * 0.618034;
  colour c;
  for (int i = 0; i < 3; i++)
    c.rgb[i] = (uint8_t)lround(fmin(255, 185 + 115 * cos(2 * M_PI * (hue - i / 3.0))));
  return c;
}

static void fill(const picture *p, int left, int top, int width, int height, colour c) {
  for (int y = larger(top, 0); y < smaller(top + height, p->height); y++)
    for (int x = larger(left, 0); x < smaller(left + width, p->width); x++)
      memcpy(p->rgb + ((size_t)y * (size_t)p->width + (size_t)x) * 3, c.rgb, 3);
}

phrase class_name(const ingot_vision *vision, int class_id) {
  const char *label = ingot_vision_label(vision, class_id);
  phrase name = {0};
  if (label)
    phrase_append(&name, "%s", label);
  else
    phrase_append(&name, "class %d", class_id);
  return name;
}

static void draw_tag(const picture *p, int left, int top, int dot, const ingot_vision *vision,
                     const ingot_vision_result *r) {
  phrase tag = class_name(vision, r->class_id);
  if (!font_reduce_to_ascii(tag.text)) {
    tag = (phrase){0};
    phrase_append(&tag, "class %d", r->class_id);
  }
  phrase_append(&tag, " %.2f", r->score);
  int width = ((int)strlen(tag.text) * LETTER_STEP + 3) * dot;
  left = larger(smaller(left, p->width - width), 0);
  fill(p, left, top, width, TAG_HEIGHT * dot, class_colour(r->class_id));
  for (int i = 0; tag.text[i]; i++)
    for (int y = 0; y < FONT_HEIGHT; y++)
      for (int x = 0; x < FONT_WIDTH; x++)
        if (font_has_dot(tag.text[i], x, y))
          fill(p, left + (2 + i * LETTER_STEP + x) * dot, top + (2 + y) * dot, dot, dot,
               (colour){0});
}

static void draw_frame(const picture *p, int dot, const ingot_vision_result *r) {
  int left = (int)lroundf(r->left), width = (int)lroundf(r->right) - left;
  int top = (int)lroundf(r->top), height = (int)lroundf(r->bottom) - top;
  colour c = class_colour(r->class_id);
  fill(p, left, top, width, dot, c);
  fill(p, left, top + height - dot, width, dot, c);
  fill(p, left, top, dot, height, c);
  fill(p, left + width - dot, top, dot, height, c);
}

void draw_results(const picture *p, const ingot_vision *vision,
                  const ingot_vision_results *results) {
  int dot = larger((int)lround(sqrt((double)p->width * p->height) / PIXELS_PER_DOT), 1);
  int tag_height = TAG_HEIGHT * dot;
  size_t count = ingot_vision_results_count(results);
  if (!ingot_vision_detects(vision)) {
    for (int i = 0; (size_t)i < count && i * tag_height < p->height; i++)
      draw_tag(p, 0, i * tag_height, dot, vision, ingot_vision_results_get(results, (size_t)i));
    return;
  }
  // Tags go over frames, and better results over worse ones.
  for (size_t i = count; i-- > 0;) draw_frame(p, dot, ingot_vision_results_get(results, i));
  for (size_t i = count; i-- > 0;) {
    const ingot_vision_result *r = ingot_vision_results_get(results, i);
    int top = (int)lroundf(r->top);
    draw_tag(p, (int)lroundf(r->left), top >= tag_height ? top - tag_height : top, dot, vision, r);
  }
}
