// Reads a label file, whatever editor saved it, as UTF-8.
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/status.h"
#include "vision/labels.h"

enum { MAX_FILE_BYTES = 16 << 20 };

// Names that are copied from a web page bring no-break and zero-width spaces.
static void plain_spaces(char *text) {
  char *out = text;
  for (const char *c = text; *c; c++) {
    if (!strncmp(c, "\xe2\x80\x8b", 3)) {
      c += 2;
    } else if (!strncmp(c, "\xc2\xa0", 2)) {
      *out++ = ' ';
      c++;
    } else {
      *out++ = *c;
    }
  }
  *out = 0;
}

static ingot_status read_and_convert(FILE *file, uint8_t *bytes, char **text) {
  size_t size = fread(bytes, 1, MAX_FILE_BYTES + 1, file);
  if (ferror(file)) return fail(INGOT_IO_ERROR, "%s; check the path", strerror(errno));
  if (size > MAX_FILE_BYTES)
    return fail(INGOT_INVALID_ARGUMENT,
                "it is over 16 MiB; give a text file with one label a line");
  PASS(ingot_text_decode(bytes, size, text));
  plain_spaces(*text);
  if (!strncmp(*text, "names:", strlen("names:")) || strstr(*text, "\nnames:"))
    return fail(INGOT_INVALID_ARGUMENT,
                "it is YAML, which is not read; copy its names to a text file, one a line");
  return INGOT_OK;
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
