#include "text_file.h"

#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

outcome read_text(const char *path, char **text) {
  struct stat info;
  file_bytes file;
  *text = NULL;
  if (stat(path, &info) == 0 && S_ISREG(info.st_mode) && !info.st_size) {
    NEED_MEMORY(*text = strdup(""));
    return DONE;
  }
  PASS(read_file(path, PTRDIFF_MAX / 4, &file));
  outcome result = check_about(path, ingot_text_decode(file.data, file.size, text));
  free(file.data);
  return result;
}

char *next_line(char **at) {
  char *line = *at, *end = line + strcspn(line, "\r\n");
  if (!*line) return NULL;
  *at = end + (*end != 0) + (end[0] == '\r' && end[1] == '\n');
  *end = 0;
  return line;
}

const char *scan_real(const char *text, double *x) {
  locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
  if (!plain) return NULL;
  char *end = NULL;
  *x = strtod_l(text, &end, plain);
  freelocale(plain);
  return end != text && isfinite(*x) ? end : NULL;
}
