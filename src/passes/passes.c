#include "passes/passes.h"

ingot_status pass_simplify(graph *g, rule_tally **tallies) {
  return rewrite(
      g, (rule_lists){folding_rules, reindexing_rules, recognition_rules, weight_rules, NULL},
      tallies);
}

ingot_status pass_fuse(graph *g, rule_tally **tallies) {
  // Attention and SiLU go first, or an epilogue would take a part of them.
  PASS(rewrite(g, (rule_lists){composite_rules, NULL}, tallies));
  return rewrite(g, (rule_lists){folding_rules, epilogue_rules, NULL}, tallies);
}
