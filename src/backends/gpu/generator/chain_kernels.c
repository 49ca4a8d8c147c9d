// Binds and launches chains: the elementwise kernel, and the one that ends in a reduction.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "backends/gpu/generator/chain.h"
#include "backends/gpu/generator/formulas.h"
#include "ops/arguments.h"
#include "ops/ops.h"

GPU_TEXT(chain_arguments);
GPU_TEXT(formulas);
GPU_TEXT(chain);
GPU_TEXT(elementwise);
GPU_TEXT(reduce);

_Static_assert(sizeof(chain_arguments) <= MAX_ARGUMENT_BYTES, "the arguments must fit a launch");
_Static_assert(CHAIN_OPERANDS + 3 <= MAX_LAUNCH_OPERANDS, "the operands must fit a launch");
_Static_assert(CHAIN_OPERANDS + 1 <= SPACE_OPERANDS, "the operands must fit a space");

enum {
  RESULT = CHAIN_OPERANDS,  // Its place among a space's operands.
  PLACES_PER_THREAD = 8,
  BUSY_GROUPS = 512,  // About as many as fill a large device.
  LONG_SHARE = 64,    // A thread with fewer places is done sooner than a second launch.
  PARTIAL_BYTES = 16,
};

typedef struct {
  chain_arguments arguments;
  space all;  // Never merged across the border between the reduced axes and the kept.
  int operand_count, inputs[CHAIN_OPERANDS];
} bound_chain;

static bool elementwise_accepts(const node *n) {
  return n->op == &op_fused_chain || (is_chainable(n) && !reduction_name(n));
}

static bool reduction_accepts(const node *n) {
  return n->op == &op_fused_reduction || (is_chainable(n) && reduction_name(n));
}

static bool chain_may_fault(const node *n) {
  chain spare;
  const chain *c = chain_of(n, &spare);
  for (const chain_term *t = c->terms; t <= chain_result(c); t++)
    if (t->kind == TERM_NODE && (t->node->op == &op_div || t->node->op == &op_mod) &&
        !is_float(t->dtype))
      return true;
  return false;
}

static ingot_status chain_compile(layer *l) {
  chain spare;
  const chain *c = chain_of(l->node, &spare);
  buffer code = {0};
  chain_source(&code, l, c);
  const char *body = c->reduces ? gpu_text_reduce : gpu_text_elementwise;
  return compile_over_space(
      l, &code,
      (const char *[]){gpu_text_chain_arguments, gpu_text_formulas, gpu_text_chain, body, NULL});
}

static void chain_layouts(const layer *l, const tensor *in, const tensor *out, layout *in_layouts,
                          layout *out_layouts) {
  const node *n = l->node;
  int64_t most = 0;
  out_layouts[0] = layout_row_major(LAYOUT_ANY);
  for (int i = 0; i < n->in_count; i++) {
    if (!n->in[i] || n->op->shape_inputs & INPUT_BIT(i)) continue;
    in_layouts[i] = layout_row_major(LAYOUT_ANY);
    // A constant lies as the file had it, which says nothing of what its neighbours want.
    int64_t weight = 2 * tensor_count(&in[i]) - (n->in[i]->constant != NULL);
    if (in[i].rank != out->rank || weight <= most) continue;
    most = weight;
    out_layouts[0] = layout_like(&in[i]);
  }
}

// An operand with the shape of `domain`.
static tensor stretched(const chain_term *t, const tensor *in, const fact *terms,
                        const tensor *domain) {
  tensor x = in[t->input];
  if (tensor_count(&x) == 1) x.rank = 0;
  if (t->node && x.rank) {
    int rank = terms[t->inputs[0]].type.rank;
    for (; x.rank < rank - axis_attribute(t->node, 1, rank); x.rank++) x.shape[x.rank] = 1;
  }
  return tensor_broadcast(&x, domain);
}

// Gives the shape over which the chain is computed, and its operands with that shape.
static ingot_status bind_operands(step *s, arena *memory, const chain *c, tensor *domain,
                                  tensor *operands) {
  const node *n = s->layer.node;
  bound_chain *b = s->params = ARENA_NEW(memory, bound_chain, 1);
  NEED_MEMORY(b);
  fact in[CHAIN_OPERANDS + 1], terms[MAX_CHAIN_TERMS];
  for (int i = 0; i < n->in_count; i++) in[i] = fact_of_tensor(&s->in[i]);
  PASS(chain_infer(c, in, terms));
  *domain = c->reduces ? type_tensor(&terms[chain_result(c)->inputs[0]].type, NULL) : *s->out;
  for (const chain_term *t = c->terms; t < chain_result(c); t++) {
    if (t->kind != TERM_OPERAND) continue;
    operands[t->slot] = stretched(t, s->in, terms, domain);
    b->inputs[t->slot] = t->input;
  }
  b->operand_count = c->operand_count;
  memcpy(b->arguments.scalars, c->words, sizeof c->words);
  return INGOT_OK;
}

static void append_axes(bound_chain *b, const space *added) {
  chain_arguments *a = &b->arguments;
  for (space_append(&b->all, added); a->rank < b->all.rank; a->rank++) {
    a->axes[a->rank] = divisor_of(b->all.shape[a->rank]);
    memcpy(a->strides[a->rank], b->all.strides[a->rank], sizeof a->strides[0]);
  }
}

// The launch for `width` places at a time. The operands follow `first` others.
static launch launch_of(const step *s, const run_env *env, int first, int width,
                        chain_arguments *a) {
  const bound_chain *b = s->params;
  *a = b->arguments;
  a->width = width;
  a->step = s->number;
  if (width > 1) a->axes[0] = divisor_of(a->axes[0].length / width);
  launch l = {
      {1, 1, 1}, GROUP_THREADS, first + b->operand_count, {s->out->data, env->fault, s->table},
      a,         sizeof *a};
  for (int i = 0; i < b->operand_count; i++) {
    const tensor *x = &s->in[b->inputs[i]];
    l.operands[first + i] = x->data;
    a->vectors |= (space_run_length(&b->all, i, x, width) == 4) << i;
  }
  return l;
}

static ingot_status elementwise_bind(step *s, arena *memory) {
  chain spare;
  tensor domain, operands[RESULT + 1] = {[RESULT] = *s->out};
  PASS(bind_operands(s, memory, chain_of(s->layer.node, &spare), &domain, operands));
  space places = space_over(operands, RESULT + 1, s->out, UINT32_MAX);
  append_axes(s->params, &places);
  return INGOT_OK;
}

static ingot_status elementwise_run(const step *s, const run_env *env) {
  const bound_chain *b = s->params;
  chain_arguments a;
  launch l = launch_of(s, env, 2, space_run_length(&b->all, RESULT, s->out, 4) == 4 ? 4 : 1, &a);
  a.count = (int)(tensor_count(s->out) / a.width);
  l.groups[0] = ceil_div(a.count, GROUP_THREADS);
  return queue_launch(env->queue, s->layer.compiled, &l);
}

const kernel gpu_elementwise_kernel = {
    "elementwise",
    elementwise_accepts,
    .compile = chain_compile,
    .may_fault = chain_may_fault,
    .layouts = chain_layouts,
    .bind = elementwise_bind,
    .run = elementwise_run,
};

static ingot_status find_reduced_axes(const step *s, const node *reduction, int rank,
                                      axis_set *reduced) {
  if (reduction->op == &op_arg_max || reduction->op == &op_arg_min) {
    *reduced = 1U << axis_attribute(reduction, 0, rank);
    return INGOT_OK;
  }
  fact in[REDUCED_AXES + 1] = {0};
  if (node_input(reduction, REDUCED_AXES)) in[REDUCED_AXES] = fact_of_tensor(&s->in[REDUCED_AXES]);
  int_list axes;
  PASS(list_of_input(reduction, in, REDUCED_AXES, "axes", &axes));
  if (!axes.count && !attr_int(reduction, "noop_with_empty_axes", 0)) axes = list_counting(rank);
  return list_to_axes(&axes, rank, reduced);
}

// An infinity saturates to an integer type's end.
static void find_identity(const op *o, ingot_dtype dtype, int words[2]) {
  double identity = o == &op_reduce_prod;
  if (o == &op_reduce_min) identity = INFINITY;
  if ((o == &op_reduce_max && dtype != INGOT_BOOL) || o == &op_reduce_log_sum_exp)
    identity = -INFINITY;
  tensor element = tensor_dense(dtype, 0, NULL, &(int64_t){0});
  tensor_set(&element, 0, identity);
  scalar_words(&element, words);
}

static int64_t group_count(const chain_arguments *a) {
  return ceil_div(a->count, GROUP_THREADS >> a->team_shift);
}

// Neighbouring threads go along whichever kind of axis is closest together in the lead operand.
static void share_work(chain_arguments *a, int lead, int64_t length) {
  a->is_across =
      a->reduced_rank < a->rank &&
      (!a->reduced_rank || abs(a->strides[a->reduced_rank][lead]) < abs(a->strides[0][lead]));
  a->width = !a->is_across && a->reduced_rank && length && a->axes[0].length % 4 == 0 ? 4 : 1;
  a->length = (int)(length / a->width);
  int64_t wanted = a->length / PLACES_PER_THREAD;
  a->team_shift = a->is_across
                      ? shift_to_reach(wanted, GROUP_THREADS >> shift_to_reach(a->count, WARP))
                      : shift_to_reach(max_i64(wanted, min_i64(a->length, WARP)), GROUP_THREADS);
  int64_t share = a->length >> a->team_shift;
  a->parts = share < LONG_SHARE
                 ? 1
                 : (int)clamp_i64(BUSY_GROUPS / group_count(a), 1, share / PLACES_PER_THREAD);
}

static ingot_status reduction_bind(step *s, arena *memory) {
  chain spare;
  const chain *c = chain_of(s->layer.node, &spare);
  const node *reduction = chain_result(c)->node;
  tensor domain, operands[RESULT + 1] = {0};
  PASS(bind_operands(s, memory, c, &domain, operands));
  bound_chain *b = s->params;
  axis_set reduced;
  PASS(find_reduced_axes(s, reduction, domain.rank, &reduced));
  for (int axis = 0, own = 0; axis < domain.rank; axis++) {
    if (!axis_in(axis, reduced)) operands[RESULT].strides[axis] = s->out->strides[own];
    own += !axis_in(axis, reduced) || s->out->rank == domain.rank;
  }
  int lead = 0;
  for (int i = 1; i < b->operand_count; i++)
    if (tensor_count(&s->in[b->inputs[i]]) > tensor_count(&s->in[b->inputs[lead]])) lead = i;
  const tensor *order = b->operand_count ? &operands[lead] : &domain;
  space folded = space_over(operands, RESULT + 1, order, reduced);
  space kept = space_over(operands, RESULT + 1, order, ~reduced);
  if (space_count(&folded) > INT32_MAX)
    return fail(INGOT_UNSUPPORTED,
                "a device cannot reduce more than 2^31 elements of shape %s to one; use the CPU",
                tensor_shape_text(&domain).text);
  append_axes(b, &folded);
  append_axes(b, &kept);
  chain_arguments *a = &b->arguments;
  a->reduced_rank = folded.rank;
  a->count = (int)tensor_count(s->out);
  a->last_wins = attr_int(reduction, "select_last_index", 0) != 0;
  find_identity(reduction->op, c->terms[chain_result(c)->inputs[0]].dtype, a->identity);
  share_work(a, lead, space_count(&folded));
  if (a->parts == 1) return INGOT_OK;
  s->table_bytes = (size_t)a->parts * (size_t)a->count * PARTIAL_BYTES;
  NEED_MEMORY(s->table = arena_alloc(memory, s->table_bytes, 1));
  return INGOT_OK;
}

static ingot_status reduction_run(const step *s, const run_env *env) {
  const bound_chain *b = s->params;
  chain_arguments a;
  launch l = launch_of(s, env, 3, b->arguments.width, &a);
  l.groups[0] = group_count(&a);
  l.groups[1] = a.parts;
  PASS(queue_launch(env->queue, s->layer.compiled, &l));
  if (a.parts == 1) return INGOT_OK;
  a.merges = true;
  l.groups[1] = 1;
  return queue_launch(env->queue, s->layer.compiled, &l);
}

const kernel gpu_reduction_kernel = {
    "reduction",
    reduction_accepts,
    .compile = chain_compile,
    .may_fault = chain_may_fault,
    .layouts = chain_layouts,
    .bind = reduction_bind,
    .run = reduction_run,
};
