// From a kernel's source to something that can be launched, by the quickest way.
#include <stdlib.h>
#include <string.h>

#include "backends/gpu/accelerator_state.h"
#include "backends/gpu/kernel_cache.h"
#include "base/checksum.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/new_file.h"

typedef struct {
  pthread_mutex_t lock;  // Threads that want this kernel wait for one of them; others go on.
  driver_kernel *loaded;
} known_kernel;

static void dump_source(const char *code) {
  const char *folder = secure_getenv("INGOT_DUMP_KERNELS");
  if (!folder || !*folder) return;
  size_t size = strlen(code);
  buffer path = {0};
  buffer_printf(&path, "%s/%016" PRIx64 ".gpu", folder, checksum(code, size));
  if (!path.failed) {
    new_file f;
    ingot_status status = new_file_begin(&f, path.data);
    if (!status) status = new_file_write(&f, 0, code, size);
    status = new_file_finish(&f, status);
    if (status)
      log_message(INGOT_LOG_WARNING, "INGOT_DUMP_KERNELS: writing '%s': %s", path.data,
                  ingot_status_message(status));
    ingot_status_free(status);
  }
  buffer_free(&path);
}

static bool load_from_cache(accelerator *a, const buffer *key, driver_kernel **loaded) {
  buffer binary = {0};
  bool found = kernel_cache_find(key, &binary);
  ingot_status refusal =
      found ? a->driver->load(a->handle, binary.data, binary.size, loaded) : INGOT_OK;
  buffer_free(&binary);
  if (!refusal) return found;
  log_message(INGOT_LOG_INFO, "%s refused a cached kernel; compiling anew: %s", a->name,
              ingot_status_message(refusal));
  ingot_status_free(refusal);
  return false;
}

static ingot_status compile(accelerator *a, const buffer *key, const char *whole_code,
                            driver_kernel **loaded) {
  double start = monotonic_seconds();
  buffer binary = {0};
  ingot_status status = a->driver->compile(a->handle, whole_code, &binary);
  if (!status) status = a->driver->load(a->handle, binary.data, binary.size, loaded);
  if (!status) {
    kernel_cache_store(key, &binary);
    log_message(INGOT_LOG_DEBUG, "compiled a kernel for %s in %.0f ms", a->name,
                1e3 * (monotonic_seconds() - start));
  }
  buffer_free(&binary);
  return status;
}

static ingot_status obtain(accelerator *a, const char *code, driver_kernel **loaded,
                           bool *was_compiled) {
  dump_source(code);
  buffer key = {0};
  // Ingot's version stands for the options that the driver gives its compiler.
  buffer_printf(&key, "%s\n%s\n%s\n%s\n", INGOT_VERSION, a->driver->name, a->facts.name,
                a->facts.version);
  size_t code_start = key.size;
  buffer_printf(&key, "%s%s", a->driver->prelude, code);
  ingot_status status = key.failed ? fail_out_of_memory() : INGOT_OK;
  if (!status && !load_from_cache(a, &key, loaded)) {
    status = compile(a, &key, key.data + code_start, loaded);
    if (!status) *was_compiled = true;
  }
  buffer_free(&key);
  return status;
}

static ingot_status find_or_add(accelerator *a, const char *code, known_kernel **known) {
  size_t size = strlen(code);
  if ((*known = map_get(&a->kernels, code, size))) return INGOT_OK;
  const char *kept = arena_string(&a->memory, code, size);
  NEED_MEMORY(kept && (*known = ARENA_NEW(&a->memory, known_kernel, 1)));
  pthread_mutex_init(&(*known)->lock, NULL);
  return map_put(&a->kernels, kept, size, *known);
}

ingot_status accelerator_kernel(accelerator *a, const char *code, driver_kernel **loaded,
                                bool *was_compiled) {
  PASS(check_drivers_usable());
  known_kernel *known = NULL;
  pthread_mutex_lock(&a->lock);
  ingot_status status = find_or_add(a, code, &known);
  pthread_mutex_unlock(&a->lock);
  PASS(status);
  pthread_mutex_lock(&known->lock);
  if (!known->loaded) status = obtain(a, code, &known->loaded, was_compiled);
  *loaded = known->loaded;
  pthread_mutex_unlock(&known->lock);
  return status;
}
