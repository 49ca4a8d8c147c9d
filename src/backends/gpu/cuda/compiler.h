// NVRTC, which turns a kernel's source into code for one kind of card.
#pragma once

#include "backends/gpu/cuda/api.h"
#include "backends/gpu/cuda/libraries.h"
#include "base/buffer.h"

typedef struct _nvrtcProgram *nvrtc_program;  // NOLINT: the tag is NVIDIA's.

// Each is nvrtc.Name here, and nvrtcName in nvrtc.h.
#define NVRTC_FUNCTIONS(X)                                                                  \
  X(GetNumSupportedArchs, , int *)                                                          \
  X(GetSupportedArchs, , int *)                                                             \
  X(CreateProgram, , nvrtc_program *, const char *, const char *, int, const char *const *, \
    const char *const *)                                                                    \
  X(CompileProgram, , nvrtc_program, int, const char *const *)                              \
  X(GetProgramLogSize, , nvrtc_program, size_t *)                                           \
  X(GetProgramLog, , nvrtc_program, char *)                                                 \
  X(GetCUBINSize, , nvrtc_program, size_t *)                                                \
  X(GetCUBIN, , nvrtc_program, char *)                                                      \
  X(GetPTXSize, , nvrtc_program, size_t *)                                                  \
  X(GetPTX, , nvrtc_program, char *)                                                        \
  X(DestroyProgram, , nvrtc_program *)

typedef struct {
  NVRTC_FUNCTIONS(NVIDIA_FUNCTION)
} nvrtc_functions;

typedef struct {
  const opened_library *compiler;
  char name[24];  // Such as "sm_86" for machine code, or "compute_90" for the driver to finish.
} cuda_target;

// Opens NVRTC if need be. One thread calls at a time.
ingot_status cuda_choose_target(int compute_capability, cuda_target *target);
ingot_status cuda_compile(const cuda_target *target, const char *code, buffer *binary);
