#include "backends/gpu/cuda/compiler.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backends/gpu/cuda/libraries.h"
#include "backends/gpu/driver.h"
#include "base/numbers.h"

enum { MAX_ARCHITECTURES = 128, LONGEST_LOG = 4000, NVRTC_LACKS_BUILTINS = 7 };

static nvrtc_functions nvrtc;

static ingot_status load_compiler(const opened_library **library) {
#define LOCATE(name, ...) {"nvrtc" #name, offsetof(nvrtc_functions, name)},
  static const library_function functions[] = {NVRTC_FUNCTIONS(LOCATE)};
  static bool is_loaded;
  PASS(nvidia_open(NVIDIA_NVRTC, library));
  if (!is_loaded) PASS(nvidia_load(NVIDIA_NVRTC, functions, COUNT_OF(functions), &nvrtc));
  is_loaded = true;
  return INGOT_OK;
}

// The newest that NVRTC knows and the card can run; 0 if there is none.
static int closest_architecture(int capability) {
  int known[MAX_ARCHITECTURES], count = 0, best = 0;
  if (nvrtc.GetNumSupportedArchs(&count) || count > MAX_ARCHITECTURES ||
      nvrtc.GetSupportedArchs(known))
    return 0;
  for (int i = 0; i < count; i++)
    if (known[i] <= capability && known[i] > best) best = known[i];
  return best;
}

ingot_status cuda_choose_target(int compute_capability, cuda_target *target) {
  const opened_library *library;
  PASS(load_compiler(&library));
  int best = closest_architecture(compute_capability);
  if (!best)
    return fail(INGOT_UNSUPPORTED,
                "NVRTC %s (%s) cannot compile for compute capability %d.%d; run `pip "
                "install " CUDA_12_WHEELS "`, and set INGOT_NVRTC_LIBRARY to its libnvrtc.so.12",
                library->version, library->path, compute_capability / 10, compute_capability % 10);
  // Hopper's own matrix instructions need the "a".
  target->compiler = library;
  snprintf(target->name, sizeof target->name, "%s_%d%s",
           best == compute_capability ? "sm" : "compute", best,
           best == 90 && compute_capability == 90 ? "a" : "");
  return INGOT_OK;
}

static ingot_status fetch(nvrtc_program program, unsigned (*get_size)(nvrtc_program, size_t *),
                          unsigned (*get)(nvrtc_program, char *), buffer *to) {
  size_t size = 0;
  unsigned error = get_size(program, &size);
  char *bytes = calloc(size + 1, 1);
  NEED_MEMORY(bytes);
  if (!error) error = get(program, bytes);
  buffer_append(to, bytes, size);
  free(bytes);
  NEED_MEMORY(!to->failed);
  if (!error && size) return INGOT_OK;
  return fail(INGOT_UNSUPPORTED, "NVRTC gave error %u and %zu bytes for a kernel; reinstall it",
              error, size);
}

static ingot_status rejection(const cuda_target *target, nvrtc_program program, unsigned error) {
  buffer log = {0};
  ingot_status_free(fetch(program, nvrtc.GetProgramLogSize, nvrtc.GetProgramLog, &log));
  char advice[256] = "INGOT_DUMP_KERNELS=FOLDER keeps its source for a bug report";
  if (error == NVRTC_LACKS_BUILTINS)
    snprintf(
        advice, sizeof advice,
        "it needs libnvrtc-builtins of its own version, so run `pip install --force-reinstall %s`",
        wheels_like(target->compiler));
  ingot_status status =
      fail(INGOT_UNSUPPORTED,
           "NVRTC %s rejected a kernel for %s with error %u; %s. " COMPILER_LOG_HEADING "%.*s",
           target->compiler->version, target->name, error, advice, LONGEST_LOG, buffer_text(&log));
  buffer_free(&log);
  return status;
}

ingot_status cuda_compile(const cuda_target *target, const char *code, buffer *binary) {
  nvrtc_program program;
  NEED_MEMORY(!nvrtc.CreateProgram(&program, code, "kernel.cu", 0, NULL, NULL));
  char architecture[64];
  snprintf(architecture, sizeof architecture, "--gpu-architecture=%s", target->name);
  // By default, division and square roots are exact, and subnormal numbers are kept.
  const char *const options[] = {architecture, "--disable-warnings"};
  unsigned error = nvrtc.CompileProgram(program, COUNT_OF(options), options);
  ingot_status status = error ? rejection(target, program, error)
                        : strncmp(target->name, "sm_", 3) == 0
                            ? fetch(program, nvrtc.GetCUBINSize, nvrtc.GetCUBIN, binary)
                            : fetch(program, nvrtc.GetPTXSize, nvrtc.GetPTX, binary);
  nvrtc.DestroyProgram(&program);
  return status;
}
