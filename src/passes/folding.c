// Rules that compute at build time what no input can change.
#include "ops/ops.h"
#include "passes/match.h"
#include "passes/passes.h"

// Beyond this a node such as Expand is left for run time, so that the engine's file stays small.
static const size_t max_growth = (size_t)64 << 20;

static bool may_be_folded(const node *n) {
  return !(n->op->traits & (OP_RANDOM | OP_HEAVY)) && !n->body_count;
}

// If the allowance does not cover the node, it stays, and its program is judged with it.
static bool pays_for(const node *n, patch *p) {
  allowance *a = n->graph->allowance;
  outlay cost = {0};
  patch_fail(p, constant_fold_outlay(n, &cost));
  outlay_add(&cost, (outlay){(double)n->graph->arena->bytes, a->folded_steps});
  if (p->status || !allowance_covers(a, cost, 0)) return false;
  a->folded_steps = cost.steps;
  return true;
}

// Weights grow by so much when they become floats, or a byte's codes get a byte each.
static size_t natural_growth(const op *o) {
  return o == &op_cast || o == &op_dequantize_linear || o == &op_unpack ? 4 : 2;
}

// A body may never run, so a node in it that refuses its constants is left to fail when it does.
static bool forgives_failure(const node *n, patch *p) {
  if (!p->status || !n->graph->is_body) return false;
  ingot_code code = ingot_status_code(p->status);
  if (code != INGOT_INVALID_ARGUMENT && code != INGOT_INVALID_MODEL) return false;
  ingot_status_free(p->status);
  p->status = INGOT_OK;
  return true;
}

static bool fold_constants(node *n, patch *p) {
  if (!may_be_folded(n) || n->op->evaluate) return false;
  size_t read = 0, written = 0;
  for (int i = 0; i < n->in_count; i++) {
    if (!is_absent_or_constant(n->in[i])) return false;
    if (n->in[i]) read += tensor_bytes(&n->in[i]->constant->tensor);
  }
  for (int i = 0; i < n->out_count; i++) {
    if (!n->out[i]) continue;
    if (!type_is_known(type_of(n->out[i]))) return false;
    tensor result = type_tensor(type_of(n->out[i]), NULL);
    written += tensor_bytes(&result);
    // Strings repeat as pointers here, but in full in a saved engine.
    if (result.dtype == INGOT_STRING && written > SMALL_CONSTANT_BYTES) return false;
  }
  if (written > natural_growth(n->op) * read + max_growth) return false;
  if (!pays_for(n, p)) return p->status != INGOT_OK;
  constant **made = ARENA_NEW(n->graph->arena, constant *, n->out_count);
  patch_fail(p, made ? constant_fold(n->graph->arena, n, made) : fail_out_of_memory());
  for (int i = 0; made && i < n->out_count && !p->status; i++)
    if (n->out[i]) patch_replace(p, n->out[i], patch_constant(p, made[i]));
  return !forgives_failure(n, p);
}

// Weights that are stored in fewer bits than they are used in.
static bool expands_weights(const node *n) {
  const constant *c = n->in_count && n->in[0] ? n->in[0]->constant : NULL;
  if (!c) return false;
  ingot_dtype stored = c->tensor.dtype;
  if (n->op == &op_dequantize_linear) return c->tensor.rank >= 2 && stored != INGOT_INT32;
  return n->op == &op_cast && (stored == INGOT_FLOAT16 || stored == INGOT_BFLOAT16) &&
         is_float32(n->out[0]) && tensor_bytes(&c->tensor) > SMALL_CONSTANT_BYTES / 2;
}

static bool fold_compact_constants(node *n, patch *p) {
  return !expands_weights(n) && fold_constants(n, p);
}

static bool expand_weights(node *n, patch *p) { return expands_weights(n) && fold_constants(n, p); }

// `tensors` and `blocks` have an entry for each input, then each output; `blocks` has one more.
static ingot_status evaluate_now(node *n, patch *p, tensor *tensors, block *blocks, arena *heap) {
  for (int i = 0; i < n->in_count; i++)
    if (n->in[i]) PASS(constant_borrow(n->in[i]->constant, &blocks[i], &tensors[i]));
  result_set r = {tensors + n->in_count, blocks + n->in_count, blocks + n->in_count + n->out_count,
                  heap};
  for (int i = 0; i < n->out_count; i++)
    if (n->out[i]) r.out[i].dtype = type_of(n->out[i])->dtype;
  PASS(n->op->evaluate(n, tensors, &r));
  for (int i = 0; i < n->out_count; i++)
    if (n->out[i])
      patch_replace(p, n->out[i],
                    patch_tensor(p, r.out[i].dtype, r.out[i].rank, r.out[i].shape, r.out[i].data));
  return INGOT_OK;
}

// Exporters write a range as NonZero of ones, for one.
static bool fold_data_dependent(node *n, patch *p) {
  if (!may_be_folded(n) || !n->op->evaluate) return false;
  for (int i = 0; i < n->in_count; i++)
    if (n->in[i] &&
        (!n->in[i]->constant || tensor_bytes(&n->in[i]->constant->tensor) > max_growth / 64))
      return false;
  for (int i = 0; i < n->out_count; i++)
    if (n->out[i] && dtype_is_pointer(type_of(n->out[i])->dtype)) return false;
  if (!pays_for(n, p)) return p->status != INGOT_OK;
  arena memory = {0};
  int count = n->in_count + n->out_count + 1;
  tensor *tensors = ARENA_NEW(&memory, tensor, count);
  block *blocks = ARENA_NEW(&memory, block, count);
  patch_fail(
      p, tensors && blocks ? evaluate_now(n, p, tensors, blocks, &memory) : fail_out_of_memory());
  for (int i = 0; blocks && i < count; i++) block_free(&blocks[i]);
  arena_free(&memory);
  return !forgives_failure(n, p);
}

static bool fold_known_shape(node *n, patch *p) {
  const fact *result = &n->out[0]->fact;
  if (!result->elements) return false;
  int64_t contents[MAX_TRACKED] = {0};
  tensor t = type_tensor(&result->type, contents);
  for (int64_t i = 0; i < tensor_count(&t); i++) {
    if (!dim_is_known(result->elements[i])) return false;
    tensor_set_int(&t, i, dim_value(result->elements[i]));
  }
  patch_replace(p, n->out[0], patch_tensor(p, t.dtype, t.rank, t.shape, contents));
  return true;
}

// The reader settles the conditions that it can; others are known only after folding.
static bool take_branch(node *n, patch *p) {
  double holds;
  if (!value_scalar(n->in[0], &holds)) return false;
  const node *before = n->prev;
  value **results = ARENA_NEW(n->graph->arena, value *, n->out_count);
  patch_fail(p, results ? graph_copy_branch(n, holds == 0, results) : fail_out_of_memory());
  if (n->prev != before) p->first_new = before ? before->next : n->graph->first;
  for (int i = 0; results && i < n->out_count; i++) patch_replace(p, n->out[i], results[i]);
  return true;
}

const rule folding_rules[] = {
    RULE(&op_if, take_branch, "Ifs replaced by the branch that they take"),
    {NULL, fold_compact_constants, "fold_constants", "constant nodes folded"},
    RULE(NULL, fold_data_dependent, "constant nodes of data-dependent size folded"),
    RULE(NULL, fold_known_shape, "shape computations resolved"),
    {0},
};

const rule expansion_rules[] = {
    RULE(NULL, expand_weights, "narrow weights widened for layers that compute in floats"),
    {0},
};
