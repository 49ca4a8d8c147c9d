// Compiles only while Ingot's declarations agree with NVIDIA's headers. test_cuda_headers.py
// compiles it with those of CUDA 12 and of CUDA 13.
#include <cuda.h>
#include <nvml.h>
#include <nvrtc.h>

#define NVIDIA_STRUCT(ours, theirs) theirs
#include "backends/gpu/cuda/compiler.h"
#include "backends/gpu/cuda/gauges.h"

_Static_assert(CUDA_VERSION / 1000 == EXPECTED_MAJOR, "these are another version's headers");

#define CHECK_CONSTANT(name, number) _Static_assert((int)CU_##name == (number), #name);
#define CHECK_ERROR(name, number) _Static_assert((int)CUDA_ERROR_##name == (number), #name);
CUDA_CONSTANTS(CHECK_CONSTANT)
CUDA_ERRORS(CHECK_ERROR)
_Static_assert((int)NVML_TEMPERATURE_GPU == NVML_SENSOR_GPU, "the sensor");

#define TEXT(name) #name
#define EXPANDED(name) TEXT(name)
#define SAME_TEXT(a, b) (__builtin_strcmp(a, b) == 0)
// Where a header redirects a name to a newer symbol, that must be the one that Ingot looks up.
#define CHECK(table, prefix, name, suffix)                                                 \
  _Static_assert(__builtin_types_compatible_p(__typeof__(((table *)0)->name),              \
                                              __typeof__(&prefix##name##suffix)), #name);  \
  _Static_assert(SAME_TEXT(EXPANDED(prefix##name), #prefix #name) ||                       \
                 SAME_TEXT(EXPANDED(prefix##name), #prefix #name #suffix) ||               \
                 SAME_TEXT(#name, "EventElapsedTime") /* Its newer one came with 12.8. */, #name);
#define CHECK_CUDA(name, suffix, ...) CHECK(cuda_functions, cu, name, suffix)
#define CHECK_NVRTC(name, suffix, ...) CHECK(nvrtc_functions, nvrtc, name, suffix)
#define CHECK_NVML(name, suffix, ...) CHECK(nvml_functions, nvml, name, suffix)
CUDA_FUNCTIONS(CHECK_CUDA)
// CUDA 12's header redirects these names to older symbols, and declares ours beside them.
#define CHECK_NEWER(name, suffix, ...)                                                \
  _Static_assert(__builtin_types_compatible_p(__typeof__(((cuda_functions *)0)->name), \
                                              __typeof__(&cu##name##suffix)), #name);
CUDA_OPTIONAL_FUNCTIONS(CHECK_NEWER)
NVRTC_FUNCTIONS(CHECK_NVRTC)
NVML_FUNCTIONS(CHECK_NVML)
NVML_OPTIONAL_FUNCTIONS(CHECK_NVML)
#define CHECK_REASON(name, bit, word) _Static_assert(nvmlClocksThrottleReason##name == (bit), #name);
NVML_THROTTLE_REASONS(CHECK_REASON)
_Static_assert((int)NVML_CLOCK_SM == NVML_MULTIPROCESSOR_CLOCK, "the clock");

#define SAME_SIZE(ours, theirs) \
  _Static_assert(sizeof(ours) == sizeof(theirs) && _Alignof(ours) == _Alignof(theirs), #ours);
#define SAME_PLACE(ours, our_field, theirs, their_field) \
  _Static_assert(offsetof(ours, our_field) == offsetof(theirs, their_field), #our_field);
SAME_SIZE(cu_uuid, CUuuid)
SAME_SIZE(cu_ipc_handle, CUipcMemHandle)
SAME_SIZE(cu_launch_attribute, CUlaunchAttribute)
SAME_PLACE(cu_launch_attribute, values, CUlaunchAttribute, value.programmaticStreamSerializationAllowed)
SAME_PLACE(cu_launch_attribute, values[2], CUlaunchAttribute, value.clusterDim.z)
// CUDA 13's struct is aligned to 128 bytes, but the function and the instructions ask for 64.
_Static_assert(sizeof(cu_tensor_map) == sizeof(CUtensorMap), "cu_tensor_map");
SAME_SIZE(cu_launch_config, CUlaunchConfig)
SAME_PLACE(cu_launch_config, grid[2], CUlaunchConfig, gridDimZ)
SAME_PLACE(cu_launch_config, block, CUlaunchConfig, blockDimX)
SAME_PLACE(cu_launch_config, shared_bytes, CUlaunchConfig, sharedMemBytes)
SAME_PLACE(cu_launch_config, stream, CUlaunchConfig, hStream)
SAME_PLACE(cu_launch_config, attributes, CUlaunchConfig, attrs)
SAME_PLACE(cu_launch_config, attribute_count, CUlaunchConfig, numAttrs)
SAME_SIZE(nvml_memory, nvmlMemory_t)
SAME_PLACE(nvml_memory, used, nvmlMemory_t, used)
SAME_SIZE(nvml_process, nvmlProcessInfo_t)
SAME_PLACE(nvml_process, memory_bytes, nvmlProcessInfo_t, usedGpuMemory)
SAME_SIZE(nvml_utilization, nvmlUtilization_t)
SAME_PLACE(nvml_utilization, gpu, nvmlUtilization_t, gpu)
