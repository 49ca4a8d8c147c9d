// Float16 storage on an accelerator. Kernels convert as they load and store, so no Cast is needed;
// but values whose elements are only moved from one to another must change together.
#include <stdlib.h>

#include "runtime/program.h"

typedef struct {
  int leader;  // Of its group, by id.
  bool must_stay;
} member;

static member *leader_of(member *values, int id) {
  while (values[id].leader != id) id = values[id].leader = values[values[id].leader].leader;
  return &values[id];
}

static void unite(member *values, const value *a, const value *b) {
  member *first = leader_of(values, a->id), *second = leader_of(values, b->id);
  first->must_stay |= second->must_stay;
  second->leader = first->leader;
}

static bool only_moves(const program_layer *l) {
  const op *o = l->layer.node->op;
  return l->role != ROLE_KERNEL ||
         (!o->domain && dtype_in(INGOT_STRING, o->types) && !(o->traits & OP_ELEMENTWISE));
}

static bool is_float32(const value *v) { return v && v->fact.type.dtype == INGOT_FLOAT32; }

static void group_operands(const program *p, const program_layer *l, member *values) {
  const node *n = l->layer.node;
  const value *first = NULL;
  // Float16 skips integers above 2,048, which would spoil a count, an index or a shape.
  bool makes_integers = n->out[0] && dtype_in(n->out[0]->fact.type.dtype, INTEGER_TYPES);
  for (int i = 0; i < n->in_count + n->out_count; i++) {
    const value *v = i < n->in_count ? n->in[i] : n->out[i - n->in_count];
    if (!is_float32(v) || (i < n->in_count && n->op->traits & OP_READS_SHAPE_ONLY)) continue;
    if (!runs_on_accelerator(l) || !v->producer || p->values[v->id].is_captured || makes_integers ||
        n->op->traits & OP_KEEPS_TYPES)
      leader_of(values, v->id)->must_stay = true;
    if (first && only_moves(l)) unite(values, first, v);
    first = first ? first : v;
  }
}

ingot_status program_store_halves(program *p) {
  const graph *g = p->graph;
  member *values = calloc((size_t)g->value_count + 1, sizeof *values);
  NEED_MEMORY(values);
  for (int id = 0; id < g->value_count; id++) values[id].leader = id;
  for (int i = 0; i < g->sink->in_count; i++) values[g->sink->in[i]->id].must_stay = true;
  for (int i = 0; i < p->layer_count; i++) group_operands(p, &p->layers[i], values);
  FOR_EACH_NODE (n, g) {
    for (int i = 0; i < n->out_count; i++)
      if (is_float32(n->out[i]) && !leader_of(values, n->out[i]->id)->must_stay)
        n->out[i]->fact.type.dtype = INGOT_FLOAT16;
  }
  free(values);
  return INGOT_OK;
}
