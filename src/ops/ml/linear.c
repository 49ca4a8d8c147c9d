// LinearClassifier and LinearRegressor.
#include "ops/ml/linear.h"

typedef struct {
  predictor base;
  int64_t count;  // Of rows of weights.
  const float *weights, *intercepts;
  int intercept_count;  // 0, 1 for all, or one each.
} linear_model;

static void linear_score(const predictor *p, const double *x, int rows, double *scores,
                         int64_t pitch) {
  const linear_model *m = (const linear_model *)p;
  for (int64_t j = 0; j < m->count; j++) {
    double intercept = m->intercept_count ? m->intercepts[j % m->intercept_count] : 0;
    for (int i = 0; i < rows; i++)
      scores[i * pitch + j] =
          intercept + dot(x + i * p->features, m->weights + j * p->features, p->features);
  }
}

ingot_status prepare_linear(node *n, int64_t count, const char *intercepts) {
  linear_model *m = ARENA_NEW(n->graph->arena, linear_model, 1);
  NEED_MEMORY(n->prepared = m);
  PASS(predictor_read(n, &m->base));
  int weights = attr_floats(n, "coefficients", &m->weights);
  int64_t labels = tensor_count(&m->base.labels);
  m->count = count ? count : labels;
  m->intercept_count = attr_floats(n, intercepts, &m->intercepts);
  REQUIRE(m->count > 0 && weights && weights % m->count == 0 &&
              (m->intercept_count <= 1 || m->intercept_count == m->count),
          "%d coefficients and %d intercepts do not make %" PRId64 " scores", weights,
          m->intercept_count, m->count);
  bool is_binary = m->count == 1 && labels == 2;
  REQUIRE(!labels || labels == m->count || is_binary,
          "it has %" PRId64 " labels for %" PRId64 " scores", labels, m->count);
  m->base.features = weights / m->count;
  m->base.columns = max_i64(m->count, labels);
  m->base.score = linear_score;
  m->base.decide = is_binary ? decide_by_sign : decide_by_highest;
  return INGOT_OK;
}

static ingot_status linear_classifier_import(node *n, int opset, patch *p) {
  return prepare_linear(n, ATTR_LIST(n, "intercepts").shape[0], "intercepts");
}

const op op_linear_classifier = {
    PREDICTOR("LinearClassifier", 2),
    .since = 1,
    .notes = "With two classes and one score s, the scores are -s and s before `post_transform`.",
    .attributes =
        "classlabels_ints:I classlabels_strings:S coefficients:F intercepts:F "
        "multi_class:i post_transform:s",
    .types = FEATURE_TYPES,
    .import = linear_classifier_import,
};

static ingot_status linear_regressor_import(node *n, int opset, patch *p) {
  return prepare_linear(n, attr_int(n, "targets", 1), "intercepts");
}

const op op_linear_regressor = {
    PREDICTOR("LinearRegressor", 1),
    .since = 1,
    .attributes = "coefficients:F intercepts:F post_transform:s targets:i",
    .types = FEATURE_TYPES,
    .import = linear_regressor_import,
};
