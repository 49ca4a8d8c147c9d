// Rules that leave as much of a quantised graph as they can working on uint8 codes. All are exact.
// They end because DequantizeLinear and sign flips only move later, and QuantizeLinear earlier.
#include "passes/codes.h"

#include <math.h>

bool has_plain_coding(const node *n, ingot_dtype dtype, coding *c) {
  bool quantizes = n && n->op == &op_quantize_linear;
  if (!quantizes && !(n && n->op == &op_dequantize_linear)) return false;
  const value *codes = quantizes ? n->out[0] : n->in[0], *real = quantizes ? n->in[0] : n->out[0];
  double scale, zero = 0;
  if (dtype_of(codes) != dtype || !is_float32(real) || !is_float32(n->in[1]) ||
      rank_of(real) == UNKNOWN_RANK || attr_int(n, "precision", 0) ||
      !value_scalar(n->in[1], &scale) || (node_input(n, 2) && !value_scalar(n->in[2], &zero)))
    return false;
  *c = (coding){(float)scale, (int)zero};
  return isnormal(c->scale) && c->scale > 0;
}

value *codes_behind(const value *v, coding *c) {
  const node *n = producer_if(v, &op_dequantize_linear);
  return has_plain_coding(n, INGOT_UINT8, c) ? n->in[0] : NULL;
}

static value *emit_bytes(patch *p, ingot_dtype dtype, int flipped_bits) {
  uint8_t bytes[256];
  for (int i = 0; i < 256; i++) bytes[i] = (uint8_t)(i ^ flipped_bits);
  return patch_tensor(p, dtype, 1, (int64_t[]){256}, bytes);
}

value *emit_all_codes(patch *p, ingot_dtype dtype) { return emit_bytes(p, dtype, 0); }

bool is_sign_flip(const value *v) {
  const node *lookup = producer_if(v, &op_lookup);
  return lookup && attr_int(lookup, "flips_sign", 0);
}

value *emit_sign_flip(patch *p, value *codes) {
  if (codes && is_sign_flip(codes)) return codes->producer->in[0];
  value *table = emit_bytes(p, dtype_of(codes) == INGOT_INT8 ? INGOT_UINT8 : INGOT_INT8, 0x80);
  return patch_node(p, &op_lookup, VALUES(codes, table), ATTRS(INT_ATTR("flips_sign", 1)));
}

static value_list copy_inputs(patch *p, const node *n, int count) {
  value **inputs = ARENA_NEW(n->graph->arena, value *, count);
  if (!inputs) patch_fail(p, fail_out_of_memory());
  for (int i = 0; inputs && i < n->in_count; i++) inputs[i] = n->in[i];
  return (value_list){inputs, inputs ? count : 0};
}

static value_list inputs_with(patch *p, const node *n, int index, value *v) {
  value_list inputs = copy_inputs(p, n, (int)max_i64(n->in_count, index + 1));
  if (inputs.count) ((value **)inputs.at)[index] = v;
  return inputs;
}

value *emit_amended(patch *p, const node *layer, int index, value *v, attribute_list more) {
  return patch_node_like(p, layer->op, layer, inputs_with(p, layer, index, v), more);
}

static value *emit_coding(patch *p, const op *o, value *x, coding c) {
  return patch_node(
      p, o,
      VALUES(x, patch_scalar(p, INGOT_FLOAT32, c.scale), patch_scalar(p, INGOT_UINT8, c.zero)),
      NO_ATTRS);
}

static bool make_unsigned(node *n, patch *p) {
  coding c;
  if (!has_plain_coding(n, INGOT_INT8, &c) || n->in[0]->constant) return false;
  c.zero += 128;
  if (n->op == &op_dequantize_linear) {
    patch_replace(p, n->out[0], emit_coding(p, n->op, emit_sign_flip(p, n->in[0]), c));
    return true;
  }
  value *codes = emit_coding(p, n->op, n->in[0], c);
  // The flip takes the name, and is usually dropped.
  const char *name = arena_printf(n->graph->arena, "%s" UNSIGNED_SUFFIX, n->out[0]->name);
  if (!name) patch_fail(p, fail_out_of_memory());
  if (codes && name) codes->name = name;
  patch_replace(p, n->out[0], emit_sign_flip(p, codes));
  return true;
}

static bool drop_double_flip(node *n, patch *p) {
  if (!is_sign_flip(n->out[0]) || !is_sign_flip(n->in[0])) return false;
  patch_replace(p, n->out[0], n->in[0]->producer->in[0]);
  return true;
}

static bool drop_round_trip(node *n, patch *p) {
  coding to, from;
  value *codes = codes_behind(n->in[0], &from);
  if (!codes || !has_plain_coding(n, INGOT_UINT8, &to) || !is_same_coding(from, to)) return false;
  patch_replace(p, n->out[0], codes);
  return true;
}

static bool comes_before(const node *earlier, const node *n) {
  while (n && n != earlier) n = n->prev;
  return n;
}

static bool merge_quantizers(node *n, patch *p) {
  coding own, other;
  if (!has_plain_coding(n, INGOT_UINT8, &own)) return false;
  FOR_EACH_USE (u, n->in[0]) {
    if (u->node == n || u->node->op != n->op || u->node->in[0] != n->in[0] ||
        !has_plain_coding(u->node, INGOT_UINT8, &other) || !is_same_coding(own, other) ||
        !comes_before(u->node, n))
      continue;
    patch_replace(p, n->out[0], u->node->out[0]);
    return true;
  }
  return false;
}

// The DequantizeLinear or the sign flip that gives `v`. Weights keep theirs, for their layer.
static const node *decoder_of(const value *v, coding *c) {
  *c = (coding){0};
  if (is_sign_flip(v)) return dtype_of(v) == INGOT_INT8 ? v->producer : NULL;
  const value *codes = codes_behind(v, c);
  return codes && !codes->constant ? v->producer : NULL;
}

static bool pick_from_codes(node *n, patch *p) {
  int count = picked_inputs(n);
  coding first, other;
  const node *decoder = count ? decoder_of(n->in[0], &first) : NULL;
  for (int i = 1; decoder && i < count; i++)
    if (!decoder_of(n->in[i], &other) || !is_same_coding(first, other)) return false;
  if (!decoder) return false;
  value_list inputs = copy_inputs(p, n, n->in_count);
  value **picked = ARENA_NEW(n->graph->arena, value *, n->out_count);
  if (!picked) patch_fail(p, fail_out_of_memory());
  if (p->status || !picked) return true;
  for (int i = 0; i < count; i++) ((value **)inputs.at)[i] = n->in[i]->producer->in[0];
  patch_node_outputs(p, n->op, inputs, (attribute_list){n->attributes, n->attribute_count}, picked,
                     n->out_count);
  node *heir = picked[0] ? picked[0]->producer : NULL;
  for (int i = 0; i < n->out_count; i++)
    if (n->out[i]) patch_replace(p, n->out[i], emit_amended(p, decoder, 0, picked[i], NO_ATTRS));
  p->heir = heir;
  return true;
}

static bool quantize_before_picking(node *n, patch *p) {
  coding c;
  const node *picker = value_sole_reader(n->in[0]) ? n->in[0]->producer : NULL;
  int count = picker && picker->out_count == 1 ? picked_inputs(picker) : 0;
  if (!count || picker->op == &op_slice || picker->op == &op_gather ||
      !has_plain_coding(n, INGOT_UINT8, &c))
    return false;
  for (int i = 0; i < count; i++)
    if (rank_of(picker->in[i]) == UNKNOWN_RANK) return false;
  value_list inputs = copy_inputs(p, picker, picker->in_count);
  for (int i = 0; i < count && inputs.count; i++)
    ((value **)inputs.at)[i] = emit_coding(p, n->op, picker->in[i], c);
  patch_replace(p, n->out[0], patch_node_like(p, picker->op, picker, inputs, NO_ATTRS));
  return true;
}

// Only the rows that a run asks for are dequantised.
static bool gather_codes(node *n, patch *p) {
  const node *table = producer_if(n->in[0], &op_dequantize_linear);
  if (!table || !table->in[0]->constant || n->in[1]->constant || rank_of(n->in[0]) != 2 ||
      attr_int(n, "axis", 0) != 0 || attr_int(table, "block_size", 0) || !is_float32(n->out[0]) ||
      !is_float32(table->in[1]) || !table->in[1]->constant ||
      !is_absent_or_constant(node_input(table, 2)) ||
      (dtype_of(table->in[0]) != INGOT_INT8 && dtype_of(table->in[0]) != INGOT_UINT8))
    return false;
  value *numbers = emit_cast(p, emit_all_codes(p, dtype_of(table->in[0])), INGOT_FLOAT32);
  value *rows = EMIT(p, lookup, emit_gather(p, table->in[0], n->in[1], 0), numbers);
  bool by_rows =
      tensor_count(&table->in[1]->constant->tensor) > 1 && attr_int(table, "axis", 1) % 2 == 0;
  for (int i = 2; i >= 1; i--) {
    if (!node_input(table, i)) continue;
    value *x = emit_cast(p, table->in[i], INGOT_FLOAT32);
    if (by_rows) x = emit_gather(p, EMIT(p, reshape, x, INTS(p, -1, 1)), n->in[1], 0);
    rows = i == 2 ? EMIT(p, sub, rows, x) : EMIT(p, mul, rows, x);
  }
  patch_replace(p, n->out[0], rows);
  return true;
}

// PyTorch guards attention's weights so, but no code stands for NaN.
static bool drop_nan_guard(node *n, patch *p) {
  const node *test = producer_if(n->in[0], &op_is_nan);
  coding c;
  if (!test || !codes_behind(test->in[0], &c) ||
      !type_same_shape(type_of(n->in[2]), type_of(n->out[0])))
    return false;
  patch_replace(p, n->out[0], n->in[2]);
  return true;
}

const rule code_rules[] = {
    RULE(&op_where, drop_nan_guard, "tests of codes for NaN removed"),
    RULE(NULL, make_unsigned, "signed codes made unsigned"),
    RULE(&op_lookup, drop_double_flip, "changes of sign removed"),
    RULE(&op_quantize_linear, drop_round_trip, "round trips through floats removed"),
    RULE(&op_quantize_linear, merge_quantizers, "equal quantisations merged"),
    RULE(&op_quantize_linear, quantize_before_picking, "quantisations moved towards their layers"),
    RULE(&op_gather, gather_codes, "embedding tables kept as codes"),
    RULE(NULL, pick_from_codes, "poolings and moves done on codes"),
    {0},
};
