// Rules that find a standard operator which the exporter spelled out. Each removes nodes, or one
// that no rule makes.
#include <math.h>

#include "ops/activation.h"
#include "ops/ops.h"
#include "passes/match.h"
#include "passes/passes.h"

// Whether v is coefficient * x^power.
static bool is_monomial(value *v, double coefficient, const value *x, int power) {
  product p = product_of(v);
  if (p.count != power || !is_about(p.coefficient, coefficient, x)) return false;
  for (int i = 0; i < power; i++)
    if (p.factors[i] != x) return false;
  return true;
}

// Whether v is sqrt(2 / pi) * (x + 0.044715 * x^3).
static bool is_tanh_gelu_argument(value *v, const value *x) {
  product p = product_of(v);
  const node *sum = p.count == 1 ? producer_if(p.factors[0], &op_add) : NULL;
  if (!sum || !is_about(p.coefficient, sqrt(M_2_PI), x)) return false;
  return (sum->in[0] == x && is_monomial(sum->in[1], 0.044715, x, 3)) ||
         (sum->in[1] == x && is_monomial(sum->in[0], 0.044715, x, 3));
}

// Gelu's `approximate` if `gate` is 1 + erf(x / sqrt 2) or its tanh form; otherwise NULL.
static const char *gelu_form(const value *gate, const value *x) {
  const node *sum = sole_producer_if(gate, &op_add);
  double one;
  const value *curve = sum ? other_than_scalar(sum, &one) : NULL;
  if (!curve || one != 1) return NULL;
  const node *error_function = producer_if(curve, &op_erf), *tangent = producer_if(curve, &op_tanh);
  if (error_function && is_monomial(error_function->in[0], M_SQRT1_2, x, 1)) return "none";
  return tangent && is_tanh_gelu_argument(tangent->in[0], x) ? "tanh" : NULL;
}

static bool recognise_gelu(node *n, patch *p) {
  product parts = product_of(n->out[0]);
  if (parts.count != 2 || parts.coefficient != 0.5) return false;
  for (int side = 0; side < 2; side++) {
    value *x = parts.factors[side];
    const char *form = gelu_form(parts.factors[1 - side], x);
    if (!form || !type_same_shape(type_of(x), type_of(n->out[0]))) continue;
    patch_replace(p, n->out[0],
                  patch_node(p, &op_gelu, VALUES(x), ATTRS(STRING_ATTR("approximate", form))));
    return true;
  }
  return false;
}

static bool recognise_hard_swish(node *n, patch *p) {
  for (int side = 0; side < 2; side++) {
    value *x = n->in[side];
    const node *gate = sole_producer_if(n->in[1 - side], &op_hard_sigmoid);
    if (!gate || gate->in[0] != x) continue;
    activation line = activation_of(gate);
    if (!is_about(line.alpha, 1.0 / 6, x) || line.beta != 0.5F) continue;
    patch_replace(p, n->out[0], patch_node(p, &op_hard_swish, VALUES(x), NO_ATTRS));
    return true;
  }
  return false;
}

// What `v` is the mean of along the last axis, or NULL.
static value *last_axis_mean_of(const value *v) {
  const node *mean = producer_if(v, &op_reduce_mean);
  if (!mean || !attr_int(mean, "keepdims", 1) || !reduced_axes(mean)) return NULL;
  return reduced_axes(mean) == 1U << (type_of(v)->rank - 1) ? mean->in[0] : NULL;
}

// x, if v is x - mean(x); otherwise NULL.
static value *centred_source(const value *v) {
  const node *sub = producer_if(v, &op_sub);
  return sub && last_axis_mean_of(sub->in[1]) == sub->in[0] ? sub->in[0] : NULL;
}

// (x - mean) / sqrt(mean((x - mean)^2) + epsilon). The scale and shift after it fold in later.
static bool recognise_layer_norm(node *div, patch *p) {
  value *x = centred_source(div->in[0]);
  const node *root = producer_if(div->in[1], &op_sqrt);
  const node *sum = root ? producer_if(root->in[0], &op_add) : NULL;
  double epsilon = 0;
  value *squares = sum ? last_axis_mean_of(other_than_scalar(sum, &epsilon)) : NULL;
  if (!x || !squares || !type_same_shape(type_of(x), type_of(div->out[0]))) return false;
  product square = product_of(squares);
  const tensor_type *type = type_of(x);
  dim width = type->dims[type->rank - 1];
  if (square.count != 2 || square.coefficient != 1 || centred_source(square.factors[0]) != x ||
      centred_source(square.factors[1]) != x || !dim_is_known(width) ||
      type->dtype == INGOT_FLOAT64)
    return false;
  value *ones = patch_node(
      p, &op_expand,
      VALUES(patch_scalar(p, type->dtype, 1), patch_ints(p, (int64_t[]){dim_value(width)}, 1)),
      NO_ATTRS);
  patch_replace(p, div->out[0],
                patch_node(p, &op_layer_normalization, VALUES(x, ones),
                           ATTRS(FLOAT_ATTR("epsilon", (float)epsilon))));
  return true;
}

static bool recognise_global_pool(node *mean, patch *p) {
  int rank = type_of(mean->in[0])->rank;
  if (rank < 4 || reduced_axes(mean) != (1U << rank) - 4 ||
      !dtype_in(type_of(mean->in[0])->dtype, FLOAT_TYPES))
    return false;
  value *pooled = patch_node(p, &op_global_average_pool, VALUES(mean->in[0]), NO_ATTRS);
  if (!attr_int(mean, "keepdims", 1)) pooled = patch_node(p, &op_flatten, VALUES(pooled), NO_ATTRS);
  patch_replace(p, mean->out[0], pooled);
  return true;
}

const rule recognition_rules[] = {
    RULE(&op_mul, recognise_gelu, "GELUs recognised"),
    RULE(&op_div, recognise_gelu, "GELUs recognised"),
    RULE(&op_mul, recognise_hard_swish, "HardSwishes recognised"),
    RULE(&op_div, recognise_layer_norm, "LayerNorms recognised"),
    RULE(&op_reduce_mean, recognise_global_pool, "means recognised as global pooling"),
    {0},
};
