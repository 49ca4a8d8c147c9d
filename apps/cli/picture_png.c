#include <errno.h>
#include <png.h>
#include <string.h>

#include "picture_formats.h"

typedef struct {
  const char *path;
  file_bytes unread;
  bool cut;
} source;

static void on_read(png_structp png, png_bytep out, size_t size) {
  source *s = png_get_io_ptr(png);
  s->cut = size > s->unread.size;
  if (s->cut) png_error(png, "cut short");
  memcpy(out, s->unread.data, size);
  s->unread = (file_bytes){s->unread.data + size, s->unread.size - size};
}

static void on_error(png_structp png, png_const_charp message) {
  const source *s = png_get_error_ptr(png);
  if (s && s->cut)
    complain("'%s' is a PNG that is cut short; copy or download it again", s->path);
  else if (s)
    complain("'%s' is a damaged PNG (%s); copy or save it again", s->path, message);
  png_longjmp(png, 1);
}

// These are about colour profiles and the like, which training code ignores too.
static void on_warning(png_structp png, png_const_charp message) {}

// In place. What lies under a transparent pixel is arbitrary, and no viewer shows it.
static void lay_over_white(const picture *p) {
  for (size_t i = 0; i < (size_t)p->width * (size_t)p->height; i++) {
    int alpha = p->rgb[i * 4 + 3];
    for (size_t c = 0; c < 3; c++)
      p->rgb[i * 3 + c] = (uint8_t)((p->rgb[i * 4 + c] * alpha + 255 * (255 - alpha) + 127) / 255);
  }
}

static outcome decode(const char *path, png_structp png, png_infop info, picture *p,
                      int *orientation) {
  // Each of these may unpack to 8 MB, which libpng would keep.
  static const png_byte unused[] = "zTXt\0iTXt\0iCCP";
  png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, unused, 3);
  png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
  png_read_info(png, info);
  PASS(picture_check_size(path, png_get_image_width(png, info), png_get_image_height(png, info)));
  png_set_expand(png);
  png_set_scale_16(png);
  png_set_gray_to_rgb(png);
  int passes = png_set_interlace_handling(png);
  png_read_update_info(png, info);
  size_t channels = png_get_channels(png, info);
  PASS(picture_allocate(path, p, png_get_image_width(png, info), png_get_image_height(png, info),
                        channels));
  for (int pass = 0; pass < passes; pass++)
    for (size_t y = 0; y < (size_t)p->height; y++)
      png_read_row(png, p->rgb + y * (size_t)p->width * channels, NULL);
  png_read_end(png, info);  // eXIf may follow the pixels.
  if (channels == 4) lay_over_white(p);
  png_uint_32 size = 0;
  png_bytep exif = NULL;
  if (png_get_eXIf_1(png, info, &size, &exif)) *orientation = exif_orientation(exif, size);
  return DONE;
}

static outcome decode_guarded(source *s, png_structp png, png_infop info, picture *p,
                              int *orientation) {
  NEED_MEMORY(png && info);
  if (setjmp(png_jmpbuf(png))) return FAILED;
  png_set_read_fn(png, s, on_read);
  return decode(s->path, png, info, p, orientation);
}

outcome read_png(const char *path, file_bytes file, picture *p, int *orientation) {
  source s = {path, file};
  png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, &s, on_error, on_warning);
  png_infop info = png_create_info_struct(png);
  outcome result = decode_guarded(&s, png, info, p, orientation);
  png_destroy_read_struct(&png, &info, NULL);
  return result;
}

static bool encode_guarded(FILE *file, png_structp png, png_infop info, const picture *p) {
  if (setjmp(png_jmpbuf(png))) return false;
  png_init_io(png, file);
  png_set_IHDR(png, info, (png_uint_32)p->width, (png_uint_32)p->height, 8, PNG_COLOR_TYPE_RGB,
               PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
  png_write_info(png, info);
  for (size_t y = 0; y < (size_t)p->height; y++)
    png_write_row(png, p->rgb + y * (size_t)p->width * 3);
  png_write_end(png, NULL);
  return true;
}

bool write_png(FILE *file, const void *content) {
  png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, on_error, on_warning);
  png_infop info = png_create_info_struct(png);
  bool written = png && info && encode_guarded(file, png, info, content);
  int error = errno;
  png_destroy_write_struct(&png, &info);
  errno = error;
  return written;
}
