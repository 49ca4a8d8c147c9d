// Instance and group normalisation, as LayerNormalization over each group's elements.
#include "ops/arguments.h"
#include "ops/emit.h"

// `x` as [batch, groups, elements].
static value *in_groups(patch *p, value *x, int64_t groups) {
  if (!groups || (rank_of(x) != UNKNOWN_RANK && dim_is_known(x->fact.type.dims[1])))
    return EMIT(p, reshape, x, INTS(p, 0, groups, -1));
  // Through a shape that is refused if the channels turn out not to divide evenly.
  x = EMIT(p, reshape, x, INTS(p, 0, 0, -1));
  value *each = EMIT(p, div, emit_lengths(p, x, 1, 2), INTS(p, groups));
  value *shape = emit_concat(p, VALUES(INTS(p, 0, groups), each, emit_lengths(p, x, 2, 3)), 0);
  return EMIT(p, reshape, EMIT(p, reshape, x, shape), INTS(p, 0, 0, -1));
}

// Normalises the last axis of [batch, groups, elements].
static value *normalise_groups(patch *p, const node *n, value *groups) {
  value *ones = EMIT(p, expand, emit_number(p, groups, 1), emit_lengths(p, groups, 2, 3));
  return patch_node(p, &op_layer_normalization, VALUES(groups, ones),
                    ATTRS(FLOAT_ATTR("epsilon", attr_float(n, "epsilon", 1e-5F))));
}

static value *scale_and_shift(patch *p, const node *n, value *x) {
  return EMIT(p, add, EMIT(p, mul, x, emit_per_channel(p, n->in[1], x)),
              emit_per_channel(p, n->in[2], x));
}

// `groups` 0 makes each channel a group.
static ingot_status expand(node *n, patch *p, int64_t groups, bool scales_groups) {
  PASS(check_float_inputs(n));
  value *x = n->in[0];
  const tensor_type *type = &x->fact.type;
  if (type->rank != UNKNOWN_RANK) {
    REQUIRE(type->rank >= 2, "the input has shape %s, which lacks channels", SHAPE(type));
    dim channels = type->dims[1], scales = scales_groups ? dim_of(groups) : channels;
    REQUIRE(!groups || !dim_is_known(channels) || dim_value(channels) % groups == 0,
            "the channels of shape %s do not make %" PRId64 " equal groups", SHAPE(type), groups);
    PASS(check_shape(input_fact(n, 1), DIMS(scales), "scale"));
    PASS(check_shape(input_fact(n, 2), DIMS(scales), "bias"));
  }
  value *y = normalise_groups(p, n, in_groups(p, x, groups));
  if (scales_groups) {
    y = emit_reshape_like(p, scale_and_shift(p, n, y), x);
  } else if (type->rank != UNKNOWN_RANK) {
    y = scale_and_shift(p, n, emit_reshape_like(p, y, x));
  } else {
    y = emit_reshape_like(p, y, EMIT(p, reshape, x, INTS(p, 0, 0, -1)));
    y = emit_reshape_like(p, scale_and_shift(p, n, y), x);
  }
  patch_replace(p, n->out[0], y);
  return INGOT_OK;
}

static ingot_status instance_norm_import(node *n, int opset, patch *p) {
  return expand(n, p, 0, false);
}

const op op_instance_normalization = {
    "InstanceNormalization",
    .since = 1,
    .min_inputs = 3,
    .max_inputs = 3,
    .attributes = "consumed_inputs:I epsilon:f",
    .types = FLOAT_TYPES,
    .import = instance_norm_import,
};

static ingot_status group_norm_import(node *n, int opset, patch *p) {
  int64_t groups;
  PASS(count_attribute(n, "num_groups", 0, &groups));
  return expand(n, p, groups, opset < 21);
}

const op op_group_normalization = {
    "GroupNormalization",
    .since = 18,
    .notes = "Before opset 21, `scale` and `bias` have an element for each group.",
    .min_inputs = 3,
    .max_inputs = 3,
    .attributes = "epsilon:f num_groups:i stash_type:i",
    .types = FLOAT_TYPES,
    .import = group_norm_import,
};
