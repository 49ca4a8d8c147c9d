#include <errno.h>
#include <setjmp.h>
#include <stdio.h>
#include <string.h>

// jpeglib.h needs stdio.h first, and jerror.h needs jpeglib.h.
#include <jpeglib.h>

#include <jerror.h>

#include "picture_formats.h"

enum { QUALITY = 92, MAX_SCANS = 500 };

typedef struct {
  struct jpeg_error_mgr manager;
  jmp_buf escape;
} error_handler;

static void on_error(j_common_ptr codec) { longjmp(((error_handler *)codec->err)->escape, 1); }

// libjpeg only warns of missing or damaged data, and paints the rest of the picture grey.
static void on_message(j_common_ptr codec, int level) {
  int code = codec->err->msg_code;
  bool pixels_are_intact = code == JWRN_EXTRANEOUS_DATA || code == JWRN_JFIF_MAJOR ||
                           code == JWRN_ADOBE_XFORM || code == JWRN_NOT_SEQUENTIAL;
  if (level < 0 && !pixels_are_intact) on_error(codec);
}

// A small file can hold enough scans to take hours.
static void on_progress(j_common_ptr codec) {
  if (((j_decompress_ptr)codec)->input_scan_number > MAX_SCANS)
    ERREXIT1(codec, JERR_BAD_PROG_SCRIPT, MAX_SCANS);
}

static struct jpeg_error_mgr *handler_start(error_handler *handler) {
  jpeg_std_error(&handler->manager);
  handler->manager.error_exit = on_error;
  handler->manager.emit_message = on_message;
  return &handler->manager;
}

// In place. Adobe's programs, and those that copy them, store 255 for no ink.
static void cmyk_to_rgb(const picture *p, bool inverted) {
  int flip = inverted ? 0 : 255;
  for (size_t i = 0; i < (size_t)p->width * (size_t)p->height; i++) {
    int light = p->rgb[i * 4 + 3] ^ flip;
    for (size_t c = 0; c < 3; c++)
      p->rgb[i * 3 + c] = (uint8_t)(((p->rgb[i * 4 + c] ^ flip) * light + 127) / 255);
  }
}

static outcome decode(const char *path, j_decompress_ptr codec, picture *p, int *orientation) {
  jpeg_save_markers(codec, JPEG_APP0 + 1, 0xffff);
  jpeg_read_header(codec, TRUE);
  for (jpeg_saved_marker_ptr marker = codec->marker_list; marker && *orientation == 1;
       marker = marker->next)
    *orientation = exif_orientation(marker->data, marker->data_length);
  bool inks = codec->jpeg_color_space == JCS_CMYK || codec->jpeg_color_space == JCS_YCCK;
  size_t channels = inks ? 4 : 3;
  codec->out_color_space = inks ? JCS_CMYK : JCS_RGB;
  PASS(picture_allocate(path, p, codec->image_width, codec->image_height, channels));
  jpeg_start_decompress(codec);
  while (codec->output_scanline < codec->output_height) {
    JSAMPROW row = p->rgb + (size_t)codec->output_scanline * codec->output_width * channels;
    jpeg_read_scanlines(codec, &row, 1);
  }
  if (inks) cmyk_to_rgb(p, codec->saw_Adobe_marker);
  jpeg_finish_decompress(codec);
  return DONE;
}

static outcome explain(const char *path, j_common_ptr codec) {
  int code = codec->err->msg_code;
  if (code == JWRN_JPEG_EOF)
    return FAIL("'%s' is a JPEG that is cut short; copy or download it again", path);
  if (((j_decompress_ptr)codec)->input_scan_number > MAX_SCANS)
    return FAIL("'%s' is a JPEG that is over the limit of %d scans; save it again", path,
                MAX_SCANS);
  if (code == JERR_IMAGE_TOO_BIG)
    return FAIL("'%s' is a JPEG that is over the limit of %ld pixels a side; scale it down", path,
                JPEG_MAX_DIMENSION);
  char message[JMSG_LENGTH_MAX];
  codec->err->format_message(codec, message);
  if (code == JERR_BAD_PRECISION || code == JERR_SOF_UNSUPPORTED || code == JERR_CONVERSION_NOTIMPL)
    return FAIL("'%s' is a rare kind of JPEG (%s); save it as an 8-bit JPEG or a PNG", path,
                message);
  return FAIL("'%s' is a damaged JPEG (%s); copy or save it again", path, message);
}

// The codec is the caller's, as locals that change after setjmp() are lost.
static outcome decode_guarded(const char *path, file_bytes file, j_decompress_ptr codec,
                              struct jpeg_progress_mgr *progress, picture *p, int *orientation) {
  if (setjmp(((error_handler *)codec->err)->escape)) return explain(path, (j_common_ptr)codec);
  jpeg_create_decompress(codec);
  codec->progress = progress;
  jpeg_mem_src(codec, file.data, file.size);
  return decode(path, codec, p, orientation);
}

outcome read_jpeg(const char *path, file_bytes file, picture *p, int *orientation) {
  error_handler handler;
  struct jpeg_progress_mgr progress = {.progress_monitor = on_progress};
  struct jpeg_decompress_struct codec = {.err = handler_start(&handler)};
  outcome result = decode_guarded(path, file, &codec, &progress, p, orientation);
  jpeg_destroy_decompress(&codec);
  return result;
}

static bool encode_guarded(FILE *file, j_compress_ptr codec, const picture *p) {
  if (setjmp(((error_handler *)codec->err)->escape)) return false;
  jpeg_create_compress(codec);
  jpeg_stdio_dest(codec, file);
  codec->image_width = (JDIMENSION)p->width;
  codec->image_height = (JDIMENSION)p->height;
  codec->input_components = 3;
  codec->in_color_space = JCS_RGB;
  jpeg_set_defaults(codec);
  jpeg_set_quality(codec, QUALITY, TRUE);
  codec->comp_info[0].h_samp_factor = codec->comp_info[0].v_samp_factor =
      1;  // Keeps thin lines' colour.
  jpeg_start_compress(codec, TRUE);
  while (codec->next_scanline < codec->image_height) {
    JSAMPROW row = p->rgb + (size_t)codec->next_scanline * codec->image_width * 3;
    jpeg_write_scanlines(codec, &row, 1);
  }
  jpeg_finish_compress(codec);
  return true;
}

bool write_jpeg(FILE *file, const void *content) {
  error_handler handler;
  struct jpeg_compress_struct codec = {.err = handler_start(&handler)};
  bool written = encode_guarded(file, &codec, content);
  int error = handler.manager.msg_code == JERR_IMAGE_TOO_BIG ? EOVERFLOW : errno;
  jpeg_destroy_compress(&codec);
  errno = error;
  return written;
}
