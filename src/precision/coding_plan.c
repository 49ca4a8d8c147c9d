#include "precision/coding_plan.h"

#include "ops/activation.h"
#include "ops/ops.h"
#include "passes/match.h"

bool moves_codes(const node *n) { return n->op != &op_gather && picked_inputs(n); }

static bool is_lowest(const coding_plan *plan, const node *n) {
  return plan->levels[node_id(n)] == LEVEL_LOWEST;
}

static bool feeds_layer(const coding_plan *plan, const node *n) {
  bool feeds = weight_layer_of(n).kind != LAYER_NONE;
  for (int i = 0; i < n->out_count; i++)
    feeds |= n->out[i] && plan->values[n->out[i]->id].feeds_layer;
  return feeds;
}

bool reads_codes(const coding_plan *plan, const node *n) {
  if (n == n->graph->sink || !is_lowest(plan, n)) return false;
  return n->op->traits & OP_READS_SHAPE_ONLY || feeds_layer(plan, n);
}

static int leader_of(planned_value *values, int id) {
  while (values[id].leader != id) id = values[id].leader = values[values[id].leader].leader;
  return id;
}

static void share_range(coding_plan *plan, const value *a, const value *b) {
  plan->values[a->id].is_coded = plan->values[b->id].is_coded = true;
  plan->values[leader_of(plan->values, a->id)].leader = leader_of(plan->values, b->id);
}

static bool is_computed(const value *v) { return v && !v->constant; }

static bool is_coded(const coding_plan *plan, const value *v) {
  return v && plan->values[v->id].is_coded;
}

// So that the layer before writes codes, and only they are moved.
static void code_before_mover(coding_plan *plan, const node *n) {
  int moved = n->op == &op_concat ? n->in_count : 1;
  bool is_wanted = false;
  for (int i = 0; i < n->out_count; i++) {
    if (!n->out[i] || (n->out[i]->uses && !plan->values[n->out[i]->id].feeds_layer)) return;
    is_wanted |= is_coded(plan, n->out[i]);
  }
  for (int i = 0; i < moved; i++)
    if (!is_computed(n->in[i])) return;
  for (int i = 0; is_wanted && i < moved; i++) share_range(plan, n->in[i], n->out[0]);
  for (int i = 1; is_wanted && i < n->out_count; i++) share_range(plan, n->out[i], n->out[0]);
}

static bool is_integer_convolution(const coding_plan *plan, const node *n) {
  return n && weight_layer_of(n).kind == LAYER_CONVOLUTION && is_lowest(plan, n);
}

// Of two convolutions that are added, one takes the other's result as its residual. That result is
// written and read again, so it is worth codes.
static void code_shortcut(coding_plan *plan, const node *add) {
  const node *after = value_sole_reader(add->out[0]);
  bool is_activated = after && activation_of(after).kind != ACTIVATION_NONE;
  if (!is_coded(plan, is_activated ? after->out[0] : add->out[0])) return;
  for (int side = 0; side < 2; side++)
    if (!is_integer_convolution(plan, sole_producer_if(add->in[side], &op_conv))) return;
  plan->values[add->in[1]->id].is_coded = true;
}

// Its readers have been planned.
static void plan_inputs(coding_plan *plan, const node *n) {
  for (int i = 0; i < n->in_count && !(n->op->traits & OP_READS_SHAPE_ONLY); i++)
    if (n->in[i] && feeds_layer(plan, n)) plan->values[n->in[i]->id].feeds_layer = true;
  if (!is_lowest(plan, n)) return;
  if (is_integer_convolution(plan, n) ||
      (n->op == &op_average_pool && is_coded(plan, n->out[0]) && is_computed(n->in[0])))
    plan->values[n->in[0]->id].is_coded = true;
  else if (moves_codes(n))
    code_before_mover(plan, n);
  else if (n->op == &op_add)
    code_shortcut(plan, n);
}

ingot_status coding_plan_create(coding_plan *plan, arena *memory, const graph *g,
                                const layer_level *levels) {
  *plan = (coding_plan){ARENA_NEW(memory, planned_value, g->value_count), levels};
  planned_value *values = plan->values;
  NEED_MEMORY(values);
  for (int id = 0; id < g->value_count; id++) values[id].leader = id;
  for (int i = 0; i < g->input_count; i++) values[g->inputs[i]->id].value = g->inputs[i];
  for (const node *n = g->sink->prev; n; n = n->prev) {
    for (int i = 0; i < n->out_count; i++)
      if (n->out[i]) values[n->out[i]->id].value = n->out[i];
    plan_inputs(plan, n);
  }
  for (int id = 0; id < g->value_count; id++) values[id].leader = leader_of(values, id);
  return INGOT_OK;
}
