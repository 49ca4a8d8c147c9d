// JoinedConv, and the rules that make it. Each leaves fewer layers.
#include "backends/gpu/cuda/tensor/tensor_cores.h"
#include "ops/emit.h"
#include "ops/resize.h"
#include "passes/match.h"

static ingot_status joined_infer(const node *n, const fact *in, tensor_type *out) {
  const tensor_type *x = &in->type, *second = &in[EXTRA_INPUT].type;
  const int64_t *strides, *repeats;
  attr_ints(n, "second_strides", &strides);
  attr_ints(n, "second_repeats", &repeats);
  bool fits = !dim_differs(x->dims[0], second->dims[0]);
  for (int i = 0; i < 2; i++) {
    const dim taken =
        dim_floor_div(dim_add(second->dims[2 + i], dim_of(strides[i] - 1)), dim_of(strides[i]));
    fits &= !dim_differs(x->dims[2 + i], dim_mul(taken, dim_of(repeats[i])));
  }
  REQUIRE(fits, "shapes %s and %s do not come to the same size; try other lengths for the input",
          SHAPE(x), SHAPE(second));
  *out = *x;
  out->dims[1] = in[1].type.dims[0];
  return fused_merge_residual(n, in, out);
}

const op op_joined_conv = {"JoinedConv",
                           FUSED_DOMAIN,
                           .min_inputs = 2,
                           .max_inputs = 5,
                           .types = DTYPE_BIT(INGOT_FLOAT32),
                           .infer = joined_infer,
                           .flops = pointwise_flops,
                           .detail = &op_conv};

static const int64_t ones[] = {1, 1};

// A picture whose channels are known, and fill whole units of the kernel's.
static int64_t channels_of(const value *v) {
  const tensor_type *type = type_of(v);
  const bool suits =
      type->rank == 4 && dim_is_known(type->dims[1]) && dim_value(type->dims[1]) % 8 == 0;
  return suits ? dim_value(type->dims[1]) : 0;
}

static bool replace_with_joined(patch *p, value_list inputs, const int64_t *strides,
                                const int64_t *repeats) {
  patch_replace(
      p, p->anchor->out[0],
      patch_node_like(p, &op_joined_conv, p->anchor, inputs,
                      ATTRS(INTS_ATTR("strides", ones, 2), INTS_ATTR("second_strides", strides, 2),
                            INTS_ATTR("second_repeats", repeats, 2))));
  return true;
}

// A 1x1 convolution with no padding, but with any strides.
static bool is_projection(const node *n) {
  if (!n || !is_plain_convolution(n) || !channels_of(n->in[0]) ||
      tensor_span(&n->in[1]->constant->tensor, 2, 4) != 1)
    return false;
  const int64_t *pads;
  for (int i = attr_ints(n, "pads", &pads); i--;)
    if (pads[i]) return false;
  return true;
}

// Conv(a) + Conv(b) is one convolution over the channels of both, whose sum is never written.
static bool join_shortcut(node *n, patch *p) {
  const value *residual = is_projection(n) ? node_input(n, FUSED_RESIDUAL) : NULL;
  const node *other = residual && value_sole_reader(residual) ? residual->producer : NULL;
  if (!is_projection(other) || node_input(other, FUSED_RESIDUAL) || has_activation(other) ||
      (has_activation(n) && !fused_residual_comes_first(n)) ||
      (is_windowed(n) && is_windowed(other)))
    return false;
  const node *first = is_windowed(n) ? other : n, *second = is_windowed(n) ? n : other;
  const int64_t *strides;
  if (!attr_ints(second, "strides", &strides)) strides = ones;
  value *own = node_input(n, FUSED_BIAS), *theirs = node_input(other, FUSED_BIAS);
  value *bias = own && theirs ? EMIT(p, add, own, theirs) : own ? own : theirs;
  value *weights = emit_concat(p, VALUES(first->in[1], second->in[1]), 1);
  return replace_with_joined(p, VALUES(first->in[0], weights, bias, NULL, second->in[0]), strides,
                             ones);
}

// Whether all that a Resize does is to repeat each line and each column.
static bool repeats_pixels(const node *n, int64_t *repeats) {
  enum { MOST_REPEATS = 8, LONGEST = 1024, TRIAL_LENGTH = 7 };
  if (!n || node_keeps_float32(n) || !gpu_resize_kernel.accepts(n) || !channels_of(n->in[0]) ||
      !resize_is_nearest(n) ||
      attr_string_is(n, "coordinate_transformation_mode", "", "align_corners"))
    return false;
  tensor in[4] = {0}, y = type_tensor(type_of(n->out[0]), NULL);
  for (int i = 0; i < n->in_count; i++) {
    if (i && n->in[i] && !n->in[i]->fact.data) return false;
    if (n->in[i]) in[i] = type_tensor(type_of(n->in[i]), n->in[i]->fact.data);
  }
  for (int axis = 0; axis < 4; axis++) {
    const dim from = type_of(n->in[0])->dims[axis], to = type_of(n->out[0])->dims[axis];
    int64_t times = axis < 2 ? 1 : MOST_REPEATS, sources[LONGEST];
    while (times && !dim_same(dim_mul(from, dim_of(times)), to)) times--;
    if (!dim_is_known(from)) in->shape[axis] = TRIAL_LENGTH;
    y.shape[axis] = in->shape[axis] * times;
    if (!times || (axis >= 2 && y.shape[axis] > LONGEST)) return false;
    if (axis < 2) continue;
    resize_nearest_sources(n, in, &y, axis, sources);
    for (int64_t i = 0; i < y.shape[axis]; i++)
      if (sources[i] != i / times) return false;
    repeats[axis - 2] = times;
  }
  return true;
}

// Conv(Concat(Resize(a), b)) reads `a` where it lies.
static bool join_upsampled(node *n, patch *p) {
  const node *join = is_pointwise_convolution(n) ? sole_producer_if(n->in[0], &op_concat) : NULL;
  if (!join || join->in_count != 2 || cut_axis(join) != 1 || node_keeps_float32(join)) return false;
  for (int side = 0; side < 2; side++) {
    const node *resize = sole_producer_if(join->in[side], &op_resize);
    int64_t repeats[2];
    if (!repeats_pixels(resize, repeats) || !channels_of(join->in[1 - side])) continue;
    const int64_t seam = channels_of(join->in[0]);
    value *weights = side ? n->in[1]
                          : emit_concat(p,
                                        VALUES(emit_slice(p, n->in[1], 1, seam, INT32_MAX),
                                               emit_slice(p, n->in[1], 1, 0, seam)),
                                        1);
    return replace_with_joined(p,
                               VALUES(join->in[1 - side], weights, node_input(n, FUSED_BIAS),
                                      node_input(n, FUSED_RESIDUAL), resize->in[0]),
                               ones, repeats);
  }
  return false;
}

const rule join_rules[] = {
    RULE(NULL, join_shortcut, "shortcuts' convolutions joined to their blocks' last"),
    RULE(NULL, join_upsampled, "upsamplings and Concats fused into convolutions"),
    {0},
};
