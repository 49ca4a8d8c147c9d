// Rules that compute at build time what no input can change.
#include "passes/match.h"
#include "passes/passes.h"

// Beyond this a node such as Expand is left for run time, so a small file cannot fill the memory.
static const size_t max_growth = (size_t)64 << 20;

static bool fold_constants(node *n, patch *p) {
  size_t read = 0, written = 0;
  for (int i = 0; i < n->in_count; i++) {
    if (!is_absent_or_constant(n->in[i])) return false;
    if (n->in[i]) read += tensor_bytes(&n->in[i]->constant->tensor);
  }
  for (int i = 0; i < n->out_count; i++) {
    if (!n->out[i]) continue;
    if (!type_is_known(type_of(n->out[i]))) return false;
    tensor result = type_tensor(type_of(n->out[i]), NULL);
    written += tensor_bytes(&result);
  }
  // Widening 16-bit weights doubles them.
  if (written > 2 * read + max_growth) return false;
  constant **made = ARENA_NEW(n->graph->arena, constant *, n->out_count);
  patch_fail(p, made ? constant_fold(n->graph->arena, n, made) : fail_out_of_memory());
  for (int i = 0; made && i < n->out_count && !p->status; i++)
    if (n->out[i]) patch_replace(p, n->out[i], patch_constant(p, made[i]));
  return true;
}

static bool fold_known_shape(node *n, patch *p) {
  const fact *result = &n->out[0]->fact;
  if (!result->elements) return false;
  int64_t contents[MAX_TRACKED] = {0};
  tensor t = type_tensor(&result->type, contents);
  for (int64_t i = 0; i < tensor_count(&t); i++) {
    if (!dim_is_known(result->elements[i])) return false;
    tensor_set_int(&t, i, dim_value(result->elements[i]));
  }
  patch_replace(p, n->out[0], patch_tensor(p, t.dtype, t.rank, t.shape, contents));
  return true;
}

const rule folding_rules[] = {
    RULE(NULL, fold_constants, "constant nodes folded"),
    RULE(NULL, fold_known_shape, "shape computations resolved"),
    {0},
};
