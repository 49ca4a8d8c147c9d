#include "graph/minifloat.h"

#include <math.h>

enum { EXPONENT_BIAS = 127, EXPONENT_NAN = 0xff };

typedef struct {
  int mantissa_bits, bias;
  unsigned sign, largest;  // The sign's bit, and the code of the largest number.
  // Their codes, or 0 if there is none. A NaN that equals `sign` takes the place of -0.
  unsigned infinity, nan;
} format;

static const format formats[] = {
    [INGOT_FLOAT8_E4M3FN] = {3, 7, 0x80, 0x7e, 0, 0x7f},
    [INGOT_FLOAT8_E4M3FNUZ] = {3, 8, 0x80, 0x7f, 0, 0x80},
    [INGOT_FLOAT8_E5M2] = {2, 15, 0x80, 0x7b, 0x7c, 0x7e},
    [INGOT_FLOAT8_E5M2FNUZ] = {2, 16, 0x80, 0x7f, 0, 0x80},
    [INGOT_FLOAT6_E2M3FN] = {3, 1, 0x20, 0x1f},
    [INGOT_FLOAT6_E3M2FN] = {2, 3, 0x20, 0x1f},
    [INGOT_FLOAT4_E2M1FN] = {1, 1, 0x08, 0x07},
};

double minifloat_decode(ingot_dtype dtype, uint8_t code) {
  if (dtype == INGOT_FLOAT8_E8M0FNU)
    return code == EXPONENT_NAN ? NAN : ldexp(1, code - EXPONENT_BIAS);
  const format *f = &formats[dtype];
  if (f->nan && code == f->nan) return NAN;
  unsigned magnitude = code & (f->sign - 1), unit = 1U << f->mantissa_bits;
  int exponent = (int)(magnitude / unit);
  double x = magnitude > f->largest ? (magnitude == f->infinity ? INFINITY : NAN)
                                    : ldexp(magnitude % unit + (exponent ? unit : 0),
                                            (exponent ? exponent : 1) - f->bias - f->mantissa_bits);
  return code & f->sign ? -x : x;
}

// Codes rise by one from each number to the next, so a carry out of the mantissa needs no care.
static unsigned nearest_code(const format *f, double magnitude) {
  if (isinf(magnitude)) return f->largest + 1;
  int lowest = 1 - f->bias, exponent = (int)max_i64(magnitude ? ilogb(magnitude) : lowest, lowest);
  unsigned steps = (unsigned)rint(ldexp(magnitude, f->mantissa_bits - exponent));
  return ((unsigned)(exponent - lowest) << f->mantissa_bits) + steps;
}

uint8_t minifloat_encode(ingot_dtype dtype, double x, bool saturate) {
  if (dtype == INGOT_FLOAT8_E8M0FNU) return exponent_encode(x, ROUND_NEAREST, saturate);
  const format *f = &formats[dtype];
  unsigned sign = signbit(x) ? f->sign : 0;
  // Without a NaN it becomes a zero of the other sign, as in ml_dtypes.
  if (isnan(x)) return (uint8_t)(f->nan ? f->nan | sign : sign ^ f->sign);
  unsigned code = nearest_code(f, fabs(x));
  if (code > f->largest)
    code = saturate || !f->nan ? f->largest : f->infinity ? f->infinity : f->nan;
  return (uint8_t)(!code && f->nan == f->sign ? 0 : code | sign);
}

uint8_t exponent_encode(double x, exponent_rounding rounding, bool saturate) {
  if (isnan(x)) return EXPONENT_NAN;
  int exponent;
  double fraction = frexp(fabs(x), &exponent);  // From 0.5 to under 1.
  exponent -= rounding == ROUND_DOWN || (rounding == ROUND_UP ? fraction == 0.5 : fraction < 0.75);
  if (fabs(x) < ldexp(1, -EXPONENT_BIAS)) return saturate ? 0 : EXPONENT_NAN;
  if (isinf(x) || exponent > EXPONENT_BIAS) return saturate ? EXPONENT_NAN - 1 : EXPONENT_NAN;
  return (uint8_t)(exponent + EXPONENT_BIAS);
}
