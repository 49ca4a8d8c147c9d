// A dense block's Concats each repeat the one before, and add a part. Written in terms of that one,
// they all lie in the memory of the last, and nothing is copied.
#include "backends/gpu/gpu.h"
#include "ops/emit.h"

static bool is_concat_like(const node *other, const node *n) {
  return other && other->op == &op_concat && cut_axis(other) == cut_axis(n);
}

// Whether `v` is the first `count` parts of `n`, which it may itself have in terms of others.
static bool is_beginning_of(const value *v, const node *n, int count) {
  while (count > 1) {
    const node *join = v->producer;
    if (!is_concat_like(join, n) || join->in_count > count) return false;
    for (int i = join->in_count - 1; i; i--)
      if (join->in[i] != n->in[--count]) return false;
    v = join->in[0];
  }
  return v == n->in[0];
}

static bool extend_concat(node *n, patch *p) {
  enum { NODES_SEARCHED = 64 };
  const node *earlier = n->in_count > 2 ? n->prev : NULL;
  for (int i = 0; earlier && i < NODES_SEARCHED; i++, earlier = earlier->prev) {
    if (!is_concat_like(earlier, n) || !is_beginning_of(earlier->out[0], n, n->in_count - 1))
      continue;
    patch_replace(p, n->out[0],
                  patch_node_like(p, &op_concat, n, VALUES(earlier->out[0], n->in[n->in_count - 1]),
                                  NO_ATTRS));
    return true;
  }
  return false;
}

const rule gpu_concat_rules[] = {
    RULE(&op_concat, extend_concat, "Concats that extend an earlier one"),
    {0},
};
