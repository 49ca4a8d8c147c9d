// The 8-, 6- and 4-bit floats, stored as their codes.
#pragma once

#include "graph/tensor.h"

double minifloat_decode(ingot_dtype dtype, uint8_t code);
// Rounds to nearest, ties to even. What is too large becomes the largest number if `saturate` is
// set or the type has neither infinity nor NaN. float8_e8m0fnu rounds as ROUND_NEAREST does.
uint8_t minifloat_encode(ingot_dtype dtype, double x, bool saturate);

typedef enum { ROUND_UP, ROUND_DOWN, ROUND_NEAREST } exponent_rounding;

// The float8_e8m0fnu code, a bare exponent, of x's magnitude. ROUND_NEAREST takes ties up.
uint8_t exponent_encode(double x, exponent_rounding rounding, bool saturate);
