// The frame of the trees, linear models and SVMs: rows of features in, a row of scores and perhaps
// a label out. An operator's `import` checks its attributes and leaves a predictor in `prepared`.
#pragma once

#include "ops/ops.h"
#include "ops/text/dictionary.h"

#define FEATURE_TYPES (INDEX_TYPES | DTYPE_BIT(INGOT_FLOAT32) | DTYPE_BIT(INGOT_FLOAT64))

// In the order of TreeEnsemble's numbers.
typedef enum { AS_THEY_ARE, SOFTMAX, LOGISTIC, SOFTMAX_ZERO, PROBIT } score_transform;

// It comes first in each family's own struct.
typedef struct predictor {
  int64_t features;
  bool takes_more_features;
  int64_t columns;  // The scores of a row, as they are given out.
  int64_t room;     // If `score` and `decide` need more numbers for a row than that, how many.
  tensor labels;    // Empty for a regressor.
  score_transform transform;
  bool keeps_dtype;  // Whether scores have the input's type, not float32.
  // Fills scores[i * pitch ...] from x[i * features ...], for each of `rows` rows.
  void (*score)(const struct predictor *p, const double *x, int rows, double *scores,
                int64_t pitch);
  // For a classifier: brings a row's scores to their `columns`, and gives the place of its label.
  int64_t (*decide)(const struct predictor *p, double *scores);
} predictor;

// Reads the string 'post_transform' and, for a classifier, the labels.
ingot_status predictor_read(const node *n, predictor *p);
// The place of `name` among `count` names, for attribute `what`.
ingot_status find_choice(const char *what, const char *name, const char *const *names, int count,
                         int *place);

// For `decide`: the first of the highest scores; and the sign of a lone score s, which becomes -s,
// s.
int64_t decide_by_highest(const predictor *p, double *scores);
int64_t decide_by_sign(const predictor *p, double *scores);

ingot_dtype predictor_dtype(const node *n, const fact *in, int output);
ingot_status predictor_infer(const node *n, const fact *in, tensor_type *out);
size_t predictor_scratch(const node *n, const tensor *in, const tensor *out);
ingot_status predictor_reference(const node *n, const tensor *in, tensor *out, void *scratch);
bool predictor_mixes_axis(const node *n, int axis);

// For an operator's row. A classifier is one with two outputs.
#define PREDICTOR(name, outputs)                                                                  \
  name, ML_DOMAIN, .min_inputs = 1, .max_inputs = 1, .max_outputs = (outputs),                    \
                   .result_dtype = predictor_dtype, .infer = predictor_infer, .traits = OP_HEAVY, \
                   .scratch_bytes = predictor_scratch,                                            \
                   .reference_in_scratch = predictor_reference, .mixes_axis = predictor_mixes_axis
