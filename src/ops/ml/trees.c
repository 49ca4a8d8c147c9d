// The tree operators: each reads its attributes into a forest.
#include <math.h>
#include <stdio.h>

#include "ops/ml/forest.h"

// The attribute PREFIX + NAME, or else its form as a tensor. It must have `count` elements.
static ingot_status read_column(const node *n, const char *prefix, const char *name, int64_t count,
                                tensor *column) {
  char plain[48], as_tensor[64];
  snprintf(plain, sizeof plain, "%s%s", prefix, name);
  snprintf(as_tensor, sizeof as_tensor, "%s_as_tensor", plain);
  *column = ATTR_LIST(n, as_tensor, plain);
  REQUIRE(tensor_count(column) == count, "'%s' has %" PRId64 " elements, but needs %" PRId64, plain,
          tensor_count(column), count);
  const attribute *a = attr_find(n, plain);
  REQUIRE(column->dtype != INGOT_STRING || (a && a->kind == ATTR_STRINGS), "'%s' must hold numbers",
          plain);
  return INGOT_OK;
}

// The columns that all the operators have for their nodes. Those of two are by `next`'s order.
typedef struct {
  int64_t count;
  tensor modes, features, thresholds, next[2], missing;
} node_table;

static ingot_status read_node_table(const node *n, const char *thresholds, node_table *t) {
  t->count = ATTR_LIST(n, "nodes_modes").shape[0];
  PASS(read_column(n, "nodes_", "modes", t->count, &t->modes));
  PASS(read_column(n, "nodes_", "featureids", t->count, &t->features));
  PASS(read_column(n, "nodes_", thresholds, t->count, &t->thresholds));
  PASS(read_column(n, "nodes_", "falsenodeids", t->count, &t->next[0]));
  PASS(read_column(n, "nodes_", "truenodeids", t->count, &t->next[1]));
  t->missing = ATTR_LIST(n, "nodes_missing_value_tracks_true");
  return INGOT_OK;
}

static ingot_status set_test(forest *f, const node_table *t, int32_t i, int64_t how) {
  return forest_set_test(f, i, how, tensor_get_int(&t->features, i), tensor_get(&t->thresholds, i),
                         i < t->missing.shape[0] && tensor_get_int(&t->missing, i));
}

#define NODE_ATTRIBUTES                                                        \
  "nodes_falsenodeids:I nodes_featureids:I nodes_missing_value_tracks_true:I " \
  "nodes_truenodeids:I "

// ---- TreeEnsemble, whose nodes name one another by place. Its leaves follow its tests.

static ingot_status link_by_place(const node *n, const node_table *t, int side, forest *f) {
  tensor leads_to_leaf;
  PASS(read_column(n, "nodes_", side ? "trueleafs" : "falseleafs", t->count, &leads_to_leaf));
  for (int32_t i = 0; i < t->count; i++) {
    bool is_leaf = tensor_get_int(&leads_to_leaf, i);
    int64_t next = tensor_get_int(&t->next[side], i);
    REQUIRE(next >= 0 && next < (is_leaf ? f->node_count - t->count : t->count),
            "a tree leads to %s %" PRId64 ", which it lacks", is_leaf ? "leaf" : "node", next);
    f->nodes[i].next[side] = (int32_t)(is_leaf ? t->count + next : next);
  }
  return INGOT_OK;
}

static ingot_status read_members(const node *n, forest *f) {
  tensor list = ATTR_LIST(n, "membership_values");
  int64_t total = tensor_count(&list);
  REQUIRE(!total || (is_float(list.dtype) && total < INT32_MAX),
          "'membership_values' is malformed");
  NEED_MEMORY(f->members = ARENA_NEW(n->graph->arena, double, total));
  if (total) tensor_load(&list, 0, 1, total, f->members);
  int32_t used = 0;
  for (tree_node *at = f->nodes; at < f->nodes + f->node_count; at++) {
    if (!at->tests_members) continue;
    REQUIRE(used < total, "'membership_values' has fewer sets than there are tests of membership");
    for (at->first = used; used < total && !isnan(f->members[used++]);) at->count++;
  }
  return INGOT_OK;
}

static ingot_status read_roots(const node *n, int64_t tests, forest *f) {
  const int64_t *roots;
  f->tree_count = attr_ints(n, "tree_roots", &roots);
  NEED_MEMORY(f->roots = ARENA_NEW(n->graph->arena, int32_t, f->tree_count));
  for (int32_t i = 0; i < f->tree_count; i++) {
    REQUIRE(roots[i] >= 0 && roots[i] < tests, "a tree starts at node %" PRId64 ", which it lacks",
            roots[i]);
    f->roots[i] = (int32_t)roots[i];
  }
  return INGOT_OK;
}

static ingot_status ensemble_import(node *n, int opset, patch *p) {
  node_table t;
  tensor weights, targets = ATTR_LIST(n, "leaf_targetids");
  int64_t leaves = tensor_count(&targets);
  PASS(read_node_table(n, "splits", &t));
  PASS(read_column(n, "leaf_", "weights", leaves, &weights));
  forest *f;
  PASS(forest_create(n, t.count + leaves, leaves, &f));
  int64_t how = attr_int(n, "aggregate_function", SUM),
          transform = attr_int(n, "post_transform", 0);
  REQUIRE(how >= 0 && how <= MAXIMUM, "'aggregate_function' cannot be %" PRId64, how);
  REQUIRE(transform >= 0 && transform <= PROBIT, "'post_transform' cannot be %" PRId64, transform);
  f->aggregation = (aggregation)how;
  f->base.transform = (score_transform)transform;
  f->base.keeps_dtype = true;
  f->targets = attr_int(n, "n_targets", 1);
  f->offsets = (tensor){.rank = 1};
  for (int32_t i = 0; i < t.count; i++) PASS(set_test(f, &t, i, tensor_get_int(&t.modes, i)));
  for (int side = 0; side < 2; side++) PASS(link_by_place(n, &t, side, f));
  for (int32_t i = 0, at = (int32_t)t.count; i < leaves; i++, at++) {
    PASS(forest_set_vote(f, i, tensor_get_int(&targets, i), tensor_get(&weights, i)));
    forest_set_leaf(f, at);
    f->nodes[at].first = i;
    f->nodes[at].count = 1;
  }
  PASS(read_members(n, f));
  PASS(read_roots(n, t.count, f));
  return forest_finish(f);
}

const op op_tree_ensemble = {
    PREDICTOR("TreeEnsemble", 1),
    .since = 5,
    .notes = "Sums are in float64.",
    .attributes = NODE_ATTRIBUTES
    "aggregate_function:i leaf_targetids:I leaf_weights:t membership_values:t n_targets:i "
    "nodes_falseleafs:I nodes_hitrates:t nodes_modes:t nodes_splits:t nodes_trueleafs:I "
    "post_transform:i tree_roots:I",
    .types = FLOAT_TYPES,
    .import = ensemble_import,
};

// ---- The classifier and the regressor, whose nodes are named by a tree's id and their own

typedef struct {
  int64_t tree, node;
} node_id;

typedef struct {
  map places;  // From a node's id, and from a tree's alone, to an element of `ids`.
  node_id *ids;
} directory;

static ingot_status find_node(const directory *d, node_id id, int32_t *place) {
  const node_id *found = map_get(&d->places, &id, sizeof id);
  REQUIRE(found, "tree %" PRId64 " has no node %" PRId64, id.tree, id.node);
  *place = (int32_t)(found - d->ids);
  return INGOT_OK;
}

// A tree's root is the first of its nodes.
static ingot_status list_nodes(const node *n, forest *f, directory *d) {
  tensor trees, nodes;
  PASS(read_column(n, "nodes_", "treeids", f->node_count, &trees));
  PASS(read_column(n, "nodes_", "nodeids", f->node_count, &nodes));
  NEED_MEMORY(d->ids = ARENA_NEW(d->places.arena, node_id, f->node_count));
  NEED_MEMORY(f->roots = ARENA_NEW(n->graph->arena, int32_t, f->node_count));
  for (int32_t i = 0; i < f->node_count; i++) {
    node_id *id = &d->ids[i];
    *id = (node_id){tensor_get_int(&trees, i), tensor_get_int(&nodes, i)};
    REQUIRE(!map_get(&d->places, id, sizeof *id), "tree %" PRId64 " has node %" PRId64 " twice",
            id->tree, id->node);
    PASS(map_put(&d->places, id, sizeof *id, id));
    if (map_get(&d->places, &id->tree, sizeof id->tree)) continue;
    PASS(map_put(&d->places, &id->tree, sizeof id->tree, id));
    f->roots[f->tree_count++] = i;
  }
  return INGOT_OK;
}

static ingot_status link_by_id(const node_table *t, const directory *d, forest *f) {
  static const char *const modes[] = {"BRANCH_LEQ", "BRANCH_LT",  "BRANCH_GTE", "BRANCH_GT",
                                      "BRANCH_EQ",  "BRANCH_NEQ", "LEAF"};
  for (int32_t i = 0; i < f->node_count; i++) {
    int how;
    PASS(find_choice("nodes_modes", tensor_get_string(&t->modes, i), modes, COUNT_OF(modes), &how));
    if (how > UNEQUAL) {
      forest_set_leaf(f, i);
      continue;
    }
    PASS(set_test(f, t, i, how));
    for (int side = 0; side < 2; side++)
      PASS(find_node(d, (node_id){d->ids[i].tree, tensor_get_int(&t->next[side], i)},
                     &f->nodes[i].next[side]));
  }
  return INGOT_OK;
}

// Sorts the votes by leaf.
static ingot_status read_votes(const node *n, const char *prefix, int64_t count, const directory *d,
                               forest *f) {
  tensor trees, nodes, targets, weights;
  PASS(read_column(n, prefix, "treeids", count, &trees));
  PASS(read_column(n, prefix, "nodeids", count, &nodes));
  PASS(read_column(n, prefix, "ids", count, &targets));
  PASS(read_column(n, prefix, "weights", count, &weights));
  int32_t *leaves = ARENA_NEW(d->places.arena, int32_t, count);
  NEED_MEMORY(leaves);
  for (int64_t i = 0; i < count; i++) {
    PASS(find_node(d, (node_id){tensor_get_int(&trees, i), tensor_get_int(&nodes, i)}, &leaves[i]));
    f->nodes[leaves[i]].count++;
  }
  for (int32_t i = 0, end = 0; i < f->node_count; i++) f->nodes[i].first = end += f->nodes[i].count;
  for (int64_t i = count; i--;)
    PASS(forest_set_vote(f, --f->nodes[leaves[i]].first, tensor_get_int(&targets, i),
                         tensor_get(&weights, i)));
  return INGOT_OK;
}

static ingot_status read_by_id(node *n, const char *prefix, int64_t votes, forest **made) {
  node_table t;
  PASS(read_node_table(n, "values", &t));
  PASS(forest_create(n, t.count, votes, made));
  forest *f = *made;
  PASS(predictor_read(n, &f->base));
  int64_t labels = tensor_count(&f->base.labels);
  f->targets = labels ? labels : attr_int(n, "n_targets", 1);
  f->offsets = ATTR_LIST(n, "base_values_as_tensor", "base_values");
  REQUIRE(f->offsets.dtype != INGOT_STRING, "'base_values' must hold numbers");
  arena memory = {0};
  directory d = {{.arena = &memory}};
  ingot_status status = list_nodes(n, f, &d);
  if (!status) status = link_by_id(&t, &d, f);
  if (!status) status = read_votes(n, prefix, votes, &d, f);
  arena_free(&memory);
  return status ? status : forest_finish(f);
}

#define ATTRIBUTES_BY_ID(prefix)                                                           \
  NODE_ATTRIBUTES                                                                          \
  "base_values:F base_values_as_tensor:t nodes_hitrates:F nodes_hitrates_as_tensor:t "     \
  "nodes_modes:S nodes_nodeids:I nodes_treeids:I nodes_values:F nodes_values_as_tensor:t " \
  "post_transform:s " prefix "ids:I " prefix "nodeids:I " prefix "treeids:I " prefix       \
  "weights:F " prefix "weights_as_tensor:t"

static ingot_status regressor_import(node *n, int opset, patch *p) {
  static const char *const names[] = {"AVERAGE", "SUM", "MIN", "MAX"};
  forest *f;
  int how;
  PASS(read_by_id(n, "target_", ATTR_LIST(n, "target_ids").shape[0], &f));
  PASS(find_choice("aggregate_function", attr_string(n, "aggregate_function", "SUM"), names,
                   COUNT_OF(names), &how));
  f->aggregation = (aggregation)how;
  return INGOT_OK;
}

const op op_tree_ensemble_regressor = {
    PREDICTOR("TreeEnsembleRegressor", 1),
    .since = 1,
    .notes = "Sums are in float64.",
    .attributes = ATTRIBUTES_BY_ID("target_") " aggregate_function:s n_targets:i",
    .types = FEATURE_TYPES,
    .import = regressor_import,
};

static int64_t decide_by_probability(const predictor *p, double *scores) {
  scores[1] = scores[0];
  scores[0] = 1 - scores[1];
  return (float)scores[1] > 0.5F;
}

static ingot_status classifier_import(node *n, int opset, patch *p) {
  forest *f;
  int64_t votes = ATTR_LIST(n, "class_ids").shape[0];
  PASS(read_by_id(n, "class_", votes, &f));
  bool has_one_score = f->targets == 2 && votes, is_probability = f->base.transform == AS_THEY_ARE;
  for (int64_t i = 0; i < votes; i++) {
    has_one_score &= f->votes[i].target == f->votes[0].target;
    is_probability &= f->votes[i].weight >= 0;
  }
  f->base.decide = decide_by_highest;
  if (!has_one_score) return INGOT_OK;
  // Exporters write the second class's score under the first's number.
  for (int64_t i = 0; i < votes; i++) f->votes[i].target = 0;
  f->base.decide = is_probability ? decide_by_probability : decide_by_sign;
  return INGOT_OK;
}

const op op_tree_ensemble_classifier = {
    PREDICTOR("TreeEnsembleClassifier", 2),
    .since = 1,
    .notes =
        "Sums are in float64. With two classes and leaves for only one, the sum s is the "
        "second's: the scores are 1 - s and s if there is no negative weight and no "
        "`post_transform`, and otherwise -s and s before it.",
    .attributes = ATTRIBUTES_BY_ID("class_") " classlabels_int64s:I classlabels_strings:S",
    .types = FEATURE_TYPES,
    .import = classifier_import,
};
