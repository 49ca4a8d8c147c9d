// SVMClassifier and SVMRegressor.
#include <math.h>
#include <string.h>

#include "ops/ml/linear.h"

enum { LINEAR, POLYNOMIAL, RADIAL, SIGMOID };

typedef struct {
  predictor base;
  int kernel;
  double gamma, offset, degree;
  int64_t vector_count, classes, pairs;
  const float *vectors;  // NULL if `coefficients` are one linear model's.
  const float *coefficients, *rho, *slopes, *shifts;
  const int64_t *class_sizes;
  bool gives_sign;
} svm;

static double kernel_value(const svm *m, const double *x, int64_t index) {
  int64_t count = m->base.features;
  const float *vector = m->vectors + index * count;
  if (m->kernel == RADIAL) {
    double distance = 0;
    for (int64_t i = 0; i < count; i++) distance += (x[i] - vector[i]) * (x[i] - vector[i]);
    return exp(-m->gamma * distance);
  }
  double product = dot(x, vector, count), moved = m->gamma * product + m->offset;
  return m->kernel == LINEAR ? product : m->kernel == SIGMOID ? tanh(moved) : pow(moved, m->degree);
}

// Each vector has `coefficients` coefficients.
static ingot_status read_svm(node *n, int64_t vectors, int64_t coefficients, svm **made) {
  static const char *const names[] = {"LINEAR", "POLY", "RBF", "SIGMOID"};
  svm *m = *made = ARENA_NEW(n->graph->arena, svm, 1);
  NEED_MEMORY(n->prepared = m);
  PASS(predictor_read(n, &m->base));
  PASS(find_choice("kernel_type", attr_string(n, "kernel_type", "LINEAR"), names, COUNT_OF(names),
                   &m->kernel));
  const float *given;
  int count = attr_floats(n, "kernel_params", &given);
  REQUIRE(!count || count == 3, "'kernel_params' must have 3 elements, but has %d", count);
  m->gamma = count ? given[0] : 0;
  m->offset = count ? given[1] : 0;
  m->degree = count ? given[2] : 0;
  REQUIRE(attr_floats(n, "rho", &m->rho), "attribute 'rho' is missing");
  m->base.features = count = attr_floats(n, "coefficients", &m->coefficients);
  if (!(m->vector_count = vectors)) return INGOT_OK;
  int numbers = attr_floats(n, "support_vectors", &m->vectors);
  REQUIRE(vectors > 0 && numbers && numbers % vectors == 0 && count == vectors * coefficients,
          "%d numbers and %d coefficients do not make %" PRId64 " support vectors", numbers, count,
          vectors);
  m->base.features = numbers / vectors;
  return INGOT_OK;
}

static void svm_regress(const predictor *p, const double *x, int rows, double *scores,
                        int64_t pitch) {
  const svm *m = (const svm *)p;
  for (int row = 0; row < rows; row++, x += p->features) {
    double sum = m->rho[0] + (m->vectors ? 0 : dot(x, m->coefficients, p->features));
    for (int64_t i = 0; i < m->vector_count; i++) sum += m->coefficients[i] * kernel_value(m, x, i);
    scores[row * pitch] = !m->gives_sign ? sum : sum > 0 ? 1 : -1;
  }
}

static ingot_status svm_regressor_import(node *n, int opset, patch *p) {
  svm *m;
  PASS(read_svm(n, attr_int(n, "n_supports", 0), 1, &m));
  m->gives_sign = attr_int(n, "one_class", 0);
  m->base.columns = 1;
  m->base.score = svm_regress;
  return INGOT_OK;
}

const op op_svm_regressor = {
    PREDICTOR("SVMRegressor", 1),
    .since = 1,
    .attributes =
        "coefficients:F kernel_params:F kernel_type:s n_supports:i one_class:i "
        "post_transform:s rho:F support_vectors:F",
    .types = FEATURE_TYPES,
    .import = svm_regressor_import,
};

// The place of classes a < b among the pairs.
static int64_t pair_index(const svm *m, int64_t a, int64_t b) {
  return a * (2 * m->classes - a - 1) / 2 + b - a - 1;
}

// A score for each pair of classes. A vector has a coefficient for each class but its own.
static void svm_score_pairs(const predictor *p, const double *x, int rows, double *scores,
                            int64_t pitch) {
  const svm *m = (const svm *)p;
  for (int row = 0; row < rows; row++, x += p->features, scores += pitch) {
    for (int64_t i = 0; i < m->pairs; i++) scores[i] = m->rho[i];
    for (int64_t own = 0, vector = 0; own < m->classes; own++) {
      for (int64_t end = vector + m->class_sizes[own]; vector < end; vector++) {
        double likeness = kernel_value(m, x, vector);
        for (int64_t i = 0; i < m->classes - 1; i++)
          scores[i < own ? pair_index(m, i, own) : pair_index(m, own, i + 1)] +=
              m->coefficients[i * m->vector_count + vector] * likeness;
      }
    }
  }
}

static double row_product(const double *matrix, int64_t row, const double *p, int64_t k) {
  double sum = 0;
  for (int64_t i = 0; i < k; i++) sum += matrix[row * k + i] * p[i];
  return sum;
}

static double quadratic_form(const double *q, const double *p, int64_t k) {
  double sum = 0;
  for (int64_t i = 0; i < k; i++) sum += p[i] * row_product(q, i, p, k);
  return sum;
}

// Wu, Lin and Weng's second way to join the pairs' probabilities: the `p` that sums to 1 and
// minimises p'Qp. It stops where LIBSVM does, which shows in the third digit.
static void couple_pairs(const double *q, int64_t k, double *p) {
  for (int64_t i = 0; i < k; i++) p[i] = 1 / (double)k;
  for (int64_t round = 0; round < max_i64(100, k); round++) {
    double form = quadratic_form(q, p, k), error = 0;
    for (int64_t i = 0; i < k; i++) error = fmax(error, fabs(row_product(q, i, p, k) - form));
    if (error < 0.005 / (double)k) return;
    for (int64_t i = 0; i < k; i++) {
      double product = row_product(q, i, p, k), step = (form - product) / q[i * k + i];
      form = (form + step * (2 * product + step * q[i * k + i])) / ((1 + step) * (1 + step));
      p[i] += step;
      for (int64_t j = 0; j < k; j++) p[j] /= 1 + step;
    }
  }
}

static void to_probabilities(const svm *m, double *scores, double *q) {
  int64_t k = m->classes;
  memset(q, 0, (size_t)(k * k) * sizeof *q);
  for (int64_t a = 0, pair = 0; a < k; a++) {
    for (int64_t b = a + 1; b < k; b++, pair++) {
      double wins = 1 / (1 + exp(scores[pair] * m->slopes[pair] + m->shifts[pair]));
      wins = fmin(fmax(wins, 1e-7), 1 - 1e-7);
      q[a * k + a] += (1 - wins) * (1 - wins);
      q[b * k + b] += wins * wins;
      q[a * k + b] = q[b * k + a] = -wins * (1 - wins);
    }
  }
  couple_pairs(q, k, scores);
}

static int64_t svm_vote(const predictor *p, double *scores) {
  const svm *m = (const svm *)p;
  double *votes = scores + m->pairs + 1;
  memset(votes, 0, (size_t)m->classes * sizeof *votes);
  for (int64_t a = 0, pair = 0; a < m->classes; a++)
    for (int64_t b = a + 1; b < m->classes; b++) votes[scores[pair++] > 0 ? a : b]++;
  int64_t winner = decide_by_highest(p, votes);
  if (m->slopes)
    to_probabilities(m, scores, votes);
  else if (m->classes == 2)
    decide_by_sign(p, scores);
  return winner;
}

static ingot_status svm_classifier_import(node *n, int opset, patch *p) {
  const int64_t *sizes;
  int64_t classes = attr_ints(n, "vectors_per_class", &sizes), vectors = 0;
  for (int64_t i = 0; i < classes; i++) {
    REQUIRE(sizes[i] >= 0 && sizes[i] <= INT32_MAX, "'vectors_per_class' holds %" PRId64, sizes[i]);
    vectors += sizes[i];
  }
  if (!vectors) return prepare_linear(n, 0, "rho");
  svm *m;
  PASS(read_svm(n, vectors, classes - 1, &m));
  m->classes = classes;
  m->class_sizes = sizes;
  m->pairs = classes * (classes - 1) / 2;
  int slopes = attr_floats(n, "prob_a", &m->slopes), shifts = attr_floats(n, "prob_b", &m->shifts);
  REQUIRE(classes == tensor_count(&m->base.labels) && ATTR_LIST(n, "rho").shape[0] == m->pairs &&
              slopes == shifts && (!slopes || slopes == m->pairs),
          "its labels, 'rho', 'prob_a' and 'prob_b' do not fit %" PRId64 " classes", classes);
  if (!slopes) m->slopes = NULL;
  m->base.columns = slopes || classes == 2 ? classes : m->pairs;
  m->base.room = m->pairs + 1 + classes * classes;
  m->base.score = svm_score_pairs;
  m->base.decide = svm_vote;
  return INGOT_OK;
}

const op op_svm_classifier = {
    PREDICTOR("SVMClassifier", 2),
    .since = 1,
    .notes = "The label is by the pairs' votes, even where probabilities are given.",
    .attributes =
        "classlabels_ints:I classlabels_strings:S coefficients:F kernel_params:F "
        "kernel_type:s post_transform:s prob_a:F prob_b:F rho:F support_vectors:F "
        "vectors_per_class:I",
    .types = FEATURE_TYPES,
    .import = svm_classifier_import,
};
