#include "ops/fused.h"

#include <math.h>

#include "ops/elements.h"
#include "ops/ops.h"

#define FLOAT32_ONLY \
  .domain = FUSED_DOMAIN, .types = DTYPE_BIT(INGOT_FLOAT32), .same_type_inputs = ALL_INPUTS

activation fused_activation(const node *n) {
  return (activation){(activation_kind)attr_int(n, "activation", ACTIVATION_NONE),
                      attr_float(n, "activation_alpha", 0), attr_float(n, "activation_beta", 0),
                      node_formula(n)};
}

bool fused_residual_comes_first(const node *n) { return attr_int(n, "residual_first", 0); }

static const op *base_of(const node *n) { return n->op->detail; }

ingot_status fused_merge_residual(const node *n, const fact *in, tensor_type *out) {
  const fact *residual = OPTIONAL_INPUT(n, in, FUSED_RESIDUAL);
  for (int axis = 0; residual && axis < out->rank; axis++)
    if (residual->type.rank != out->rank ||
        !dim_merge(out->dims[axis], residual->type.dims[axis], &out->dims[axis]))
      return fail(INGOT_INVALID_MODEL, "its result cannot be added to shape %s",
                  type_shape_text(&residual->type).text);
  return INGOT_OK;
}

static ingot_status fused_infer(const node *n, const fact *in, tensor_type *out) {
  PASS(base_of(n)->infer(n, in, out));
  return fused_merge_residual(n, in, out);
}

static ingot_status fused_reference(const node *n, const tensor *in, tensor *out) {
  PASS(base_of(n)->reference(n, in, out));
  const tensor *bias = n->op == &op_fused_matmul ? OPTIONAL_INPUT(n, in, FUSED_BIAS) : NULL;
  const tensor *residual = OPTIONAL_INPUT(n, in, FUSED_RESIDUAL);
  activation a = fused_activation(n);
  bool residual_first = fused_residual_comes_first(n);
  for (int64_t i = 0, count = tensor_count(out); i < count; i++) {
    double x = tensor_get(out, i) + (bias ? tensor_get(bias, i % bias->shape[0]) : 0);
    double added = residual ? tensor_get(residual, i) : 0;
    tensor_set(
        out, i,
        residual_first ? activation_reference(a, x + added) : activation_reference(a, x) + added);
  }
  return INGOT_OK;
}

static double fused_flops(const node *n, const tensor *in, const tensor *out) {
  return base_of(n)->flops(n, in, out);
}

const op op_fused_conv = {"FusedConv",          FLOAT32_ONLY,         .min_inputs = 2,
                          .max_inputs = 4,      .infer = fused_infer, .reference = fused_reference,
                          .flops = fused_flops, .detail = &op_conv};

const op op_fused_matmul = {"FusedMatMul",        FLOAT32_ONLY,
                            .min_inputs = 2,      .max_inputs = 4,
                            .infer = fused_infer, .reference = fused_reference,
                            .flops = fused_flops, .detail = &op_matmul};

static ingot_status silu_infer(const node *n, const fact *in, tensor_type *out) {
  *out = in->type;
  return INGOT_OK;
}

static ingot_status silu_reference(const node *n, const tensor *in, tensor *out) {
  for (int64_t i = 0, count = tensor_count(out); i < count; i++)
    tensor_set(out, i, activation_reference((activation){ACTIVATION_SILU}, tensor_get(in, i)));
  return INGOT_OK;
}

const op op_silu = {"Silu",
                    FLOAT32_ONLY,
                    .min_inputs = 1,
                    .max_inputs = 1,
                    .traits = OP_ELEMENTWISE,
                    .infer = silu_infer,
                    .reference = silu_reference};

static ingot_status attention_infer(const node *n, const fact *in, tensor_type *out) {
  fact weights_and_v[2] = {{{INGOT_FLOAT32}}, in[2]};
  PASS(op_matmul.infer(n, in, &weights_and_v[0].type));
  if (node_input(n, ATTENTION_MASK))
    PASS(type_broadcast(&weights_and_v[0].type, &in[ATTENTION_MASK].type));
  return op_matmul.infer(n, weights_and_v, out);
}

tensor as_matrices(const tensor *t, const tensor *out, int64_t rows, int64_t columns) {
  tensor like = *out;
  like.shape[like.rank - 2] = rows;
  like.shape[like.rank - 1] = columns;
  return tensor_broadcast(t, &like);
}

attention_operands attention_operands_of(const node *n, const tensor *in, const tensor *out) {
  attention_operands a = {.heads = tensor_span(out, 0, out->rank - 2),
                          .rows = out->shape[out->rank - 2],
                          .depth = in[0].shape[in[0].rank - 1],
                          .keys = in[2].shape[in[2].rank - 2],
                          .width = out->shape[out->rank - 1]};
  a.q = as_matrices(&in[0], out, a.rows, a.depth);
  a.k = as_matrices(&in[1], out, a.depth, a.keys);
  a.v = as_matrices(&in[2], out, a.keys, a.width);
  if (node_input(n, ATTENTION_MASK)) a.mask = as_matrices(&in[ATTENTION_MASK], out, a.rows, a.keys);
  return a;
}

int64_t matrix_offset(const tensor *t, int64_t index) {
  return strided_offset(t, t->rank - 2, index);
}

static double element(const tensor *t, int64_t matrix, int64_t row, int64_t column) {
  return tensor_get(t, matrix_offset(t, matrix) + row * t->strides[t->rank - 2] +
                           column * t->strides[t->rank - 1]);
}

static double score(const node *n, const attention_operands *a, int64_t head, int64_t row,
                    int64_t key) {
  double sum = 0;
  for (int64_t i = 0; i < a->depth; i++)
    sum += element(&a->q, head, row, i) * element(&a->k, head, i, key);
  return sum * attr_float(n, "scale", 1) + (a->mask.dtype ? element(&a->mask, head, row, key) : 0);
}

static ingot_status attention_reference(const node *n, const tensor *in, tensor *out) {
  attention_operands a = attention_operands_of(n, in, out);
  float *y = out->data;
  for (int64_t line = 0; line < a.heads * a.rows; line++, y += a.width) {
    int64_t head = line / a.rows, row = line % a.rows;
    double peak = -INFINITY, sum = 0;
    for (int64_t key = 0; key < a.keys; key++) peak = fmax(peak, score(n, &a, head, row, key));
    for (int64_t key = 0; key < a.keys; key++) sum += exp(score(n, &a, head, row, key) - peak);
    for (int64_t i = 0; i < a.width; i++) y[i] = 0;
    for (int64_t key = 0; key < a.keys; key++) {
      double weight = exp(score(n, &a, head, row, key) - peak) / sum;
      if (isnan(weight) && attr_int(n, "zero_nan_rows", 0)) weight = 0;
      for (int64_t i = 0; i < a.width; i++) y[i] += (float)(weight * element(&a.v, head, key, i));
    }
  }
  return INGOT_OK;
}

static double attention_flops(const node *n, const tensor *in, const tensor *out) {
  attention_operands a = attention_operands_of(n, in, out);
  return 2.0 * (double)a.heads * (double)a.rows * (double)a.keys * (double)(a.depth + a.width);
}

const op op_fused_attention = {"FusedAttention",         FLOAT32_ONLY,
                               .min_inputs = 3,          .max_inputs = 4,
                               .infer = attention_infer, .reference = attention_reference,
                               .flops = attention_flops};
