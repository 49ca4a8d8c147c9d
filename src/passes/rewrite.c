#include "passes/rewrite.h"

#include <string.h>

#include "base/log.h"
#include "graph/infer.h"

// A sweep goes back over the nodes that it makes, so real models settle in two or three.
enum { MAX_SWEEPS = 16 };

ingot_status rule_count_match(arena *a, rule_tally **tally, const rule *r) {
  while (*tally && strcmp((*tally)->rule->name, r->name) != 0) tally = &(*tally)->next;
  if (!*tally) {
    NEED_MEMORY(*tally = ARENA_NEW(a, rule_tally, 1));
    (*tally)->rule = r;
  }
  (*tally)->count++;
  return INGOT_OK;
}

// Sets *matched to the rule that rewrote the node, if any, and *next to where the sweep goes on.
static ingot_status visit(node *n, rule_lists lists, const rule **matched, node **next) {
  *next = n->next;
  *matched = NULL;
  PASS(node_infer(n));
  for (const rule *const *list = lists; *list; list++) {
    for (const rule *r = *list; r->apply; r++) {
      patch p = {n};
      if ((r->root && r->root != n->op) || !r->apply(n, &p)) continue;
      log_message(INGOT_LOG_DEBUG, "%s at " NODE_FORMAT, r->name, NODE_ARGS(n));
      TRY(patch_commit(&p), "%s at " NODE_FORMAT, r->name, NODE_ARGS(n));
      if (p.first_new) *next = p.first_new;
      *matched = r;
      return INGOT_OK;
    }
  }
  return INGOT_OK;
}

ingot_status rewrite(graph *g, rule_lists lists, rule_tally **tallies) {
  bool changed = true;
  for (int sweep = 0; changed && sweep < MAX_SWEEPS; sweep++) {
    changed = false;
    for (node *n = g->first, *next; n != g->sink; n = next) {
      next = n->next;
      const rule *matched = NULL;
      if (!n->removed) PASS(visit(n, lists, &matched, &next));
      if (matched) PASS(rule_count_match(g->arena, tallies, matched));
      changed |= matched != NULL;
    }
    graph_prune_all(g);
  }
  return graph_verify(g);
}
