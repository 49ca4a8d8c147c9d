// Pointwise convolutions of one input become one, which reads it once. Each rule leaves fewer
// convolutions, or a Concat with one fewer part of one.
#include "backends/gpu/cuda/tensor/tensor_cores.h"
#include "ops/emit.h"
#include "passes/match.h"

typedef enum { ANYWHERE, FIRST, LAST, NOWHERE } place;

// A Concat of channels whose readers do not mind gaps between its pixels.
static bool is_widenable(const node *join) {
  if (join->op != &op_concat || cut_axis(join) != 1 || join->in_count < 2 ||
      !dim_is_known(type_of(join->out[0])->dims[1]) ||
      dim_value(type_of(join->out[0])->dims[1]) % 8)
    return false;
  FOR_EACH_USE (u, join->out[0])
    if (!is_convolution(u->node) && u->node->op != &op_max_pool && u->node->op != &op_average_pool)
      return false;
  return true;
}

// Where a result must lie among its siblings', so that no copy has to take it to its readers. One
// at the end of a Concat starts them, and the others stick out beyond that end.
static place place_for(const value *v) {
  const node *join = value_sole_reader(v);
  if (join && is_widenable(join))
    return v == join->in[join->in_count - 1] ? FIRST : v == join->in[0] ? LAST : NOWHERE;
  FOR_EACH_USE (u, v)
    if (u->node == u->node->graph->sink || u->node->op->traits & (OP_JOINS | OP_RESHAPES))
      return NOWHERE;
  return ANYWHERE;
}

static bool can_join(node *const *members, int count, const node *n) {
  if (!is_pointwise_convolution(n) || node_input(n, FUSED_RESIDUAL) || node_formula(n) ||
      n->in[1]->constant->tensor.shape[0] % 8 || place_for(n->out[0]) == NOWHERE)
    return false;
  const activation a = fused_activation(n);
  for (int i = 0; i < count; i++) {
    const activation b = fused_activation(members[i]);
    if (a.kind != b.kind || a.alpha != b.alpha || a.beta != b.beta ||
        (place_for(n->out[0]) && place_for(members[i]->out[0])))
      return false;
  }
  return true;
}

static bool merge_siblings(node *n, patch *p) {
  node *members[MAX_SIBLINGS];
  const int count = gpu_find_siblings(n, can_join, members);
  for (int i = 0; i < count; i++) {
    const place wanted = place_for(members[i]->out[0]);
    if (!wanted) continue;
    node **end = &members[wanted == FIRST ? 0 : count - 1], *moved = members[i];
    members[i] = *end;
    *end = moved;
    break;
  }
  return count && gpu_merge_siblings(p, members, count);
}

// The convolution that `v` is the first or the last channels of.
static value *whole_of(const value *v, bool is_first) {
  const node *split = sole_producer_if(v, &op_split);
  if (!split || cut_axis(split) != 1 || split->out_count < 2 ||
      v != split->out[is_first ? 0 : split->out_count - 1])
    return NULL;
  return sole_producer_if(split->in[0], &op_fused_conv) ? split->in[0] : NULL;
}

static bool widen_concat(node *n, patch *p) {
  enum { MOST_PARTS = 16 };
  if (n->in_count > MOST_PARTS || !is_widenable(n)) return false;
  const int at = whole_of(n->in[n->in_count - 1], true) ? n->in_count - 1 : 0;
  value *whole = whole_of(n->in[at], at), *parts[MOST_PARTS];
  if (!whole) return false;
  for (int i = 0; i < n->in_count; i++) parts[i] = i == at ? whole : n->in[i];
  const int64_t skipped =
      at ? 0 : dim_value(type_of(whole)->dims[1]) - dim_value(type_of(n->in[0])->dims[1]);
  patch_replace(p, n->out[0],
                emit_slice(p, emit_concat(p, (value_list){parts, n->in_count}, 1), 1, skipped,
                           skipped + dim_value(type_of(n->out[0])->dims[1])));
  return true;
}

const rule sibling_rules[] = {
    RULE(NULL, merge_siblings, "pointwise convolutions of one input merged"),
    RULE(&op_concat, widen_concat, "Concats widened to hold a merged convolution"),
    {0},
};
