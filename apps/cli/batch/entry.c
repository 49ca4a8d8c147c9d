#include "batch/entry.h"

#include <stdlib.h>
#include <string.h>

json_object *entry_create(const char *name) {
  json_object *entry = json_object_new_object();
  put_text(entry, "file", name);
  if (strcmp(entry_file(entry).text, name) == 0) return entry;
  char hex[2 * PATH_MAX] = "";
  for (size_t i = 0; name[i] && i < PATH_MAX - 1; i++)
    snprintf(hex + 2 * i, 3, "%02x", (unsigned char)name[i]);
  put_text(entry, "file_hex", hex);
  return entry;
}

entry_name entry_file(json_object *entry) {
  entry_name name = {0};
  if (!json_object_is_type(entry, json_type_object)) return name;
  const char *text = json_object_get_string(field(entry, "file"));
  const char *hex = json_object_get_string(field(entry, "file_hex"));
  if (text && !hex) snprintf(name.text, sizeof name.text, "%s", text);
  for (size_t i = 0; hex && hex[2 * i] && hex[2 * i + 1] && i < PATH_MAX - 1; i++)
    name.text[i] = (char)strtol((char[]){hex[2 * i], hex[2 * i + 1], 0}, NULL, 16);
  return name;
}

const char *entry_text(json_object *entry) {
  int style = JSON_C_TO_STRING_PLAIN | JSON_C_TO_STRING_NOSLASHESCAPE;
  return entry ? json_object_to_json_string_ext(entry, style) : NULL;
}
