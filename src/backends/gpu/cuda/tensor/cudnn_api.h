// The part of cuDNN 9's graph API that Ingot calls. tests/c/check_tensor_apis.c holds it against
// NVIDIA's headers.
#pragma once

#include <stddef.h>
#include <stdint.h>

// Each is DNN_NAME here, and CUDNN_NAME in NVIDIA's headers.
#define CUDNN_CONSTANTS(X)                                \
  X(STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED, 4003)   \
  X(STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED, 4004) \
  X(DATA_FLOAT, 0)                                        \
  X(DATA_HALF, 2)                                         \
  X(DATA_BFLOAT16, 9)                                     \
  X(CROSS_CORRELATION, 1)                                 \
  X(PROPAGATE_NAN, 1)                                     \
  X(HEUR_MODE_FALLBACK, 2)                                \
  X(HEUR_MODE_A, 3)                                       \
  X(POINTWISE_ADD, 0)                                     \
  X(POINTWISE_IDENTITY, 21)                               \
  X(POINTWISE_RELU_FWD, 100)                              \
  X(POINTWISE_TANH_FWD, 101)                              \
  X(POINTWISE_SIGMOID_FWD, 102)                           \
  X(POINTWISE_GELU_FWD, 104)                              \
  X(POINTWISE_SWISH_FWD, 106)                             \
  X(POINTWISE_GELU_APPROX_TANH_FWD, 107)                  \
  X(NUMERICAL_NOTE_TENSOR_CORE, 0)                        \
  X(NUMERICAL_NOTE_DOWN_CONVERT_INPUTS, 1)                \
  X(NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION, 2)        \
  X(NUMERICAL_NOTE_FFT, 3)                                \
  X(NUMERICAL_NOTE_NONDETERMINISTIC, 4)                   \
  X(NUMERICAL_NOTE_WINOGRAD, 5)                           \
  X(TYPE_HANDLE, 0)                                       \
  X(TYPE_DATA_TYPE, 1)                                    \
  X(TYPE_BOOLEAN, 2)                                      \
  X(TYPE_INT64, 3)                                        \
  X(TYPE_FLOAT, 4)                                        \
  X(TYPE_DOUBLE, 5)                                       \
  X(TYPE_VOID_PTR, 6)                                     \
  X(TYPE_CONVOLUTION_MODE, 7)                             \
  X(TYPE_HEUR_MODE, 8)                                    \
  X(TYPE_NAN_PROPOGATION, 10)                             \
  X(TYPE_NUMERICAL_NOTE, 11)                              \
  X(TYPE_POINTWISE_MODE, 14)                              \
  X(TYPE_BACKEND_DESCRIPTOR, 15)                          \
  X(TYPE_CHAR, 24)                                        \
  X(BACKEND_POINTWISE_DESCRIPTOR, 0)                      \
  X(BACKEND_CONVOLUTION_DESCRIPTOR, 1)                    \
  X(BACKEND_ENGINE_DESCRIPTOR, 2)                         \
  X(BACKEND_ENGINECFG_DESCRIPTOR, 3)                      \
  X(BACKEND_ENGINEHEUR_DESCRIPTOR, 4)                     \
  X(BACKEND_EXECUTION_PLAN_DESCRIPTOR, 5)                 \
  X(BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR, 10) \
  X(BACKEND_OPERATION_POINTWISE_DESCRIPTOR, 13)           \
  X(BACKEND_OPERATIONGRAPH_DESCRIPTOR, 15)                \
  X(BACKEND_VARIANT_PACK_DESCRIPTOR, 16)                  \
  X(BACKEND_TENSOR_DESCRIPTOR, 17)                        \
  X(ATTR_POINTWISE_MODE, 0)                               \
  X(ATTR_POINTWISE_MATH_PREC, 1)                          \
  X(ATTR_POINTWISE_NAN_PROPAGATION, 2)                    \
  X(ATTR_POINTWISE_RELU_UPPER_CLIP, 4)                    \
  X(ATTR_POINTWISE_RELU_LOWER_CLIP_SLOPE, 5)              \
  X(ATTR_CONVOLUTION_COMP_TYPE, 100)                      \
  X(ATTR_CONVOLUTION_CONV_MODE, 101)                      \
  X(ATTR_CONVOLUTION_DILATIONS, 102)                      \
  X(ATTR_CONVOLUTION_FILTER_STRIDES, 103)                 \
  X(ATTR_CONVOLUTION_POST_PADDINGS, 104)                  \
  X(ATTR_CONVOLUTION_PRE_PADDINGS, 105)                   \
  X(ATTR_CONVOLUTION_SPATIAL_DIMS, 106)                   \
  X(ATTR_ENGINEHEUR_MODE, 200)                            \
  X(ATTR_ENGINEHEUR_OPERATION_GRAPH, 201)                 \
  X(ATTR_ENGINEHEUR_RESULTS, 202)                         \
  X(ATTR_ENGINECFG_ENGINE, 300)                           \
  X(ATTR_ENGINE_GLOBAL_INDEX, 1301)                       \
  X(ATTR_ENGINE_NUMERICAL_NOTE, 1303)                     \
  X(ATTR_EXECUTION_PLAN_HANDLE, 400)                      \
  X(ATTR_EXECUTION_PLAN_ENGINE_CONFIG, 401)               \
  X(ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, 402)              \
  X(ATTR_EXECUTION_PLAN_JSON_REPRESENTATION, 405)         \
  X(ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, 700)        \
  X(ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, 701)         \
  X(ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, 702)    \
  X(ATTR_OPERATION_CONVOLUTION_FORWARD_W, 703)            \
  X(ATTR_OPERATION_CONVOLUTION_FORWARD_X, 704)            \
  X(ATTR_OPERATION_CONVOLUTION_FORWARD_Y, 705)            \
  X(ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, 750)          \
  X(ATTR_OPERATION_POINTWISE_XDESC, 751)                  \
  X(ATTR_OPERATION_POINTWISE_BDESC, 752)                  \
  X(ATTR_OPERATION_POINTWISE_YDESC, 753)                  \
  X(ATTR_OPERATION_POINTWISE_ALPHA1, 754)                 \
  X(ATTR_OPERATION_POINTWISE_ALPHA2, 755)                 \
  X(ATTR_OPERATIONGRAPH_HANDLE, 800)                      \
  X(ATTR_OPERATIONGRAPH_OPS, 801)                         \
  X(ATTR_TENSOR_BYTE_ALIGNMENT, 900)                      \
  X(ATTR_TENSOR_DATA_TYPE, 901)                           \
  X(ATTR_TENSOR_DIMENSIONS, 902)                          \
  X(ATTR_TENSOR_STRIDES, 903)                             \
  X(ATTR_TENSOR_UNIQUE_ID, 906)                           \
  X(ATTR_TENSOR_IS_VIRTUAL, 907)                          \
  X(ATTR_VARIANT_PACK_UNIQUE_IDS, 1000)                   \
  X(ATTR_VARIANT_PACK_DATA_POINTERS, 1001)                \
  X(ATTR_VARIANT_PACK_WORKSPACE, 1003)

#define DECLARE_DNN_CONSTANT(name, number) DNN_##name = (number),
enum { CUDNN_CONSTANTS(DECLARE_DNN_CONSTANT) };

typedef struct cudnnContext *dnn_handle;
typedef void *dnn_descriptor;
struct CUstream_st;

// Enumerations pass as unsigned.
#define CUDNN_FUNCTIONS(X)                                                                         \
  X(GetErrorString, const char *, unsigned)                                                        \
  X(GetLastErrorString, void, char *, size_t)                                                      \
  X(Create, unsigned, dnn_handle *)                                                                \
  X(SetStream, unsigned, dnn_handle, struct CUstream_st *)                                         \
  X(BackendCreateDescriptor, unsigned, unsigned, dnn_descriptor *)                                 \
  X(BackendDestroyDescriptor, unsigned, dnn_descriptor)                                            \
  X(BackendSetAttribute, unsigned, dnn_descriptor, unsigned, unsigned, int64_t, const void *)      \
  X(BackendGetAttribute, unsigned, dnn_descriptor, unsigned, unsigned, int64_t, int64_t *, void *) \
  X(BackendFinalize, unsigned, dnn_descriptor)                                                     \
  X(BackendExecute, unsigned, dnn_handle, dnn_descriptor, dnn_descriptor)

#define DECLARE_DNN_FUNCTION(name, result, ...) result (*name)(__VA_ARGS__);
typedef struct {
  CUDNN_FUNCTIONS(DECLARE_DNN_FUNCTION)
} cudnn_functions;
