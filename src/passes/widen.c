#include <stdlib.h>

#include "graph/infer.h"
#include "ops/ops.h"
#include "passes/match.h"
#include "passes/passes.h"

static bool is_narrow(const value *v) {
  return v && (type_of(v)->dtype == INGOT_FLOAT16 || type_of(v)->dtype == INGOT_BFLOAT16);
}

static value *cast(patch *p, value *v, ingot_dtype dtype) {
  return patch_node(p, &op_cast, VALUES(v), ATTRS(INT_ATTR("to", dtype)));
}

// widened[] holds the Cast of each narrow value, so that its readers share one.
static ingot_status widen(graph *g, value **widened, ingot_dtype *output_types) {
  for (int i = 0; i < g->sink->in_count; i++) output_types[i] = type_of(g->sink->in[i])->dtype;
  FOR_EACH_NODE (n, g) {
    patch p = {n};
    for (int i = 0; i < n->in_count && n->op != &op_cast; i++) {
      value *v = n->in[i];
      if (!is_narrow(v)) continue;
      if (!widened[v->id]) widened[v->id] = cast(&p, v, INGOT_FLOAT32);
      patch_set_input(&p, i, widened[v->id]);
    }
    PASS(p.status);
    PASS(node_infer(n));
  }
  patch p = {g->sink};
  for (int i = 0; i < g->sink->in_count; i++)
    if (type_of(g->sink->in[i])->dtype != output_types[i])
      patch_set_input(&p, i, cast(&p, g->sink->in[i], output_types[i]));
  return p.status;
}

ingot_status pass_widen(graph *g) {
  value **widened = calloc((size_t)g->value_count + 1, sizeof(value *));
  ingot_dtype *output_types = calloc((size_t)g->sink->in_count, sizeof *output_types);
  ingot_status status =
      widened && output_types ? widen(g, widened, output_types) : fail_out_of_memory();
  free(widened);
  free(output_types);
  return status;
}
