// A node's attributes.
#pragma once

#include "base/numbers.h"
#include "base/status.h"

typedef struct node node;
typedef struct constant constant;

// The numbers are those of ONNX's AttributeProto.AttributeType.
typedef enum {
  ATTR_FLOAT = 1,
  ATTR_INT = 2,
  ATTR_STRING = 3,
  ATTR_TENSOR = 4,
  ATTR_FLOATS = 6,
  ATTR_INTS = 7,
  ATTR_STRINGS = 8,
  ATTR_TYPE = 13,   // An ingot_dtype, in `integer`.
  ATTR_NODE = 100,  // Not ONNX's: a node that a fused one stands for, outside the graph.
} attribute_kind;

typedef struct {
  const char *name;
  attribute_kind kind;
  int count;  // Of a list.
  union {
    float real;
    int64_t integer;
    const char *string;
    constant *tensor;
    const float *floats;
    const int64_t *ints;
    const char *const *strings;
    const node *part;
  };
} attribute;

#define INT_ATTR(key, x) ((attribute){key, ATTR_INT, .integer = (x)})
#define FLOAT_ATTR(key, x) ((attribute){key, ATTR_FLOAT, .real = (x)})
#define STRING_ATTR(key, x) ((attribute){key, ATTR_STRING, .string = (x)})
#define INTS_ATTR(key, list, length) ((attribute){key, ATTR_INTS, length, .ints = (list)})
#define FLOATS_ATTR(key, list, length) ((attribute){key, ATTR_FLOATS, length, .floats = (list)})

// The reader has checked each attribute's name and kind against the operator's row.
const attribute *attr_find(const node *n, const char *name);
int64_t attr_int(const node *n, const char *name, int64_t otherwise);
float attr_float(const node *n, const char *name, float otherwise);
const char *attr_string(const node *n, const char *name, const char *otherwise);
// Whether a string attribute equals `text`; `otherwise` is its default.
bool attr_string_is(const node *n, const char *name, const char *otherwise, const char *text);
// The list's length, 0 if it is absent.
int attr_ints(const node *n, const char *name, const int64_t **ints);
int attr_floats(const node *n, const char *name, const float **floats);
int attr_strings(const node *n, const char *name, const char *const **strings);
// NULL if it is absent. Its contents are in memory.
const struct tensor *attr_tensor(const node *n, const char *name);
