// Names and scalars, as both readers meet them.
#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "config/read.h"
#include "unicode.h"
#include "usage/edit_distance.h"

bool is_utf8(const char *text, size_t size) {
  for (const char *at = text; at < text + size;) {
    const char *start = at;
    uint32_t point = utf8_next(&at);
    if (!point || (point == 0xfffd && at == start + 1)) return false;
  }
  return true;
}

static bool is_camel_case_of(const char *camel, const char *name) {
  for (; *name; name++, camel++) {
    int letter = *name == '_' ? toupper((unsigned char)*++name) : *name;
    if (*camel != letter) return false;
  }
  return !*camel;
}

serve_error *field_find(const model_config *config, const void *message, const char *name,
                        bool allow_camel_case, int line, const schema_field **field) {
  const schema_field *fields = origin_of(message)->type->fields, *nearest = NULL;
  for (*field = fields; (*field)->name; ++*field)
    if (!strcmp((*field)->name, name) ||
        (allow_camel_case && is_camel_case_of(name, (*field)->name)))
      return NULL;
  buffer known = {0};
  size_t least = 3;
  for (const schema_field *f = fields; f->name; f++) {
    buffer_printf(&known, "%s%s", f == fields ? "" : ", ", f->name);
    size_t distance = edit_distance(name, f->name);
    if (distance >= least) continue;
    least = distance;
    nearest = f;
  }
  serve_error *error =
      nearest
          ? config_unreadable(config, message, NULL, line,
                              "there is no field '%.80s'; did you mean %s?", name, nearest->name)
          : config_unreadable(config, message, NULL, line,
                              "there is no field '%.80s'; here there may be %s", name,
                              known.size ? buffer_text(&known) : "none");
  buffer_free(&known);
  return error;
}

// Decimal, octal or hexadecimal, from `low` to `high`.
static bool parse_integer(const char *text, int64_t low, uint64_t high, uint64_t *bits) {
  bool negative = *text == '-';
  text += negative;
  if (!isdigit((unsigned char)*text)) return false;
  char *end;
  errno = 0;
  uint64_t size = strtoull(text, &end, 0);
  *bits = negative ? 0 - size : size;
  return !errno && !*end && size <= (negative ? 0 - (uint64_t)low : high);
}

static bool parse_real(const char *text, double *number) {
  char *end;
  *number = strtod(text, &end);
  return end != text && (!*end || !strcasecmp(end, "f"));
}

static bool is_one_of(const char *text, const char *const *words, uint64_t *index) {
  for (*index = 0; words[*index]; ++*index)
    if (!strcmp(words[*index], text)) return true;
  return false;
}

static bool parse_enum(const char *text, const char *const *names, uint64_t *number) {
  return is_one_of(text, names, number) || parse_integer(text, 0, *number - 1, number);
}

static bool parse_scalar(const schema_field *field, const char *text, void *element) {
  static const char *const truths[] = {"false", "true", "False", "True", "f", "t", "0", "1", NULL};
  uint64_t bits = 0;
  double real = 0;
  bool sound = false;
  switch (field->kind) {
    case FIELD_BOOL:
      sound = is_one_of(text, truths, &bits);
      *(bool *)element = bits % 2;
      return sound;
    case FIELD_FLOAT:
      sound = parse_real(text, &real);
      *(float *)element = (float)real;
      return sound;
    case FIELD_DOUBLE: return parse_real(text, element);
    case FIELD_INT64: return parse_integer(text, INT64_MIN, INT64_MAX, element);
    case FIELD_UINT64: return parse_integer(text, 0, UINT64_MAX, element);
    case FIELD_INT32: sound = parse_integer(text, INT32_MIN, INT32_MAX, &bits); break;
    case FIELD_UINT32: sound = parse_integer(text, 0, UINT32_MAX, &bits); break;
    default: sound = parse_enum(text, field->names, &bits);
  }
  memcpy(element, &(uint32_t){(uint32_t)bits}, sizeof(uint32_t));
  return sound;
}

static void describe_values(const schema_field *field, buffer *out) {
  static const char *const wanted[] = {
      [FIELD_BOOL] = "true or false",
      [FIELD_INT32] = "a whole number that fits in 32 bits",
      [FIELD_UINT32] = "a whole number from 0 to 4294967295",
      [FIELD_INT64] = "a whole number that fits in 64 bits",
      [FIELD_UINT64] = "a whole number from 0 to 18446744073709551615",
      [FIELD_FLOAT] = "a number",
      [FIELD_DOUBLE] = "a number",
      [FIELD_ENUM] = "one of "};
  buffer_printf(out, "%s", wanted[field->kind]);
  for (size_t i = 0; field->names && field->names[i]; i++)
    buffer_printf(out, "%s%s", i ? ", " : "", field->names[i]);
}

serve_error *scalar_add(model_config *config, void *message, const schema_field *field, int line,
                        const char *text, size_t size) {
  if (!is_utf8(text, size))
    return config_unreadable(config, message, field, line,
                             "it holds a NUL, or is not UTF-8; save the file as UTF-8");
  void *element = field_add(config, message, field, line);
  SERVE_NEED(element);
  if (field->kind == FIELD_STRING) {
    SERVE_NEED(*(const char **)element = arena_string(&config->pool->memory, text, size));
    return NULL;
  }
  if (parse_scalar(field, text, element)) return NULL;
  buffer wanted = {0};
  describe_values(field, &wanted);
  serve_error *error = config_unreadable(config, message, field, line, "it takes %s, not '%.80s'",
                                         buffer_text(&wanted), text);
  buffer_free(&wanted);
  return error;
}

serve_error *message_add(model_config *config, void *message, const schema_field *field, int line,
                         void **added) {
  if (config->pool->message_count > MAX_CONFIG_MESSAGES)  // The count has the whole as well.
    return config_unreadable(config, message, field, line,
                             "a configuration may have at most %d blocks", MAX_CONFIG_MESSAGES);
  SERVE_NEED(*added = field_add(config, message, field, line));
  return NULL;
}
