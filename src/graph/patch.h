// Edits to a graph around one node. After a failure every call does nothing and returns NULL, so
// a rule needs no error handling: patch_commit() reports the first failure.
#pragma once

#include "graph/graph.h"

struct patch {
  node *anchor;     // New nodes go just before it.
  node *first_new;  // NULL if none was made.
  node *heir;       // The new node that stands for the replaced ones.
  ingot_status status;
};

typedef struct {
  value *const *at;
  int count;
} value_list;

typedef struct {
  const attribute *at;
  int count;
} attribute_list;

#define VALUES(...) ((value_list){(value *[]){__VA_ARGS__}, COUNT_OF(((value *[]){__VA_ARGS__}))})
#define ATTRS(...) \
  ((attribute_list){(attribute[]){__VA_ARGS__}, COUNT_OF(((attribute[]){__VA_ARGS__}))})
#define NO_ATTRS ((attribute_list){0})

// Adds a node with one output, infers it, and returns that output. Lists in attributes are copied.
value *patch_node(patch *p, const op *o, value_list inputs, attribute_list attributes);
// The same, starting from the attributes of `like`.
value *patch_node_like(patch *p, const op *o, const node *like, value_list inputs,
                       attribute_list attributes);

// The same for a node with `count` outputs.
void patch_node_outputs(patch *p, const op *o, value_list inputs, attribute_list attributes,
                        value **outputs, int count);

value *patch_constant(patch *p, constant *c);
// A constant with a copy of `data`.
value *patch_tensor(patch *p, ingot_dtype dtype, int rank, const int64_t *shape, const void *data);
value *patch_ints(patch *p, const int64_t *ints, int count);
value *patch_scalar(patch *p, ingot_dtype dtype, double x);

// Makes every reader of `old`, one of the anchor's outputs or NULL, read `replacement` instead.
void patch_replace(patch *p, value *old, value *replacement);

// These edit the anchor itself.
void patch_set_input(patch *p, int index, value *v);
void patch_set_attribute(patch *p, attribute a);
void patch_drop_attribute(patch *p, const char *name);
// Turns an attribute, if it is there, into a constant input. Integers become int64; a float takes
// the first input's type; a list of floats is float32.
void patch_attribute_to_input(patch *p, const char *name, int index);

// Records a failure, unless there is one already. INGOT_OK is ignored.
void patch_fail(patch *p, ingot_status status);
// Removes the nodes that the replacements left unread.
ingot_status patch_commit(patch *p);
