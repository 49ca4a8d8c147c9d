#include <stdlib.h>

#include "graph/infer.h"
#include "ops/emit.h"
#include "passes/match.h"
#include "passes/passes.h"

static bool is_narrow(const value *v) {
  return v && (type_of(v)->dtype == INGOT_FLOAT16 || type_of(v)->dtype == INGOT_BFLOAT16);
}

typedef struct {
  ingot_dtype original;
  value *converted;  // Its readers share one Cast.
} widening;

static ingot_dtype wanted_type(const node *n, const value *v, const widening *w) {
  if (n == n->graph->sink || n->op->traits & OP_KEEPS_TYPES) return w->original;
  return is_narrow(v) && n->op != &op_cast ? INGOT_FLOAT32 : type_of(v)->dtype;
}

static ingot_status widen(graph *g, widening *values) {
  for (const node *n = g->first; n; n = n->next)
    for (int i = 0; i < n->in_count; i++)
      if (n->in[i]) values[n->in[i]->id].original = type_of(n->in[i])->dtype;
  for (node *n = g->first; n; n = n->next) {
    patch p = {n};
    for (int i = 0; i < n->in_count; i++) {
      value *v = n->in[i];
      widening *w = v ? &values[v->id] : NULL;
      if (!v || wanted_type(n, v, w) == type_of(v)->dtype) continue;
      if (!w->converted) w->converted = emit_cast(&p, v, wanted_type(n, v, w));
      patch_set_input(&p, i, w->converted);
    }
    PASS(p.status);
    if (n != g->sink) PASS(node_infer(n));
  }
  return INGOT_OK;
}

ingot_status pass_widen(graph *g) {
  widening *values = calloc((size_t)g->value_count + 1, sizeof *values);
  ingot_status status = values ? widen(g, values) : fail_out_of_memory();
  free(values);
  return status;
}
