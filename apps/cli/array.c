#include "array.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

bool array_measure(array *a) {
  a->bytes = ingot_dtype_size(a->dtype);
  for (int axis = 0; axis < a->rank; axis++)
    if (__builtin_mul_overflow(a->bytes, a->shape[axis], &a->bytes)) return false;
  return a->bytes < PTRDIFF_MAX / 2;
}

// Which of a float's codes are not numbers.
typedef enum { TOP_EXPONENT, TOP_CODE, MINUS_ZERO, NO_CODE } special_codes;

static double short_float(unsigned code, int exponent_bits, int fraction_bits,
                          special_codes special) {
  unsigned top = (1U << exponent_bits) - 1, unit = 1U << fraction_bits, sign = (top + 1) * unit;
  unsigned exponent = code / unit & top, fraction = code % unit;
  if (special == TOP_CODE ? code % sign == sign - 1 : special == MINUS_ZERO && code == sign)
    return NAN;
  int bias = (int)top / 2 + (special == MINUS_ZERO);
  double magnitude = fraction ? NAN : INFINITY;
  if (special != TOP_EXPONENT || exponent != top)
    magnitude = ldexp(fraction + (exponent ? unit : 0),
                      (exponent ? (int)exponent : 1) - bias - fraction_bits);
  return code & sign ? -magnitude : magnitude;
}

static double byte_value(ingot_dtype dtype, uint8_t code) {
  switch (dtype) {
    case INGOT_FLOAT8_E4M3FN: return short_float(code, 4, 3, TOP_CODE);
    case INGOT_FLOAT8_E4M3FNUZ: return short_float(code, 4, 3, MINUS_ZERO);
    case INGOT_FLOAT8_E5M2: return short_float(code, 5, 2, TOP_EXPONENT);
    case INGOT_FLOAT8_E5M2FNUZ: return short_float(code, 5, 2, MINUS_ZERO);
    case INGOT_FLOAT8_E8M0FNU: return code == UINT8_MAX ? NAN : ldexp(1, code - 127);
    case INGOT_FLOAT6_E2M3FN: return short_float(code, 2, 3, NO_CODE);
    case INGOT_FLOAT6_E3M2FN: return short_float(code, 3, 2, NO_CODE);
    case INGOT_FLOAT4_E2M1FN: return short_float(code, 2, 1, NO_CODE);
    case INGOT_UINT4: return code & 15;
    case INGOT_INT4: return (code & 7) - (code & 8);
    case INGOT_UINT2: return code & 3;
    case INGOT_INT2: return (code & 1) - (code & 2);
    default: return code;
  }
}

double element_value(ingot_dtype dtype, const void *data, size_t index) {
  switch (dtype) {
    case INGOT_FLOAT32: return ((const float *)data)[index];
    case INGOT_FLOAT64: return ((const double *)data)[index];
    case INGOT_FLOAT16: return short_float(((const uint16_t *)data)[index], 5, 10, TOP_EXPONENT);
    case INGOT_BFLOAT16: return short_float(((const uint16_t *)data)[index], 8, 7, TOP_EXPONENT);
    case INGOT_INT8: return ((const int8_t *)data)[index];
    case INGOT_INT16: return ((const int16_t *)data)[index];
    case INGOT_INT32: return ((const int32_t *)data)[index];
    case INGOT_INT64: return (double)((const int64_t *)data)[index];
    case INGOT_UINT16: return ((const uint16_t *)data)[index];
    case INGOT_UINT32: return ((const uint32_t *)data)[index];
    case INGOT_UINT64: return (double)((const uint64_t *)data)[index];
    default: return byte_value(dtype, ((const uint8_t *)data)[index]);
  }
}

outcome array_copy(const array *from, array *to) {
  *to = *from;
  to->text = NULL;
  NEED_MEMORY(to->data = malloc(from->bytes + 1));
  memcpy(to->data, from->data, from->bytes);
  if (from->dtype != INGOT_STRING) return DONE;
  const char *const *strings = from->data;
  size_t count = from->bytes / sizeof *strings, size = 1;
  for (size_t i = 0; i < count; i++) size += strlen(strings[i]) + 1;
  char *at = to->text = malloc(size);
  NEED_MEMORY(at);
  for (size_t i = 0; i < count; i++) {
    ((const char **)to->data)[i] = at;
    at = stpcpy(at, strings[i]) + 1;
  }
  return DONE;
}

void array_free(array *a) {
  free(a->data);
  free(a->text);
  *a = (array){0};
}
