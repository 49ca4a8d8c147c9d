// The little of the CUDA driver's API that Ingot calls. tests/device/check_cuda_api.inc holds it
// against NVIDIA's headers. Enumerations, CUresult among them, are `unsigned` here.
#pragma once

#include "base/status.h"

typedef struct CUctx_st *cu_context;
typedef struct CUmod_st *cu_module;
typedef struct CUfunc_st *cu_function;
typedef struct CUstream_st *cu_stream;
typedef struct CUevent_st *cu_event;
typedef struct CUgraph_st *cu_graph;
typedef struct CUgraphExec_st *cu_graph_exec;
typedef struct CUgraphNode_st *cu_graph_node;
typedef struct CUgraphEdgeData_st cu_edge_data;
typedef unsigned long long cu_pointer;

typedef struct {
  char bytes[16];
} cu_uuid;

typedef struct {
  char bytes[64];
} cu_ipc_handle;

typedef struct {
  unsigned id;
  _Alignas(8) int values[16];
} cu_launch_attribute;

typedef struct {
  _Alignas(64) uint64_t opaque[16];
} cu_tensor_map;

typedef struct {
  unsigned grid[3], block[3], shared_bytes;
  cu_stream stream;
  cu_launch_attribute *attributes;
  unsigned attribute_count;
} cu_launch_config;

// The check defines this to give NVIDIA's struct, and compares the two apart.
#ifndef NVIDIA_STRUCT
#define NVIDIA_STRUCT(ours, theirs) ours
#endif

// Each is CUDA_NAME here, and CU_NAME in cuda.h.
#define CUDA_CONSTANTS(X)                                   \
  X(DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1)              \
  X(DEVICE_ATTRIBUTE_WARP_SIZE, 10)                         \
  X(DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)              \
  X(DEVICE_ATTRIBUTE_INTEGRATED, 18)                        \
  X(DEVICE_ATTRIBUTE_PCI_BUS_ID, 33)                        \
  X(DEVICE_ATTRIBUTE_PCI_DEVICE_ID, 34)                     \
  X(DEVICE_ATTRIBUTE_PCI_DOMAIN_ID, 50)                     \
  X(DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)          \
  X(DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)          \
  X(DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 97) \
  X(FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8)        \
  X(LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, 6)  \
  X(LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, 4)                  \
  X(TENSOR_MAP_DATA_TYPE_UINT8, 0)                          \
  X(TENSOR_MAP_INTERLEAVE_NONE, 0)                          \
  X(TENSOR_MAP_SWIZZLE_128B, 3)                             \
  X(TENSOR_MAP_L2_PROMOTION_L2_128B, 2)                     \
  X(TENSOR_MAP_FLOAT_OOB_FILL_NONE, 0)                      \
  X(STREAM_SET_CAPTURE_DEPENDENCIES, 1)                     \
  X(POINTER_ATTRIBUTE_MEMORY_TYPE, 2)                       \
  X(POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9)                    \
  X(POINTER_ATTRIBUTE_RANGE_START_ADDR, 11)                 \
  X(POINTER_ATTRIBUTE_RANGE_SIZE, 12)                       \
  X(MEMORYTYPE_DEVICE, 2)                                   \
  X(IPC_MEM_LAZY_ENABLE_PEER_ACCESS, 1)                     \
  X(STREAM_NON_BLOCKING, 1)                                 \
  X(STREAM_CAPTURE_MODE_RELAXED, 2)                         \
  X(EVENT_DISABLE_TIMING, 2)

// Each is CUDA_FAILED_NAME here, and CUDA_ERROR_NAME in cuda.h.
#define CUDA_ERRORS(X)           \
  X(OUT_OF_MEMORY, 2)            \
  X(NOT_INITIALIZED, 3)          \
  X(STUB_LIBRARY, 34)            \
  X(DEVICE_UNAVAILABLE, 46)      \
  X(NO_DEVICE, 100)              \
  X(ILLEGAL_ADDRESS, 700)        \
  X(LAUNCH_TIMEOUT, 702)         \
  X(ILLEGAL_INSTRUCTION, 715)    \
  X(MISALIGNED_ADDRESS, 716)     \
  X(LAUNCH_FAILED, 719)          \
  X(SYSTEM_NOT_READY, 802)       \
  X(SYSTEM_DRIVER_MISMATCH, 803) \
  X(COMPAT_NOT_SUPPORTED_ON_DEVICE, 804)

// Each is cu.Name here, and the library's cuName with that suffix. CUDA 12.0 has them all.
#define CUDA_FUNCTIONS(X)                                                                        \
  X(Init, , unsigned)                                                                            \
  X(GetErrorName, , unsigned, const char **)                                                     \
  X(DeviceGetCount, , int *)                                                                     \
  X(DeviceGet, , int *, int)                                                                     \
  X(DeviceGetName, , char *, int, int)                                                           \
  X(DeviceGetUuid, _v2, NVIDIA_STRUCT(cu_uuid, CUuuid) *, int)                                   \
  X(DeviceGetAttribute, , int *, unsigned, int)                                                  \
  X(DeviceTotalMem, _v2, size_t *, int)                                                          \
  X(DevicePrimaryCtxRetain, , cu_context *, int)                                                 \
  X(CtxPushCurrent, _v2, cu_context)                                                             \
  X(CtxPopCurrent, _v2, cu_context *)                                                            \
  X(ThreadExchangeStreamCaptureMode, , unsigned *)                                               \
  X(MemGetInfo, _v2, size_t *, size_t *)                                                         \
  X(MemAlloc, _v2, cu_pointer *, size_t)                                                         \
  X(MemFree, _v2, cu_pointer)                                                                    \
  X(MemHostAlloc, , void **, size_t, unsigned)                                                   \
  X(MemFreeHost, , void *)                                                                       \
  X(MemGetAddressRange, _v2, cu_pointer *, size_t *, cu_pointer)                                 \
  X(PointerGetAttributes, , unsigned, unsigned *, void **, cu_pointer)                           \
  X(IpcOpenMemHandle, _v2, cu_pointer *, NVIDIA_STRUCT(cu_ipc_handle, CUipcMemHandle), unsigned) \
  X(IpcCloseMemHandle, , cu_pointer)                                                             \
  X(MemcpyHtoDAsync, _v2, cu_pointer, const void *, size_t, cu_stream)                           \
  X(MemcpyDtoHAsync, _v2, void *, cu_pointer, size_t, cu_stream)                                 \
  X(ModuleLoadData, , cu_module *, const void *)                                                 \
  X(ModuleUnload, , cu_module)                                                                   \
  X(ModuleGetFunction, , cu_function *, cu_module, const char *)                                 \
  X(FuncSetAttribute, , cu_function, unsigned, int)                                              \
  X(LaunchKernelEx, , const NVIDIA_STRUCT(cu_launch_config, CUlaunchConfig) *, cu_function,      \
    void **, void **)                                                                            \
  X(TensorMapEncodeTiled, , NVIDIA_STRUCT(cu_tensor_map, CUtensorMap) *, unsigned, uint32_t,     \
    void *, const uint64_t *, const uint64_t *, const uint32_t *, const uint32_t *, unsigned,    \
    unsigned, unsigned, unsigned)                                                                \
  X(StreamCreate, , cu_stream *, unsigned)                                                       \
  X(StreamDestroy, _v2, cu_stream)                                                               \
  X(StreamSynchronize, , cu_stream)                                                              \
  X(StreamWaitEvent, , cu_stream, cu_event, unsigned)                                            \
  X(StreamIsCapturing, , cu_stream, unsigned *)                                                  \
  X(StreamBeginCapture, _v2, cu_stream, unsigned)                                                \
  X(StreamEndCapture, , cu_stream, cu_graph *)                                                   \
  X(EventCreate, , cu_event *, unsigned)                                                         \
  X(EventDestroy, _v2, cu_event)                                                                 \
  X(EventRecord, , cu_event, cu_stream)                                                          \
  X(EventElapsedTime, , float *, cu_event, cu_event)                                             \
  X(GraphInstantiateWithFlags, , cu_graph_exec *, cu_graph, unsigned long long)                  \
  X(GraphLaunch, , cu_graph_exec, cu_stream)                                                     \
  X(GraphExecDestroy, , cu_graph_exec)                                                           \
  X(GraphDestroy, , cu_graph)

// These came with CUDA 12.3.
#define CUDA_OPTIONAL_FUNCTIONS(X)                                                          \
  X(StreamGetCaptureInfo, _v3, cu_stream, unsigned *, uint64_t *, cu_graph *,               \
    const cu_graph_node **, const cu_edge_data **, size_t *)                                \
  X(StreamUpdateCaptureDependencies, _v2, cu_stream, cu_graph_node *, const cu_edge_data *, \
    size_t, unsigned)

#define CUDA_CONSTANT(name, number) CUDA_##name = (number),
#define CUDA_ERROR(name, number) CUDA_FAILED_##name = (number),
enum { CUDA_CONSTANTS(CUDA_CONSTANT) CUDA_ERRORS(CUDA_ERROR) };
#undef CUDA_CONSTANT
#undef CUDA_ERROR

// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a name.
#define NVIDIA_FUNCTION(name, suffix, ...) unsigned (*name)(__VA_ARGS__);
typedef struct {
  CUDA_FUNCTIONS(NVIDIA_FUNCTION)
  CUDA_OPTIONAL_FUNCTIONS(NVIDIA_FUNCTION)
} cuda_functions;

extern cuda_functions cu;

// Fills `cu` and initialises the driver, which supports CUDA *version. One thread calls at a time.
ingot_status cuda_start(int *version);
// Success for 0. `doing` is such as "launching a kernel".
ingot_status cuda_status(unsigned error, const char *doing);
