#include "graph/attribute.h"

#include <string.h>

#include "graph/graph.h"

const attribute *attr_find(const node *n, const char *name) {
  for (int i = 0; i < n->attribute_count; i++)
    if (!strcmp(n->attributes[i].name, name)) return &n->attributes[i];
  return NULL;
}

static const attribute *find_kind(const node *n, const char *name, attribute_kind kind) {
  const attribute *a = attr_find(n, name);
  return a && a->kind == kind ? a : NULL;
}

int64_t attr_int(const node *n, const char *name, int64_t otherwise) {
  const attribute *a = find_kind(n, name, ATTR_INT);
  return a ? a->integer : otherwise;
}

float attr_float(const node *n, const char *name, float otherwise) {
  const attribute *a = find_kind(n, name, ATTR_FLOAT);
  return a ? a->real : otherwise;
}

const char *attr_string(const node *n, const char *name, const char *otherwise) {
  const attribute *a = find_kind(n, name, ATTR_STRING);
  return a ? a->string : otherwise;
}

bool attr_string_is(const node *n, const char *name, const char *otherwise, const char *text) {
  return !strcmp(attr_string(n, name, otherwise), text);
}

int attr_ints(const node *n, const char *name, const int64_t **ints) {
  const attribute *a = find_kind(n, name, ATTR_INTS);
  *ints = a ? a->ints : NULL;
  return a ? a->count : 0;
}

int attr_floats(const node *n, const char *name, const float **floats) {
  const attribute *a = find_kind(n, name, ATTR_FLOATS);
  *floats = a ? a->floats : NULL;
  return a ? a->count : 0;
}

int attr_strings(const node *n, const char *name, const char *const **strings) {
  const attribute *a = find_kind(n, name, ATTR_STRINGS);
  *strings = a ? a->strings : NULL;
  return a ? a->count : 0;
}

const tensor *attr_tensor(const node *n, const char *name) {
  const attribute *a = find_kind(n, name, ATTR_TENSOR);
  return a ? &a->tensor->tensor : NULL;
}
