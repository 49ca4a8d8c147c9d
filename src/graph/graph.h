// A model as a list of nodes in the order in which they can run.
#pragma once

#include "graph/allowance.h"
#include "graph/constant.h"
#include "graph/op.h"

typedef struct graph graph;
typedef struct value value;

// One input of one node, linked into the list of its value's readers.
typedef struct use {
  node *node;
  struct use *prev, *next;
} use;

// The name of one of the file's nodes.
typedef struct origin {
  const char *name;
  struct origin *next;
  bool keeps_float32;  // The user has exempted it from the engine's lower precision.
} origin;

struct value {
  const char *name;
  fact fact;
  node *producer;      // NULL for graph inputs and constants.
  constant *constant;  // NULL unless it is one.
  use *uses;
  int id;  // Below the graph's value_count.
};

struct node {
  const op *op;
  graph *graph;
  node *prev, *next;
  value **in, **out;  // NULL for an absent optional one.
  int in_count, out_count, in_capacity;
  use *in_uses;
  attribute *attributes;
  int attribute_count;
  const void *prepared;  // Tables that `import` made from the attributes, for the operator alone.
  // The graphs that an If or a Loop runs. What they read from outside comes last among the node's
  // inputs, body after body.
  graph *bodies[2];
  int body_count;
  origin *origins, *last_origin;  // The file's nodes that this one stands for.
  const char *part_of;            // The name of the node that it was made for.
  int name_claim;                 // How well the origin that names it deserves to.
  bool removed;
};

struct graph {
  arena *arena;  // Borrowed. It holds everything that the graph points to.
  symbol_table *symbols;
  // The list ends with `sink`, whose inputs are the graph's outputs: so an output is a reader like
  // any other, and no rewrite can overlook it.
  node *first, *sink;
  const char **output_names;
  value **inputs;
  int input_count, input_capacity, value_count;
  bool is_body;
  int capture_count;     // In a body: how many of its last inputs come from outside.
  int64_t *fresh_names;  // Shared with its bodies.
  allowance *allowance;
};

// NOLINTBEGIN(bugprone-macro-parentheses): the first argument is a name being declared.
#define FOR_EACH_NODE(n, g) for (node *n = (g)->first; n != (g)->sink; n = n->next)
#define FOR_EACH_USE(u, v) for (const use *u = (v)->uses; u; u = u->next)
// NOLINTEND(bugprone-macro-parentheses)

#define NODE_FORMAT "node '%s' (%s)"
#define NODE_ARGS(n) node_name(n), (n)->op->name

// Those that return a pointer return NULL when memory runs out.
graph *graph_create(arena *a, allowance *allowed, int output_count);
// A graph for a node of `outer` to run.
graph *graph_create_body(const graph *outer, int output_count);
// Shares the arena, symbols and constants.
graph *graph_clone(const graph *g);
// Copies the nodes of an If's body to just before it. `results` takes the body's outputs.
ingot_status graph_copy_branch(node *n, int index, value **results);
// A NULL name gets a fresh one.
value *graph_add_value(graph *g, const char *name);
value *graph_add_constant(graph *g, const char *name, constant *c);
value *graph_add_input(graph *g, const char *name, fact f);
bool graph_name_is_fresh(const char *name);
// Keeps fresh names from ever colliding with one that a file brings.
void graph_reserve_name(graph *g, const char *name);
// Links in a node with no inputs and NULL outputs before `place`.
node *graph_add_node(graph *g, node *place, const op *o, int in_count, int out_count);
// Removes a node that nothing reads. `heir`, if there is one, takes over its origins.
void graph_remove(node *n, node *heir);
// Removes the node if nothing reads it, then likewise its producers.
void graph_prune(node *n, node *heir);
void graph_prune_all(graph *g);

// `index` is below in_capacity, which is at least the operator's max_inputs if that is finite.
void node_set_input(node *n, int index, value *v);
void node_set_output(node *n, int index, value *v);
ingot_status node_add_origin(node *n, const char *name);
const char *node_name(const node *n);
// Whether any of its origins does.
bool node_keeps_float32(const node *n);
ingot_status node_set_keeps_float32(node *n, bool keeps);
// NULL if the input is absent.
static inline value *node_input(const node *n, int index) {
  return index < n->in_count ? n->in[index] : NULL;
}
static inline value *node_output(const node *n, int index) {
  return index < n->out_count ? n->out[index] : NULL;
}
// The input's facts or contents as a hook was given them; NULL if it is absent.
#define OPTIONAL_INPUT(n, in, index) (node_input(n, index) ? &(in)[index] : NULL)
dim node_unknown_length(const node *n);
// The first of the node's inputs that body `index` captures; with body_count, the end of the last.
int node_first_capture(const node *n, int index);

void value_replace_uses(value *old, value *replacement);
// The only node that reads the value, if it reads it once; graph outputs count as readers.
node *value_sole_reader(const value *v);
// The value's producer, if it is an `o`. `v` may be NULL.
node *producer_if(const value *v, const op *o);
// The same, if the value has no second reader either.
node *sole_producer_if(const value *v, const op *o);
// Whether the value is a constant of one element, and which. `v` may be NULL.
bool value_scalar(const value *v, double *x);

// Checks the links and the order, and so finds a rewrite's mistakes.
ingot_status graph_verify(const graph *g);
