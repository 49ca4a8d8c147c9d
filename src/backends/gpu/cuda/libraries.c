#include "backends/gpu/cuda/libraries.h"

#include <dlfcn.h>
#include <glob.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backends/gpu/cuda/library_places.h"
#include "base/log.h"
#include "base/numbers.h"

enum { OLDEST_CUDA = 12, NEWEST_CUDA = 13 };

typedef void any_function(void);

static any_function *function_of(void *handle, const char *name) {
  void *symbol = dlsym(handle, name);
  any_function *function;
  memcpy((void *)&function, (const void *)&symbol, sizeof function);
  return function;
}

static void name_after_cuda(opened_library *l) {
  snprintf(l->version, sizeof l->version, "%d.%d", l->cuda_version / 1000,
           l->cuda_version % 1000 / 10);
}

// Each of these fills in the versions, or finds that the file is not that library.
static bool identify_driver(opened_library *l) {
  unsigned (*get)(int *) = (unsigned (*)(int *))function_of(l->handle, "cuDriverGetVersion");
  if (!get || get(&l->cuda_version)) return false;
  name_after_cuda(l);
  return true;
}

static bool identify_nvml(opened_library *l) { return function_of(l->handle, "nvmlInit_v2"); }

static bool identify_nvrtc(opened_library *l) {
  unsigned (*get)(int *, int *) =
      (unsigned (*)(int *, int *))function_of(l->handle, "nvrtcVersion");
  int major, minor;
  if (!get || get(&major, &minor)) return false;
  l->cuda_version = 1000 * major + 10 * minor;
  name_after_cuda(l);
  return true;
}

static bool identify_by(opened_library *l, const char *own_name, const char *cuda_name) {
  size_t (*own)(void) = (size_t(*)(void))function_of(l->handle, own_name);
  size_t (*cuda)(void) = (size_t(*)(void))function_of(l->handle, cuda_name);
  if (!own || !cuda) return false;
  int number = (int)own();
  snprintf(l->version, sizeof l->version, "%d.%d.%d", number / 10000, number / 100 % 100,
           number % 100);
  l->cuda_version = (int)cuda();
  return true;
}

static bool identify_cublaslt(opened_library *l) {
  return identify_by(l, "cublasLtGetVersion", "cublasLtGetCudartVersion");
}

static bool identify_cudnn(opened_library *l) {
  return identify_by(l, "cudnnGetVersion", "cudnnGetCudartVersion");
}

typedef struct {
  const char *title, *variable;
  const char *file;  // One that ends with a dot takes CUDA's major version.
  bool (*identify)(opened_library *l);
  const char *wheel;  // Its folder under nvidia/, except that CUDA 13's wheels may share cu13.
  // It asks for these by name alone, and so would miss its own, or take another version's. The
  // first is needed to ask for its version.
  const char *core, *parts[5];
} library_kind;

static const library_kind kinds[NVIDIA_LIBRARY_COUNT] = {
    [NVIDIA_DRIVER] = {"NVIDIA driver", "INGOT_CUDA_LIBRARY", "libcuda.so.1", identify_driver},
    [NVIDIA_NVML] = {"NVML", "INGOT_NVML_LIBRARY", "libnvidia-ml.so.1", identify_nvml},
    [NVIDIA_NVRTC] = {"NVRTC", "INGOT_NVRTC_LIBRARY", "libnvrtc.so.", identify_nvrtc, "cuda_nvrtc"},
    [NVIDIA_CUBLASLT] = {"cuBLASLt", "INGOT_CUBLASLT_LIBRARY", "libcublasLt.so.", identify_cublaslt,
                         "cublas"},
    [NVIDIA_CUDNN] = {"cuDNN 9",
                      "INGOT_CUDNN_LIBRARY",
                      "libcudnn.so.9",
                      identify_cudnn,
                      "cudnn",
                      "libcudnn_graph.so.9",
                      {"libcudnn_engines_precompiled.so.9",
                       "libcudnn_engines_runtime_compiled.so.9", "libcudnn_engines_tensor_ir.so.9",
                       "libcudnn_heuristic.so.9"}},
};

typedef struct {
  const library_kind *kind;
  int lowest, highest;  // The major versions of CUDA that will do.
  opened_library found;
  buffer refusals;
  bool met_newer;
} search;

// A relative path is one that the dynamic linker has yet to find.
static void *open_beside(const char *path, const char *name) {
  if (*path != '/') return NULL;
  char whole[sizeof((opened_library *)0)->path + 64];
  snprintf(whole, sizeof whole, "%.*s/%s", (int)(strrchr(path, '/') - path), path, name);
  void *loaded = dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
  return loaded ? loaded : dlopen(whole, RTLD_LAZY | RTLD_LOCAL);
}

static bool suits(search *s, opened_library *l) {
  if (!s->kind->identify(l)) {
    buffer_printf(&s->refusals, "; %s is no working %s", l->path, s->kind->title);
    return false;
  }
  int major = l->cuda_version / 1000;
  if (!s->kind->wheel || (major >= s->lowest && major <= s->highest)) return true;
  char verdict[80];  // One file may be reached by several paths.
  snprintf(verdict, sizeof verdict, "is version %s, for CUDA %d", l->version, major);
  if (!strstr(buffer_text(&s->refusals), verdict))
    buffer_printf(&s->refusals, "; %s %s", l->path, verdict);
  s->met_newer |= major > s->highest;
  return false;
}

static bool try_file(search *s, const char *path, int flags) {
  opened_library l = {dlopen(path, RTLD_LAZY | RTLD_LOCAL | flags)};
  if (!l.handle) {
    const char *why = dlerror();
    if (strchr(path, '/')) buffer_printf(&s->refusals, "; %s", why);
    return false;
  }
  struct link_map *object = NULL;
  bool is_located = !dlinfo(l.handle, RTLD_DI_LINKMAP, (void *)&object);
  snprintf(l.path, sizeof l.path, "%s", is_located ? object->l_name : path);
  void *core = s->kind->core ? open_beside(l.path, s->kind->core) : NULL;
  // Asked for its version without its core, cuDNN would take another copy's, or else abort.
  bool lacks_core = s->kind->core && !core && *l.path == '/' && strstr(l.path, s->kind->file);
  if (lacks_core) buffer_printf(&s->refusals, "; %s cannot be used: %s", l.path, dlerror());
  if (!lacks_core && suits(s, &l)) {
    s->found = l;
    return true;
  }
  if (core) dlclose(core);
  dlclose(l.handle);
  return false;
}

static bool try_pattern(search *s, const char *pattern) {
  glob_t matches;
  if (glob(pattern, 0, NULL, &matches)) return false;
  bool found = false;
  for (size_t i = matches.gl_pathc; i-- && !found;) found = try_file(s, matches.gl_pathv[i], 0);
  globfree(&matches);
  return found;
}

static bool try_folders(search *s, void (*list)(buffer *), const char *below, const char *file) {
  buffer folders = {0};
  list(&folders);
  bool found = false;
  for (size_t at = 0; at < folders.size && !found; at += strlen(folders.data + at) + 1) {
    buffer pattern = {0};
    buffer_printf(&pattern, "%s%s/%s", folders.data + at, below, file);
    found = !pattern.failed && try_pattern(s, pattern.data);
    buffer_free(&pattern);
  }
  buffer_free(&folders);
  return found;
}

typedef enum { AMONG_LOADED, IN_WHEELS, IN_SYSTEM, PLACE_COUNT } place;

static bool try_place(search *s, place where, int major) {
  const library_kind *k = s->kind;
  bool is_numbered = k->file[strlen(k->file) - 1] == '.';
  if (!is_numbered && major != NEWEST_CUDA) return false;
  char file[64], below[64];
  snprintf(file, sizeof file, "%s%.0d", k->file, is_numbered ? major : 0);
  if (where == AMONG_LOADED) return try_file(s, file, RTLD_NOLOAD);
  if (where == IN_SYSTEM)
    return try_file(s, file, 0) || try_folders(s, list_system_folders, "", file);
  if (!k->wheel) return false;
  snprintf(below, sizeof below, "/nvidia/%s/lib", k->wheel);
  return try_folders(s, list_package_folders, below, file) ||
         try_folders(s, list_package_folders, "/nvidia/cu[0-9]*/lib", file);
}

static const char *chosen_file(const library_kind *k) {
  const char *path = secure_getenv(k->variable);
  return path && *path ? path : NULL;
}

static bool look_everywhere(search *s) {
  const char *chosen = chosen_file(s->kind);
  if (chosen) return strcmp(chosen, "none") != 0 && try_file(s, chosen, 0);
  for (place where = 0; where < PLACE_COUNT; where++)
    for (int major = NEWEST_CUDA; major >= OLDEST_CUDA; major--)
      if (try_place(s, where, major)) return true;
  return false;
}

static bool find(search *s) {
  if (!look_everywhere(s)) return false;
  const opened_library *l = &s->found;
  for (const char *const *part = s->kind->parts; *part; part++) open_beside(l->path, *part);
  if (s->kind == &kinds[NVIDIA_NVRTC]) {
    char builtins[64];
    snprintf(builtins, sizeof builtins, "libnvrtc-builtins.so.%s", l->version);
    open_beside(l->path, builtins);
  }
  log_message(INGOT_LOG_DEBUG, "using %s (%s) from %s", s->kind->title, l->version, l->path);
  return true;
}

// cuDNN opens these by name when it first needs them, and they must be for its own CUDA.
static void open_helpers_of(const opened_library *cudnn) {
  static const nvidia_library helpers[] = {NVIDIA_NVRTC, NVIDIA_CUBLASLT};
  for (size_t i = 0; i < COUNT_OF(helpers); i++) {
    search s = {&kinds[helpers[i]], cudnn->cuda_version / 1000, cudnn->cuda_version / 1000};
    find(&s);
    buffer_free(&s.refusals);
  }
}

static void explain_absence(const search *s, const opened_library *driver, buffer *why) {
  const library_kind *k = s->kind;
  buffer_printf(why, "found no %s", k->title);
  if (driver) buffer_printf(why, " for this driver, which supports CUDA %s", driver->version);
  if (!driver) buffer_printf(why, " (%s)", k->file);
  buffer_printf(why, "%s; ", buffer_text(&s->refusals));
  if (chosen_file(k))
    buffer_printf(why, "%s is '%s', so correct or unset it", k->variable, chosen_file(k));
  else if (!driver)
    buffer_printf(why,
                  "install NVIDIA's driver (`sudo ubuntu-drivers install` on Ubuntu), start "
                  "a container with `--gpus all`, or use the device 'cpu'");
  else
    buffer_printf(why, "run `pip install %s`%s",
                  s->highest == OLDEST_CUDA ? CUDA_12_WHEELS : CUDA_13_WHEELS,
                  s->met_newer ? ", or update the driver to release 580 or later" : "");
}

typedef struct {
  bool is_searched, met_newer;
  opened_library library;  // Without a handle if there is none...
  buffer why_not;          // ...and then this is the error.
} outcome;

static outcome outcomes[NVIDIA_LIBRARY_COUNT];

static void search_once(nvidia_library which, const opened_library *driver) {
  outcome *o = &outcomes[which];
  search s = {&kinds[which], OLDEST_CUDA, driver ? driver->cuda_version / 1000 : 0};
  o->is_searched = true;
  if (!find(&s))
    explain_absence(&s, driver, &o->why_not);
  else if (which == NVIDIA_DRIVER && s.found.cuda_version < 1000 * OLDEST_CUDA)
    buffer_printf(&o->why_not,
                  "the NVIDIA driver supports CUDA %s, and Ingot needs 12.0; update it to release "
                  "525 or later (`sudo ubuntu-drivers install` on Ubuntu)",
                  s.found.version);
  else
    o->library = s.found;
  o->met_newer = s.met_newer;
  if (which == NVIDIA_CUDNN && o->library.handle) open_helpers_of(&o->library);
  buffer_free(&s.refusals);
}

ingot_status nvidia_open(nvidia_library which, const opened_library **opened) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  const opened_library *driver = NULL;
  if (kinds[which].wheel) PASS(nvidia_open(NVIDIA_DRIVER, &driver));
  outcome *o = &outcomes[which];
  pthread_mutex_lock(&lock);
  if (!o->is_searched) search_once(which, driver);
  pthread_mutex_unlock(&lock);
  if (!o->library.handle) return fail(INGOT_UNSUPPORTED, "%s", buffer_text(&o->why_not));
  *opened = &o->library;
  return INGOT_OK;
}

library_search nvidia_search_of(nvidia_library which) {
  const library_kind *k = &kinds[which];
  return (library_search){k->title,       k->variable,      k->file,
                          chosen_file(k), k->wheel != NULL, outcomes[which].met_newer};
}

ingot_status nvidia_load(nvidia_library which, const library_function *functions, size_t count,
                         void *table) {
  const opened_library *l;
  PASS(nvidia_open(which, &l));
  bool is_wheel = kinds[which].wheel;
  for (const library_function *f = functions; f < functions + count; f++) {
    any_function *function = function_of(l->handle, f->name);
    if (!function && !f->is_optional)
      return fail(INGOT_UNSUPPORTED, "%s, which is version %s, lacks %s; %s%s%s", l->path,
                  l->version, f->name,
                  is_wheel ? "run `pip install --upgrade " : "update NVIDIA's driver",
                  is_wheel ? wheels_like(l) : "", is_wheel ? "`" : "");
    memcpy((char *)table + f->offset, (const void *)&function, sizeof function);
  }
  return INGOT_OK;
}
