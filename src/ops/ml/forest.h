// Decision trees, in the one form that all the tree operators are read into.
#pragma once

#include "ops/ml/predictor.h"

// In the order of TreeEnsemble's numbers.
typedef enum { AT_MOST, BELOW, AT_LEAST, ABOVE, EQUAL, UNEQUAL, MEMBER } comparison;
typedef enum { AVERAGE, SUM, MINIMUM, MAXIMUM } aggregation;

typedef struct {
  double threshold;
  int32_t feature;
  int32_t next[2];       // If the test fails, and if it holds. A leaf leads to itself.
  int32_t first, count;  // A leaf's votes, or a MEMBER test's members.
  uint8_t holds_for;     // A bit for each way that a feature can compare with the threshold.
  bool is_leaf, tests_members;
} tree_node;

typedef struct {
  int64_t target;
  double weight;
} vote;

typedef struct {
  predictor base;
  tree_node *nodes;
  int32_t *roots;
  vote *votes;
  double *members;  // Each node's are sorted.
  int32_t node_count, tree_count;
  int64_t targets;
  aggregation aggregation;
  tensor offsets;  // Added to the scores: none, one for all, or one each.
} forest;

// Makes an empty forest, with room for so many nodes and votes, the node's `prepared`.
ingot_status forest_create(node *n, int64_t nodes, int64_t votes, forest **made);
// These check what they are given.
ingot_status forest_set_test(forest *f, int32_t index, int64_t how, int64_t feature,
                             double threshold, bool holds_for_nan);
ingot_status forest_set_vote(forest *f, int32_t index, int64_t target, double weight);
void forest_set_leaf(forest *f, int32_t index);
// Refuses a forest with a cycle, and readies it to score.
ingot_status forest_finish(forest *f);
