// The classification losses, as gathers and sums.
#include "ops/arguments.h"
#include "ops/emit.h"
#include "ops/tensor/indices.h"

enum { SCORES, TARGET, WEIGHT };
enum { MEAN, SUM, NONE };

static const char *const reductions[] = {"mean", "sum", "none", NULL};

static ingot_status check_loss(const node *n) {
  PASS(check_before_expanding(n));
  PASS(check_choice(n, "reduction", reductions));
  PASS(check_dtype(input_fact(n, TARGET), INDEX_TYPES, "target"));
  const tensor_type *scores = &n->in[SCORES]->fact.type;
  if (scores->rank == UNKNOWN_RANK) return INGOT_OK;
  REQUIRE(scores->rank >= 2, "the scores have shape %s, which lacks classes", SHAPE(scores));
  dim places[MAX_RANK];
  for (int axis = 0; axis < scores->rank - 1; axis++)
    places[axis] = scores->dims[axis + (axis > 0)];
  PASS(check_shape(input_fact(n, TARGET), (dim_list){places, scores->rank - 1}, "target"));
  return check_shape(input_fact(n, WEIGHT), DIMS(scores->dims[1]), "weight");
}

static value *emit_total(patch *p, const op *reduction, value *x) {
  return patch_node(p, reduction, VALUES(x), ATTRS(INT_ATTR("keepdims", 0)));
}

static value *emit_loss(patch *p, const node *n, value *log_chances) {
  // Sums over many samples would overflow 16 bits.
  ingot_dtype dtype = dtype_of(n->in[SCORES]),
              wide = dtype == INGOT_FLOAT64 ? dtype : INGOT_FLOAT32;
  value *target = emit_cast(p, n->in[TARGET], INGOT_INT64), *ignored = NULL, *weights = NULL;
  // GatherElements would take fewer targets than there are samples, and Reshape does not.
  value *places = emit_concat(
      p, VALUES(emit_lengths(p, log_chances, 0, 1), emit_lengths(p, log_chances, 2, MAX_RANK)), 0);
  target = patch_node(p, &op_reshape, VALUES(target, places), ATTRS(INT_ATTR("allowzero", 1)));
  if (attr_find(n, "ignore_index")) {
    ignored = EMIT(p, equal, target, emit_index(p, attr_int(n, "ignore_index", 0)));
    target = EMIT(p, where, ignored, emit_index(p, 0), target);
  }
  value *picked = patch_node(p, &op_gather_elements,
                             VALUES(log_chances, EMIT(p, unsqueeze, target, INTS(p, 1))),
                             ATTRS(INT_ATTR("axis", 1)));
  value *loss = EMIT(p, neg, emit_cast(p, EMIT(p, squeeze, picked, INTS(p, 1)), wide));
  if (node_input(n, WEIGHT)) {
    weights = emit_cast(p, emit_gather(p, n->in[WEIGHT], target, 0), wide);
    loss = EMIT(p, mul, loss, weights);
  }
  if (ignored) {
    value *zero = patch_scalar(p, wide, 0);
    loss = EMIT(p, where, ignored, zero, loss);
    weights = EMIT(p, where, ignored, zero, weights ? weights : patch_scalar(p, wide, 1));
  }
  int reduction = choice_attribute(n, "reduction", reductions);
  if (reduction == MEAN && weights)
    loss =
        EMIT(p, div, emit_total(p, &op_reduce_sum, loss), emit_total(p, &op_reduce_sum, weights));
  else if (reduction != NONE)
    loss = emit_total(p, reduction == SUM ? &op_reduce_sum : &op_reduce_mean, loss);
  return emit_cast(p, loss, dtype);
}

static ingot_status likelihood_import(node *n, int opset, patch *p) {
  PASS(check_loss(n));
  patch_replace(p, n->out[0], emit_loss(p, n, n->in[SCORES]));
  return INGOT_OK;
}

static ingot_status cross_entropy_import(node *n, int opset, patch *p) {
  PASS(check_loss(n));
  value *log_chances =
      patch_node(p, &op_log_softmax, VALUES(n->in[SCORES]), ATTRS(INT_ATTR("axis", 1)));
  patch_replace(p, node_output(n, 1), log_chances);
  patch_replace(p, n->out[0], emit_loss(p, n, log_chances));
  return INGOT_OK;
}

#define LOSS                                                              \
  .since = 12, .notes = CHECKS_INDICES, .min_inputs = 2, .max_inputs = 3, \
  .attributes = "ignore_index:i reduction:s", .types = FLOAT_TYPES,       \
  .same_type_inputs = INPUT_BIT(SCORES) | INPUT_BIT(WEIGHT)

const op op_negative_log_likelihood_loss = {"NegativeLogLikelihoodLoss", LOSS,
                                            .import = likelihood_import};
const op op_softmax_cross_entropy_loss = {"SoftmaxCrossEntropyLoss", LOSS, .max_outputs = 2,
                                          .import = cross_entropy_import};
