#include "ops/ml/forest.h"

#include <math.h>
#include <stdlib.h>

enum { LESS = 1, SAME = 2, MORE = 4, MISSING = 8 };

ingot_status forest_create(node *n, int64_t nodes, int64_t votes, forest **made) {
  if (max_i64(nodes, votes) > INT32_MAX) return fail(INGOT_UNSUPPORTED, "it has too many nodes");
  arena *memory = n->graph->arena;
  forest *f = *made = ARENA_NEW(memory, forest, 1);
  NEED_MEMORY(n->prepared = f);
  NEED_MEMORY(f->nodes = ARENA_NEW(memory, tree_node, nodes));
  NEED_MEMORY(f->votes = ARENA_NEW(memory, vote, votes));
  f->node_count = (int32_t)nodes;
  f->aggregation = SUM;
  f->base.features = 1;  // Leaves read the first.
  f->base.takes_more_features = true;
  return INGOT_OK;
}

ingot_status forest_set_test(forest *f, int32_t index, int64_t how, int64_t feature,
                             double threshold, bool holds_for_nan) {
  static const uint8_t outcomes[] = {
      [AT_MOST] = LESS | SAME, [BELOW] = LESS, [AT_LEAST] = SAME | MORE,
      [ABOVE] = MORE,          [EQUAL] = SAME, [UNEQUAL] = LESS | MORE | MISSING,
      [MEMBER] = SAME};
  REQUIRE(how >= 0 && how <= MEMBER, "a tree's node has the unknown mode %" PRId64, how);
  REQUIRE(feature >= 0 && feature < INT32_MAX, "a tree's node tests feature %" PRId64, feature);
  tree_node *at = &f->nodes[index];
  at->feature = (int32_t)feature;
  at->threshold = threshold;
  at->tests_members = how == MEMBER;
  at->holds_for = outcomes[how];
  if (isnan(threshold) && how != MEMBER) at->holds_for = how == UNEQUAL ? UINT8_MAX : 0;
  if (holds_for_nan) at->holds_for |= MISSING;
  f->base.features = max_i64(f->base.features, feature + 1);
  return INGOT_OK;
}

ingot_status forest_set_vote(forest *f, int32_t index, int64_t target, double weight) {
  REQUIRE(target >= 0 && target < f->targets,
          "a leaf is for class or target %" PRId64 ", but there are %" PRId64, target, f->targets);
  f->votes[index] = (vote){target, weight};
  return INGOT_OK;
}

void forest_set_leaf(forest *f, int32_t index) {
  f->nodes[index] = (tree_node){.next = {index, index}, .is_leaf = true};
}

static int compare_numbers(const void *a, const void *b) {
  double x = *(const double *)a, y = *(const double *)b;
  return (x > y) - (x < y);
}

static inline int32_t step_down(const forest *f, int32_t index, const double *features) {
  const tree_node *at = &f->nodes[index];
  double x = features[at->feature];
  int outcome = (x >= at->threshold) + (x > at->threshold) + 3 * (isnan(x) != 0);
  if (at->tests_members && !isnan(x))
    outcome = !!bsearch(&x, f->members + at->first, (size_t)at->count, sizeof x, compare_numbers);
  return at->next[at->holds_for >> outcome & 1];
}

static void count_votes(const forest *f, int32_t leaf, double *scores) {
  const vote *v = f->votes + f->nodes[leaf].first;
  for (const vote *end = v + f->nodes[leaf].count; v < end; v++) {
    double *score = &scores[v->target];
    if (f->aggregation <= SUM)
      *score += v->weight;
    else
      *score = f->aggregation == MINIMUM ? fmin(*score, v->weight) : fmax(*score, v->weight);
  }
}

// Several walks go down in step, as each spends its time waiting for its next node.
enum { WALKS = 8 };

typedef struct {
  int count;
  int32_t at[WALKS];
  const double *features[WALKS];
  double *scores[WALKS];
} walks;

static void finish_walks(const forest *f, walks *w) {
  for (int32_t moved = 1; moved;) {
    moved = 0;
    for (int i = 0; i < w->count; i++) {
      int32_t next = step_down(f, w->at[i], w->features[i]);
      moved |= next ^ w->at[i];
      w->at[i] = next;
    }
  }
  for (int i = 0; i < w->count; i++) count_votes(f, w->at[i], w->scores[i]);
  w->count = 0;
}

static void finish_scores(const forest *f, double *scores) {
  int64_t offsets = tensor_count(&f->offsets);
  for (int64_t i = 0; i < f->targets; i++) {
    if (f->aggregation == AVERAGE && f->tree_count) scores[i] /= f->tree_count;
    if (f->aggregation > SUM && isnan(scores[i])) scores[i] = 0;
    if (offsets) scores[i] += tensor_get(&f->offsets, offsets > 1 ? i : 0);
  }
}

static void forest_score(const predictor *p, const double *x, int rows, double *scores,
                         int64_t pitch) {
  const forest *f = (const forest *)p;
  for (int64_t i = 0; i < rows * pitch; i++) scores[i] = f->aggregation <= SUM ? 0 : NAN;
  walks w = {0};
  for (int32_t tree = 0; tree < f->tree_count; tree++) {
    for (int row = 0; row < rows; row++) {
      w.at[w.count] = f->roots[tree];
      w.features[w.count] = x + row * p->features;
      w.scores[w.count] = scores + row * pitch;
      if (++w.count == WALKS) finish_walks(f, &w);
    }
  }
  finish_walks(f, &w);
  for (int row = 0; row < rows; row++) finish_scores(f, scores + row * pitch);
}

// Takes away nodes that nothing leads to, for as long as there are any; a cycle would remain.
static bool has_cycle(const forest *f, int64_t *parents, int64_t *taken) {
  int32_t count = 0;
  for (int32_t i = 0; i < f->node_count; i++)
    for (int side = 0; side < 2 && !f->nodes[i].is_leaf; side++) parents[f->nodes[i].next[side]]++;
  for (int32_t i = 0; i < f->node_count; i++)
    if (!parents[i]) taken[count++] = i;
  for (int32_t i = 0; i < count; i++) {
    const tree_node *at = &f->nodes[taken[i]];
    for (int side = 0; side < 2 && !at->is_leaf; side++)
      if (!--parents[at->next[side]]) taken[count++] = at->next[side];
  }
  return count < f->node_count;
}

ingot_status forest_finish(forest *f) {
  int64_t offsets = tensor_count(&f->offsets);
  REQUIRE(f->targets > 0 && f->targets <= INT32_MAX, "it cannot have %" PRId64 " targets",
          f->targets);
  REQUIRE(offsets <= 1 || offsets == f->targets,
          "it has %" PRId64 " base values for %" PRId64 " classes or targets", offsets, f->targets);
  int64_t *room = calloc(2 * (size_t)f->node_count + 1, sizeof *room);
  NEED_MEMORY(room);
  bool is_cyclic = has_cycle(f, room, room + f->node_count);
  free(room);
  REQUIRE(!is_cyclic, "one of its trees has a cycle; export the model again");
  for (const tree_node *at = f->nodes; at < f->nodes + f->node_count; at++)
    if (at->tests_members)
      qsort(f->members + at->first, (size_t)at->count, sizeof(double), compare_numbers);
  f->base.columns = f->targets;
  f->base.score = forest_score;
  return INGOT_OK;
}
