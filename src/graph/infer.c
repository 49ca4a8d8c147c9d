#include "graph/infer.h"

#include <stdlib.h>

enum { MAX_TRACKED_INPUTS = 16 };

static ingot_status check_counts(const node *n) {
  const op *o = n->op;
  if (n->in_count > o->max_inputs)
    return fail(INGOT_INVALID_MODEL, "it has %d inputs, but takes at most %d", n->in_count,
                o->max_inputs);
  bool is_list = o->max_inputs == ANY_NUMBER && !(o->traits & OP_ALLOWS_GAPS);
  int required = is_list && n->in_count > o->min_inputs ? n->in_count : o->min_inputs;
  for (int i = 0; i < required; i++)
    if (!node_input(n, i)) return fail(INGOT_INVALID_MODEL, "its input %d is missing", i);
  int max_outputs = o->max_outputs ? o->max_outputs : 1;
  if (n->out_count > max_outputs)
    return fail(INGOT_UNSUPPORTED, "it has %d outputs, but Ingot computes at most %d", n->out_count,
                max_outputs);
  if (!n->out_count || !n->out[0]) return fail(INGOT_INVALID_MODEL, "its output is missing");
  return INGOT_OK;
}

static ingot_status check_input_types(const node *n) {
  const value *model = NULL;
  for (int i = 0; i < n->in_count; i++) {
    if (!n->in[i]) continue;
    ingot_dtype dtype = n->in[i]->fact.type.dtype;
    if (dtype_is_container(dtype) ? !(n->op->traits & OP_TAKES_CONTAINERS)
                                  : i == 0 && !dtype_in(dtype, n->op->types))
      return fail(INGOT_UNSUPPORTED, "it does not take %s input", ingot_dtype_name(dtype));
    if (!(n->op->same_type_inputs & INPUT_BIT(i))) continue;
    if (!model) model = n->in[i];
    if (dtype != model->fact.type.dtype)
      return fail(INGOT_INVALID_MODEL, "'%s' is %s, but '%s' is %s", model->name,
                  ingot_dtype_name(model->fact.type.dtype), n->in[i]->name,
                  ingot_dtype_name(dtype));
  }
  return INGOT_OK;
}

ingot_status node_infer_types(const node *n, const fact *in, tensor_type *out) {
  bool ranks_known = true;
  for (int i = 0; i < n->in_count; i++) ranks_known &= in[i].type.rank != UNKNOWN_RANK;
  for (int i = 0; i < n->out_count; i++) {
    ingot_dtype dtype = n->op->result_dtype ? n->op->result_dtype(n, in, i) : in[0].type.dtype;
    if (!ingot_dtype_size(dtype))
      return fail(INGOT_UNSUPPORTED, "its result is %s, a type that Ingot lacks",
                  ingot_dtype_name(dtype));
    out[i] = (tensor_type){dtype, UNKNOWN_RANK};
  }
  if (!ranks_known && !(n->op->traits & OP_TAKES_ANY_RANK)) return INGOT_OK;
  PASS(n->op->infer(n, in, out));
  for (int i = 0; i < n->out_count; i++) PASS(type_check_size(&out[i]));
  return INGOT_OK;
}

static bool is_trackable(const tensor_type *type) {
  if (!dtype_in(type->dtype, SIGNED_TYPES | DTYPE_BIT(INGOT_BOOL)) || !type_is_known(type))
    return false;
  return dim_value(type_span(type, 0, type->rank)) <= MAX_TRACKED;
}

// Runs the reference kernel on the elements' numbers in a pool, to see where each one lands.
static bool track_moves(const node *n, const fact *in, const tensor_type *out, dim *elements) {
  if (n->in_count > MAX_TRACKED_INPUTS) return false;
  dim pool[MAX_TRACKED_INPUTS * MAX_TRACKED];
  int64_t numbers[COUNT_OF(pool)], landed[MAX_TRACKED] = {0}, used = 0;
  tensor stand_ins[MAX_TRACKED_INPUTS] = {0};
  for (int i = 0; i < n->in_count; i++) {
    if (!n->in[i]) continue;
    bool moved = n->op->moved_inputs & INPUT_BIT(i);
    if (moved ? !is_trackable(&in[i].type) : !in[i].data) return false;
    stand_ins[i] = type_tensor(&in[i].type, moved ? numbers + used : in[i].data);
    if (!moved) continue;
    stand_ins[i].dtype = INGOT_INT64;
    for (int64_t j = 0; j < tensor_count(&stand_ins[i]); j++, used++) {
      numbers[used] = used;
      pool[used] = fact_element(&in[i], j);
    }
  }
  tensor result = type_tensor(out, landed);
  result.dtype = INGOT_INT64;
  ingot_status status = tensor_count(&result) ? op_compute(n, stand_ins, &result) : INGOT_OK;
  for (int64_t j = 0; !status && j < tensor_count(&result); j++) elements[j] = pool[landed[j]];
  bool tracked = !status;
  ingot_status_free(status);
  return tracked;
}

static ingot_status track_elements(const node *n, const fact *in) {
  if (n->out_count != 1 || !n->out[0] || !is_trackable(&n->out[0]->fact.type)) return INGOT_OK;
  fact *out = &n->out[0]->fact;
  for (int i = 0; i < n->in_count && !(n->op->traits & OP_READS_SHAPE_ONLY); i++)
    if (n->in[i] && !fact_has_contents(&in[i])) return INGOT_OK;
  dim elements[MAX_TRACKED];
  if (n->op->track ? n->op->track(n, in, &out->type, elements)
                   : n->op->moved_inputs && track_moves(n, in, &out->type, elements)) {
    size_t count = (size_t)dim_value(type_span(&out->type, 0, out->type.rank));
    NEED_MEMORY(out->elements = arena_copy(n->graph->arena, elements, count * sizeof(dim)));
  }
  return INGOT_OK;
}

static ingot_status infer_facts(node *n, fact *in, tensor_type *out) {
  PASS(check_counts(n));
  PASS(check_input_types(n));
  for (int i = 0; i < n->in_count; i++) {
    value *v = n->in[i];
    if (!v) continue;
    if (v->constant && (n->op->shape_inputs & INPUT_BIT(i))) {
      PASS(constant_keep(n->graph->arena, v->constant));
      v->fact.data = v->constant->tensor.data;
    }
    in[i] = v->fact;
  }
  ingot_status status = node_infer_types(n, in, out);
  if (!status) {
    for (int i = 0; i < n->out_count; i++) {
      for (int axis = 0; axis < out[i].rank; axis++)
        if (dim_same(out[i].dims[axis], dim_from_data()))
          out[i].dims[axis] = node_unknown_length(n);
      if (n->out[i]) n->out[i]->fact = (fact){out[i]};
    }
    status = track_elements(n, in);
  }
  if (!symbol_table_failed(n->graph->symbols)) return status;
  ingot_status_free(status);
  return fail_out_of_memory();
}

ingot_status node_infer(node *n) {
  fact *in = calloc((size_t)n->in_count + 1, sizeof *in);
  tensor_type *out = calloc((size_t)n->out_count + 1, sizeof *out);
  ingot_status status = in && out ? infer_facts(n, in, out) : fail_out_of_memory();
  free(in);
  free(out);
  return status ? status_wrap(status, NODE_FORMAT, NODE_ARGS(n)) : INGOT_OK;
}
