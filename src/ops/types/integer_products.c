// MatMulInteger and ConvInteger. With its zero point taken off, a code fits 16 bits, so products
// are exact; sums wrap at 32 bits.
#include "ops/elements.h"
#include "ops/types/quantized.h"
#include "ops/window.h"

// Both factors are held as lines of int16 along the depth, with zeros up to a multiple of LANES.
// The right one is made PANEL lines at a time. SAFE_DEPTH products cannot overflow an int32.
enum { LANES = 8, PANEL = 32, GROUP = 4, SAFE_DEPTH = 1 << 15 };

static int code_at(const tensor *t, int64_t at) {
  int flip = t->dtype == INGOT_INT8 ? 0x80 : 0;
  return (((const uint8_t *)t->data)[at] ^ flip) - flip;
}

static void make_line(const tensor *t, int64_t start, int64_t stride, int64_t depth, int zero,
                      int16_t *restrict line) {
  for (int64_t k = 0; k < depth; k++) line[k] = (int16_t)(code_at(t, start + k * stride) - zero);
  for (int64_t k = depth; k % LANES; k++) line[k] = 0;
}

static void add_products(const int16_t *a, const int16_t *b, int64_t pitch, int64_t depth,
                         uint32_t sums[GROUP]) {
  int32_t first = 0, second = 0, third = 0, fourth = 0;
  // The mask changes nothing, but shows the compiler that whole vectors will do.
  for (int64_t k = 0; k < (depth & -LANES); k++) {
    first += a[k] * b[k];
    second += a[k] * b[k + pitch];
    third += a[k] * b[k + 2 * pitch];
    fourth += a[k] * b[k + 3 * pitch];
  }
  sums[0] += (uint32_t)first;
  sums[1] += (uint32_t)second;
  sums[2] += (uint32_t)third;
  sums[3] += (uint32_t)fourth;
}

typedef struct {
  int64_t pitch;
  int16_t *left, *panel;
} factors;

static size_t factors_bytes(int64_t rows, int64_t depth) {
  return (size_t)mul_saturating(2 * (rows + PANEL), round_up(depth + 1, LANES));
}

static factors factors_in(void *scratch, int64_t depth) {
  factors f = {round_up(depth, LANES), .panel = scratch};
  f.left = f.panel + PANEL * f.pitch;
  memset(f.panel, 0, (size_t)(PANEL * f.pitch) * sizeof *f.panel);
  return f;
}

// y[j] is the product of left line `row` and the panel's line j.
static void multiply_by_panel(const factors *f, int64_t row, int64_t columns, int32_t *y) {
  uint32_t sums[PANEL] = {0};
  for (int64_t j = 0; j < columns; j += GROUP)
    for (int64_t k = 0; k < f->pitch; k += SAFE_DEPTH)
      add_products(f->left + row * f->pitch + k, f->panel + j * f->pitch + k, f->pitch,
                   min_i64(SAFE_DEPTH, f->pitch - k), sums + j);
  memcpy(y, sums, (size_t)columns * sizeof *y);
}

static ingot_dtype sum_dtype(const node *n, const fact *in, int output) { return INGOT_INT32; }

static ingot_status check_code_types(const node *n, const fact *in) {
  PASS(check_dtype(&in[1], BYTE_TYPES, n->in[1]->name));
  for (int i = 0; i < 2; i++)
    REQUIRE(!node_input(n, 2 + i) || in[2 + i].type.dtype == in[i].type.dtype,
            "'%s' is %s, but its zero point is %s", n->in[i]->name,
            ingot_dtype_name(in[i].type.dtype), ingot_dtype_name(in[2 + i].type.dtype));
  return INGOT_OK;
}

// ---- MatMulInteger

// Operand 0 or 1 with at least two axes.
static tensor_type as_matrices(tensor_type type, int operand) {
  if (type.rank != 1) return type;
  tensor_type matrix = {type.dtype, 2, {dim_of(1), dim_of(1)}};
  matrix.dims[!operand] = type.dims[0];
  return matrix;
}

// The shape of an operand's zero point: a list has one for each row of A, or each column of B.
static tensor_type zero_shape(tensor_type zero, int operand) { return as_matrices(zero, !operand); }

static ingot_status matmul_integer_infer(const node *n, const fact *in, tensor_type *out) {
  PASS(check_code_types(n, in));
  PASS(op_matmul.infer(n, in, out));
  out->dtype = INGOT_INT32;
  for (int i = 0; i < 2; i++) {
    if (!node_input(n, 2 + i)) continue;
    tensor_type lines = as_matrices(in[i].type, i);
    lines.dims[lines.rank - 1 - i] = dim_of(1);
    PASS(check_stretches_to(&(fact){zero_shape(in[2 + i].type, i)}, &lines, "zero_point"));
  }
  return INGOT_OK;
}

// The matrices and zero points of an operand, seen with the axes of the result's batch.
typedef struct {
  tensor codes, zero;
  int along, across;  // The axes of the depth, and of the lines.
} operand_view;

static operand_view view_operand(const node *n, const tensor *in, const tensor *out, int operand) {
  static const uint8_t no_zero_point;
  int batch = (int)max_i64(max_i64(in[0].rank, in[1].rank) - 2, 0);
  tensor_type type = as_matrices(type_of_tensor(&in[operand]), operand);
  tensor codes = type_tensor(&type, in[operand].data), like = *out;
  like.rank = batch + 2;
  like.shape[batch] = codes.shape[codes.rank - 2];
  like.shape[batch + 1] = codes.shape[codes.rank - 1];
  tensor zero = tensor_dense(INGOT_UINT8, 0, NULL, &no_zero_point);
  if (node_input(n, 2 + operand)) {
    type = zero_shape(type_of_tensor(&in[2 + operand]), operand);
    zero = type_tensor(&type, in[2 + operand].data);
  }
  return (operand_view){tensor_broadcast(&codes, &like), tensor_broadcast(&zero, &like),
                        batch + !operand, batch + operand};
}

static void make_lines(const operand_view *v, int64_t matrix, int64_t first, int64_t count,
                       int64_t pitch, int16_t *to) {
  const tensor *codes = &v->codes, *zero = &v->zero;
  int64_t start = strided_offset(codes, codes->rank - 2, matrix);
  int64_t zero_start = strided_offset(zero, zero->rank - 2, matrix);
  for (int64_t i = first; i < first + count; i++, to += pitch)
    make_line(codes, start + i * codes->strides[v->across], codes->strides[v->along],
              codes->shape[v->along], code_at(zero, zero_start + i * zero->strides[v->across]), to);
}

static size_t matmul_integer_scratch(const node *n, const tensor *in, const tensor *out) {
  return factors_bytes(in->rank > 1 ? in->shape[in->rank - 2] : 1, in->shape[in->rank - 1]);
}

static ingot_status matmul_integer_reference(const node *n, const tensor *in, tensor *out,
                                             void *scratch) {
  operand_view a = view_operand(n, in, out, 0), b = view_operand(n, in, out, 1);
  int64_t rows = a.codes.shape[a.across], columns = b.codes.shape[b.across];
  factors f = factors_in(scratch, a.codes.shape[a.along]);
  for (int64_t matrix = 0; matrix < tensor_span(&a.codes, 0, a.across); matrix++) {
    int32_t *y = (int32_t *)out->data + matrix * rows * columns;
    make_lines(&a, matrix, 0, rows, f.pitch, f.left);
    for (int64_t first = 0; first < columns; first += PANEL) {
      int64_t count = min_i64(PANEL, columns - first);
      make_lines(&b, matrix, first, count, f.pitch, f.panel);
      for (int64_t i = 0; i < rows; i++) multiply_by_panel(&f, i, count, y + i * columns + first);
    }
  }
  return INGOT_OK;
}

static bool matmul_integer_mixes_axis(const node *n, int axis) {
  return op_matmul.mixes_axis(n, axis);
}

static double matmul_integer_flops(const node *n, const tensor *in, const tensor *out) {
  return op_matmul.flops(n, in, out);
}

const op op_matmul_integer = {
    "MatMulInteger",
    .since = 10,
    .notes = "Exact on every processor.",
    .min_inputs = 2,
    .max_inputs = 4,
    .types = BYTE_TYPES,
    .result_dtype = sum_dtype,
    .infer = matmul_integer_infer,
    .scratch_bytes = matmul_integer_scratch,
    .reference_in_scratch = matmul_integer_reference,
    .mixes_axis = matmul_integer_mixes_axis,
    .flops = matmul_integer_flops,
};

// ---- ConvInteger

static ingot_status conv_integer_infer(const node *n, const fact *in, tensor_type *out) {
  PASS(check_code_types(n, in));
  node without_bias = *n;
  without_bias.in_count = 2;
  PASS(op_conv.infer(&without_bias, in, out));
  PASS(check_scalar(OPTIONAL_INPUT(n, in, 2), "x_zero_point"));
  return check_stretches_to(OPTIONAL_INPUT(n, in, 3), &(tensor_type){.rank = 1, {out->dims[1]}},
                            "w_zero_point");
}

// Where each tap of the window of output `place` lies within a channel; -1 in the padding.
static void locate_taps(const window *w, int64_t place, int64_t *offsets) {
  int64_t corner[3];
  window_origin(w, place, corner);
  for (int64_t i = 0, z = corner[0]; i < w->kernel[0]; i++, z += w->dilation[0]) {
    for (int64_t j = 0, y = corner[1]; j < w->kernel[1]; j++, y += w->dilation[1]) {
      bool inside = z >= 0 && z < w->input[0] && y >= 0 && y < w->input[1];
      for (int64_t k = 0, x = corner[2]; k < w->kernel[2]; k++, x += w->dilation[2])
        *offsets++ =
            inside && x >= 0 && x < w->input[2] ? (z * w->input[1] + y) * w->input[2] + x : -1;
    }
  }
}

typedef struct {
  const tensor *x;
  int zero;
  int64_t channels, taps, plane;  // Of one group of the input.
  int64_t *offsets;               // [PANEL][taps]
  factors factors;
} convolution;

static void make_window_lines(const convolution *c, int64_t start, int64_t places) {
  for (int64_t i = 0; i < places; i++) {
    int16_t *restrict line = c->factors.panel + i * c->factors.pitch;
    for (int64_t tap = 0; tap < c->taps; tap++) {
      int64_t offset = c->offsets[i * c->taps + tap];
      for (int64_t channel = 0; channel < c->channels; channel++)
        line[channel * c->taps + tap] =
            (int16_t)(offset < 0 ? 0
                                 : code_at(c->x, start + channel * c->plane + offset) - c->zero);
    }
  }
}

static int64_t tap_count(const tensor *weights) {
  return weights->shape[1] ? tensor_span(weights, 2, weights->rank) : 0;
}

static size_t conv_integer_scratch(const node *n, const tensor *in, const tensor *out) {
  if (!tensor_count(out)) return 0;
  return (size_t)tap_count(&in[1]) * PANEL * sizeof(int64_t) +
         factors_bytes(in[1].shape[0], tensor_span(&in[1], 1, in[1].rank));
}

static ingot_status conv_integer_reference(const node *n, const tensor *in, tensor *out,
                                           void *scratch) {
  const tensor *weights = &in[1], *zeros = OPTIONAL_INPUT(n, in, 3);
  window declared = window_of(n, in, weights, out), w = window_in_3d(&declared);
  convolution c = {in,
                   node_input(n, 2) ? code_at(&in[2], 0) : 0,
                   weights->shape[1],
                   tap_count(weights),
                   tensor_span(in, 2, in->rank),
                   scratch};
  int64_t depth = c.channels * c.taps, filters = out->shape[1], groups = attr_int(n, "group", 1);
  int64_t group_filters = filters / groups, places = tensor_span(out, 2, out->rank);
  c.factors = factors_in(c.offsets + PANEL * c.taps, depth);
  for (int64_t i = 0; i < filters; i++)
    make_line(weights, i * depth, 1, depth, zeros ? code_at(zeros, i % tensor_count(zeros)) : 0,
              c.factors.left + i * c.factors.pitch);
  for (int64_t first = 0; first < places; first += PANEL) {
    int64_t count = min_i64(PANEL, places - first);
    for (int64_t i = 0; depth && i < count; i++) locate_taps(&w, first + i, c.offsets + i * c.taps);
    for (int64_t group = 0; group < out->shape[0] * groups; group++) {
      make_window_lines(&c, group * c.channels * c.plane, count);
      for (int64_t i = group * group_filters; i < (group + 1) * group_filters; i++)
        multiply_by_panel(&c.factors, i % filters, count,
                          (int32_t *)out->data + i * places + first);
    }
  }
  return INGOT_OK;
}

static bool conv_integer_mixes_axis(const node *n, int axis) { return op_conv.mixes_axis(n, axis); }

static double conv_integer_flops(const node *n, const tensor *in, const tensor *out) {
  return op_conv.flops(n, in, out);
}

const op op_conv_integer = {
    "ConvInteger",
    .since = 10,
    .notes = "One to three spatial axes. Exact on every processor.",
    .min_inputs = 2,
    .max_inputs = 4,
    .attributes = WINDOW_ATTRIBUTES " group:i",
    .types = BYTE_TYPES,
    .result_dtype = sum_dtype,
    .infer = conv_integer_infer,
    .scratch_bytes = conv_integer_scratch,
    .reference_in_scratch = conv_integer_reference,
    .mixes_axis = conv_integer_mixes_axis,
    .flops = conv_integer_flops,
};
