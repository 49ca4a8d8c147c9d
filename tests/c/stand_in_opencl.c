// An OpenCL loader that passes the real one's first device off as others, and fails on request.
// What it does not define is found in the real loader, which it links. It reads, at each call:
//
//   STAND_IN_DEVICES   Platforms, parted by commas, with a letter for each device: c for a CPU,
//                      g a GPU, i an integrated one, o one with OpenCL 1.1, b one that is busy.
//   STAND_IN_VERSION   The driver's version.
//   STAND_IN_VENDOR    The PCI vendor of its devices, in hexadecimal.
//   STAND_IN_BUS       Their PCI bus. With it, they claim the extensions for that and for FP16.
//   STAND_IN_CRASHES   "opencl" aborts when platforms are listed.
//   STAND_IN_MEMORY    The bytes of memory that a device claims.
//   STAND_IN_LARGEST   The bytes above which a buffer fails, as late as it can: at its first use.
//   STAND_IN_FAIL      NAME:ERROR, to fail one call of a function that has FAILS below.
#include <CL/cl.h>
#include <CL/cl_ext.h>
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REAL(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))
#define FAILS(error) ((error) = planned_error(__func__))

// A platform's or a device's handle points at its first letter in here.
static char layout[64];

// How many calls succeed before that one. It is negative afterwards. Tests reach it by ctypes.
atomic_int stand_in_countdown;

static cl_int planned_error(const char *function) {
  const char *plan = getenv("STAND_IN_FAIL");
  size_t length = strlen(function);
  if (!plan || strncmp(plan, function, length) != 0 || plan[length] != ':') return CL_SUCCESS;
  return stand_in_countdown-- ? CL_SUCCESS : (cl_int)strtol(plan + length + 1, NULL, 10);
}

static cl_platform_id real_platform(void) {
  cl_platform_id platform = NULL;
  REAL(clGetPlatformIDs)(1, &platform, NULL);
  return platform;
}

static cl_device_id real_device(void) {
  cl_device_id device = NULL;
  REAL(clGetDeviceIDs)(real_platform(), CL_DEVICE_TYPE_ALL, 1, &device, NULL);
  return device;
}

cl_int clGetPlatformIDs(cl_uint capacity, cl_platform_id *platforms, cl_uint *count) {
  const char *wanted = getenv("STAND_IN_DEVICES"), *crashes = getenv("STAND_IN_CRASHES");
  if (crashes && !strcmp(crashes, "opencl")) abort();
  snprintf(layout, sizeof layout, "%s", wanted ? wanted : "g");
  *count = 0;
  for (char *at = layout; *at && *count < capacity; at++)
    if (at == layout || at[-1] == ',') platforms[(*count)++] = (cl_platform_id)at;
  return *count ? CL_SUCCESS : -1001;  // CL_PLATFORM_NOT_FOUND_KHR
}

cl_int clGetPlatformInfo(cl_platform_id platform, cl_platform_info what, size_t room, void *answer,
                         size_t *size) {
  return REAL(clGetPlatformInfo)(real_platform(), what, room, answer, size);
}

cl_int clGetDeviceIDs(cl_platform_id platform, cl_device_type type, cl_uint capacity,
                      cl_device_id *devices, cl_uint *count) {
  *count = 0;
  for (char *at = (char *)platform; *at && *at != ',' && *count < capacity; at++)
    devices[(*count)++] = (cl_device_id)at;
  return *count ? CL_SUCCESS : CL_DEVICE_NOT_FOUND;
}

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info what, size_t room, void *answer,
                       size_t *size) {
  char kind = *(char *)device;
  const char *version = getenv("STAND_IN_VERSION"), *memory = getenv("STAND_IN_MEMORY"),
             *vendor = getenv("STAND_IN_VENDOR"), *bus = getenv("STAND_IN_BUS");
  if (what == CL_DEVICE_NAME)
    snprintf(answer, room, "Stand-in %c", kind);
  else if (what == CL_DEVICE_TYPE)
    *(cl_device_type *)answer = kind == 'c' ? CL_DEVICE_TYPE_CPU : CL_DEVICE_TYPE_GPU;
  else if (what == CL_DEVICE_HOST_UNIFIED_MEMORY)
    *(cl_bool *)answer = kind == 'c' || kind == 'i';
  else if (what == CL_DEVICE_VERSION && kind == 'o')
    snprintf(answer, room, "OpenCL 1.1 stand-in");
  else if (what == CL_DRIVER_VERSION && version)
    snprintf(answer, room, "%s", version);
  else if (what == CL_DEVICE_VENDOR_ID && vendor)
    *(cl_uint *)answer = (cl_uint)strtoul(vendor, NULL, 16);
  else if (what == CL_DEVICE_EXTENSIONS && bus)
    snprintf(answer, room, "cl_khr_fp16 cl_khr_pci_bus_info");
  else if (what == CL_DEVICE_PCI_BUS_INFO_KHR && bus)
    *(cl_device_pci_bus_info_khr *)answer =
        (cl_device_pci_bus_info_khr){.pci_bus = (cl_uint)strtoul(bus, NULL, 10)};
  else if (what == CL_DEVICE_GLOBAL_MEM_SIZE)
    *(cl_ulong *)answer = memory ? strtoull(memory, NULL, 10) : 1ULL << 32;
  else
    return REAL(clGetDeviceInfo)(real_device(), what, room, answer, size);
  return CL_SUCCESS;
}

cl_context clCreateContext(const cl_context_properties *properties, cl_uint count,
                           const cl_device_id *devices,
                           void (*notify)(const char *, const void *, size_t, void *), void *user,
                           cl_int *error) {
  *error = CL_DEVICE_NOT_AVAILABLE;
  if (*(char *)devices[0] == 'b') return NULL;
  return REAL(clCreateContext)(NULL, 1, &(cl_device_id){real_device()}, notify, user, error);
}

cl_command_queue clCreateCommandQueue(cl_context context, cl_device_id device,
                                      cl_command_queue_properties properties, cl_int *error) {
  return REAL(clCreateCommandQueue)(context, real_device(), properties, error);
}

cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void *host,
                      cl_int *error) {
  return FAILS(*error) ? NULL : REAL(clCreateBuffer)(context, flags, size, host, error);
}

cl_program clCreateProgramWithBinary(cl_context context, cl_uint count, const cl_device_id *devices,
                                     const size_t *sizes, const unsigned char **binaries,
                                     cl_int *verdicts, cl_int *error) {
  if (FAILS(*error)) return NULL;
  return REAL(clCreateProgramWithBinary)(context, 1, &(cl_device_id){real_device()}, sizes,
                                         binaries, verdicts, error);
}

cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id *devices,
                      const char *options, void (*notify)(cl_program, void *), void *user) {
  cl_int error;
  return FAILS(error) ? error : REAL(clBuildProgram)(program, 0, NULL, options, notify, user);
}

cl_int clGetProgramBuildInfo(cl_program program, cl_device_id device, cl_program_build_info what,
                             size_t room, void *answer, size_t *size) {
  return REAL(clGetProgramBuildInfo)(program, real_device(), what, room, answer, size);
}

// A blocking write may still be under way when it returns, so another queue's would race with it.
static _Thread_local cl_command_queue still_writing;

cl_int clFinish(cl_command_queue queue) {
  if (queue == still_writing) still_writing = NULL;
  return REAL(clFinish)(queue);
}

cl_int clEnqueueWriteBuffer(cl_command_queue queue, cl_mem memory, cl_bool blocks, size_t offset,
                            size_t size, const void *from, cl_uint count, const cl_event *after,
                            cl_event *event) {
  cl_int error;
  if (FAILS(error)) return error;
  const char *largest = getenv("STAND_IN_LARGEST");
  size_t whole = 0;
  clGetMemObjectInfo(memory, CL_MEM_SIZE, sizeof whole, &whole, NULL);
  if (largest && whole > strtoull(largest, NULL, 10)) return CL_MEM_OBJECT_ALLOCATION_FAILURE;
  if (still_writing && still_writing != queue) return CL_INVALID_OPERATION;
  if (blocks) still_writing = queue;
  return REAL(clEnqueueWriteBuffer)(queue, memory, blocks, offset, size, from, count, after, event);
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint rank,
                              const size_t *offset, const size_t *grid, const size_t *group,
                              cl_uint count, const cl_event *after, cl_event *event) {
  cl_int error;
  if (FAILS(error)) return error;
  return REAL(clEnqueueNDRangeKernel)(queue, kernel, rank, offset, grid, group, count, after,
                                      event);
}

cl_int clEnqueueReadBuffer(cl_command_queue queue, cl_mem memory, cl_bool blocks, size_t offset,
                           size_t size, void *to, cl_uint count, const cl_event *after,
                           cl_event *event) {
  cl_int error;
  if (FAILS(error)) return error;
  return REAL(clEnqueueReadBuffer)(queue, memory, blocks, offset, size, to, count, after, event);
}
