// Makes StemConvs, and moves their neighbours into them. Each rule leaves one node fewer, or a stem
// in place of a convolution.
#include "backends/gpu/cuda/tensor/stem.h"
#include "passes/codes.h"

#define CONVERSION_ATTRS(scales, shifts) \
  FLOATS_ATTR("scales", scales, STEM_CHANNELS), FLOATS_ATTR("shifts", shifts, STEM_CHANNELS)

static const float ones[STEM_CHANNELS] = {1, 1, 1, 1};

static bool make_float_stem(node *n, patch *p) {
  if (is_integer_product(n) || !is_plain_convolution(n) || !fits_a_stem(n)) return false;
  patch_replace(
      p, n->out[0],
      patch_node_like(p, &op_stem_conv, n, VALUES(n->in[0], n->in[1], node_input(n, FUSED_BIAS)),
                      ATTRS(CONVERSION_ATTRS(ones, (float[STEM_CHANNELS]){0}))));
  return true;
}

static bool make_integer_stem(node *n, patch *p) {
  double scale, zero = 0;
  if (!fits_a_stem(n) || !value_scalar(n->in[INTEGER_X_SCALE], &scale) ||
      (node_input(n, INTEGER_X_ZERO) && !value_scalar(n->in[INTEGER_X_ZERO], &zero)))
    return false;
  float shifts[STEM_CHANNELS];
  for (int c = 0; c < STEM_CHANNELS; c++) shifts[c] = (float)-zero;
  patch_replace(
      p, n->out[0],
      patch_node_like(
          p, &op_stem_conv, n,
          VALUES(n->in[0], n->in[1], node_input(n, FUSED_BIAS), NULL, n->in[INTEGER_WEIGHT_SCALES]),
          ATTRS(CONVERSION_ATTRS(ones, shifts), FLOAT_ATTR("sum_scale", (float)scale),
                CODING_ATTRS(CODED_INPUT, (coding){0}))));
  return true;
}

// The node that gives `v`, if nothing else reads that, and it may lose its float32.
static const node *absorbable(const value *v) {
  return v->producer && value_sole_reader(v) && !node_keeps_float32(v->producer) ? v->producer
                                                                                 : NULL;
}

// The stem's input, or what that is a transposition of; *axis is where the channels are in it.
static value *picture_of(const node *stem, int *axis) {
  const node *turn = sole_producer_if(stem->in[0], &op_transpose);
  const int64_t *perm;
  const bool is_turned = turn && !node_keeps_float32(turn) && attr_ints(turn, "perm", &perm) == 4;
  *axis = is_turned ? (int)perm[1] : 1;
  return is_turned ? turn->in[0] : stem->in[0];
}

static bool replace_picture(node *stem, patch *p, value *picture, attribute_list more) {
  int axis;
  if (picture_of(stem, &axis) != stem->in[0])
    picture = patch_node_like(p, &op_transpose, stem->in[0]->producer, VALUES(picture), NO_ATTRS);
  patch_replace(p, stem->out[0], emit_amended(p, stem, 0, picture, more));
  return true;
}

static bool read_bytes(node *n, patch *p) {
  int axis;
  const node *cast = absorbable(picture_of(n, &axis));
  return cast && cast->op == &op_cast && dtype_of(cast->in[0]) == INGOT_UINT8 &&
         replace_picture(n, p, cast->in[0], NO_ATTRS);
}

// The kernel quantises first of all, so nothing from before that can join it.
static const node *step_before(const node *stem, int *axis) {
  const value *picture = picture_of(stem, axis);
  return integer_coding(stem, CODED_INPUT).scale ? NULL : absorbable(picture);
}

static bool quantize_input(node *n, patch *p) {
  int axis;
  const node *coder = step_before(n, &axis);
  return coder && coder->op == &op_recode && is_float32(coder->in[0]) &&
         !is_float32(coder->out[0]) && !node_input(coder, FUSED_RESIDUAL) &&
         fused_activation(coder).kind == ACTIVATION_NONE && !node_formula(coder) &&
         replace_picture(n, p, coder->in[0],
                         ATTRS(CODING_ATTRS(CODED_INPUT, integer_coding(coder, CODED_RESULT))));
}

static bool normalize_input(node *n, patch *p) {
  int axis;
  const node *last = step_before(n, &axis);
  if (!last || node_input(n, STEM_WEIGHT_SCALES) || !is_float32(last->out[0])) return false;
  const bool adds = last->op == &op_add || last->op == &op_sub;
  if (!adds && last->op != &op_mul && last->op != &op_div) return false;
  const int side = last->in[0]->constant && (last->op == &op_add || last->op == &op_mul);
  const value *terms = last->in[1 - side];
  if (!is_constant_along(terms, last->in[side], axis)) return false;
  patch_fail(p, constant_keep(n->graph->arena, terms->constant));
  const float *old_scales, *old_shifts;
  attr_floats(n, "scales", &old_scales);
  attr_floats(n, "shifts", &old_shifts);
  float scales[STEM_CHANNELS] = {0}, shifts[STEM_CHANNELS] = {0};
  const tensor *t = &terms->constant->tensor;
  for (int c = 0; c < STEM_CHANNELS && !p->status; c++) {
    const double x = tensor_get(t, c % tensor_count(t));
    scales[c] = (float)(old_scales[c] * (adds ? 1 : last->op == &op_div ? 1 / x : x));
    shifts[c] =
        (float)(old_shifts[c] + (adds ? old_scales[c] * (last->op == &op_sub ? -x : x) : 0));
  }
  return replace_picture(n, p, last->in[side], ATTRS(CONVERSION_ATTRS(scales, shifts)));
}

// Whether both of a list's items, `otherwise` if it is absent, are the same number.
static bool is_same_on_both_axes(const node *n, const char *name, int64_t otherwise,
                                 int64_t *side) {
  const int64_t *list;
  const bool is_given = attr_ints(n, name, &list) == 2;
  *side = is_given ? list[0] : otherwise;
  return !is_given || list[0] == list[1];
}

static bool pool_results(node *n, patch *p) {
  const node *stem = sole_producer_if(n->in[0], &op_stem_conv);
  int64_t pool[POOL_ITEMS] = {0}, dilation;
  if (!stem || attr_find(stem, "pool") || node_output(n, 1) || node_keeps_float32(n) ||
      !attr_string_is(n, "auto_pad", "NOTSET", "NOTSET") ||
      !is_same_on_both_axes(n, "kernel_shape", 1, &pool[POOL_SIDE]) ||
      !is_same_on_both_axes(n, "strides", 1, &pool[POOL_STRIDE]) ||
      !is_same_on_both_axes(n, "dilations", 1, &dilation) || dilation != 1 ||
      pool[POOL_SIDE] > LARGEST_POOL || pool[POOL_STRIDE] > pool[POOL_SIDE])
    return false;
  const int64_t *pads;
  for (int i = attr_ints(n, "pads", &pads); i--;) pool[POOL_PADS + i] = pads[i];
  for (int i = POOL_PADS; i < POOL_ITEMS; i++) {
    // Rounding up is padding at the end, unless a window would then lie in nothing else.
    if (i >= POOL_PAD_ENDS && attr_int(n, "ceil_mode", 0)) pool[i] += pool[POOL_STRIDE] - 1;
    if (pool[i] >= pool[POOL_SIDE]) return false;
  }
  // What the stem would refuse is left to the pooling's own rules.
  for (int axis = 2; axis < 4; axis++) {
    const dim length = type_of(n->in[0])->dims[axis];
    if (dim_is_known(length) && dim_value(length) < pool[POOL_SIDE]) return false;
  }
  patch_replace(p, n->out[0],
                emit_amended(p, stem, 0, stem->in[0], ATTRS(INTS_ATTR("pool", pool, POOL_ITEMS))));
  return true;
}

const rule float_stem_rules[] = {
    RULE(NULL, make_float_stem, "first convolutions given a kernel of their own"),
    {0},
};

const rule stem_rules[] = {
    RULE(&op_integer_conv, make_integer_stem,
         "first integer convolutions given a kernel of their own"),
    RULE(&op_stem_conv, read_bytes, "conversions from bytes fused"),
    RULE(&op_stem_conv, normalize_input, "steps of normalising a picture fused"),
    RULE(&op_stem_conv, quantize_input, "quantisations of a picture fused"),
    RULE(&op_max_pool, pool_results, "poolings fused"),
    {0},
};
