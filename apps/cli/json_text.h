// Shorthand over json-c, for the commands' --json.
#pragma once

#include <json.h>

#include "console.h"

// Bytes that are not UTF-8, as a path may have, become '?'. NULL gives null.
json_object *text_json(const char *text);
json_object *shape_json(int rank, const int64_t *shape);
// Six significant digits; null for NaN and infinity, which JSON lacks.
json_object *number_json(double number);

// The object takes the value over.
void put(json_object *object, const char *key, json_object *value);
void put_text(json_object *object, const char *key, const char *text);
void put_number(json_object *object, const char *key, double number);
void put_integer(json_object *object, const char *key, int64_t integer);

// A missing or null field gives NULL, "" or 0.
json_object *field(json_object *object, const char *key);
phrase field_text(json_object *object, const char *key);
double field_number(json_object *object, const char *key);
size_t list_length(json_object *list);

outcome print_json(json_object *object);
