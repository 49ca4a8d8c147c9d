// Root-mean-square normalisation, for the operators that contain it.
#pragma once

#include "graph/patch.h"

// x / sqrt(mean(x^2) + epsilon) * scale over the axes from `axis` on, which is negative. The result
// has the type of `scale`. `inverse`, if it is not NULL, gets the divisor's reciprocal.
value *emit_rms_norm(patch *p, value *x, value *scale, int axis, double epsilon, value **inverse);
