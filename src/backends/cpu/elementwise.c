// Arithmetic, activations, formulas, conversions and copies, on any strides.
#include <string.h>

#include "backends/cpu/grains.h"
#include "ops/ops.h"

static bool is_squaring_pow(const node *n) {
  double exponent;
  return n->op == &op_pow && value_scalar(n->in[1], &exponent) && exponent == 2;
}

// False if the node is no arithmetic that the microkernel has.
static bool arithmetic_of(const node *n, map_kind *kind) {
  static const op *const ops[MAP_KINDS] = {[MAP_ADD] = &op_add,
                                           [MAP_SUB] = &op_sub,
                                           [MAP_MUL] = &op_mul,
                                           [MAP_DIV] = &op_div,
                                           [MAP_PRELU] = &op_prelu,
                                           [MAP_MAX] = &op_max,
                                           [MAP_MIN] = &op_min,
                                           [MAP_NEG] = &op_neg,
                                           [MAP_ABS] = &op_abs,
                                           [MAP_SQRT] = &op_sqrt,
                                           [MAP_RECIPROCAL] = &op_reciprocal,
                                           [MAP_EXP] = &op_exp};
  const op *o = is_squaring_pow(n) ? &op_mul : n->op == &op_sum ? &op_add : n->op;
  for (*kind = MAP_ADD; *kind < MAP_KINDS; ++*kind)
    if (ops[*kind] == o && n->in_count == (*kind < MAP_NEG ? 2 : 1)) return true;
  *kind = MAP_ACTIVATION;
  return false;
}

static bool elementwise_accepts(const node *n) {
  map_kind kind;
  return is_float32_of_any_rank(n) &&
         (arithmetic_of(n, &kind) || activation_of(n).kind != ACTIVATION_NONE);
}

// The result takes the order of an input of its own size, so that channels-last stays so.
static void elementwise_layouts(const layer *l, const tensor *in, const tensor *out,
                                layout *in_layouts, layout *out_layouts) {
  out_layouts[0].kind = LAYOUT_ANY;
  for (int i = l->node->in_count - 1; i >= 0; i--) {
    in_layouts[i].kind = LAYOUT_ANY;
    if (in[i].dtype && in[i].rank == out->rank && tensor_count(&in[i]) == tensor_count(out) &&
        (i == l->node->in_count - 1 || !l->node->in[i]->constant))
      out_layouts[0] = layout_like(&in[i]);
  }
}

typedef struct {
  walk walk;
  map_kind kind;
  activation activation;
  int second;  // Which input is the second operand.
} map_params;

static ingot_status elementwise_bind(step *s, arena *memory) {
  map_params *p = s->params = ARENA_NEW(memory, map_params, 1);
  NEED_MEMORY(p);
  p->second = arithmetic_of(s->layer.node, &p->kind) && p->kind < MAP_NEG &&
              !is_squaring_pow(s->layer.node);
  p->activation = activation_of(s->layer.node);
  p->walk = walk_over((const tensor *[]){s->out, s->in, &s->in[p->second]}, 3);
  return INGOT_OK;
}

static void map_block(const step *s, const walk_block *b) {
  const map_params *p = s->params;
  microkernels_of(&s->layer)->map(&(map_args){
      p->kind, p->activation, b->rows, b->length, (const float *)s->in->data + b->offsets[1],
      (const float *)s->in[p->second].data + b->offsets[2], (float *)s->out->data + b->offsets[0],
      b->steps[1], b->steps[2], b->steps[0], b->pitches[1], b->pitches[2], b->pitches[0]});
}

static void map_grains(const step *s, int64_t first, int64_t end, void *scratch) {
  visit_grains(s, first, end, map_block);
}

static ingot_status elementwise_run(const step *s, const run_env *env) {
  run_grains(s, env, map_grains);
  return INGOT_OK;
}

const kernel elementwise_kernel = {"elementwise", elementwise_accepts,
                                   .layouts = elementwise_layouts, .bind = elementwise_bind,
                                   .run = elementwise_run};

static bool formula_accepts(const node *n) { return n->op == &op_fused_formula; }

typedef struct {
  walk walk;
  const formula *formula;
} formula_params;

static ingot_status formula_bind(step *s, arena *memory) {
  _Static_assert(1 + FORMULA_INPUTS <= WALK_OPERANDS, "one walk has them all");
  const node *n = s->layer.node;
  const tensor *operands[WALK_OPERANDS] = {s->out};
  for (int i = 0; i < n->in_count; i++) operands[1 + i] = &s->in[i];
  formula_params p = {walk_over(operands, 1 + n->in_count), node_formula(n)};
  NEED_MEMORY(s->params = arena_copy(memory, &p, sizeof p));
  return INGOT_OK;
}

static formula_rows rows_in_block(const tensor *t, const walk_block *b, int operand) {
  return (formula_rows){(float *)t->data + b->offsets[operand], b->steps[operand],
                        b->pitches[operand]};
}

static void formula_block(const step *s, const walk_block *b) {
  const formula_params *p = s->params;
  formula_args a = {p->formula, b->rows, b->length, .out = rows_in_block(s->out, b, 0)};
  for (int i = 0; i < p->formula->input_count; i++) a.in[i] = rows_in_block(&s->in[i], b, 1 + i);
  microkernels_of(&s->layer)->formula(&a);
}

static void formula_grains(const step *s, int64_t first, int64_t end, void *scratch) {
  visit_grains(s, first, end, formula_block);
}

static ingot_status formula_run(const step *s, const run_env *env) {
  run_grains(s, env, formula_grains);
  return INGOT_OK;
}

const kernel formula_kernel = {"formula", formula_accepts, .layouts = elementwise_layouts,
                               .bind = formula_bind, .run = formula_run};

static bool half_cast_accepts(const node *n) {
  if (n->op != &op_cast) return false;
  dtype_set ends = DTYPE_BIT(n->in[0]->fact.type.dtype) | DTYPE_BIT(n->out[0]->fact.type.dtype);
  return ends == (DTYPE_BIT(INGOT_FLOAT16) | DTYPE_BIT(INGOT_FLOAT32));
}

static void cast_grains(const step *s, int64_t first, int64_t end, void *scratch) {
  const microkernels *mk = microkernels_of(&s->layer);
  int64_t at = first * GRAIN, count = min_i64(end * GRAIN, tensor_count(s->out)) - at;
  if (s->out->dtype == INGOT_FLOAT32)
    mk->widen_halves((const uint16_t *)s->in->data + at, (float *)s->out->data + at, count);
  else
    mk->narrow_to_halves((const float *)s->in->data + at, (uint16_t *)s->out->data + at, count);
}

static ingot_status half_cast_run(const step *s, const run_env *env) {
  run_grains(s, env, cast_grains);
  return INGOT_OK;
}

const kernel half_cast_kernel = {"half-cast", half_cast_accepts, .run = half_cast_run};

static ingot_status copy_bind(step *s, arena *memory) {
  walk w = walk_over((const tensor *[]){s->out, s->in}, 2);
  // If the source is contiguous along another axis, bring that one next to the rows: each block is
  // then a plain transposition.
  for (int axis = 0, next = w.rank - 2; axis < next && walk_row_stride(&w, 1) != 1; axis++) {
    if (w.strides[1][axis] != 1) continue;
    int64_t *lists[] = {w.shape, w.strides[0], w.strides[1]};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
      int64_t moved = lists[i][axis];
      lists[i][axis] = lists[i][next];
      lists[i][next] = moved;
    }
    break;
  }
  NEED_MEMORY(s->params = arena_copy(memory, &w, sizeof w));
  return INGOT_OK;
}

static void copy_block(const step *s, const walk_block *b) {
  const int64_t size = (int64_t)ingot_dtype_size(s->out->dtype);
  char *to = (char *)s->out->data + b->offsets[0] * size,
       *from = (char *)s->in->data + b->offsets[1] * size;
  if (b->steps[0] == 1 && b->steps[1] == 1) {
    for (int64_t row = 0; row < b->rows; row++)
      memcpy(to + row * b->pitches[0] * size, from + row * b->pitches[1] * size,
             (size_t)(b->length * size));
  } else if (size == 4 && b->steps[0] == 1 && b->pitches[1] == 1) {
    microkernels_of(&s->layer)->transpose((const float *)from, b->steps[1], b->length, b->rows,
                                          (float *)to, b->pitches[0]);
  } else {
    tensor_copy(
        &(tensor){s->out->dtype, 2, {b->rows, b->length}, {b->pitches[0], b->steps[0]}, to},
        &(tensor){s->out->dtype, 2, {b->rows, b->length}, {b->pitches[1], b->steps[1]}, from});
  }
}

static void copy_grains(const step *s, int64_t first, int64_t end, void *scratch) {
  visit_grains(s, first, end, copy_block);
}

static ingot_status copy_run(const step *s, const run_env *env) {
  run_grains(s, env, copy_grains);
  return INGOT_OK;
}

const kernel copy_kernel = {"copy", .bind = copy_bind, .run = copy_run};
