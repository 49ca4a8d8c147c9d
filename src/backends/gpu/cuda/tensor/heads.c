// DetectorHead, and the rule that makes it of
//
//   Reshape(Concat(f(part), g(part), ..., the rest))
//
// where the parts cut up the last axis of Transpose(Reshape(Conv(x))), and the functions come to
// polynomials of at most the second degree, whose coefficients are constants.
#include "backends/gpu/cuda/tensor/tensor_cores.h"
#include "ops/emit.h"
#include "passes/match.h"

// The rank of [sample, anchor, height, width, entry].
enum { RANK = 5, ENTRY_AXIS = RANK - 1 };
enum { TERMS = 3, MOST_PARTS = 8, MOST_STEPS = 8, MOST_CURVED_ENTRIES = 16 };

static ingot_status head_infer(const node *n, const fact *in, tensor_type *out) {
  const tensor_type *curves = &in[EXTRA_INPUT].type;
  *out = (tensor_type){out->dtype,
                       3,
                       {in->type.dims[0], type_span(curves, 1, ENTRY_AXIS),
                        dim_floor_div(in[1].type.dims[0], curves->dims[1])}};
  return INGOT_OK;
}

const op op_detector_head = {"DetectorHead",
                             FUSED_DOMAIN,
                             .min_inputs = 2,
                             .max_inputs = 5,
                             .types = DTYPE_BIT(INGOT_FLOAT32),
                             .infer = head_infer,
                             .flops = pointwise_flops,
                             .detail = &op_conv};

// The nodes from a part's result back to the part.
typedef struct {
  const node *steps[MOST_STEPS];
  int step_count;
  const value *part;
} curve;

static bool squares_its_input(const node *n) {
  double power;
  return (n->op == &op_mul && n->in[0] == n->in[1]) ||
         (n->op == &op_pow && value_scalar(n->in[1], &power) && power == 2);
}

// The input of a step that is not its constant; NULL if the node is no step of a polynomial.
static const value *variable_of(const node *n) {
  if (!n || node_keeps_float32(n)) return NULL;
  if (squares_its_input(n)) return n->in[0];
  if (n->op != &op_add && n->op != &op_sub && n->op != &op_mul && n->op != &op_div) return NULL;
  const int side = !n->in[1]->constant;
  const value *other = n->in[1 - side];
  const bool is_for_all_samples = rank_of(other) < RANK || dim_is(type_of(other)->dims[0], 1);
  return other->constant && is_for_all_samples && !(side && n->op == &op_div) &&
                 type_same_shape(type_of(n->in[side]), type_of(n->out[0]))
             ? n->in[side]
             : NULL;
}

static bool is_read_only_by(const value *v, const node *reader) {
  FOR_EACH_USE (u, v)
    if (u->node != reader) return false;
  return true;
}

static bool trace_curve(const node *join, int input, curve *c) {
  *c = (curve){.part = join->in[input]};
  int squares = 0;
  for (const node *reader = join; is_read_only_by(c->part, reader);) {
    const value *variable = variable_of(c->part->producer);
    if (!variable) return squares < 2;
    if (c->step_count == MOST_STEPS) break;
    reader = c->steps[c->step_count++] = c->part->producer;
    squares += squares_its_input(reader);
    c->part = variable;
  }
  return false;
}

// What `part` is a view of, if it is all of that but for the last axis, where it begins at `start`.
static const value *whole_of(const value *part, int64_t start) {
  const node *n = part->producer;
  if (!n || (n->op != &op_split && n->op != &op_slice) || rank_of(n->in[0]) != RANK ||
      node_keeps_float32(n))
    return NULL;
  tensor in[5] = {0}, view = type_tensor(type_of(part), NULL);
  for (int i = 0; i < n->in_count; i++) {
    if (i && n->in[i] && !n->in[i]->fact.data) return NULL;
    if (n->in[i]) in[i] = type_tensor(type_of(n->in[i]), n->in[i]->fact.data);
  }
  int index = 0;
  while (n->out[index] != part) index++;
  int64_t offset = 0;
  bool fits = n->op->view(n, in, index, &view, &offset) && offset == start;
  for (int axis = 0; axis < RANK; axis++)
    fits &=
        (view.shape[axis] == 1 || view.strides[axis] == in->strides[axis]) &&
        (axis == ENTRY_AXIS || dim_same(type_of(part)->dims[axis], type_of(n->in[0])->dims[axis]));
  return fits ? n->in[0] : NULL;
}

// The convolution whose channels have been cut into anchors, and their entries put last.
static const node *convolution_behind(const value *whole) {
  const node *turn = producer_if(whole, &op_transpose);
  const node *cut = turn ? sole_producer_if(turn->in[0], &op_reshape) : NULL;
  const node *conv = cut && value_sole_reader(cut->in[0]) ? cut->in[0]->producer : NULL;
  const int64_t *perm;
  if (!conv || !is_pointwise_convolution(conv) || node_input(conv, FUSED_RESIDUAL) ||
      node_keeps_float32(turn) || node_keeps_float32(cut) ||
      attr_ints(turn, "perm", &perm) != RANK || perm[0] != 0 || perm[1] != 1 || perm[2] != 3 ||
      perm[3] != 4)
    return NULL;
  const tensor_type *from = type_of(conv->out[0]), *to = type_of(whole);
  return from->rank == 4 && dim_same(from->dims[0], to->dims[0]) &&
                 dim_same(from->dims[2], to->dims[2]) && dim_same(from->dims[3], to->dims[3])
             ? conv
             : NULL;
}

// [power, anchor, height, width, entry].
static value *emit_coefficients(patch *p, const curve *c) {
  value *zero = patch_scalar(p, INGOT_FLOAT32, 0);
  value *terms[TERMS] = {zero, patch_scalar(p, INGOT_FLOAT32, 1), zero};
  for (int i = c->step_count; i--;) {
    const node *n = c->steps[i];
    const bool constant_leads = n->in[0]->constant;
    value *k = n->in[!constant_leads];
    if (squares_its_input(n)) {
      value *mixed = EMIT(p, mul, terms[0], terms[1]);
      terms[2] = EMIT(p, mul, terms[1], terms[1]);
      terms[1] = EMIT(p, add, mixed, mixed);
      terms[0] = EMIT(p, mul, terms[0], terms[0]);
    } else if (n->op == &op_mul || n->op == &op_div) {
      for (int j = 0; j < TERMS; j++)
        terms[j] = patch_node(p, n->op, VALUES(terms[j], k), NO_ATTRS);
    } else {
      const bool negates = n->op == &op_sub && constant_leads;
      for (int j = 0; negates && j < TERMS; j++) terms[j] = EMIT(p, neg, terms[j]);
      terms[0] = patch_node(p, negates ? &op_add : n->op, VALUES(terms[0], k), NO_ATTRS);
    }
  }
  tensor shape = type_tensor(type_of(c->part), NULL);
  shape.shape[0] = 1;
  for (int j = 0; j < TERMS; j++)
    terms[j] = EMIT(p, expand, terms[j], patch_ints(p, shape.shape, RANK));
  return emit_concat(p, (value_list){terms, TERMS}, 0);
}

static bool fuse_head(node *n, patch *p) {
  const node *join = sole_producer_if(n->in[0], &op_concat);
  if (!join || rank_of(n->in[0]) != RANK || rank_of(n->out[0]) != 3 ||
      join->in_count > MOST_PARTS || cut_axis(join) != ENTRY_AXIS || node_keeps_float32(join) ||
      node_keeps_float32(n))
    return false;
  const tensor_type *boxes = type_of(n->in[0]), *rows = type_of(n->out[0]);
  if (!dim_is_known(type_span(boxes, 1, RANK)) || dim_is(type_span(boxes, 1, RANK), 0) ||
      !dim_same(rows->dims[1], type_span(boxes, 1, ENTRY_AXIS)) ||
      !dim_same(rows->dims[2], boxes->dims[ENTRY_AXIS]))
    return false;
  curve curves[MOST_PARTS];
  const value *whole = NULL;
  int64_t start = 0;
  int curved_count = 0;
  for (int i = 0; i < join->in_count; i++) {
    const value *own = trace_curve(join, i, &curves[i]) ? whole_of(curves[i].part, start) : NULL;
    if (!own || (whole && own != whole)) return false;
    whole = own;
    start += dim_value(type_of(curves[i].part)->dims[ENTRY_AXIS]);
    if (curves[i].step_count && start > MOST_CURVED_ENTRIES) return false;
    if (curves[i].step_count) curved_count = i + 1;
  }
  const node *conv =
      curved_count && type_same_shape(type_of(whole), boxes) ? convolution_behind(whole) : NULL;
  if (!conv) return false;
  // Some exports give the undecoded head as an output too.
  FOR_EACH_USE (u, whole) {
    bool is_part = false;
    for (int i = 0; i < join->in_count; i++) is_part |= curves[i].part->producer == u->node;
    if (!is_part) return false;
  }
  value *parts[MOST_PARTS];
  for (int i = 0; i < curved_count; i++) parts[i] = emit_coefficients(p, &curves[i]);
  value *all = emit_concat(p, (value_list){parts, curved_count}, ENTRY_AXIS);
  patch_replace(
      p, n->out[0],
      patch_node_like(p, &op_detector_head, conv,
                      VALUES(conv->in[0], conv->in[1], node_input(conv, FUSED_BIAS), NULL, all),
                      NO_ATTRS));
  return true;
}

const rule head_rules[] = {
    RULE(&op_reshape, fuse_head, "detectors' heads decoded by their convolutions"),
    {0},
};
