// Makes BandedConv and GatedConv.
#include "ops/banded.h"
#include "ops/ops.h"
#include "passes/match.h"
#include "passes/passes.h"

static const rule banded_rule = {.name = "band_layers",
                                 .description = "convolutions joined to the window that follows"},
                  mean_rule = {.name = "banded_mean",
                               .description = "global averages joined to their layers"};

static bool is_picture_conv(const node *n) {
  return n && (n->op == &op_conv || n->op == &op_fused_conv) && is_float32(n->out[0]) &&
         type_of(n->in[0])->rank == 4 && n->in[1]->constant &&
         tensor_count(&n->in[1]->constant->tensor) &&
         is_absent_or_constant(node_input(n, FUSED_BIAS)) &&
         !(node_input(n, FUSED_RESIDUAL) && type_of(n->in[FUSED_RESIDUAL])->rank != 4);
}

static bool is_link(const node *n) { return is_picture_conv(n) && !node_input(n, FUSED_RESIDUAL); }

// A copy that keeps its operands once the node has left the graph.
static attribute part_attribute(patch *p, const char *name, const node *n) {
  arena *memory = n->graph->arena;
  node *part = arena_copy(memory, n, sizeof *n);
  if (!part || !(part->in = arena_copy(memory, n->in, (size_t)n->in_count * sizeof(value *))))
    patch_fail(p, fail_out_of_memory());
  while (part && part->in && !part->in[part->in_count - 1]) part->in_count--;
  return (attribute){name, ATTR_NODE, .part = part};
}

static node *mean_of(const value *v) {
  FOR_EACH_USE (u, v) {
    if (u->node->op == &op_global_average_pool) return u->node;
  }
  return NULL;
}

static ingot_status join_in_bands(const node *first, node *second, node **made,
                                  rule_tally **tallies) {
  patch p = {second};
  node *mean = mean_of(second->out[0]);
  value *out[2] = {0};
  patch_node_outputs(
      &p, &op_banded_conv,
      VALUES(first->in[0], first->in[1], node_input(first, FUSED_BIAS), NULL, node_input(second, 1),
             node_input(second, FUSED_BIAS)),
      ATTRS(part_attribute(&p, "first", first), part_attribute(&p, "second", second)), out,
      mean ? 2 : 1);
  patch_replace(&p, second->out[0], out[0]);
  if (mean) patch_replace(&p, mean->out[0], out[1]);
  PASS(patch_commit(&p));
  *made = p.first_new;
  if (mean) graph_prune(mean, p.heir);
  PASS(rule_count_match(second->graph->arena, tallies, &banded_rule));
  return mean ? rule_count_match(second->graph->arena, tallies, &mean_rule) : INGOT_OK;
}

static bool gates(const value *gate, const value *x) {
  const tensor_type *g = type_of(gate), *t = type_of(x);
  return g->rank == 4 && t->rank == 4 && dim_same(g->dims[0], t->dims[0]) &&
         dim_same(g->dims[1], t->dims[1]) && dim_is(g->dims[2], 1) && dim_is(g->dims[3], 1);
}

static bool has_only(const node *n, const char *name, int64_t wanted) {
  const int64_t *ints;
  for (int i = attr_ints(n, name, &ints); i--;)
    if (ints[i] != wanted) return false;
  return true;
}

// The end of a squeeze-and-excite block.
static bool fuse_gate(node *n, patch *p) {
  const node *mul = is_picture_conv(n) ? sole_producer_if(n->in[0], &op_mul) : NULL;
  if (!mul || tensor_span(&n->in[1]->constant->tensor, 2, 4) != 1 || attr_int(n, "group", 1) != 1 ||
      !has_only(n, "strides", 1) || !has_only(n, "pads", 0))
    return false;
  for (int side = 0; side < 2; side++) {
    value *x = mul->in[side], *gate = mul->in[1 - side];
    if (!gates(gate, x)) continue;
    patch_replace(p, n->out[0],
                  patch_node_like(p, &op_gated_conv, n,
                                  VALUES(x, n->in[1], node_input(n, FUSED_BIAS),
                                         node_input(n, FUSED_RESIDUAL), gate),
                                  NO_ATTRS));
    return true;
  }
  return false;
}

static const rule gate_rules[] = {RULE(NULL, fuse_gate, "channel gates fused"), {0}};

ingot_status pass_band_layers(graph *g, banding_test *takes, const struct device *d,
                              rule_tally **tallies) {
  PASS(rewrite(g, (rule_lists){gate_rules, NULL}, tallies));
  FOR_EACH_NODE (n, g) {
    const bool pools = (n->op == &op_max_pool || n->op == &op_average_pool) && n->out_count == 1;
    if (!(pools || is_link(n)) || !value_sole_reader(n->in[0])) continue;
    const node *first = n->in[0]->producer;
    if (is_link(first) && takes(d, first, n)) PASS(join_in_bands(first, n, &n, tallies));
  }
  return graph_verify(g);
}
