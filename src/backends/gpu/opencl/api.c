#include "backends/gpu/opencl/api.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"

opencl_functions cl;

ingot_status opencl_load_library(void) {
#define LOCATE(name, ...) {"cl" #name, offsetof(opencl_functions, name)},
  static const struct {
    const char *name;
    size_t offset;
  } entries[] = {OPENCL_FUNCTIONS(LOCATE)};
  if (cl.GetPlatformIDs) return INGOT_OK;
  const char *path = secure_getenv("INGOT_OPENCL_LIBRARY");
  bool is_chosen = path && *path;
  if (!is_chosen) path = "libOpenCL.so.1";
  const char *fix = is_chosen ? "correct or unset INGOT_OPENCL_LIBRARY"
                              : "install one (ocl-icd-libopencl1 on Debian and Ubuntu) and your "
                                "card's OpenCL driver, or use the device 'cpu'";
  void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (!library) return fail(INGOT_UNSUPPORTED, "found no OpenCL loader (%s); %s", dlerror(), fix);
  opencl_functions found;
  for (size_t i = 0; i < COUNT_OF(entries); i++) {
    void *function = dlsym(library, entries[i].name);
    if (!function) {
      dlclose(library);
      return fail(INGOT_UNSUPPORTED, "'%s' lacks %s, so it is no OpenCL loader; %s", path,
                  entries[i].name, fix);
    }
    memcpy((char *)&found + entries[i].offset, (const void *)&function, sizeof function);
  }
  cl = found;
  return INGOT_OK;
}

static const char *error_name(int32_t error) {
#define NAME_ERROR(name, number) \
  case number: return "CL_" #name;
  switch (error) {
    OPENCL_ERRORS(NAME_ERROR)
    default: return "an error";
  }
}

ingot_status opencl_status(int32_t error, const char *doing) {
  if (!error) return INGOT_OK;
  // Drivers may put off finding memory until any later call that needs it.
  if (error == OCL_MEM_OBJECT_ALLOCATION_FAILURE || error == OCL_OUT_OF_HOST_MEMORY)
    return fail(INGOT_OUT_OF_MEMORY,
                "OpenCL ran out of memory while %s (%s); use a smaller batch, or close other "
                "programs that use the device",
                doing, error_name(error));
  return fail(INGOT_UNSUPPORTED,
              "OpenCL gave %s (%d) while %s; update the device's driver, or choose another device",
              error_name(error), (int)error, doing);
}
