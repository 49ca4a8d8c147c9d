#include "graph/stages.h"

#include <stdlib.h>

bool node_runs_at_binding(const node *n, const uint8_t *marks) {
  const op *o = n->op;
  if (o->evaluate || n->body_count || o->traits & (OP_RANDOM | OP_HEAVY)) return false;
  if (!o->reference && !o->reference_in_scratch) return false;
  if (o->traits & OP_READS_SHAPE_ONLY) return true;
  for (int i = 0; i < n->in_count; i++)
    if (n->in[i] && !n->in[i]->constant && !(marks[n->in[i]->id] & KNOWN_AT_BINDING)) return false;
  return !o->flops;  // Heavy work belongs to the fast kernels.
}

uint8_t *mark_known_values(const graph *g) {
  uint8_t *marks = calloc((size_t)g->value_count + 1, sizeof *marks);
  if (!marks) return NULL;
  FOR_EACH_NODE (n, g) {
    if (!node_runs_at_binding(n, marks)) continue;
    for (int i = 0; i < n->out_count; i++)
      if (n->out[i]) marks[n->out[i]->id] = KNOWN_AT_BINDING;
  }
  return marks;
}

// A shape may come from a whole network's result, so the search ends at a matrix of floats.
static bool may_be_shape_arithmetic(const value *v) {
  return v->fact.type.rank <= 1 || !dtype_in(v->fact.type.dtype, FLOAT_TYPES);
}

void mark_shape_sources(const graph *g, uint8_t *marks) {
  for (const node *n = g->sink->prev; n; n = n->prev) {
    bool settles = false;
    for (int i = 0; i < n->out_count; i++)
      settles |= n->out[i] && marks[n->out[i]->id] & SETTLES_A_SHAPE;
    for (int i = 0; i < n->in_count && !(n->op->traits & OP_READS_SHAPE_ONLY); i++) {
      const value *v = n->in[i];
      if (v && (n->op->shape_inputs & INPUT_BIT(i) || (settles && may_be_shape_arithmetic(v))))
        marks[v->id] |= SETTLES_A_SHAPE;
    }
  }
}
