// Finds and opens NVIDIA's libraries, with no help from LD_LIBRARY_PATH: a copy that the process
// has loaded already, else a pip wheel's, else the system's. docs/devices.md gives the places.
#pragma once

#include "base/buffer.h"

// What messages tell pip to install. They are the extras of pyproject.toml.
#define CUDA_13_WHEELS "'nvidia-cuda-nvrtc==13.*' 'nvidia-cublas==13.*' 'nvidia-cudnn-cu13==9.*'"
#define CUDA_12_WHEELS "nvidia-cuda-nvrtc-cu12 nvidia-cublas-cu12 'nvidia-cudnn-cu12==9.*'"

typedef enum {
  NVIDIA_DRIVER,
  NVIDIA_NVML,
  NVIDIA_NVRTC,
  NVIDIA_CUBLASLT,
  NVIDIA_CUDNN,
  NVIDIA_LIBRARY_COUNT,
} nvidia_library;

// A library stays open until the process ends.
typedef struct {
  void *handle;
  char path[512];
  char version[32];  // Such as "9.19.0". Empty for NVML.
  int cuda_version;  // That it was built for, or that the driver supports, such as 12040.
} opened_library;

static inline const char *wheels_like(const opened_library *l) {
  return l->cuda_version < 13000 ? CUDA_12_WHEELS : CUDA_13_WHEELS;
}

// Any thread may ask, and the search is made once. A copy that the driver is too old for is passed
// over. A failure gives the versions found and the command that mends it.
ingot_status nvidia_open(nvidia_library which, const opened_library **opened);

// What the search knows of a library, whether or not it was opened.
typedef struct {
  const char *title, *variable, *file;
  const char *chosen_file;  // The variable's value, or NULL.
  bool comes_in_wheels;
  bool met_newer;  // A copy was passed over, because the driver is too old for it.
} library_search;

// Call it after nvidia_open().
library_search nvidia_search_of(nvidia_library which);
// Opens them all, and appends the items of the list that ingot_driver_describe() gives.
void nvidia_describe_libraries(buffer *json);

typedef struct {
  const char *name;
  size_t offset;  // Of its pointer in the table.
  bool is_optional;
} library_function;

// Opens the library, and fills a struct of function pointers. Call it once for a table.
ingot_status nvidia_load(nvidia_library which, const library_function *functions, size_t count,
                         void *table);
