// The driver that applies lists of rules to a graph.
#pragma once

#include "graph/patch.h"

// A rule looks at one node. To rewrite it, it builds the replacement through the patch, calls
// patch_replace() and returns true. It must bring the graph closer to a form that no rule matches.
typedef struct {
  const op *root;  // NULL to see every node.
  bool (*apply)(node *n, patch *p);
  const char *name, *description;
} rule;

#define RULE(root, function, description) \
  { root, function, #function, description }

// Lists of rules end with a zeroed one.
typedef const rule *const rule_lists[];

// How often each rule has matched, in order of first match.
typedef struct rule_tally {
  const rule *rule;
  int64_t count;
  struct rule_tally *next;
} rule_tally;

ingot_status rule_count_match(arena *a, rule_tally **tally, const rule *r);

// Applies the NULL-terminated lists until nothing matches.
ingot_status rewrite(graph *g, rule_lists lists, rule_tally **tallies);
