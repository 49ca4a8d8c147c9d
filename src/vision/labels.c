#include "vision/labels.h"

#include <stdlib.h>
#include <string.h>

#include "base/status.h"

#define BLANKS " \t\r\n"

// Writes up to four bytes, and returns their end.
static char *put_utf8(char *out, uint32_t code_point) {
  static const uint8_t lead[] = {0, 0xc0, 0xe0, 0xf0};
  if (code_point > 0x10ffff || (code_point >= 0xd800 && code_point < 0xe000)) code_point = 0xfffd;
  int more = (code_point >= 0x80) + (code_point >= 0x800) + (code_point >= 0x10000);
  *out++ = (char)(lead[more] | code_point >> 6 * more);
  while (more-- > 0) *out++ = (char)(0x80 | (code_point >> 6 * more & 0x3f));
  return out;
}

// Trims in place. Control characters become spaces, since names are printed on terminals.
static char *tidy(char *name) {
  for (char *c = name; *c; c++)
    if ((unsigned char)*c < ' ' || *c == 0x7f) *c = ' ';
  name += strspn(name, " ");
  size_t length = strlen(name);
  while (length > 0 && name[length - 1] == ' ') length--;
  name[length] = 0;
  return name;
}

// ---- Plain text --------------------------------------------------------------------------------

// Undoes a spreadsheet's quoting: "say ""hi""" is say "hi".
static char *unquote_cell(char *name) {
  size_t length = strlen(name);
  if (length < 2 || name[0] != '"' || name[length - 1] != '"') return name;
  char *out = name;
  for (size_t i = 1; i + 1 < length; i++) {
    *out++ = name[i];
    if (name[i] == '"' && name[i + 1] == '"') i++;
  }
  *out = 0;
  return tidy(name);
}

static void split(char *text, const char *separators, label_list *labels) {
  char *rest = NULL;
  for (char *part = strtok_r(text, separators, &rest); part;
       part = strtok_r(NULL, separators, &rest)) {
    // A spreadsheet's empty cells leave separators at the end of a row.
    size_t length = strlen(part);
    while (length > 0 && strchr(";, \t", part[length - 1])) part[--length] = 0;
    char *name = unquote_cell(tidy(part));
    if (*name) labels->names[labels->count++] = name;
  }
}

static void parse_plain(char *text, label_list *labels) {
  text += strspn(text, BLANKS);
  const char *after_first_line = text + strcspn(text, "\r\n");
  bool one_line = !after_first_line[strspn(after_first_line, BLANKS)];
  split(text, one_line ? ";" : "\r\n", labels);
}

// ---- JSON and Python ---------------------------------------------------------------------------

static bool scan_hex(char **at, int digits, uint32_t *value) {
  static const char hex[] = "0123456789abcdef";
  *value = 0;
  for (; digits > 0; digits--, ++*at) {
    const char *digit = **at >= '0' ? strchr(hex, **at | 0x20) : NULL;
    if (!digit) return false;
    *value = *value << 4 | (uint32_t)(digit - hex);
  }
  return true;
}

// `at` is after the backslash. What is written is never longer than what is read.
static bool scan_escape(char **at, char **out) {
  char kind = *(*at)++;
  int digits = kind == 'x' ? 2 : kind == 'u' ? 4 : kind == 'U' ? 8 : 0;
  if (!digits) {
    *(*out)++ = (char)(strchr("bfnrt", kind) ? ' ' : kind);
    return kind != 0;
  }
  uint32_t code = 0, low = 0;
  if (!scan_hex(at, digits, &code)) return false;
  if (code >= 0xd800 && code < 0xdc00 && strncmp(*at, "\\u", 2) == 0) {
    *at += 2;
    if (!scan_hex(at, 4, &low)) return false;
    code = 0x10000 + ((code & 0x3ff) << 10 | (low & 0x3ff));
  }
  *out = put_utf8(*out, code ? code : ' ');
  return true;
}

// Unescapes a quoted string in place; NULL if there is none.
static char *scan_string(char **at) {
  char quote = **at, *start = *at, *out = start;
  if (quote != '"' && quote != '\'') return NULL;
  for (++*at; **at != quote;) {
    char c = *(*at)++;
    if (!c || (c == '\\' && !scan_escape(at, &out))) return NULL;
    if (c != '\\') *out++ = c;
  }
  ++*at;
  *out = 0;
  return tidy(start);
}

static bool skip(char **at, char expected) {
  *at += strspn(*at, BLANKS);
  if (**at != expected) return false;
  *at += 1 + strspn(*at + 1, BLANKS);
  return true;
}

// Reads `7:` or `"7":`.
static bool scan_index(char **at, size_t *index) {
  bool quoted = **at == '"' || **at == '\'';
  *at += quoted;
  if (**at < '0' || **at > '9') return false;
  *index = strtoul(*at, at, 10);
  if (quoted && !skip(at, '"') && !skip(at, '\'')) return false;
  return skip(at, ':');
}

static ingot_status parse_literal(char *at, size_t capacity, label_list *labels) {
  bool numbered = skip(&at, '{'), more = true, valid = numbered || skip(&at, '[');
  while (valid && !skip(&at, numbered ? '}' : ']')) {
    size_t index = labels->count;
    char *name = more && (!numbered || scan_index(&at, &index)) ? scan_string(&at) : NULL;
    valid = name != NULL;
    if (!valid) break;
    if (index < capacity) labels->names[index] = name;
    labels->count++;
    more = skip(&at, ',');
  }
  if (!valid || *at)
    return fail(INGOT_INVALID_ARGUMENT,
                "entry %zu is not in the form [\"cat\", \"dog\"] or {0: \"cat\", 1: \"dog\"}; "
                "mend it, or write one label a line",
                labels->count + 1);
  for (size_t i = 0; i < labels->count; i++)
    if (!labels->names[i])
      return fail(INGOT_INVALID_ARGUMENT, "class %zu has no label; number them from 0, each once",
                  i);
  return INGOT_OK;
}

bool labels_are_literal(const char *text) {
  text += strspn(text, BLANKS);
  if (*text != '[' && *text != '{') return false;
  char next = text[1 + strspn(text + 1, BLANKS)];
  return next && strchr(*text == '[' ? "\"'[]{" : "\"'}0123456789", next);
}

ingot_status labels_parse(const char *text, label_list *labels) {
  size_t capacity = 1;
  for (const char *c = text; *c; c++) capacity += strchr("\r\n;,", *c) != NULL;
  *labels = (label_list){.names = calloc(capacity, sizeof(char *)), .storage = strdup(text)};
  ingot_status status = INGOT_OK;
  if (!labels->names || !labels->storage)
    status = fail_out_of_memory();
  else if (labels_are_literal(text))
    status = parse_literal(labels->storage, capacity, labels);
  else
    parse_plain(labels->storage, labels);
  if (!status && labels->count == 0)
    status = fail(INGOT_INVALID_ARGUMENT, "there are no labels in it; write one label a line");
  if (status) labels_free(labels);
  return status;
}

void labels_free(label_list *labels) {
  free(labels->names);
  free(labels->storage);
  *labels = (label_list){0};
}
