// Matrix products.
#include "graph/patch.h"
#include "ops/arguments.h"
#include "ops/elements.h"
#include "ops/ops.h"

// Summing a tile of outputs together spreads the cost of fetching an element of any type.
enum { TILE_ROWS = 16, TILE_COLUMNS = 64 };

typedef struct {
  const tensor *of;  // NULL for an absent one.
  int64_t start, row_stride, column_stride;
} matrix;

// y = alpha * a * b + beta * c
typedef struct {
  matrix a, b, c, y;
  int64_t rows, columns, depth;
  double alpha, beta;
} product;

static int64_t place_in(const matrix *m, int64_t row, int64_t column) {
  return m->start + row * m->row_stride + column * m->column_stride;
}

static void multiply_tile(const product *p, int64_t top, int64_t left) {
  int64_t rows = min_i64(TILE_ROWS, p->rows - top),
          columns = min_i64(TILE_COLUMNS, p->columns - left);
  double sums[TILE_ROWS][TILE_COLUMNS] = {0}, factors[TILE_ROWS], values[TILE_COLUMNS] = {0};
  for (int64_t k = 0; k < p->depth; k++) {
    tensor_load(p->a.of, place_in(&p->a, top, k), p->a.row_stride, rows, factors);
    tensor_load(p->b.of, place_in(&p->b, k, left), p->b.column_stride, columns, values);
    for (int64_t i = 0; i < rows; i++)
      for (int64_t j = 0; j < columns; j++) sums[i][j] += factors[i] * values[j];
  }
  for (int64_t i = 0; i < rows; i++) {
    if (p->c.of)
      tensor_load(p->c.of, place_in(&p->c, top + i, left), p->c.column_stride, columns, values);
    for (int64_t j = 0; j < columns; j++)
      sums[i][j] = p->alpha * sums[i][j] + (p->c.of ? p->beta * values[j] : 0);
    tensor_store(p->y.of, place_in(&p->y, top + i, left), 1, columns, sums[i]);
  }
}

static int64_t integer_at(const matrix *m, int64_t row, int64_t column) {
  return m->of ? tensor_get_int(m->of, place_in(m, row, column)) : 0;
}

static void multiply_integers(const product *p) {
  for (int64_t i = 0; i < p->rows; i++) {
    for (int64_t j = 0; j < p->columns; j++) {
      int64_t sum = 0, addend = integer_mul((int64_t)p->beta, integer_at(&p->c, i, j));
      for (int64_t k = 0; k < p->depth; k++)
        sum = integer_add(sum, integer_mul(integer_at(&p->a, i, k), integer_at(&p->b, k, j)));
      tensor_set_int(p->y.of, place_in(&p->y, i, j),
                     integer_add(integer_mul((int64_t)p->alpha, sum), addend));
    }
  }
}

static void multiply(const product *p) {
  if (!is_float(p->y.of->dtype)) {
    multiply_integers(p);
    return;
  }
  for (int64_t left = 0; left < p->columns; left += TILE_COLUMNS)
    for (int64_t top = 0; top < p->rows; top += TILE_ROWS) multiply_tile(p, top, left);
}

static int batch_rank(int rank) { return rank > 2 ? rank - 2 : 0; }

static ingot_status matmul_infer(const node *n, const fact *in, tensor_type *out) {
  const tensor_type *a = &in[0].type, *b = &in[1].type;
  REQUIRE(a->rank && b->rank && !dim_differs(a->dims[a->rank - 1], b->dims[batch_rank(b->rank)]),
          "shapes %s and %s cannot be multiplied", SHAPE(a), SHAPE(b));
  tensor_type b_batch = *b;
  b_batch.rank = batch_rank(b->rank);
  *out = *a;
  out->rank = batch_rank(a->rank);
  TRY(type_broadcast(out, &b_batch), "multiplying shapes %s and %s", SHAPE(a), SHAPE(b));
  if (a->rank > 1) out->dims[out->rank++] = a->dims[a->rank - 2];
  if (b->rank > 1) out->dims[out->rank++] = b->dims[b->rank - 1];
  return INGOT_OK;
}

// Where each of an operand's matrices starts, for each place of `batch`.
static tensor matrix_starts(const tensor *operand, const tensor *batch) {
  tensor own = *operand;
  own.rank = batch_rank(operand->rank);
  return tensor_broadcast(&own, batch);
}

static ingot_status matmul_reference(const node *n, const tensor *in, tensor *out) {
  const tensor *a = &in[0], *b = &in[1];
  int64_t rows = a->rank > 1 ? a->shape[a->rank - 2] : 1, depth = a->shape[a->rank - 1];
  int64_t columns = b->rank > 1 ? b->shape[b->rank - 1] : 1;
  product p = {.a = {a, 0, depth, 1},
               .b = {b, 0, columns, 1},
               .y = {out, 0, columns, 1},
               rows,
               columns,
               depth,
               .alpha = 1};
  tensor batch = *out;
  batch.rank = batch_rank(a->rank > b->rank ? a->rank : b->rank);
  tensor a_starts = matrix_starts(a, &batch), b_starts = matrix_starts(b, &batch);
  for (int64_t i = 0, count = tensor_count(&batch); i < count; i++) {
    p.a.start = strided_offset(&a_starts, batch.rank, i);
    p.b.start = strided_offset(&b_starts, batch.rank, i);
    p.y.start = i * rows * columns;
    multiply(&p);
  }
  return INGOT_OK;
}

static bool matmul_mixes_axis(const node *n, int axis) { return names_axis(n, -1, axis); }

static double matmul_flops(const node *n, const tensor *in, const tensor *out) {
  return in->rank ? 2 * (double)tensor_count(out) * (double)in->shape[in->rank - 1] : 0;
}

const op op_matmul = {
    "MatMul",
    .since = 1,
    .min_inputs = 2,
    .max_inputs = 2,
    .types = WIDE_NUMBER_TYPES,
    .same_type_inputs = ALL_INPUTS,
    .infer = matmul_infer,
    .reference = matmul_reference,
    .mixes_axis = matmul_mixes_axis,
    .flops = matmul_flops,
};

static bool transposes_a(const node *n) { return attr_int(n, "transA", 0); }
static bool transposes_b(const node *n) { return attr_int(n, "transB", 0); }

static ingot_status check_factors(const node *n, ingot_dtype dtype) {
  float alpha = attr_float(n, "alpha", 1), beta = attr_float(n, "beta", 1);
  bool whole = alpha == truncf(alpha) && beta == truncf(beta) && fabsf(alpha) < 0x1p31F &&
               fabsf(beta) < 0x1p31F;
  if (is_float(dtype) || whole) return INGOT_OK;
  return fail(INGOT_UNSUPPORTED, "with %s inputs, 'alpha' and 'beta' must be 32-bit integers",
              ingot_dtype_name(dtype));
}

static value *swap_last_axes(patch *p, value *x) {
  int rank = x->fact.type.rank;
  if (rank < 2) return x;
  int64_t perm[MAX_RANK];
  for (int axis = 0; axis < rank; axis++) perm[axis] = axis < rank - 2 ? axis : 2 * rank - 3 - axis;
  return patch_node(p, &op_transpose, VALUES(x), ATTRS(INTS_ATTR("perm", perm, rank)));
}

static value *scale_by(patch *p, value *x, float factor) {
  if (!x || factor == 1) return x;
  ingot_dtype dtype = x->fact.type.dtype;
  value *scalar = patch_scalar(p, dtype, factor);
  if (scalar && !is_float(dtype)) tensor_set_int(&scalar->constant->tensor, 0, (int64_t)factor);
  return patch_node(p, &op_mul, VALUES(x, scalar), NO_ATTRS);
}

// From opset 29, A may have any rank. Spelling that out keeps Gemm a product of two matrices.
static ingot_status gemm_import(node *n, int opset, patch *p) {
  PASS(check_before_expanding(n));
  drop_old_attribute(p, "broadcast", opset, 7);
  value *a = n->in[0], *b = n->in[1], *c = node_input(n, 2);
  if (opset < 29 || a->fact.type.rank == 2 || b->fact.type.rank != 2) return INGOT_OK;
  if (a->fact.type.rank == UNKNOWN_RANK && transposes_a(n)) return INGOT_OK;
  PASS(check_factors(n, a->fact.type.dtype));
  if (transposes_a(n)) a = swap_last_axes(p, a);
  if (transposes_b(n)) b = swap_last_axes(p, b);
  value *y =
      scale_by(p, patch_node(p, &op_matmul, VALUES(a, b), NO_ATTRS), attr_float(n, "alpha", 1));
  if (y && c && attr_float(n, "beta", 1) != 0) {
    if (y->fact.type.rank != UNKNOWN_RANK) PASS(check_stretches_to(&c->fact, &y->fact.type, "C"));
    c = scale_by(p, c, attr_float(n, "beta", 1));
    y = patch_node(p, &op_add, VALUES(y, c), NO_ATTRS);
  }
  patch_replace(p, n->out[0], y);
  return INGOT_OK;
}

static ingot_status gemm_infer(const node *n, const fact *in, tensor_type *out) {
  const tensor_type *a = &in[0].type, *b = &in[1].type;
  bool turn_a = transposes_a(n), turn_b = transposes_b(n);
  REQUIRE(a->rank == 2 && b->rank == 2 && !dim_differs(a->dims[!turn_a], b->dims[turn_b]),
          "shapes %s%s and %s%s cannot be multiplied as matrices", SHAPE(a),
          turn_a ? " transposed" : "", SHAPE(b), turn_b ? " transposed" : "");
  PASS(check_factors(n, a->dtype));
  *out = (tensor_type){a->dtype, 2, {a->dims[turn_a], b->dims[!turn_b]}};
  return check_stretches_to(OPTIONAL_INPUT(n, in, 2), out, "C");
}

static matrix matrix_of(const tensor *t, bool transposed) {
  return (matrix){t, 0, t->strides[transposed], t->strides[!transposed]};
}

static ingot_status gemm_reference(const node *n, const tensor *in, tensor *out) {
  product p = {
      .a = matrix_of(&in[0], transposes_a(n)),
      .b = matrix_of(&in[1], transposes_b(n)),
      .y = matrix_of(out, false),
      .rows = out->shape[0],
      .columns = out->shape[1],
      .depth = in[0].shape[!transposes_a(n)],
      .alpha = attr_float(n, "alpha", 1),
      .beta = attr_float(n, "beta", 1),
  };
  tensor c;
  if (node_input(n, 2) && p.beta != 0) {
    c = tensor_broadcast(&in[2], out);
    p.c = matrix_of(&c, false);
  }
  multiply(&p);
  return INGOT_OK;
}

static bool gemm_mixes_axis(const node *n, int axis) { return axis == !transposes_a(n); }

static double gemm_flops(const node *n, const tensor *in, const tensor *out) {
  return 2 * (double)tensor_count(out) * (double)in->shape[!transposes_a(n)];
}

const op op_gemm = {
    "Gemm",
    .since = 1,
    .notes = "With integer matrices, `alpha` and `beta` must be whole numbers.",
    .min_inputs = 2,
    .max_inputs = 3,
    .attributes = "alpha:f beta:f transA:i transB:i broadcast:i",
    .types = WIDE_NUMBER_TYPES,
    .same_type_inputs = ALL_INPUTS,
    .import = gemm_import,
    .infer = gemm_infer,
    .reference = gemm_reference,
    .mixes_axis = gemm_mixes_axis,
    .flops = gemm_flops,
};
