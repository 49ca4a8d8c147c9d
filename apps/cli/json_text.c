#include "json_text.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "unicode.h"

json_object *text_json(const char *text) {
  char *copy = text ? strdup(text) : NULL;
  if (!copy) return NULL;
  for (const char *at = text, *start = text; utf8_next(&at); start = at)
    if (at == start + 1 && *start & 0x80) copy[start - text] = '?';
  json_object *value = json_object_new_string(copy);
  free(copy);
  return value;
}

json_object *shape_json(int rank, const int64_t *shape) {
  json_object *list = json_object_new_array();
  for (int axis = 0; list && axis < rank; axis++)
    json_object_array_add(list, json_object_new_int64(shape[axis]));
  return list;
}

json_object *number_json(double number) {
  char text[32];
  snprintf(text, sizeof text, "%.6g", number);
  return isfinite(number) ? json_object_new_double_s(number, text) : NULL;
}

void put(json_object *object, const char *key, json_object *value) {
  if (!object || json_object_object_add(object, key, value) != 0) json_object_put(value);
}

void put_text(json_object *object, const char *key, const char *text) {
  put(object, key, text_json(text));
}

void put_number(json_object *object, const char *key, double number) {
  put(object, key, number_json(number));
}

void put_integer(json_object *object, const char *key, int64_t integer) {
  put(object, key, json_object_new_int64(integer));
}

json_object *field(json_object *object, const char *key) {
  return json_object_object_get(object, key);
}

phrase field_text(json_object *object, const char *key) {
  const char *text = json_object_get_string(field(object, key));
  return printable(text ? text : "");
}

double field_number(json_object *object, const char *key) {
  return json_object_get_double(field(object, key));
}

size_t list_length(json_object *list) {
  return json_object_is_type(list, json_type_array) ? json_object_array_length(list) : 0;
}

outcome print_json(json_object *object) {
  int style = JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED | JSON_C_TO_STRING_NOSLASHESCAPE;
  const char *text = json_object_to_json_string_ext(object, style);
  NEED_MEMORY(object && text);
  puts(text);
  return DONE;
}
