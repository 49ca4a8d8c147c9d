// The process's list of drivers and their devices.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backends/gpu/accelerator_state.h"
#include "backends/gpu/gpu.h"
#include "base/log.h"
#include "base/numbers.h"

enum { MAX_DEVICES = 32 };

// Of two equal devices, the earlier driver's is preferred.
static const driver *const drivers[] = {&cuda_driver, &opencl_driver};
_Static_assert(COUNT_OF(drivers) * MAX_DEVICES <= MAX_ACCELERATORS, "too many to list");

typedef struct {
  bool is_listed;
  int count;
  accelerator devices[MAX_DEVICES];
} device_list;

static device_list lists[COUNT_OF(drivers)];
static pthread_mutex_t lists_lock = PTHREAD_MUTEX_INITIALIZER;
static bool is_forked_child;

static void note_fork(void) { is_forked_child = true; }
static void watch_forks(void) { pthread_atfork(NULL, NULL, note_fork); }

bool drivers_are_inherited(void) { return is_forked_child; }

ingot_status check_drivers_usable(void) {
  if (!is_forked_child) return INGOT_OK;
  return fail(INGOT_UNSUPPORTED,
              "this process was forked from one that had used an accelerator, and drivers do not "
              "survive that; fork before the first use, or start workers afresh (in Python, with "
              "the 'spawn' method)");
}

static ingot_status lock_lists(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  PASS(check_drivers_usable());
  pthread_once(&once, watch_forks);
  pthread_mutex_lock(&lists_lock);
  return INGOT_OK;
}

static ingot_status list_devices(size_t which) {
  device_list *list = &lists[which];
  if (list->is_listed) return INGOT_OK;
  device_facts facts[MAX_DEVICES];
  int count = 0;
  PASS(drivers[which]->list(facts, MAX_DEVICES, &count));
  for (int i = 0; i < count; i++) {
    accelerator *a = &list->devices[i];
    a->driver = drivers[which];
    a->facts = facts[i];
    a->kernels.arena = &a->memory;
    pthread_mutex_init(&a->lock, NULL);
    snprintf(a->name, sizeof a->name, "%s:%d", a->driver->name, i);
  }
  list->count = count;
  list->is_listed = true;
  return INGOT_OK;
}

static ingot_status open_device(device_list *list, accelerator *a) {
  if (a->handle) return INGOT_OK;
  driver_device *handle = NULL;
  TRY(a->driver->open((int)(a - list->devices), &handle), "opening %s (%s)", a->name,
      a->facts.name);
  a->handle = handle;
  const char *graphs = getenv("INGOT_CUDA_GRAPHS");
  a->replays = a->driver->replay && !(graphs && !strcmp(graphs, "0"));
  return INGOT_OK;
}

bool accelerator_skips(const char *feature) {
  const char *list = getenv("INGOT_CUDA_SKIP");
  return list && strcasestr(list, feature);
}

static bool is_better(const device_facts *a, const device_facts *b) {
  if (a->is_accelerator != b->is_accelerator) return a->is_accelerator;
  // NVIDIA's cards are OpenCL devices too, but there they have no tensor cores.
  if (!a->compute_capability != !b->compute_capability) return a->compute_capability;
  if (a->shares_host_memory != b->shares_host_memory) return b->shares_host_memory;
  return a->memory_bytes > b->memory_bytes;
}

// Opens the best device that will open among the drivers [first, end), or says why the best of all
// would not. With no candidate, it succeeds and leaves *opened alone.
static ingot_status open_best(size_t first, size_t end, bool accelerators_only,
                              accelerator **opened) {
  bool tried[COUNT_OF(drivers)][MAX_DEVICES] = {0};
  for (ingot_status first_failure = INGOT_OK;;) {
    accelerator *best = NULL;
    size_t owner = 0;
    for (size_t d = first; d < end; d++)
      for (int i = 0; i < lists[d].count; i++) {
        accelerator *a = &lists[d].devices[i];
        bool is_fit = a->facts.is_accelerator && a->facts.largest_group >= GROUP_THREADS;
        if (tried[d][i] || (accelerators_only && !is_fit)) continue;
        if (best && !is_better(&a->facts, &best->facts)) continue;
        best = a;
        owner = d;
      }
    if (!best) return first_failure;
    tried[owner][best - lists[owner].devices] = true;
    ingot_status status = open_device(&lists[owner], best);
    if (!status) {
      ingot_status_free(first_failure);
      *opened = best;
      return INGOT_OK;
    }
    log_message(INGOT_LOG_WARNING, "%s", ingot_status_message(status));
    if (first_failure)
      ingot_status_free(status);
    else
      first_failure = status;
  }
}

static ingot_status no_such_device(const char *name, const device_list *list) {
  buffer choices = {0};
  for (int i = 0; i < list->count; i++)
    buffer_printf(&choices, ", %s (%s)", list->devices[i].name, list->devices[i].facts.name);
  ingot_status status = fail(INGOT_INVALID_ARGUMENT, "there is no device '%s'; choose from cpu%s",
                             name, buffer_text(&choices));
  buffer_free(&choices);
  return status;
}

static ingot_status open_named(size_t which, const char *name, accelerator **opened) {
  device_list *list = &lists[which];
  PASS(list_devices(which));
  if (!list->count)
    return fail(INGOT_UNSUPPORTED,
                "found no %s device; install your card's driver for it, or use the device 'cpu'",
                drivers[which]->name);
  if (!strchr(name, ':')) return open_best(which, which + 1, false, opened);
  for (accelerator *a = list->devices; a < list->devices + list->count; a++) {
    if (strcmp(a->name, name) != 0) continue;
    PASS(open_device(list, a));
    *opened = a;
    return INGOT_OK;
  }
  return no_such_device(name, list);
}

static ingot_status no_such_driver(const char *name) {
  buffer choices = {0};
  for (size_t d = 0; d < COUNT_OF(drivers); d++)
    buffer_printf(&choices, ", %s, %s:N", drivers[d]->name, drivers[d]->name);
  ingot_status status = fail(INGOT_UNSUPPORTED, "there is no device '%s'; choose from auto, cpu%s",
                             name, buffer_text(&choices));
  buffer_free(&choices);
  return status;
}

ingot_status accelerator_open(const char *name, accelerator **opened) {
  size_t length = strcspn(name, ":");
  for (size_t d = 0; d < COUNT_OF(drivers); d++) {
    if (strlen(drivers[d]->name) != length || strncmp(drivers[d]->name, name, length) != 0)
      continue;
    PASS(lock_lists());
    ingot_status status = open_named(d, name, opened);
    pthread_mutex_unlock(&lists_lock);
    return status;
  }
  return no_such_driver(name);
}

static bool passes_over(ingot_status status, bool is_notable) {
  if (!status) return false;
  log_message(is_notable ? INGOT_LOG_INFO : INGOT_LOG_DEBUG, "looking for an accelerator: %s",
              ingot_status_message(status));
  ingot_status_free(status);
  return true;
}

accelerator *accelerator_open_best(void) {
  if (passes_over(lock_lists(), true)) return NULL;
  for (size_t d = 0; d < COUNT_OF(drivers); d++)
    passes_over(list_devices(d), !drivers[d]->is_expected || drivers[d]->is_expected());
  accelerator *best = NULL;
  ingot_status_free(open_best(0, COUNT_OF(drivers), true, &best));
  pthread_mutex_unlock(&lists_lock);
  return best;
}

static ingot_status unknown_driver(const char *name) {
  return fail(INGOT_INVALID_ARGUMENT, "there is no driver '%s'; give cuda or opencl", name);
}

ingot_status accelerator_list(const char *driver_name, const accelerator **found, size_t *count) {
  bool is_known = false;
  *count = 0;
  PASS(lock_lists());
  for (size_t d = 0; d < COUNT_OF(drivers); d++) {
    if (driver_name && strcmp(driver_name, drivers[d]->name) != 0) continue;
    is_known = true;
    ingot_status_free(list_devices(d));
    for (int i = 0; i < lists[d].count; i++) found[(*count)++] = &lists[d].devices[i];
  }
  pthread_mutex_unlock(&lists_lock);
  return is_known ? INGOT_OK : unknown_driver(driver_name);
}

ingot_status accelerator_describe_driver(const char *driver_name, buffer *json) {
  size_t d = 0;
  while (d < COUNT_OF(drivers) && strcmp(driver_name, drivers[d]->name) != 0) d++;
  if (d == COUNT_OF(drivers)) return unknown_driver(driver_name);
  PASS(lock_lists());
  ingot_status failure = list_devices(d);
  pthread_mutex_unlock(&lists_lock);
  buffer_printf(json, "{\"error\":%s", failure ? "" : "null");
  if (failure) buffer_json_string(json, ingot_status_message(failure));
  ingot_status_free(failure);
  buffer_printf(json, ",\"libraries\":[");
  if (drivers[d]->describe_libraries) drivers[d]->describe_libraries(json);
  buffer_printf(json, "]}");
  return INGOT_OK;
}

void accelerator_read_load(const accelerator *a, device_load *load) {
  *load = (device_load){0};
  for (int i = 0; i < GAUGE_COUNT; i++) load->gauges[i] = NAN;
  if (a->driver->read_load) a->driver->read_load(&a->facts, load);
}

const char *accelerator_name(const accelerator *a) { return a->name; }
const device_facts *accelerator_facts(const accelerator *a) { return &a->facts; }
