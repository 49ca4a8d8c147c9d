// Makes one layer of several that read the same input.
#include "backends/gpu/layers/layers.h"
#include "ops/emit.h"

int gpu_find_siblings(node *n, sibling_test *can_join, node **members) {
  if (!can_join(members, 0, n)) return 0;
  members[0] = n;
  int count = 1, later = 0;
  FOR_EACH_USE (u, n->in[0])
    if (u->node != n && count < MAX_SIBLINGS && u == u->node->in_uses &&
        can_join(members, count, u->node) &&
        !node_input(u->node, FUSED_BIAS) == !node_input(n, FUSED_BIAS))
      members[count++] = u->node;
  for (const node *other = n->next; other && later < count - 1; other = other->next)
    for (int i = 1; i < count; i++) later += other == members[i];
  return count > 1 && later == count - 1 ? count : 0;
}

bool gpu_merge_siblings(patch *p, node *const *members, int count) {
  const node *n = p->anchor;
  const bool convolves = is_convolution(n);
  value *weights[MAX_SIBLINGS] = {0}, *biases[MAX_SIBLINGS] = {0}, *parts[MAX_SIBLINGS];
  int64_t widths[MAX_SIBLINGS];
  for (int i = 0; i < count; i++) {
    weights[i] = members[i]->in[1];
    biases[i] = node_input(members[i], FUSED_BIAS);
    widths[i] = weights[i]->constant->tensor.shape[!convolves];
  }
  value *all =
      patch_node_like(p, convolves ? &op_fused_conv : &op_fused_matmul, n,
                      VALUES(n->in[0], emit_concat(p, (value_list){weights, count}, !convolves),
                             biases[0] ? emit_concat(p, (value_list){biases, count}, 0) : NULL),
                      NO_ATTRS);
  patch_node_outputs(p, &op_split, VALUES(all, patch_ints(p, widths, count)),
                     ATTRS(INT_ATTR("axis", convolves ? 1 : -1)), parts, count);
  if (p->status) return true;
  for (int i = 0; i < count; i++) patch_replace(p, members[i]->out[0], parts[i]);
  p->heir = all->producer;
  for (int i = 0; i < count; i++)
    if (members[i] != n) graph_prune(members[i], p->heir);
  return true;
}
