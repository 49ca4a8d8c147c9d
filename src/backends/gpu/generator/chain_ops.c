// The operators of fused chains. They go through their members' own rules and reference kernels.
#include "backends/gpu/generator/chain.h"
#include "graph/infer.h"
#include "ops/arguments.h"
#include "ops/ops.h"

ingot_status chain_infer(const chain *c, const fact *in, fact *terms) {
  for (int i = 0; i < c->term_count; i++) {
    const chain_term *t = &c->terms[i];
    if (t->kind != TERM_NODE) {
      terms[i] = t->kind == TERM_SCALAR ? t->value->fact : in[t->input];
      terms[i].type.dtype = t->dtype;
      continue;
    }
    fact inputs[CHAIN_OPERANDS] = {0};
    for (int j = 0; j < t->node->in_count; j++)
      if (t->inputs[j] != NO_TERM) inputs[j] = terms[t->inputs[j]];
    terms[i] = (fact){0};
    TRY(node_infer_types(t->node, inputs, &terms[i].type), NODE_FORMAT, NODE_ARGS(t->node));
  }
  return INGOT_OK;
}

static ingot_dtype fused_dtype(const node *n, const fact *in, int output) {
  return chain_result(n->prepared)->dtype;
}

static ingot_status fused_infer(const node *n, const fact *in, tensor_type *out) {
  const chain *c = n->prepared;
  fact terms[MAX_CHAIN_TERMS];
  PASS(chain_infer(c, in, terms));
  *out = terms[c->term_count - 1].type;
  return INGOT_OK;
}

// The inner results' sizes are known only once the rules have run, so this allocates after all.
static ingot_status run_members(const node *n, const tensor *in, const tensor *out, arena *memory) {
  const chain *c = n->prepared;
  fact given[CHAIN_OPERANDS + 1], terms[MAX_CHAIN_TERMS];
  for (int i = 0; i < n->in_count; i++) given[i] = fact_of_tensor(&in[i]);
  PASS(chain_infer(c, given, terms));
  for (int i = 0; i < c->term_count; i++) {
    const chain_term *t = &c->terms[i];
    if (t->kind != TERM_NODE) continue;
    tensor inputs[CHAIN_OPERANDS] = {0}, result = type_tensor(&terms[i].type, out->data);
    for (int j = 0; j < t->node->in_count; j++)
      if (t->inputs[j] != NO_TERM)
        inputs[j] = type_tensor(&terms[t->inputs[j]].type, terms[t->inputs[j]].data);
    if (t != chain_result(c))
      NEED_MEMORY(result.data = arena_alloc(memory, tensor_bytes(&result), 1));
    terms[i].data = result.data;
    if (tensor_count(&result)) PASS(op_compute(t->node, inputs, &result));
  }
  return INGOT_OK;
}

// Only for a chain that is sent back to the host.
static ingot_status fused_reference(const node *n, const tensor *in, tensor *out) {
  arena memory = {0};
  ingot_status status = run_members(n, in, out, &memory);
  arena_free(&memory);
  return status;
}

#define FUSES_A_CHAIN                                                                            \
  .domain = FUSED_DOMAIN, .min_inputs = 1, .max_inputs = CHAIN_OPERANDS + 1, .types = ALL_TYPES, \
  .result_dtype = fused_dtype, .infer = fused_infer, .reference = fused_reference

const op op_fused_chain = {"FusedChain", FUSES_A_CHAIN};
const op op_fused_reduction = {"FusedReduction", FUSES_A_CHAIN,
                               .shape_inputs = INPUT_BIT(REDUCED_AXES)};
