// NVIDIA's libraries against the driver and each other. docs/doctor.md names the tables that the
// numbers come from. The rules against each card are among the devices'.
#include "rules.h"

#define CUDA_WORKS \
  { "cuda.device_count", HOLDS }
#define INSTALL_WHEELS "run `pip install --upgrade {cuda.wheels}`"

const rule library_rules[] = {
    {"library-needs-newer-driver",
     WARNING,
     {CUDA_WORKS, {"needs_newer_driver", HOLDS}},
     "the {title} here is for a newer CUDA than the driver's {libcuda.cuda}",
     "update the driver to release 580 or later for CUDA 13, or " INSTALL_WHEELS,
     .is_last = true},
    {"library-variable",
     WARNING,
     {CUDA_WORKS, {"error", HOLDS}, {"setting", HOLDS}},
     "{variable} is '{setting}', so there is no {title}",
     "run `unset {variable}`, or set it to a working copy",
     .is_last = true},
    {"no-nvml",
     NOTE,
     {CUDA_WORKS, {"error", HOLDS}, {"name", IS, "nvml"}},
     "there is no libnvidia-ml.so.1, so load, throttling and other processes were not checked",
     "install the driver's utilities; in a container, add `utility` to NVIDIA_DRIVER_CAPABILITIES",
     .is_last = true},
    {"library-unusable",
     WARNING,
     {CUDA_WORKS, {"error", HOLDS}, {"folder", HOLDS}},
     "the copy in {folder} is no working {title}: it is another major version, or a part is "
     "missing",
     INSTALL_WHEELS,
     .is_last = true},
    {"library-missing",
     WARNING,
     {CUDA_WORKS, {"error", HOLDS}},
     "there is no {title}; Ingot needs NVRTC, and is slower without cuDNN and cuBLASLt",
     INSTALL_WHEELS,
     .is_last = true},
    {"cudnn-needs-newer-driver",
     WARNING,
     {{"name", IS, "cudnn"},
      {"cudnn.cuda", AT_LEAST, "13"},
      {"system.nvidia_module", UNDER, "580.65.06"},
      {"libcuda.release", UNDER, "580.65.06"}},
     "cuDNN {version} for CUDA 13 needs driver 580.65.06, and this is {system.nvidia_module}",
     "update the driver"},
    {"cudnn-for-another-cuda",
     WARNING,
     {{"unlike_helpers", HOLDS}},
     "cuDNN {version} is built for CUDA {cudnn.cuda}, but the only {unlike_helpers} here is for "
     "another major version",
     "run `pip uninstall nvidia-cudnn-cu12 nvidia-cudnn-cu13`, which overwrite each other, and "
     "then " INSTALL_WHEELS},
    {"library-shadowed",
     WARNING,
     {CUDA_WORKS, {"newer_copy", HOLDS}, {"name", IS_NOT, "libcuda"}},
     "{title} ({version}) in {folder} shadows a newer copy, {newer_copy}",
     "remove the older one, take its folder out of LD_LIBRARY_PATH, or set "
     "{variable}={newer_copy}"},
    {0},
};
