#include "graph/patch.h"

#include <string.h>

#include "graph/infer.h"

void patch_fail(patch *p, ingot_status status) {
  if (p->status)
    ingot_status_free(status);
  else
    p->status = status;
}

static void *checked(patch *p, void *allocation) {
  if (!allocation) patch_fail(p, fail_out_of_memory());
  return p->status ? NULL : allocation;
}

// Attribute arrays are shared between nodes, so an edit makes a new one.
static void rewrite_attributes(patch *p, node *n, const char *dropped, const attribute *added) {
  arena *memory = n->graph->arena;
  attribute *kept = checked(p, ARENA_NEW(memory, attribute, n->attribute_count + 1));
  if (!kept) return;
  int count = 0;
  for (int i = 0; i < n->attribute_count; i++)
    if (strcmp(n->attributes[i].name, dropped) != 0) kept[count++] = n->attributes[i];
  if (added) {
    attribute *a = &kept[count++];
    *a = *added;
    if (a->kind == ATTR_INTS)
      a->ints = checked(p, arena_copy(memory, a->ints, (size_t)a->count * sizeof(int64_t)));
    if (a->kind == ATTR_FLOATS)
      a->floats = checked(p, arena_copy(memory, a->floats, (size_t)a->count * sizeof(float)));
  }
  n->attributes = kept;
  n->attribute_count = count;
}

static node *add_node(patch *p, const op *o, const node *like, value_list inputs,
                      attribute_list attributes, int out_count) {
  if (p->status) return NULL;
  graph *g = p->anchor->graph;
  while (inputs.count && !inputs.at[inputs.count - 1]) inputs.count--;
  node *n = checked(p, graph_add_node(g, p->anchor, o, inputs.count, out_count));
  for (int i = 0; n && i < out_count; i++)
    node_set_output(n, i, checked(p, graph_add_value(g, NULL)));
  if (!n || p->status) return NULL;
  if (!p->first_new) p->first_new = n;
  if (p->anchor != g->sink) n->part_of = node_name(p->anchor);
  for (int i = 0; i < inputs.count; i++) node_set_input(n, i, inputs.at[i]);
  if (like) {
    n->attributes = like->attributes;
    n->attribute_count = like->attribute_count;
  }
  for (int i = 0; i < attributes.count; i++)
    rewrite_attributes(p, n, attributes.at[i].name, &attributes.at[i]);
  if (!p->status) p->status = node_infer(n);
  return p->status ? NULL : n;
}

value *patch_node_like(patch *p, const op *o, const node *like, value_list inputs,
                       attribute_list attributes) {
  const node *n = add_node(p, o, like, inputs, attributes, 1);
  return n ? n->out[0] : NULL;
}

void patch_node_outputs(patch *p, const op *o, value_list inputs, attribute_list attributes,
                        value **outputs, int count) {
  const node *n = add_node(p, o, NULL, inputs, attributes, count);
  for (int i = 0; i < count; i++) outputs[i] = n ? n->out[i] : NULL;
}

value *patch_node(patch *p, const op *o, value_list inputs, attribute_list attributes) {
  return patch_node_like(p, o, NULL, inputs, attributes);
}

value *patch_constant(patch *p, constant *c) {
  return checked(p, graph_add_constant(p->anchor->graph, NULL, c));
}

value *patch_tensor(patch *p, ingot_dtype dtype, int rank, const int64_t *shape, const void *data) {
  constant *c = constant_create(p->anchor->graph->arena, dtype, rank, shape);
  if (c && tensor_count(&c->tensor)) memcpy(c->tensor.data, data, tensor_bytes(&c->tensor));
  return patch_constant(p, c);
}

value *patch_ints(patch *p, const int64_t *ints, int count) {
  return patch_tensor(p, INGOT_INT64, 1, (int64_t[]){count}, ints);
}

value *patch_scalar(patch *p, ingot_dtype dtype, double x) {
  constant *c = constant_create(p->anchor->graph->arena, dtype, 0, NULL);
  if (c) tensor_set(&c->tensor, 0, x);
  return patch_constant(p, c);
}

// Whether the patch made the value: those are numbered after everything that the anchor touches.
static bool is_new(const patch *p, const value *v) {
  return p->first_new && v->producer && v->id >= p->first_new->out[0]->id;
}

void patch_replace(patch *p, value *old, value *replacement) {
  if (p->status || !old) return;
  if (is_new(p, replacement)) {
    // The tensor keeps the name that the user knows it by.
    const char *name = old->name;
    old->name = replacement->name;
    replacement->name = name;
    p->heir = replacement->producer;
  }
  value_replace_uses(old, replacement);
}

void patch_set_input(patch *p, int index, value *v) {
  if (!p->status) node_set_input(p->anchor, index, v);
}

void patch_set_attribute(patch *p, attribute a) { rewrite_attributes(p, p->anchor, a.name, &a); }

void patch_drop_attribute(patch *p, const char *name) {
  if (attr_find(p->anchor, name)) rewrite_attributes(p, p->anchor, name, NULL);
}

static value *constant_of_attribute(patch *p, const attribute *a) {
  const value *first = node_input(p->anchor, 0);
  switch (a->kind) {
    case ATTR_INT: return patch_tensor(p, INGOT_INT64, 0, NULL, &a->integer);
    case ATTR_INTS: return patch_ints(p, a->ints, a->count);
    case ATTR_FLOATS: return patch_tensor(p, INGOT_FLOAT32, 1, (int64_t[]){a->count}, a->floats);
    case ATTR_FLOAT:
      return patch_scalar(p, first ? first->fact.type.dtype : INGOT_FLOAT32, a->real);
    default: return patch_constant(p, a->tensor);
  }
}

void patch_attribute_to_input(patch *p, const char *name, int index) {
  const attribute *a = attr_find(p->anchor, name);
  if (!a) return;
  patch_set_input(p, index, constant_of_attribute(p, a));
  patch_drop_attribute(p, name);
}

ingot_status patch_commit(patch *p) {
  if (!p->status) graph_prune(p->anchor, p->heir);
  return p->status;
}
