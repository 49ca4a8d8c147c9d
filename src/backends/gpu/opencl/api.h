// The part of OpenCL 1.2 that Ingot calls, so that building needs no headers and running on the CPU
// no library. tests/c/check_opencl_api.c holds it against Khronos's headers.
#pragma once

#include "base/status.h"

typedef struct _cl_platform_id *cl_platform_id;
typedef struct _cl_device_id *cl_device_id;
typedef struct _cl_context *cl_context;
typedef struct _cl_command_queue *cl_command_queue;
typedef struct _cl_mem *cl_mem;
typedef struct _cl_program *cl_program;
typedef struct _cl_kernel *cl_kernel;
typedef struct _cl_event *cl_event;

// Each is OCL_NAME here, and CL_NAME in the standard.
#define OPENCL_CONSTANTS(X)                            \
  X(DEVICE_TYPE_CPU, 1 << 1)                           \
  X(DEVICE_TYPE_GPU, 1 << 2)                           \
  X(DEVICE_TYPE_ACCELERATOR, 1 << 3)                   \
  X(PLATFORM_VERSION, 0x0901)                          \
  X(DEVICE_TYPE, 0x1000)                               \
  X(DEVICE_VENDOR_ID, 0x1001)                          \
  X(DEVICE_MAX_COMPUTE_UNITS, 0x1002)                  \
  X(DEVICE_MAX_WORK_GROUP_SIZE, 0x1004)                \
  X(DEVICE_MAX_MEM_ALLOC_SIZE, 0x1010)                 \
  X(DEVICE_MEM_BASE_ADDR_ALIGN, 0x1019)                \
  X(DEVICE_SINGLE_FP_CONFIG, 0x101B)                   \
  X(DEVICE_GLOBAL_MEM_SIZE, 0x101F)                    \
  X(DEVICE_NAME, 0x102B)                               \
  X(DRIVER_VERSION, 0x102D)                            \
  X(DEVICE_VERSION, 0x102F)                            \
  X(DEVICE_EXTENSIONS, 0x1030)                         \
  X(DEVICE_PREFERRED_WORK_GROUP_SIZE_MULTIPLE, 0x1067) \
  X(DEVICE_WARP_SIZE_NV, 0x4003)                       \
  X(DEVICE_WAVEFRONT_WIDTH_AMD, 0x4043)                \
  X(DEVICE_PCI_BUS_INFO_KHR, 0x410F)                   \
  X(DEVICE_HOST_UNIFIED_MEMORY, 0x1035)                \
  X(FP_CORRECTLY_ROUNDED_DIVIDE_SQRT, 0x80)            \
  X(CONTEXT_PLATFORM, 0x1084)                          \
  X(QUEUE_PROFILING_ENABLE, 1 << 1)                    \
  X(MEM_READ_WRITE, 1 << 0)                            \
  X(MEM_ALLOC_HOST_PTR, 1 << 4)                        \
  X(MAP_READ, 1 << 0)                                  \
  X(MAP_WRITE, 1 << 1)                                 \
  X(PROGRAM_BINARY_SIZES, 0x1165)                      \
  X(PROGRAM_BINARIES, 0x1166)                          \
  X(PROGRAM_BUILD_LOG, 0x1183)                         \
  X(PROFILING_COMMAND_START, 0x1282)                   \
  X(PROFILING_COMMAND_END, 0x1283)

#define OPENCL_ERRORS(X)               \
  X(DEVICE_NOT_AVAILABLE, -2)          \
  X(COMPILER_NOT_AVAILABLE, -3)        \
  X(MEM_OBJECT_ALLOCATION_FAILURE, -4) \
  X(OUT_OF_RESOURCES, -5)              \
  X(OUT_OF_HOST_MEMORY, -6)            \
  X(BUILD_PROGRAM_FAILURE, -11)        \
  X(INVALID_VALUE, -30)                \
  X(INVALID_COMMAND_QUEUE, -36)        \
  X(INVALID_BINARY, -42)               \
  X(INVALID_KERNEL_NAME, -46)          \
  X(INVALID_ARG_INDEX, -49)            \
  X(INVALID_ARG_SIZE, -51)             \
  X(INVALID_KERNEL_ARGS, -52)          \
  X(INVALID_WORK_GROUP_SIZE, -54)      \
  X(INVALID_BUFFER_SIZE, -61)

// The last parameters of a command: the events that it waits for, and its own.
#define OPENCL_EVENTS uint32_t, const cl_event *, cl_event *
// The last parameters of a query: the room for the answer, the answer, and its size.
#define OPENCL_ANSWER size_t, void *, size_t *

// Each is cl.Name here, and clName in the standard.
#define OPENCL_FUNCTIONS(X)                                                                        \
  X(GetPlatformIDs, int32_t, uint32_t, cl_platform_id *, uint32_t *)                               \
  X(GetPlatformInfo, int32_t, cl_platform_id, uint32_t, OPENCL_ANSWER)                             \
  X(GetDeviceIDs, int32_t, cl_platform_id, uint64_t, uint32_t, cl_device_id *, uint32_t *)         \
  X(GetDeviceInfo, int32_t, cl_device_id, uint32_t, OPENCL_ANSWER)                                 \
  X(CreateContext, cl_context, const intptr_t *, uint32_t, const cl_device_id *,                   \
    void (*)(const char *, const void *, size_t, void *), void *, int32_t *)                       \
  X(ReleaseContext, int32_t, cl_context)                                                           \
  X(CreateCommandQueue, cl_command_queue, cl_context, cl_device_id, uint64_t, int32_t *)           \
  X(ReleaseCommandQueue, int32_t, cl_command_queue)                                                \
  X(CreateBuffer, cl_mem, cl_context, uint64_t, size_t, void *, int32_t *)                         \
  X(ReleaseMemObject, int32_t, cl_mem)                                                             \
  X(CreateProgramWithSource, cl_program, cl_context, uint32_t, const char **, const size_t *,      \
    int32_t *)                                                                                     \
  X(CreateProgramWithBinary, cl_program, cl_context, uint32_t, const cl_device_id *,               \
    const size_t *, const unsigned char **, int32_t *, int32_t *)                                  \
  X(BuildProgram, int32_t, cl_program, uint32_t, const cl_device_id *, const char *,               \
    void (*)(cl_program, void *), void *)                                                          \
  X(GetProgramInfo, int32_t, cl_program, uint32_t, OPENCL_ANSWER)                                  \
  X(GetProgramBuildInfo, int32_t, cl_program, cl_device_id, uint32_t, OPENCL_ANSWER)               \
  X(ReleaseProgram, int32_t, cl_program)                                                           \
  X(CreateKernel, cl_kernel, cl_program, const char *, int32_t *)                                  \
  X(SetKernelArg, int32_t, cl_kernel, uint32_t, size_t, const void *)                              \
  X(EnqueueNDRangeKernel, int32_t, cl_command_queue, cl_kernel, uint32_t, const size_t *,          \
    const size_t *, const size_t *, OPENCL_EVENTS)                                                 \
  X(EnqueueWriteBuffer, int32_t, cl_command_queue, cl_mem, uint32_t, size_t, size_t, const void *, \
    OPENCL_EVENTS)                                                                                 \
  X(EnqueueReadBuffer, int32_t, cl_command_queue, cl_mem, uint32_t, size_t, size_t, void *,        \
    OPENCL_EVENTS)                                                                                 \
  X(EnqueueMapBuffer, void *, cl_command_queue, cl_mem, uint32_t, uint64_t, size_t, size_t,        \
    OPENCL_EVENTS, int32_t *)                                                                      \
  X(EnqueueUnmapMemObject, int32_t, cl_command_queue, cl_mem, void *, OPENCL_EVENTS)               \
  X(Flush, int32_t, cl_command_queue)                                                              \
  X(Finish, int32_t, cl_command_queue)                                                             \
  X(GetEventProfilingInfo, int32_t, cl_event, uint32_t, OPENCL_ANSWER)                             \
  X(ReleaseEvent, int32_t, cl_event)

#define DECLARE_CONSTANT(name, number) OCL_##name = (number),
enum { OPENCL_CONSTANTS(DECLARE_CONSTANT) OPENCL_ERRORS(DECLARE_CONSTANT) };
#undef DECLARE_CONSTANT

// NOLINTNEXTLINE(bugprone-macro-parentheses): the arguments are a type and a name.
#define DECLARE_FUNCTION(name, result, ...) result (*name)(__VA_ARGS__);
typedef struct {
  OPENCL_FUNCTIONS(DECLARE_FUNCTION)
} opencl_functions;
#undef DECLARE_FUNCTION

extern opencl_functions cl;

// Fills `cl`, unless that is done. One thread calls it at a time.
ingot_status opencl_load_library(void);
// Success for 0. `doing` is such as "launching a kernel".
ingot_status opencl_status(int32_t error, const char *doing);
