// The part of cuBLASLt that Ingot calls, which CUDA 12 and 13 share. tests/c/check_tensor_apis.c
// holds it against NVIDIA's headers.
#pragma once

#include <stddef.h>
#include <stdint.h>

// Each is LT_NAME here, and has the prefix in NVIDIA's headers.
#define CUBLASLT_CONSTANTS(X)                        \
  X(CUDA_, R_32F, 0)                                 \
  X(CUDA_, R_16F, 2)                                 \
  X(CUDA_, R_16BF, 14)                               \
  X(CUBLAS_, STATUS_ALLOC_FAILED, 3)                 \
  X(CUBLAS_, OP_T, 1)                                \
  X(CUBLAS_, COMPUTE_32F, 68)                        \
  X(CUBLAS_, COMPUTE_32F_FAST_TF32, 77)              \
  X(CUBLASLT_, MATMUL_DESC_TRANSA, 3)                \
  X(CUBLASLT_, MATMUL_DESC_EPILOGUE, 7)              \
  X(CUBLASLT_, MATMUL_DESC_BIAS_POINTER, 8)          \
  X(CUBLASLT_, EPILOGUE_DEFAULT, 1)                  \
  X(CUBLASLT_, EPILOGUE_RELU, 2)                     \
  X(CUBLASLT_, EPILOGUE_BIAS, 4)                     \
  X(CUBLASLT_, EPILOGUE_GELU, 32)                    \
  X(CUBLASLT_, REDUCTION_SCHEME_COMPUTE_TYPE, 2)     \
  X(CUBLASLT_, MATMUL_PREF_MAX_WORKSPACE_BYTES, 1)   \
  X(CUBLASLT_, MATMUL_PREF_REDUCTION_SCHEME_MASK, 3) \
  X(CUBLASLT_, MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, 5) \
  X(CUBLASLT_, MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, 6) \
  X(CUBLASLT_, MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, 7) \
  X(CUBLASLT_, MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, 8)

#define DECLARE_LT_CONSTANT(prefix, name, number) LT_##name = (number),
enum { CUBLASLT_CONSTANTS(DECLARE_LT_CONSTANT) };

// The check gives these names NVIDIA's own types instead.
#ifndef HAS_NVIDIA_HEADERS
typedef struct cublasLtContext *lt_handle;
typedef struct lt_opaque *lt_product, *lt_layout, *lt_preference;
typedef struct {
  uint64_t data[8];
} lt_algorithm;
typedef struct {
  lt_algorithm algo;
  size_t workspaceSize;
  unsigned state;
  float wavesCount;
  int reserved[4];
} lt_choice;
#endif
_Static_assert(sizeof(lt_choice) == 96 && offsetof(lt_choice, workspaceSize) == 64 &&
                   offsetof(lt_choice, state) == 72,
               "it must lie as NVIDIA's does");

// Enumerations pass as unsigned.
#define CUBLASLT_FUNCTIONS(X)                                                                     \
  X(GetStatusString, const char *, unsigned)                                                      \
  X(Create, unsigned, lt_handle *)                                                                \
  X(MatmulDescCreate, unsigned, lt_product *, unsigned, unsigned)                                 \
  X(MatmulDescDestroy, unsigned, lt_product)                                                      \
  X(MatmulDescSetAttribute, unsigned, lt_product, unsigned, const void *, size_t)                 \
  X(MatrixLayoutCreate, unsigned, lt_layout *, unsigned, uint64_t, uint64_t, int64_t)             \
  X(MatrixLayoutDestroy, unsigned, lt_layout)                                                     \
  X(MatmulPreferenceCreate, unsigned, lt_preference *)                                            \
  X(MatmulPreferenceDestroy, unsigned, lt_preference)                                             \
  X(MatmulPreferenceSetAttribute, unsigned, lt_preference, unsigned, const void *, size_t)        \
  X(MatmulAlgoGetHeuristic, unsigned, lt_handle, lt_product, lt_layout, lt_layout, lt_layout,     \
    lt_layout, lt_preference, int, lt_choice *, int *)                                            \
  X(Matmul, unsigned, lt_handle, lt_product, const void *, const void *, lt_layout, const void *, \
    lt_layout, const void *, const void *, lt_layout, void *, lt_layout, const lt_algorithm *,    \
    void *, size_t, struct CUstream_st *)

struct CUstream_st;
#define DECLARE_LT_FUNCTION(name, result, ...) result (*name)(__VA_ARGS__);
typedef struct {
  CUBLASLT_FUNCTIONS(DECLARE_LT_FUNCTION)
} cublaslt_functions;
