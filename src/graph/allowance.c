#include "graph/allowance.h"

#include <math.h>
#include <stdlib.h>

#include "graph/graph.h"

// Any model may grow to what one ONNX file can hold. 4-bit weights that become Winograd's floats
// grow 32 times, and pass through several nodes.
static const outlay for_any_model = {0x1p31, 0x1p29}, for_each_byte = {64, 256};

static outlay limit_of(const allowance *a, double input_bytes) {
  double given = a->stored_bytes + input_bytes;
  return (outlay){fmax(for_any_model.bytes + for_each_byte.bytes * given, a->memory_limit),
                  fmax(for_any_model.steps + for_each_byte.steps * given, a->memory_limit)};
}

bool allowance_covers(const allowance *a, outlay spent, double input_bytes) {
  outlay limit = limit_of(a, input_bytes);
  return spent.bytes <= limit.bytes && spent.steps <= limit.steps;
}

#define FIX "if that is meant, allow it with a --memory-limit of at least %.0fG"

ingot_status allowance_check(const allowance *a, outlay spent, double input_bytes) {
  if (allowance_covers(a, spent, input_bytes)) return INGOT_OK;
  outlay limit = limit_of(a, input_bytes);
  double needed = ceil(fmax(spent.bytes, spent.steps) / (1 << 30));
  if (spent.bytes > limit.bytes)
    return fail(INGOT_UNSUPPORTED,
                "the model expands to %.0f MiB or more, and the limit is %.0f MiB (2 GiB, and %.0f "
                "times its own size); " FIX,
                ceil(spent.bytes / (1 << 20)), floor(limit.bytes / (1 << 20)), for_each_byte.bytes,
                needed);
  return fail(INGOT_UNSUPPORTED,
              "preparing the model takes %.0f steps or more, and the limit is %.0f (2^29, and %.0f "
              "for each of its bytes); " FIX,
              spent.steps, limit.steps, for_each_byte.steps, needed);
}

// A kernel may walk the other axes of an empty tensor.
static double places_in(const tensor *tensors, int count) {
  double sum = 0;
  for (const tensor *t = tensors; t < tensors + count; t++) {
    double places = t->dtype ? 1 : 0;
    for (int axis = 0; axis < t->rank; axis++) places *= (double)max_i64(t->shape[axis], 1);
    sum += places;
  }
  return sum;
}

double steps_with_logarithm(const node *n, const tensor *in, const tensor *out) {
  double places = places_in(in, n->in_count) + places_in(out, n->out_count);
  return places * log2(places + 2);
}

outlay node_outlay(const node *n, const tensor *in, const tensor *out) {
  const op *o = n->op;
  outlay cost = {0, places_in(out, n->out_count)};
  for (int i = 0; i < n->out_count; i++)
    if (out[i].dtype) cost.bytes += (double)tensor_bytes(&out[i]);
  if (!cost.bytes && !o->evaluate) return (outlay){0};  // The kernel is not called.
  if (!(o->traits & OP_READS_SHAPE_ONLY)) cost.steps += places_in(in, n->in_count);
  if (o->flops) cost.steps += o->flops(n, in, out) / 2;
  if (o->steps) cost.steps = fmax(cost.steps, o->steps(n, in, out));
  return cost;
}

// False if a shape, or what settles one, is not known yet.
static bool gather_known(const node *n, tensor *operands) {
  for (int i = 0; i < n->in_count + n->out_count; i++) {
    bool is_input = i < n->in_count;
    const value *v = is_input ? n->in[i] : n->out[i - n->in_count];
    if (!v || (!is_input && n->op->evaluate)) continue;
    if (!type_is_known(&v->fact.type)) return false;
    operands[i] = type_tensor(&v->fact.type, v->fact.data);
    if (is_input && n->op->steps && n->op->shape_inputs & INPUT_BIT(i) && !v->fact.data)
      return false;
  }
  return true;
}

ingot_status node_known_outlay(const node *n, outlay *known) {
  tensor *operands = calloc((size_t)n->in_count + (size_t)n->out_count, sizeof *operands);
  NEED_MEMORY(operands);
  *known =
      gather_known(n, operands) ? node_outlay(n, operands, operands + n->in_count) : (outlay){0};
  free(operands);
  return INGOT_OK;
}
