// Compiles only while Ingot's declarations of OpenCL agree with Khronos's headers.
#include <CL/cl.h>

#include "backends/gpu/opencl/api.h"

#define CHECK_CONSTANT(name, number) _Static_assert(OCL_##name == CL_##name, #name);
OPENCL_CONSTANTS(CHECK_CONSTANT)
OPENCL_ERRORS(CHECK_CONSTANT)

#define CHECK_FUNCTION(name, ...) \
  _Static_assert(__builtin_types_compatible_p(__typeof__(cl.name), __typeof__(&cl##name)), #name);
OPENCL_FUNCTIONS(CHECK_FUNCTION)
