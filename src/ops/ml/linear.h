// What linear models share with support vector machines.
#pragma once

#include "ops/ml/predictor.h"

// In four sums, which do not wait for one another.
static inline double dot(const double *x, const float *weights, int64_t count) {
  double sums[4] = {0};
  for (; count >= 4; count -= 4, x += 4, weights += 4)
    for (int i = 0; i < 4; i++) sums[i] += x[i] * weights[i];
  for (int i = 0; i < count; i++) sums[i] += x[i] * weights[i];
  return sums[0] + sums[1] + sums[2] + sums[3];
}

// Leaves a linear model of `count` scores in n->prepared; 0 means one for each label. `intercepts`
// names the attribute that has them.
ingot_status prepare_linear(node *n, int64_t count, const char *intercepts);
