#include "ops/banded.h"

#include "ops/ops.h"

static ingot_status infer_part(const node *part, const tensor_type *x, tensor_type *out) {
  fact in[FUSED_BIAS + 1] = {{*x}};
  for (int i = 1; i < part->in_count; i++) in[i] = part->in[i]->fact;
  *out = (tensor_type){INGOT_FLOAT32, UNKNOWN_RANK};
  TRY(part->op->infer(part, in, out), NODE_FORMAT, NODE_ARGS(part));
  return INGOT_OK;
}

static ingot_status banded_infer(const node *n, const fact *in, tensor_type *out) {
  tensor_type middle;
  PASS(infer_part(banded_first(n), &in->type, &middle));
  PASS(infer_part(banded_second(n), &middle, out));
  if (n->out_count == 1) return INGOT_OK;
  out[1] = out[0];
  out[1].dims[2] = out[1].dims[3] = dim_of(1);
  return INGOT_OK;
}

tensor banded_middle(const node *n, const tensor *in) {
  tensor_type x = type_of_tensor(in), middle;
  // A made-up shape for choosing tactics may be too small for the window.
  ingot_status status = infer_part(banded_first(n), &x, &middle);
  if (status) middle = banded_first(n)->out[0]->fact.type;
  ingot_status_free(status);
  return type_tensor(&middle, NULL);
}

static double banded_flops(const node *n, const tensor *in, const tensor *out) {
  const node *first = banded_first(n), *second = banded_second(n);
  const tensor middle = banded_middle(n, in);
  const double flops = first->op->flops(first, in, &middle);
  if (!second->op->flops) return flops;
  return flops + second->op->flops(second, (tensor[]){middle, in[BANDED_SECOND + 1]}, out);
}

const op op_banded_conv = {
    "BandedConv",          FUSED_DOMAIN,         .types = DTYPE_BIT(INGOT_FLOAT32),
    .min_inputs = 2,       .max_inputs = 6,      .max_outputs = 2,
    .infer = banded_infer, .flops = banded_flops};

static ingot_status gated_infer(const node *n, const fact *in, tensor_type *out) {
  PASS(op_conv.infer(n, in, out));
  return fused_merge_residual(n, in, out);
}

static double gated_flops(const node *n, const tensor *in, const tensor *out) {
  return op_conv.flops(n, in, out);
}

const op op_gated_conv = {"GatedConv",         FUSED_DOMAIN,    .types = DTYPE_BIT(INGOT_FLOAT32),
                          .min_inputs = 2,     .max_inputs = 5, .infer = gated_infer,
                          .flops = gated_flops};
