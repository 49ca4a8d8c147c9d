// Rewrites that save a transformer launches on any accelerator. Each leaves fewer layers.
#include "backends/gpu/layers/layers.h"
#include "ops/emit.h"
#include "passes/match.h"

// Whether `a` is `b`, with the last two axes exchanged if `turned`, from the last `count` axes on.
static bool ends_alike(const value *a, const value *b, int count, bool turned) {
  const tensor_type *x = type_of(a), *y = type_of(b);
  if (x->rank < count || y->rank < count || count < 2) return false;
  for (int i = 1; i <= count; i++)
    if (!dim_same(x->dims[x->rank - i], y->dims[y->rank - (turned && i <= 2 ? 3 - i : i)]))
      return false;
  return true;
}

// PyTorch's exporter merges the batch and the heads to transpose the keys, which needs a copy.
static bool transpose_in_place(node *n, patch *p) {
  const node *turn = producer_if(n->in[0], &op_transpose);
  const node *merge = turn ? producer_if(turn->in[0], &op_reshape) : NULL;
  const int64_t *perm;
  if (!merge || attr_ints(turn, "perm", &perm) != 3 || perm[0] != 0 || perm[1] != 2) return false;
  value *x = merge->in[0];
  const int rank = rank_of(x);
  if (rank != rank_of(n->out[0]) || !ends_alike(x, turn->in[0], 2, false) ||
      !ends_alike(x, n->out[0], rank, true))
    return false;
  int64_t order[MAX_RANK];
  for (int i = 0; i < rank; i++) order[i] = i < rank - 2 ? i : 2 * rank - 3 - i;
  patch_replace(p, n->out[0], emit_transpose(p, x, order, rank));
  return true;
}

static bool is_projection(node *const *members, int count, const node *n) {
  if (!gpu_packed_matmul_kernel.accepts(n) || node_keeps_float32(n) || rank_of(n->in[0]) < 2 ||
      node_input(n, FUSED_RESIDUAL) || fused_activation(n).kind != ACTIVATION_NONE ||
      n->in[1]->constant->tensor.shape[1] % 8)
    return false;
  // Its parts must be read where they lie, as heads are.
  const node *reader = value_sole_reader(n->out[0]);
  return reader && reader->op->traits & OP_RESHAPES;
}

// Queries, keys and values.
static bool merge_projections(node *n, patch *p) {
  node *members[MAX_SIBLINGS];
  const int count = gpu_find_siblings(n, is_projection, members);
  return count && gpu_merge_siblings(p, members, count);
}

const rule gpu_transformer_rules[] = {
    RULE(&op_reshape, transpose_in_place, "keys transposed with no copy"),
    RULE(NULL, merge_projections, "projections of one input merged"),
    {0},
};
