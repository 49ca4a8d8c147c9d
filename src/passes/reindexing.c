// Rules that remove nodes which change nothing, or only renumber elements. All are bit-exact.
#include "ops/emit.h"
#include "passes/match.h"
#include "passes/passes.h"

static void transpose_order(const node *n, int64_t order[MAX_RANK]) {
  const int64_t *perm;
  int rank = type_of(n->in[0])->rank, given = attr_ints(n, "perm", &perm);
  for (int axis = 0; axis < rank; axis++) order[axis] = given ? perm[axis] : rank - 1 - axis;
}

static bool keeps_axes(const node *transpose) {
  int64_t order[MAX_RANK];
  transpose_order(transpose, order);
  for (int axis = 0; axis < type_of(transpose->in[0])->rank; axis++)
    if (order[axis] != axis) return false;
  return true;
}

static bool pads_nothing(const node *pad) {
  const constant *pads = pad->in[1]->constant;
  for (int64_t i = 0; pads && pads->tensor.data && i < tensor_count(&pads->tensor); i++)
    if (tensor_get_int(&pads->tensor, i)) return false;
  return pads && pads->tensor.data;
}

// The input that the node hands on unchanged, provided that its type and shape come out the same.
static value *passed_through(const node *n) {
  const op *o = n->op;
  double x;
  if ((o->traits & OP_RESHAPES) || o == &op_cast || o == &op_expand ||
      (o == &op_concat && n->in_count == 1) || (o == &op_transpose && keeps_axes(n)) ||
      (o == &op_pad && pads_nothing(n)))
    return n->in[0];
  if (o == &op_div) return value_scalar(n->in[1], &x) && x == 1 ? n->in[0] : NULL;
  value *other = o == &op_mul ? other_than_scalar(n, &x) : NULL;
  return other && x == 1 ? other : NULL;
}

static bool drop_identity(node *n, patch *p) {
  value *v = passed_through(n);
  const tensor_type *result = type_of(n->out[0]);
  if (!v || type_of(v)->dtype != result->dtype) return false;
  if (n->op != &op_identity && !type_same_shape(type_of(v), result)) return false;
  patch_replace(p, n->out[0], v);
  return true;
}

// Transpose(Transpose(x, a), b) -> Transpose(x, c), where c[i] = a[b[i]].
static bool merge_transposes(node *outer, patch *p) {
  const node *inner = producer_if(outer->in[0], &op_transpose);
  int rank = type_of(outer->in[0])->rank;
  if (!inner || rank <= 0) return false;
  int64_t a[MAX_RANK] = {0}, b[MAX_RANK] = {0}, c[MAX_RANK];
  transpose_order(inner, a);
  transpose_order(outer, b);
  for (int axis = 0; axis < rank; axis++) c[axis] = a[b[axis]];
  patch_replace(
      p, outer->out[0],
      patch_node(p, &op_transpose, VALUES(inner->in[0]), ATTRS(INTS_ATTR("perm", c, rank))));
  return true;
}

// A computed target whose lengths are all numbers or the input's own becomes a constant, in which
// 0 copies a length. The Shape, Gather and Concat nodes behind it then have no reader. It uses no
// -1, which is ambiguous for an empty tensor.
static bool fix_reshape_target(node *n, patch *p) {
  const tensor_type *from = type_of(n->in[0]), *to = type_of(n->out[0]);
  if (n->in[1]->constant || !n->in[1]->fact.elements || to->rank == UNKNOWN_RANK) return false;
  int64_t target[MAX_RANK];
  for (int axis = 0; axis < to->rank; axis++) {
    dim length = to->dims[axis];
    if (dim_is_known(length) && dim_value(length) > 0)
      target[axis] = dim_value(length);
    else if (axis < from->rank && dim_same(length, from->dims[axis]))
      target[axis] = 0;
    else
      return false;
  }
  patch_replace(
      p, n->out[0],
      patch_node(p, &op_reshape, VALUES(n->in[0], patch_ints(p, target, to->rank)), NO_ATTRS));
  return true;
}

// x[i] for a constant i becomes a view, as in splitting queries, keys and values.
static bool gather_as_slice(node *n, patch *p) {
  const tensor_type *x = type_of(n->in[0]);
  double index;
  if (x->rank < 2 || type_of(n->in[1])->rank != 0 || !value_scalar(n->in[1], &index)) return false;
  int64_t axis = (attr_int(n, "axis", 0) + x->rank) % x->rank, length = dim_value(x->dims[axis]);
  if (!dim_is_known(x->dims[axis]) || index < (double)-length || index >= (double)length)
    return false;
  int64_t first = ((int64_t)index + length) % length;
  patch_replace(p, n->out[0],
                EMIT(p, squeeze, emit_slice(p, n->in[0], axis, first, first + 1), INTS(p, axis)));
  return true;
}

const rule reindexing_rules[] = {
    RULE(&op_gather, gather_as_slice, "Gathers of one index turned into views"),
    RULE(NULL, drop_identity, "nodes without effect removed"),
    RULE(&op_transpose, merge_transposes, "Transposes merged"),
    RULE(&op_reshape, fix_reshape_target, "computed Reshape targets made constant"),
    {0},
};
