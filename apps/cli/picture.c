#include <stdlib.h>
#include <string.h>

#include "picture_formats.h"

enum { MAX_PIXELS = 1 << 28, MAX_SIDE = 1000000, MAX_FILE_BYTES = 1 << 30 };

static _Thread_local size_t pixel_limit = MAX_PIXELS;

#ifdef INGOT_HAVE_JPEG
#define JPEG_FUNCTIONS read_jpeg, write_jpeg
#else
#define JPEG_FUNCTIONS NULL, NULL
#endif
#ifdef INGOT_HAVE_PNG
#define PNG_FUNCTIONS read_png, write_png
#else
#define PNG_FUNCTIONS NULL, NULL
#endif

typedef struct {
  const char *name, *library, *magic, *suffixes[2];
  outcome (*read)(const char *path, file_bytes file, picture *p, int *orientation);
  file_writer *write;
} picture_format;

static const picture_format formats[] = {
    {"JPEG", "libjpeg-turbo", "\xff\xd8", {".jpg", ".jpeg"}, JPEG_FUNCTIONS},
    {"PNG", "libpng", "\x89PNG", {".png", ".png"}, PNG_FUNCTIONS},
};

#define CONVERT_WITH(tool) "convert it to JPEG or PNG, for example with '" tool "'"
#define CONVERT CONVERT_WITH("magick FILE photo.png")
#define FROM_HEIF CONVERT_WITH("heif-convert FILE photo.jpg")
#define TAKE_FRAME "save a frame, for example with 'ffmpeg -i FILE -frames:v 1 photo.png'"

// The first match counts.
static const struct {
  size_t offset;
  const char *magic, *what, *fix;
} foreign[] = {
    {4, "ftyphe", "a HEIC picture", FROM_HEIF},
    {4, "ftypavi", "an AVIF picture", FROM_HEIF},
    {4, "ftypmif1", "a HEIF picture", FROM_HEIF},
    {4, "ftypmsf1", "a HEIF picture", FROM_HEIF},
    {4, "ftypcrx", "a camera's raw file", CONVERT},
    {4, "ftyp", "a video", TAKE_FRAME},
    {8, "AVI ", "a video", TAKE_FRAME},
    {0, "\x1a\x45\xdf\xa3", "a video", TAKE_FRAME},
    {8, "WEBP", "a WebP picture", CONVERT_WITH("dwebp FILE -o photo.png")},
    {0, "GIF8", "a GIF picture", CONVERT},
    {0, "BM", "a BMP picture", CONVERT},
    {0, "II*", "a TIFF picture or a camera's raw file", CONVERT},
    {0, "MM", "a TIFF picture or a camera's raw file", CONVERT},
    {0, "\xff\x0a", "a JPEG XL picture", CONVERT},
    {4, "JXL ", "a JPEG XL picture", CONVERT},
    {4, "jP  ", "a JPEG 2000 picture", CONVERT},
    {0, "8BPS", "a Photoshop document", CONVERT},
    {0, "%PDF", "a PDF document", CONVERT},
    {0, "<", "a web page or an SVG drawing", "download the photo itself"},
};

static outcome check_present(const picture_format *format) {
  if (format->read) return DONE;
  return FAIL("%s is off, as this ingot was built without %s; run 'make deps', then build it again",
              format->name, format->library);
}

void print_missing_picture_formats(void) {
  for (size_t i = 0; i < COUNT_OF(formats); i++)
    if (!formats[i].read)
      printf("%s photos are off: built without %s\n", formats[i].name, formats[i].library);
}

outcome picture_check_size(const char *path, size_t width, size_t height) {
  if (!width || !height || (uint64_t)width * height > pixel_limit)
    return FAIL("'%s' is %zux%zu, and the limit is %zu million pixels; scale it down", path, width,
                height, pixel_limit / 1000000);
  if (width > MAX_SIDE || height > MAX_SIDE)
    return FAIL("'%s' is %zux%zu, and the limit is %d pixels a side; scale it down", path, width,
                height, MAX_SIDE);
  return DONE;
}

outcome picture_allocate(const char *path, picture *p, size_t width, size_t height,
                         size_t channels) {
  PASS(picture_check_size(path, width, height));
  *p = (picture){malloc(width * height * channels), (int)width, (int)height};
  NEED_MEMORY(p->rgb);
  return DONE;
}

static outcome decode(const char *path, file_bytes file, picture *p) {
  for (size_t i = 0; i < COUNT_OF(formats); i++) {
    if (!bytes_match(file, 0, formats[i].magic)) continue;
    int orientation = 1;
    PASS(check_present(&formats[i]));
    PASS(formats[i].read(path, file, p, &orientation));
    return exif_make_upright(p, orientation);
  }
  for (size_t i = 0; i < COUNT_OF(foreign); i++)
    if (bytes_match(file, foreign[i].offset, foreign[i].magic))
      return FAIL("'%s' is %s, which ingot does not read; %s", path, foreign[i].what,
                  foreign[i].fix);
  return FAIL("'%s' is not a JPEG or PNG photo; give one of those, or an .npy array", path);
}

outcome picture_read(const char *path, picture *p) {
  file_bytes file;
  PASS(read_file(path, MAX_FILE_BYTES, &file));
  outcome result = decode(path, file, p);
  free(file.data);
  return result;
}

const char *picture_decode(const char *name, const void *data, size_t size, size_t max_pixels,
                           picture *p) {
  *p = (picture){0};
  pixel_limit = max_pixels < MAX_PIXELS ? max_pixels : MAX_PIXELS;
  hold_complaints(true);
  outcome result = decode(name, (file_bytes){(uint8_t *)data, size}, p);
  hold_complaints(false);
  pixel_limit = MAX_PIXELS;
  return result == DONE ? NULL : last_complaint();
}

static outcome find_format_by_name(const char *path, const picture_format **format) {
  for (*format = formats; *format < formats + COUNT_OF(formats); ++*format)
    if (has_suffix(path, (*format)->suffixes[0]) || has_suffix(path, (*format)->suffixes[1]))
      return check_present(*format);
  return FAIL_USAGE("cannot tell what format to write '%s' in; end the name with .jpg or .png",
                    path);
}

outcome picture_check_name(const char *path) {
  const picture_format *format = NULL;
  return find_format_by_name(path, &format);
}

outcome picture_write(const char *path, const picture *p) {
  const picture_format *format = NULL;
  PASS(find_format_by_name(path, &format));
  return write_file(path, format->write, p);
}
