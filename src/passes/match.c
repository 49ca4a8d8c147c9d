#include "passes/match.h"

#include <math.h>

#include "ops/ops.h"
#include "ops/resize.h"

bool is_about(double x, double wanted, const value *like) {
  size_t size = ingot_dtype_size(type_of(like)->dtype);
  double tolerance = size == 2 ? 1e-3 : size == 4 ? 1e-5 : 1e-15;
  return fabs(x - wanted) <= tolerance * fabs(wanted);
}

value *other_than_scalar(const node *n, double *scalar) {
  if (value_scalar(n->in[1], scalar)) return n->in[0];
  return value_scalar(n->in[0], scalar) ? n->in[1] : NULL;
}

bool is_constant_along(const value *c, const value *x, int axis) {
  const tensor_type *own = type_of(c), *full = type_of(x);
  if (!c->constant || own->rank > full->rank) return false;
  for (int i = 0; i < own->rank; i++) {
    int place = i + full->rank - own->rank;
    if (!dim_is(own->dims[i], 1) && (place != axis || !dim_same(own->dims[i], full->dims[axis])))
      return false;
  }
  return true;
}

uint32_t reduced_axes(const node *n) {
  const value *axes = node_input(n, 1);
  int rank = type_of(n->in[0])->rank;
  if (!axes || !axes->fact.data || rank <= 0) return 0;
  uint32_t set = 0;
  for (int64_t i = 0; i < tensor_count(&axes->constant->tensor); i++)
    set |= 1U << (dim_value(fact_element(&axes->fact, i)) + rank) % rank;
  return set;
}

static void add_factor(product *p, value *v) {
  if (p->count < (int)COUNT_OF(p->factors)) p->factors[p->count] = v;
  p->count++;
}

static void collect(product *p, value *v, int depth) {
  enum { MAX_DEPTH = 4 };
  const node *n = depth == 0 || (depth < MAX_DEPTH && value_sole_reader(v)) ? v->producer : NULL;
  double x;
  if (value_scalar(v, &x)) {
    p->coefficient *= x;
  } else if (n && n->op == &op_mul) {
    collect(p, n->in[0], depth + 1);
    collect(p, n->in[1], depth + 1);
  } else if (n && n->op == &op_div && value_scalar(n->in[1], &x)) {
    p->coefficient /= x;
    collect(p, n->in[0], depth + 1);
  } else if (n && n->op == &op_pow && value_scalar(n->in[1], &x) && (x == 2 || x == 3)) {
    for (int i = 0; i < (int)x; i++) add_factor(p, n->in[0]);
  } else {
    add_factor(p, v);
  }
}

product product_of(value *root) {
  product p = {1};
  collect(&p, root, 0);
  return p;
}

value *without_scale(value *v, double *scale) {
  if (!value_sole_reader(v)) return v;
  product p = product_of(v);
  bool is_plain = p.count == 1 && isnormal((float)p.coefficient) &&
                  type_same_shape(type_of(p.factors[0]), type_of(v));
  if (!is_plain) return v;
  *scale *= p.coefficient;
  return p.factors[0];
}

int picked_inputs(const node *n) {
  const op *o = n->op;
  if (o == &op_concat) return n->in_count;
  if (o == &op_max_pool) return n->out_count == 1;
  if (o == &op_resize) return resize_is_nearest(n) && !resize_crops(n);
  return o->traits & OP_RESHAPES || o == &op_transpose || o == &op_slice || o == &op_split ||
         o == &op_gather;
}
