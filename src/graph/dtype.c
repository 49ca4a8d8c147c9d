#include "graph/tensor.h"

// Indexed by ONNX's number. Types without bits are named only so that a refusal can name them.
static const struct {
  const char *name;
  int bits;
} dtypes[] = {
    {"undefined", 0},
    {"float32", 32},
    {"uint8", 8},
    {"int8", 8},
    {"uint16", 16},
    {"int16", 16},
    {"int32", 32},
    {"int64", 64},
    {"string", 64},
    {"bool", 8},
    {"float16", 16},
    {"float64", 64},
    {"uint32", 32},
    {"uint64", 64},
    {"complex64", 0},
    {"complex128", 0},
    {"bfloat16", 16},
    {"float8_e4m3fn", 8},
    {"float8_e4m3fnuz", 8},
    {"float8_e5m2", 8},
    {"float8_e5m2fnuz", 8},
    {"uint4", 4},
    {"int4", 4},
    {"float4_e2m1fn", 4},
    {"float8_e8m0fnu", 8},
    {"uint2", 2},
    {"int2", 2},
    {"float6_e2m3fn", 6},
    {"float6_e3m2fn", 6},
};

static bool is_listed(ingot_dtype dtype) {
  return (size_t)(dtype & ~(SEQUENCE_OF | OPTIONAL_OF)) < COUNT_OF(dtypes);
}

const char *ingot_dtype_name(ingot_dtype dtype) {
  if (!is_listed(dtype)) return "unknown";
  if (dtype_is_container(dtype)) return dtype & OPTIONAL_OF ? "optional" : "sequence";
  return dtypes[dtype].name;
}

int dtype_bits(ingot_dtype dtype) {
  int bits = is_listed(dtype) ? dtypes[dtype_element(dtype)].bits : 0;
  return bits && dtype_is_container(dtype) ? 8 * (int)sizeof(void *) : bits;
}

size_t ingot_dtype_size(ingot_dtype dtype) { return (size_t)(dtype_bits(dtype) + 7) / 8; }
