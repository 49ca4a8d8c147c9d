// ONNX Runtime's operators on weights that have a scale for each block, and whose codes are packed
// into bytes.
#include "ops/types/quantized.h"

static ingot_status check_bits(int64_t bits) {
  if (bits == 2 || bits == 4 || bits == 8) return INGOT_OK;
  return fail(INGOT_UNSUPPORTED, "'bits' is %" PRId64 ", but Ingot takes 2, 4 or 8", bits);
}

static value *dequantize_blocks(patch *p, quantized w, int64_t axis, int64_t size, int64_t bits) {
  if (!w.zero && dtype_of(w.codes) == INGOT_UINT8)
    w.zero =
        EMIT(p, expand, patch_scalar(p, INGOT_UINT8, 1 << (bits - 1)), EMIT(p, shape, w.scale));
  return patch_node(p, &op_dequantize_linear, VALUES(w.codes, w.scale, w.zero),
                    ATTRS(INT_ATTR("axis", axis), INT_ATTR("block_size", size)));
}

// ---- MatMulNBits

typedef struct {
  int64_t depth, columns, bits, size, blocks;
} weight_layout;

static value *as_rows(patch *p, value *x, const weight_layout *l, int64_t length) {
  return EMIT(p, reshape, x, INTS(p, l->columns, length));
}

static value *unpack_rows(patch *p, value *bytes, const weight_layout *l, int64_t count) {
  value *rows = as_rows(p, bytes, l, ceil_div(count * l->bits, 8));
  if (l->bits == 8) return rows;
  return patch_node(p, &op_unpack, VALUES(rows, emit_index(p, count)),
                    ATTRS(INT_ATTR("bits", l->bits)));
}

// DequantizeLinear has no zero points between the codes.
static value *dequantize_around_reals(patch *p, quantized w, const weight_layout *l) {
  value *each_block = INTS(p, l->columns, l->blocks, -1);
  value *codes = emit_cast(p, EMIT(p, reshape, w.codes, each_block), dtype_of(w.scale));
  value *centred = EMIT(p, sub, codes, EMIT(p, reshape, w.zero, each_block));
  value *weights = EMIT(p, mul, centred, EMIT(p, reshape, w.scale, each_block));
  return as_rows(p, weights, l, l->blocks * l->size);
}

// [columns, depth]
static value *nbits_weights(const node *n, const weight_layout *l, patch *p) {
  int64_t padded = l->blocks * l->size;
  value *zero = node_input(n, 3);
  quantized w = {unpack_rows(p, n->in[1], l, padded), as_rows(p, n->in[2], l, l->blocks)};
  if (is_float(dtype_of(zero))) {
    w.zero = as_rows(p, zero, l, l->blocks);
    return emit_slice(p, dequantize_around_reals(p, w, l), 1, 0, l->depth);
  }
  if (zero) w.zero = unpack_rows(p, zero, l, l->blocks);
  if (padded > l->depth) w.codes = emit_slice(p, w.codes, 1, 0, l->depth);
  return dequantize_blocks(p, w, 1, l->size, l->bits);
}

static ingot_status matmul_nbits_import(node *n, int opset, patch *p) {
  PASS(check_before_expanding(n));
  weight_layout l = {attr_int(n, "K", 0), attr_int(n, "N", 0), attr_int(n, "bits", 4),
                     attr_int(n, "block_size", 0)};
  PASS(check_bits(l.bits));
  REQUIRE(min_i64(l.depth, l.columns) > 0 && max_i64(l.depth, l.columns) <= INT32_MAX &&
              l.size > 0 && l.size <= INT32_MAX && l.size % 8 == 0,
          "'K', 'N' and 'block_size' must be positive, and the last a multiple of 8");
  PASS(check_dtype(&n->in[1]->fact, DTYPE_BIT(INGOT_UINT8), "B"));
  if (attr_int(n, "weight_prepacked", 0) || node_input(n, 4))
    return fail(
        INGOT_UNSUPPORTED,
        "Ingot takes neither prepacked weights nor 'g_idx'; quantise the model without them");
  l.blocks = ceil_div(l.depth, l.size);
  value *y = EMIT(p, matmul, n->in[0], TRANSPOSE(p, nbits_weights(n, &l, p), 1, 0));
  if (node_input(n, 5)) y = EMIT(p, add, y, EMIT(p, reshape, n->in[5], INTS(p, l.columns)));
  patch_replace(p, n->out[0], y);
  return INGOT_OK;
}

const op op_matmul_nbits = {
    "MatMulNBits",
    MICROSOFT_DOMAIN,
    .since = 1,
    .notes =
        "2, 4 or 8 bits, without `g_idx`. The weights become floats as the model loads, in memory "
        "and in a "
        "saved engine. `accuracy_level` is ignored.",
    .min_inputs = 3,
    .max_inputs = 6,
    .attributes = "K:i N:i accuracy_level:i bits:i block_size:i weight_prepacked:i",
    .types = FLOAT_TYPES,
    .import = matmul_nbits_import,
};

// ---- GatherBlockQuantized

// The first `count` codes along the last axis. It runs with the model, so it uses a table: Unpack
// would make a written model need opset 29.
static value *look_up_codes(patch *p, value *bytes, int64_t bits, value *count) {
  int64_t per_byte = 8 / bits, merged[MAX_RANK] = {0};
  int rank = rank_of(bytes);
  if (bits == 8 || rank < 1) return bytes;
  uint8_t table[256 * 4];
  for (int64_t i = 0; i < 256 * per_byte; i++)
    table[i] = (uint8_t)(i / per_byte >> i % per_byte * bits & ((1 << bits) - 1));
  value *codes = emit_gather(p, patch_tensor(p, INGOT_UINT8, 2, (int64_t[]){256, per_byte}, table),
                             emit_cast(p, bytes, INGOT_INT32), 0);
  merged[rank - 1] = dim_value(bytes->fact.type.dims[rank - 1]) * per_byte;
  codes = EMIT(p, reshape, codes, patch_ints(p, merged, rank));
  return count ? EMIT(p, slice, codes, INTS(p, 0), count, INTS(p, -1)) : codes;
}

static ingot_status gather_blocks_import(node *n, int opset, patch *p) {
  PASS(check_before_expanding(n));
  quantized w = {n->in[0], n->in[2], node_input(n, 3)};
  value *indices = n->in[1];
  PASS(require_rank(indices));
  const tensor_type *data = &w.codes->fact.type;
  if (!type_is_known(data) || (w.zero && !type_is_known(&w.zero->fact.type)))
    return fail(INGOT_UNSUPPORTED, "its data and zero points must have fixed shapes");
  int64_t gathered = attr_int(n, "gather_axis", 0), blocked = attr_int(n, "quantize_axis", 1);
  PASS(check_axis(gathered, data));
  PASS(check_axis(blocked, data));
  gathered = axis_from_front(gathered, data->rank);
  blocked = axis_from_front(blocked, data->rank);
  int64_t bits = data->dtype == INGOT_UINT8 ? attr_int(n, "bits", 4) : 8;
  int64_t size = attr_int(n, "block_size", 128);
  PASS(check_bits(bits));
  REQUIRE(size > 0, "'block_size' cannot be %" PRId64, size);
  REQUIRE(bits == 8 || (gathered == 0 && blocked > 0), "packed data is gathered by whole rows");
  if (gathered == blocked) {
    patch_replace(p, n->out[0],
                  emit_gather(p, dequantize_blocks(p, w, blocked, size, bits), indices, gathered));
    return INGOT_OK;
  }
  w.codes = look_up_codes(p, emit_gather(p, w.codes, indices, gathered), bits, NULL);
  if (w.zero)
    w.zero = look_up_codes(p, emit_gather(p, w.zero, indices, gathered), bits,
                           emit_lengths(p, w.scale, -1, MAX_RANK));
  w.scale = emit_gather(p, w.scale, indices, gathered);
  if (blocked > gathered) blocked += rank_of(indices) - 1;
  patch_replace(p, n->out[0], dequantize_blocks(p, w, blocked, size, bits));
  return INGOT_OK;
}

const op op_gather_block_quantized = {
    "GatherBlockQuantized",
    MICROSOFT_DOMAIN,
    .since = 1,
    .notes =
        "Integer data only. The table stays quantised, unless it is gathered along its blocks.",
    .min_inputs = 3,
    .max_inputs = 4,
    .attributes = "bits:i block_size:i gather_axis:i quantize_axis:i",
    .types = DTYPE_BIT(INGOT_UINT8) | DTYPE_BIT(INGOT_UINT4) | DTYPE_BIT(INGOT_INT4),
    .import = gather_blocks_import,
};
