// Reads a label file, whatever editor saved it, as UTF-8.
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/status.h"
#include "vision/labels.h"

enum { MAX_FILE_BYTES = 16 << 20, INVALID = 0x110000 };

typedef enum { UTF8, WINDOWS_1252, UTF16_LE, UTF16_BE, UTF32_LE, UTF32_BE } encoding;

typedef struct {
  const uint8_t *at, *end;
} cursor;

static uint32_t next_unit(cursor *c, int bytes, bool big_endian) {
  uint32_t unit = 0;
  for (int i = 0; i < bytes; i++) {
    if (c->at == c->end) return INVALID;
    unit |= (uint32_t)*c->at++ << 8 * (big_endian ? bytes - 1 - i : i);
  }
  return unit;
}

static uint32_t next_utf8(cursor *c) {
  uint32_t code = *c->at++;
  if (code < 0x80) return code;
  if (code < 0xc2 || code > 0xf4) return INVALID;
  int more = 1 + (code >= 0xe0) + (code >= 0xf0);
  for (code &= 0x3fU >> more; more > 0; more--) {
    if (c->at == c->end || (*c->at & 0xc0) != 0x80) return INVALID;
    code = code << 6 | (*c->at++ & 0x3fU);
  }
  return code;
}

static uint32_t next_utf16(cursor *c, bool big_endian) {
  uint32_t high = next_unit(c, 2, big_endian);
  if (high < 0xd800 || high >= 0xdc00) return high;
  uint32_t low = next_unit(c, 2, big_endian);
  return low >> 10 == 0xdc00 >> 10 ? 0x10000 + ((high & 0x3ff) << 10 | (low & 0x3ff)) : INVALID;
}

static uint32_t next_windows_1252(cursor *c) {
  static const uint16_t from_0x80[32] = {
      0x20ac, 0xfffd, 0x201a, 0x0192, 0x201e, 0x2026, 0x2020, 0x2021, 0x02c6, 0x2030, 0x0160,
      0x2039, 0x0152, 0xfffd, 0x017d, 0xfffd, 0xfffd, 0x2018, 0x2019, 0x201c, 0x201d, 0x2022,
      0x2013, 0x2014, 0x02dc, 0x2122, 0x0161, 0x203a, 0x0153, 0xfffd, 0x017e, 0x0178};
  uint8_t byte = *c->at++;
  return byte >= 0x80 && byte < 0xa0 ? from_0x80[byte - 0x80] : byte;
}

static uint32_t next_code_point(cursor *c, encoding kind) {
  if (kind == UTF8) return next_utf8(c);
  if (kind == WINDOWS_1252) return next_windows_1252(c);
  if (kind == UTF16_LE || kind == UTF16_BE) return next_utf16(c, kind == UTF16_BE);
  return next_unit(c, 4, kind == UTF32_BE);
}

static encoding find_encoding(const uint8_t *bytes, size_t size) {
  if (size >= 4 && memcmp(bytes, "\xff\xfe\0\0", 4) == 0) return UTF32_LE;
  if (size >= 4 && memcmp(bytes, "\0\0\xfe\xff", 4) == 0) return UTF32_BE;
  // Without a byte order mark, a first letter in ASCII gives UTF-16 away.
  if (size >= 2 && (memcmp(bytes, "\xff\xfe", 2) == 0 || !bytes[1])) return UTF16_LE;
  if (size >= 2 && (memcmp(bytes, "\xfe\xff", 2) == 0 || !bytes[0])) return UTF16_BE;
  for (cursor c = {bytes, bytes + size}; c.at < c.end;)
    if (next_utf8(&c) >= INVALID) return WINDOWS_1252;
  return UTF8;
}

// `out` has room for three bytes for each one read.
static ingot_status convert(const uint8_t *bytes, size_t size, char *out) {
  encoding kind = find_encoding(bytes, size);
  size_t letters = 0, foreign = 0;
  for (cursor c = {bytes, bytes + size}; c.at < c.end;) {
    uint32_t code = next_code_point(&c, kind);
    if (code == 0xfeff || code == 0x200b || code == 0x1a) continue;  // Marks that nobody sees.
    if (code >= INVALID || (code < ' ' && (code < '\t' || code > '\r')))
      return fail(INGOT_INVALID_ARGUMENT, "it is not text; give a text file with one label a line");
    letters += code > '@';
    foreign += code >= 0x80;
    out = labels_put_utf8(out, code == 0xa0 ? ' ' : code);
  }
  *out = 0;
  // Western text has few accents; this is another code page, such as GBK, and they look alike.
  if (kind == WINDOWS_1252 && foreign * 2 > letters)
    return fail(INGOT_INVALID_ARGUMENT,
                "its encoding is not one that can be told; save it as UTF-8");
  return INGOT_OK;
}

static ingot_status read_and_convert(FILE *file, uint8_t *bytes, char **text) {
  size_t size = fread(bytes, 1, MAX_FILE_BYTES + 1, file);
  if (ferror(file)) return fail(INGOT_IO_ERROR, "%s; check the path", strerror(errno));
  if (size > MAX_FILE_BYTES)
    return fail(INGOT_INVALID_ARGUMENT,
                "it is over 16 MiB; give a text file with one label a line");
  *text = malloc(size * 3 + 1);
  NEED_MEMORY(*text);
  return convert(bytes, size, *text);
}

ingot_status label_file_read(const char *path, char **text) {
  *text = NULL;
  FILE *file = fopen(path, "rbe");
  if (!file) return fail(INGOT_IO_ERROR, "%s; check the path", strerror(errno));
  uint8_t *bytes = malloc(MAX_FILE_BYTES + 1);
  ingot_status status = bytes ? read_and_convert(file, bytes, text) : fail_out_of_memory();
  free(bytes);
  fclose(file);
  return status;
}
