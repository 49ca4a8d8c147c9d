#include "ops/ml/predictor.h"

#include "ops/elements.h"

ingot_status find_choice(const char *what, const char *name, const char *const *names, int count,
                         int *place) {
  for (*place = 0; *place < count; ++*place)
    if (!strcmp(name, names[*place])) return INGOT_OK;
  return fail(INGOT_INVALID_MODEL, "'%s' cannot be '%s'", what, name);
}

static bool is_classifier(const node *n) { return n->op->max_outputs == 2; }

ingot_status predictor_read(const node *n, predictor *p) {
  static const char *const names[] = {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"};
  int transform;
  PASS(find_choice("post_transform", attr_string(n, "post_transform", "NONE"), names,
                   COUNT_OF(names), &transform));
  p->transform = (score_transform)transform;
  p->labels = ATTR_LIST(n, "classlabels_strings");
  if (!tensor_count(&p->labels)) p->labels = ATTR_LIST(n, "classlabels_ints", "classlabels_int64s");
  REQUIRE(!is_classifier(n) || tensor_count(&p->labels), "it has no class labels");
  return INGOT_OK;
}

// Both compare the scores as float32, so that those which come out equal are a tie.
int64_t decide_by_highest(const predictor *p, double *scores) {
  int64_t best = 0;
  for (int64_t i = 1; i < tensor_count(&p->labels); i++)
    if ((float)scores[i] > (float)scores[best]) best = i;
  return best;
}

int64_t decide_by_sign(const predictor *p, double *scores) {
  scores[1] = scores[0];
  scores[0] = -scores[1];
  return (float)scores[1] > 0;
}

// Winitzki's approximation of the inverse error function, which ONNX's reference uses too.
static double probit(double p) {
  const double a = 0.147, logarithm = log(4 * p * (1 - p)), middle = 2 / (M_PI * a) + logarithm / 2;
  double size = sqrt(2 * (sqrt(middle * middle - logarithm / a) - middle));
  return copysign(p == 0 || p == 1 ? INFINITY : size, p - 0.5);
}

static void softmax(double *scores, int64_t count, bool keeps_zeros) {
  double peak = -INFINITY, sum = 0;
  for (int64_t i = 0; i < count; i++) peak = fmax(peak, scores[i]);
  for (int64_t i = 0; i < count; i++)
    sum += scores[i] = keeps_zeros && fabs(scores[i]) <= 1e-7 ? 0 : exp(scores[i] - peak);
  for (int64_t i = 0; i < count; i++) scores[i] = sum ? scores[i] / sum : 1 / (double)count;
}

static void transform_scores(const predictor *p, double *scores) {
  if (p->transform == SOFTMAX || p->transform == SOFTMAX_ZERO)
    softmax(scores, p->columns, p->transform == SOFTMAX_ZERO);
  else if (p->transform != AS_THEY_ARE)
    for (int64_t i = 0; i < p->columns; i++)
      scores[i] = p->transform == PROBIT ? probit(scores[i]) : 1 / (1 + exp(-scores[i]));
}

ingot_dtype predictor_dtype(const node *n, const fact *in, int output) {
  const predictor *p = n->prepared;
  if (is_classifier(n) && !output) return p->labels.dtype;
  return p->keeps_dtype ? in->type.dtype : INGOT_FLOAT32;
}

ingot_status predictor_infer(const node *n, const fact *in, tensor_type *out) {
  const predictor *p = n->prepared;
  const tensor_type *x = &in->type;
  REQUIRE(x->rank == 1 || x->rank == 2, "the input must have one or two axes, but has shape %s",
          SHAPE(x));
  dim given = x->dims[x->rank - 1], rows = x->rank == 2 ? x->dims[0] : dim_of(1);
  REQUIRE(!dim_is_known(given) || dim_value(given) == p->features ||
              (p->takes_more_features && dim_value(given) > p->features),
          "it needs %" PRId64 " features in a row, but the input has shape %s", p->features,
          SHAPE(x));
  for (int i = 0; i < n->out_count; i++)
    out[i] =
        (tensor_type){out[i].dtype, is_classifier(n) && !i ? 1 : 2, {rows, dim_of(p->columns)}};
  return INGOT_OK;
}

static int64_t score_pitch(const predictor *p) { return max_i64(p->columns, p->room); }

// Rows go in batches, so that a model's tables are fetched once for many of them.
static int64_t batch_rows(const predictor *p) {
  enum { BATCH_NUMBERS = 1 << 14, MOST_ROWS = 256 };
  return clamp_i64(BATCH_NUMBERS / (p->features + score_pitch(p)), 1, MOST_ROWS);
}

size_t predictor_scratch(const node *n, const tensor *in, const tensor *out) {
  const predictor *p = n->prepared;
  return (size_t)(batch_rows(p) * (p->features + score_pitch(p))) * sizeof(double);
}

static void finish_row(const node *n, const tensor *out, int64_t row, double *scores) {
  const predictor *p = n->prepared;
  int index = is_classifier(n);
  if (index)
    memcpy(element_address(out, row), element_address(&p->labels, p->decide(p, scores)),
           ingot_dtype_size(out->dtype));
  transform_scores(p, scores);
  if (has_output(n, out, index)) tensor_store(&out[index], row * p->columns, 1, p->columns, scores);
}

ingot_status predictor_reference(const node *n, const tensor *in, tensor *out, void *scratch) {
  const predictor *p = n->prepared;
  int64_t batch = batch_rows(p), pitch = score_pitch(p), given = in->shape[in->rank - 1];
  double *x = scratch, *scores = x + batch * p->features;
  for (int64_t first = 0; first < out->shape[0]; first += batch) {
    int rows = (int)min_i64(batch, out->shape[0] - first);
    for (int i = 0; i < rows; i++)
      tensor_load(in, (first + i) * given, 1, p->features, x + i * p->features);
    p->score(p, x, rows, scores, pitch);
    for (int i = 0; i < rows; i++) finish_row(n, out, first + i, scores + i * pitch);
  }
  return INGOT_OK;
}

bool predictor_mixes_axis(const node *n, int axis) { return names_axis(n, -1, axis); }
