// The one place where the bytes of a text file become UTF-8. docs/text-files.md has the rules.
#include <errno.h>
#include <iconv.h>
#include <string.h>

#include "base/buffer.h"

static const char mark[] = "\xef\xbb\xbf";

// Without a byte-order mark, a first letter in ASCII gives UTF-16 away.
static const char *wide_encoding(const char *bytes, size_t size) {
  if (size >= 4 && !memcmp(bytes, "\xff\xfe\0\0", 4)) return "UTF-32LE";
  if (size >= 4 && !memcmp(bytes, "\0\0\xfe\xff", 4)) return "UTF-32BE";
  if (size >= 2 && (!memcmp(bytes, "\xff\xfe", 2) || !bytes[1])) return "UTF-16LE";
  return size >= 2 && (!memcmp(bytes, "\xfe\xff", 2) || !bytes[0]) ? "UTF-16BE" : NULL;
}

// Appends the characters up to `end`, or up to a byte that starts none, and moves *at there.
static ingot_status convert(const char *encoding, const char **at, const char *end, buffer *text) {
  iconv_t converter = iconv_open("UTF-8", encoding);
  if ((intptr_t)converter == -1)
    return errno == ENOMEM
               ? fail_out_of_memory()
               : fail(INGOT_UNSUPPORTED, "this system cannot read %s; save it as UTF-8", encoding);
  size_t left = (size_t)(end - *at);
  for (bool goes_on = true; left && goes_on && !text->failed;) {
    char chunk[4096], *out = chunk;
    size_t room = sizeof chunk;
    // iconv() looks further ahead than there is room for, which is slow in a large file.
    size_t piece = left < sizeof chunk / 4 ? left : sizeof chunk / 4, unread = piece;
    iconv(converter, (char **)at, &unread, &out, &room);
    buffer_append(text, chunk, sizeof chunk - room);
    goes_on = unread < piece;
    left -= piece - unread;
  }
  iconv_close(converter);
  NEED_MEMORY(!text->failed);
  return INGOT_OK;
}

static bool is_line_end(char c) { return c == '\n' || c == '\r'; }
static bool is_letter(char c) { return (c | 0x20) >= 'a' && (c | 0x20) <= 'z'; }

static const char *find_comment(const char *line, const char *end) {
  for (const char *c = line; c < end; c++) {
    bool has_slashes = *c == '/' && c + 1 < end && c[1] == '/' && (c == line || c[-1] != ':');
    if (*c == '#' || (*c == ';' && c == line) || has_slashes) return c;
  }
  return end;
}

// The first bytes of Shift JIS's kana, and GBK's common characters.
static bool starts_eastern(const uint8_t *c, bool has_next) {
  return (*c >= 0x81 && *c <= 0x83) || (*c >= 0xb0 && *c <= 0xd7 && has_next && c[1] > 0xa0);
}

// Western accents stand among ASCII letters. Other code pages make whole words of bytes over 127,
// and cannot be told from each other.
static bool is_western(const char *line, const char *end) {
  for (const char *c = line; c < end; c++) {
    const char *start = c;
    for (; c < end && (uint8_t)*c > 127; c++)
      if (starts_eastern((const uint8_t *)c, c + 1 < end)) return false;
    bool is_in_word = (start > line && is_letter(start[-1])) || (c < end && is_letter(*c));
    if (c - start > (is_in_word ? 3 : 1)) return false;
    if (c == end) break;
  }
  return true;
}

static ingot_status refuse_line(const char *bytes, const char *line) {
  size_t number = 1;
  for (const char *c = bytes; c < line; c++) number += *c == '\n' || (*c == '\r' && c[1] != '\n');
  return fail(INGOT_INVALID_ARGUMENT,
              "line %zu is in an encoding that cannot be told, such as GBK; save it as UTF-8",
              number);
}

// UTF-8, in which a line may be Windows-1252 instead, and a comment anything.
static ingot_status convert_narrow(const char *bytes, const char *end, buffer *text) {
  for (const char *at = bytes;;) {
    PASS(convert("UTF-8", &at, end, text));
    if (at == end) return INGOT_OK;
    const char *line = at, *line_end = at;
    while (line > bytes && !is_line_end(line[-1])) line--;
    while (line_end < end && !is_line_end(*line_end)) line_end++;
    const char *comment = find_comment(line, line_end);
    if (at < comment && !is_western(line, comment)) return refuse_line(bytes, line);
    text->size -= (size_t)(at - line);
    at = line;
    PASS(convert("CP1252", &at, line_end, text));
    if (at < comment) return refuse_line(bytes, line);
    at = line_end;
  }
}

// Joined files have byte-order marks inside, and DOS ends a file with Ctrl-Z.
static void drop_marks_and_returns(char *text) {
  char *out = text;
  for (const char *c = text; *c; c++) {
    if (*c == *mark && !strncmp(c, mark, strlen(mark)))
      c += strlen(mark) - 1;
    else if (*c != '\x1a' && (*c != '\r' || c[1] != '\n'))
      *out++ = (char)(*c == '\r' ? '\n' : *c);
  }
  *out = 0;
}

static ingot_status decode(const char *bytes, size_t size, buffer *text) {
  const char *wide = wide_encoding(bytes, size), *at = bytes, *end = bytes + size;
  bool is_text = wide || !memchr(bytes, 0, size);
  if (is_text) PASS(wide ? convert(wide, &at, end, text) : convert_narrow(bytes, end, text));
  buffer_append(text, "", 0);
  NEED_MEMORY(!text->failed);
  if (!is_text || (wide && at != end) || strlen(text->data) != text->size)
    return fail(INGOT_INVALID_ARGUMENT, "it is not text; check the file, or save it as UTF-8");
  drop_marks_and_returns(text->data);
  return INGOT_OK;
}

ingot_status ingot_text_decode(const void *data, size_t size, char **text) {
  if (text) *text = NULL;
  if (!text || (size && !data))
    return fail(INGOT_INVALID_ARGUMENT, "ingot_text_decode() was given NULL");
  buffer decoded = {0};
  ingot_status status = decode(size ? data : "", size, &decoded);
  if (status) buffer_free(&decoded);
  *text = decoded.data;
  return status;
}
