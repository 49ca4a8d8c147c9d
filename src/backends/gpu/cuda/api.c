#include "backends/gpu/cuda/api.h"

#include <stdlib.h>

#include "backends/gpu/cuda/libraries.h"
#include "base/numbers.h"

cuda_functions cu;

static const char *advice_for(unsigned error) {
  switch (error) {
    case CUDA_FAILED_OUT_OF_MEMORY:
      return "use a smaller batch, or close other programs that use the card";
    case CUDA_FAILED_NOT_INITIALIZED:
      return "if this process was forked from one that had used CUDA, start it afresh instead";
    case CUDA_FAILED_STUB_LIBRARY:
      return "that is the toolkit's stub of the driver; take `stubs` out of LD_LIBRARY_PATH";
    case CUDA_FAILED_DEVICE_UNAVAILABLE:
      return "another process has the card to itself; see `nvidia-smi`, or choose another card";
    case CUDA_FAILED_SYSTEM_NOT_READY: return "run `sudo systemctl start nvidia-fabricmanager`";
    case CUDA_FAILED_SYSTEM_DRIVER_MISMATCH:
    case CUDA_FAILED_COMPAT_NOT_SUPPORTED_ON_DEVICE:
      return "libcuda and the kernel's module differ in version; restart after updating the "
             "driver, "
             "and take any `compat` folder out of LD_LIBRARY_PATH";
    case CUDA_FAILED_ILLEGAL_ADDRESS:
    case CUDA_FAILED_LAUNCH_TIMEOUT:
    case CUDA_FAILED_ILLEGAL_INSTRUCTION:
    case CUDA_FAILED_MISALIGNED_ADDRESS:
    case CUDA_FAILED_LAUNCH_FAILED:
      return "a kernel failed, so this process cannot use the card any more; run again with "
             "INGOT_LOG=debug, which waits for each layer and names the one that fails";
    default: return "check the card with `nvidia-smi`, or choose another device";
  }
}

ingot_status cuda_status(unsigned error, const char *doing) {
  if (!error) return INGOT_OK;
  const char *name = NULL;
  if (cu.GetErrorName(error, &name) || !name) name = "an error";
  return fail(error == CUDA_FAILED_OUT_OF_MEMORY ? INGOT_OUT_OF_MEMORY : INGOT_UNSUPPORTED,
              "CUDA gave %s (%u) while %s; %s", name, error, doing, advice_for(error));
}

static ingot_status no_card(const opened_library *driver) {
  const char *visible = getenv("CUDA_VISIBLE_DEVICES");
  if (visible)
    return fail(INGOT_UNSUPPORTED,
                "the NVIDIA driver (CUDA %s) sees no card, and CUDA_VISIBLE_DEVICES is '%s'; run "
                "`unset CUDA_VISIBLE_DEVICES`, or name a card that `nvidia-smi -L` lists",
                driver->version, visible);
  return fail(INGOT_UNSUPPORTED,
              "the NVIDIA driver (CUDA %s) sees no card; check with `nvidia-smi -L`, start a "
              "container with `--gpus all`, or use the device 'cpu'",
              driver->version);
}

ingot_status cuda_start(int *version) {
#define LOCATE(name, suffix, ...) {"cu" #name #suffix, offsetof(cuda_functions, name)},
#define LOCATE_OPTIONAL(name, suffix, ...) \
  {"cu" #name #suffix, offsetof(cuda_functions, name), true},
  static const library_function functions[] = {CUDA_FUNCTIONS(LOCATE)
                                                   CUDA_OPTIONAL_FUNCTIONS(LOCATE_OPTIONAL)};
  const opened_library *driver;
  PASS(nvidia_open(NVIDIA_DRIVER, &driver));
  PASS(nvidia_load(NVIDIA_DRIVER, functions, COUNT_OF(functions), &cu));
  *version = driver->cuda_version;
  unsigned error = cu.Init(0);
  if (error == CUDA_FAILED_NO_DEVICE) return no_card(driver);
  TRY(cuda_status(error, "starting"), "%s (CUDA %s)", driver->path, driver->version);
  return INGOT_OK;
}
