// Loads the stand-in's kernels, and launches them.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "threads.h"

enum { MAX_PARAMETER_BYTES = 4096, PARAMETER_ALIGNMENT = 64 };

// A module is its one function.
typedef struct CUfunc_st {
  card *owner;
  const host_kernel *code;  // NULL for the real NVRTC's, which loads but cannot run.
  unsigned shared_limit;
} loaded_kernel;

// ---- Launches -----------------------------------------------------------------------------------

typedef struct {
  grid_launch grid;
  char parameters[MAX_PARAMETER_BYTES];
} launch;

static size_t room_for(unsigned bytes) {
  return (bytes + PARAMETER_ALIGNMENT - 1UL) / PARAMETER_ALIGNMENT * PARAMETER_ALIGNMENT;
}

static void run_launch(void *data) {
  const launch *l = data;
  const host_kernel *code = l->grid.code;
  static _Alignas(PARAMETER_ALIGNMENT) char aligned[MAX_PARAMETER_BYTES];
  static void *parameters[32];
  size_t at = 0;
  for (int i = 0; i < code->parameter_count; at += room_for(code->parameter_bytes[i++]))
    parameters[i] = memcpy(aligned + at, l->parameters + at, code->parameter_bytes[i]);
  run_grid(&l->grid, parameters);
}

unsigned cuLaunchKernelEx(const cu_launch_config *c, cu_function f, void **parameters,
                          void **extra) {
  ENTER(true);
  if (has_fault(__func__, "skip")) return 0;
  if (f->owner != current_card()) return INVALID_HANDLE;
  if (!f->code || (c->attribute_count && f->owner->capability < 90)) return NOT_SUPPORTED;
  launch l = {{f->code, {c->grid[0], c->grid[1], c->grid[2]}, c->block[0], c->shared_bytes, 1}};
  for (const cu_launch_attribute *a = c->attributes; a < c->attributes + c->attribute_count; a++) {
    if (a->id == CUDA_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
      l.grid.cluster = (unsigned)(a->values[0] * a->values[1] * a->values[2]);
    else
      l.grid.starts_early = a->values[0];
  }
  if (!c->grid[0] || !c->grid[1] || !c->grid[2] || c->grid[1] > 65535 || c->grid[2] > 65535 ||
      !c->block[0] || c->block[0] > MAX_THREADS || c->shared_bytes > f->shared_limit ||
      !l.grid.cluster || l.grid.cluster > MAX_CLUSTER || c->grid[0] % l.grid.cluster)
    return INVALID_VALUE;
  size_t at = 0;
  for (int i = 0; i < f->code->parameter_count; at += room_for(f->code->parameter_bytes[i++])) {
    if (!parameters[i]) misuse("a kernel is given too few parameters");
    memcpy(l.parameters + at, parameters[i], f->code->parameter_bytes[i]);
  }
  return (unsigned)stand_in_enqueue(c->stream, run_launch, &l, offsetof(launch, parameters) + at);
}

unsigned cuFuncSetAttribute(cu_function f, unsigned what, int bytes) {
  ENTER(true);
  if (bytes > largest_shared_bytes(f->owner)) return INVALID_VALUE;
  f->shared_limit = (unsigned)bytes;
  return 0;
}

// ---- Modules ------------------------------------------------------------------------------------

// Each has a name of its own, or the dynamic linker would take it for an earlier one.
static const host_kernel *open_library(const code_header *h) {
  char path[] = "/tmp/stand-in-XXXXXX";
  int file = mkstemp(path);
  if (file < 0 || write(file, h + 1, h->bytes) != (ssize_t)h->bytes)
    misuse("a kernel cannot be written");
  close(file);
  void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  unlink(path);
  if (!library) misuse(dlerror());
  const host_kernel *code = dlsym(library, "stand_in_kernel");
  *code->runs_on = &the_machine;
  return code;
}

static bool is_real_code(const char *image) {
  enum { ELF_MACHINE_AT = 18, CUDA_MACHINE = 190 };
  if (!strncmp(image, "\177ELF", 4)) return (unsigned char)image[ELF_MACHINE_AT] == CUDA_MACHINE;
  return strstr(image, ".entry run(");
}

unsigned cuModuleLoadData(cu_module *made, const void *image) {
  ENTER(true);
  const code_header *h = image;
  int capability = current_card()->capability;
  bool is_ours = !strcmp(h->mark, "standin");
  if (is_ours ? h->architecture > capability ||
                    (h->is_machine_code && h->architecture / 10 != capability / 10)
              : !is_real_code(image))
    return NO_BINARY_FOR_GPU;
  loaded_kernel *k = malloc(sizeof *k);
  if (!k) return CUDA_FAILED_OUT_OF_MEMORY;
  *k = (loaded_kernel){current_card(), is_ours ? open_library(h) : NULL, 48 << 10};
  *made = (cu_module)k;
  return 0;
}

unsigned cuModuleGetFunction(cu_function *found, cu_module module, const char *name) {
  ENTER(true);
  *found = (cu_function)module;
  return strcmp(name, "run") ? INVALID_VALUE : 0;
}

unsigned cuModuleUnload(cu_module module) {
  ENTER(true);
  free(module);
  return 0;
}
