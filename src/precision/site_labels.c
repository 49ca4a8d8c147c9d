#include "precision/site_labels.h"

#include "precision/coding_plan.h"

static int importance(const node *n) {
  if (quantizes(n) || dequantizes(n)) return 0;
  if (n->op->view || n->op->traits & OP_JOINS) return 1;
  return n->op->flops ? 4 : n->op->traits & OP_ELEMENTWISE ? 2 : 3;
}

static ingot_status prepend_origins(arena *memory, const node *n, name_list **nodes) {
  for (const origin *o = n->origins; o; o = o->next, nodes = &(*nodes)->next)
    NEED_MEMORY(*nodes = arena_copy(memory, &(name_list){o->name, *nodes}, sizeof(name_list)));
  return INGOT_OK;
}

// What the float model calls a node; ONNX Runtime renames those that it makes QLinear.
static const char *float_name(arena *memory, const node *n) {
  size_t stem = stem_length(node_name(n), "_quant");
  return stem ? arena_string(memory, node_name(n), stem) : node_name(n);
}

// Walks back from the site. `claimed` goes by id, and `pending` has room for every value.
static ingot_status label_site(const site *s, arena *memory, bool *claimed, const value **pending,
                               layer_label *label) {
  const node *chief = NULL;
  int count = 0;
  *label = (layer_label){0};
  if (s->original) claimed[(pending[count++] = s->original)->id] = true;
  while (count) {
    const node *n = pending[--count]->producer;
    if (!n) continue;
    if (!chief || importance(n) > importance(chief)) chief = n;
    if (importance(n)) PASS(prepend_origins(memory, n, &label->nodes));
    for (int i = 0; i < n->in_count; i++) {
      const value *v = n->in[i];
      if (!v || claimed[v->id] || v->fact.type.dtype == INGOT_INT64)
        continue;  // Shapes and indices.
      claimed[v->id] = true;
      pending[count++] = v;
    }
  }
  if (!chief) chief = s->value->producer;
  label->name = node_name(chief);
  label->op = chief->op->name;
  // Quantising an input ends when the layer that reads it is lifted.
  const node *lifted = chief;
  while (!importance(lifted) && lifted->out[0]->uses && lifted->out[0]->uses->node->out_count)
    lifted = lifted->out[0]->uses->node;
  NEED_MEMORY(label->kept = float_name(memory, lifted));
  return label->nodes ? INGOT_OK : prepend_origins(memory, chief, &label->nodes);
}

ingot_status sites_label(const site_list *list, arena *memory, const bool *chosen,
                         layer_label *labels) {
  int value_count = list->engine->model.graph->value_count;
  bool *claimed = ARENA_NEW(memory, bool, value_count);
  const value **pending = ARENA_NEW(memory, const value *, value_count + 1);
  NEED_MEMORY(claimed && pending);
  for (int i = 0; i < list->count; i++)
    if (!chosen || chosen[i])
      PASS(label_site(&list->sites[i], memory, claimed, pending, &labels[i]));
  return INGOT_OK;
}

ingot_status site_readers(const site_list *list, const site *s, arena *memory, name_list **names) {
  *names = NULL;
  if (s->scale == 0) return INGOT_OK;
  int value_count = list->engine->model.graph->value_count, count = 0;
  bool *seen = ARENA_NEW(memory, bool, value_count);
  const value **pending = ARENA_NEW(memory, const value *, value_count + 1);
  NEED_MEMORY(seen && pending);
  pending[count++] = s->original;
  for (int next = 0; next < count; next++) {
    FOR_EACH_USE (u, pending[next]) {
      const node *n = u->node;
      if (n == n->graph->sink) continue;
      if (n->op->flops || n->op == &op_average_pool) {
        const char *name = float_name(memory, n);
        NEED_MEMORY(name && (*names = arena_copy(memory, &(name_list){name}, sizeof **names)));
        names = &(*names)->next;
      }
      bool passes_on = quantizes(n) || dequantizes(n) || moves_codes(n);
      for (int i = 0; passes_on && i < n->out_count; i++) {
        if (!n->out[i] || seen[n->out[i]->id]) continue;
        seen[n->out[i]->id] = true;
        pending[count++] = n->out[i];
      }
    }
  }
  return INGOT_OK;
}
