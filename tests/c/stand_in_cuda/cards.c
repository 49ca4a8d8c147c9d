// The stand-in's cards, contexts, memory and gauges.
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "stand_in.h"

enum { MAX_CARDS = 8, MAX_DEPTH = 8, MAX_FUNCTIONS = 128, PAGE = 1 << 16 };

pthread_mutex_t big_lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static card cards[MAX_CARDS];
static int card_count;
static _Thread_local card *stack[MAX_DEPTH + 1];
static _Thread_local int depth;

card *current_card(void) { return stack[depth]; }

int setting(const char *name, int usual) {
  const char *text = getenv(name);
  return text ? (int)strtol(text, NULL, 10) : usual;
}

void misuse(const char *what) {
  fprintf(stderr, "stand-in for CUDA: %s\n", what);
  abort();
}

typedef struct {
  char name[64];
  long calls, failing_call;
  unsigned error;
} tally;

static tally *tally_of(const char *function) {
  static tally tallies[MAX_FUNCTIONS];
  tally *t = tallies;
  while (*t->name && strcmp(t->name, function) != 0) t++;
  if (!*t->name) snprintf(t->name, sizeof t->name, "%s", function);
  return t;
}

long stand_in_calls(const char *function) {
  pthread_mutex_lock(&big_lock);
  long calls = tally_of(function)->calls;
  pthread_mutex_unlock(&big_lock);
  return calls;
}

void stand_in_fail(const char *function, long successes, unsigned error) {
  pthread_mutex_lock(&big_lock);
  tally *t = tally_of(function);
  t->failing_call = t->calls + successes + 1;
  t->error = error;
  pthread_mutex_unlock(&big_lock);
}

bool has_fault(const char *function, const char *kind) {
  const char *fault = getenv("STAND_IN_FAULT");
  size_t length = strlen(function);
  return fault && !strncmp(fault, function, length) && fault[length] == ':' &&
         !strcmp(fault + length + 1, kind);
}

unsigned admit(const char *function, bool needs_context) {
  if (has_fault(function, "crash")) abort();
  while (has_fault(function, "hang")) pause();
  tally *t = tally_of(function);
  if (++t->calls == t->failing_call) return t->error;
  if (!card_count) misuse("a call before cuInit");
  if (needs_context && !current_card()) misuse("a call without a current context");
  return 0;
}

// ---- Cards --------------------------------------------------------------------------------------

unsigned cuDriverGetVersion(int *version) {
  *version = setting("STAND_IN_DRIVER", 13000);
  return 0;
}

unsigned cuGetErrorName(unsigned error, const char **name) {
#define NAME_ERROR(word, number) \
  if (error == (number)) *name = "CUDA_ERROR_" #word;
  *name = NULL;
  CUDA_ERRORS(NAME_ERROR)
  return *name ? 0 : INVALID_VALUE;
}

unsigned cuInit(unsigned flags) {
  if (card_count || setting("STAND_IN_INIT", 0)) return (unsigned)setting("STAND_IN_INIT", 0);
  card all[MAX_CARDS];
  int count = 0;
  char *text = getenv("STAND_IN_CARDS");
  for (text = text ? text : "90:1024"; *text && count < MAX_CARDS; text += *text == ',', count++) {
    all[count] = (card){count, (int)strtol(text, &text, 10)};
    all[count].memory = strtoul(text + 1, &text, 10) << 20;
  }
  text = getenv("CUDA_VISIBLE_DEVICES");
  for (text = text ? text : "0,1,2,3,4,5,6,7"; *text >= '0' && *text < '0' + count;
       text += 1 + (text[1] == ','))
    cards[card_count++] = all[*text - '0'];
  return card_count ? 0 : CUDA_FAILED_NO_DEVICE;
}

unsigned cuDeviceGetCount(int *count) {
  ENTER(false);
  *count = card_count;
  return 0;
}

unsigned cuDeviceGet(int *device, int ordinal) {
  *device = ordinal;
  return ordinal < card_count ? 0 : INVALID_DEVICE;
}

unsigned cuDeviceGetName(char *name, int size, int device) {
  snprintf(name, (size_t)size, "Stand-in %d", cards[device].capability);
  return 0;
}

unsigned cuDeviceGetUuid_v2(cu_uuid *uuid, int device) {
  for (int i = 0; i < 15; i++) uuid->bytes[i] = (char)(0x11 * i);
  uuid->bytes[15] = (char)cards[device].number;
  return 0;
}

unsigned cuDeviceGetAttribute(int *number, unsigned what, int device) {
  int capability = cards[device].capability;
  switch (what) {
    case CUDA_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK: *number = 1024; return 0;
    case CUDA_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
      *number = largest_shared_bytes(&cards[device]);
      return 0;
    case CUDA_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
      *number = setting("STAND_IN_UNITS", 4);
      return 0;
    case CUDA_DEVICE_ATTRIBUTE_WARP_SIZE: *number = 32; return 0;
    case CUDA_DEVICE_ATTRIBUTE_PCI_BUS_ID: *number = 0x18 + cards[device].number; return 0;
    case CUDA_DEVICE_ATTRIBUTE_PCI_DEVICE_ID:
    case CUDA_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID:
    case CUDA_DEVICE_ATTRIBUTE_INTEGRATED: *number = 0; return 0;
    case CUDA_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *number = capability / 10; return 0;
    case CUDA_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *number = capability % 10; return 0;
    default: return INVALID_VALUE;
  }
}

unsigned cuDeviceTotalMem_v2(size_t *bytes, int device) {
  *bytes = cards[device].memory;
  return 0;
}

unsigned cuDevicePrimaryCtxRetain(cu_context *context, int device) {
  ENTER(false);
  *context = &cards[device];
  cards[device].is_retained = true;
  return 0;
}

unsigned cuCtxPushCurrent_v2(cu_context context) {
  if (!context || !context->is_retained) return INVALID_CONTEXT;
  if (depth == MAX_DEPTH) misuse("contexts are pushed and not popped");
  stack[++depth] = context;
  return 0;
}

unsigned cuCtxPopCurrent_v2(cu_context *context) {
  if (!depth) misuse("a context is popped that was not pushed");
  *context = stack[depth--];
  return 0;
}

unsigned cuCtxGetCurrent(cu_context *context) {
  *context = current_card();
  return 0;
}

// ---- Memory -------------------------------------------------------------------------------------

// It ends as near to an unmapped page as its alignment allows.
typedef struct allocation {
  card *owner;  // NULL for pinned memory.
  char *pages, *start;
  size_t bytes;
  bool is_imported;
  struct allocation *next;
} allocation;

static allocation *allocations;

static size_t rounded(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

static allocation *allocation_at(cu_pointer at) {
  allocation *a = allocations;
  while (a && at - (uintptr_t)a->start >= a->bytes) a = a->next;
  return a;
}

bool is_allocated(const card *c, cu_pointer start, size_t bytes) {
  const allocation *a = allocation_at(start);
  return a && a->owner == c && bytes <= (uintptr_t)a->start + a->bytes - start;
}

static allocation *map(card *owner, size_t bytes, int file) {
  size_t size = rounded(bytes, PAGE);
  char *pages = mmap(NULL, size + PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  int flags = MAP_FIXED | (file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED);
  allocation *a = malloc(sizeof *a);
  if (!a || pages == MAP_FAILED ||
      mmap(pages, size, PROT_READ | PROT_WRITE, flags, file, 0) == MAP_FAILED)
    misuse("the host has no memory");
  *a =
      (allocation){owner, pages, pages + size - rounded(bytes, 256), bytes, file >= 0, allocations};
  if (file < 0 && bytes < 64 << 20) memset(a->start, 0xff, bytes);
  return allocations = a;
}

// The addresses are never given out again.
static void unmap(const card *owner, cu_pointer start, bool is_imported) {
  allocation *a = allocation_at(start), **link = &allocations;
  if (!a || (uintptr_t)a->start != start || a->owner != owner || a->is_imported != is_imported)
    misuse("what is freed was not allocated so");
  if (a->owner && !is_imported) a->owner->used -= a->bytes;
  if (mmap(a->pages, rounded(a->bytes, PAGE), PROT_NONE, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS,
           -1, 0) == MAP_FAILED)
    misuse("the host has no memory");
  while (*link != a) link = &(*link)->next;
  *link = a->next;
  free(a);
}

unsigned cuMemGetInfo_v2(size_t *unused, size_t *total) {
  ENTER(true);
  *total = current_card()->memory;
  *unused = *total - current_card()->used;
  return 0;
}

unsigned cuMemAlloc_v2(cu_pointer *pointer, size_t bytes) {
  ENTER(true);
  card *c = current_card();
  if (check_unsafe_call()) return CAPTURE_UNSUPPORTED;
  if (!bytes) return INVALID_VALUE;
  if (bytes > c->memory - c->used) return CUDA_FAILED_OUT_OF_MEMORY;
  c->used += bytes;
  *pointer = (uintptr_t)map(c, bytes, -1)->start;
  return 0;
}

unsigned cuMemHostAlloc(void **pointer, size_t bytes, unsigned flags) {
  ENTER(true);
  if (check_unsafe_call()) return CAPTURE_UNSUPPORTED;
  if (!bytes) return INVALID_VALUE;
  *pointer = map(NULL, bytes, -1)->start;
  return 0;
}

// CUDA may wait for the streams here, but does not promise to, so this does not.
unsigned cuMemFree_v2(cu_pointer pointer) {
  ENTER(true);
  if (check_unsafe_call()) return CAPTURE_UNSUPPORTED;
  unmap(current_card(), pointer, false);
  return 0;
}

unsigned cuMemFreeHost(void *pointer) {
  ENTER(true);
  unmap(NULL, (uintptr_t)pointer, false);
  return 0;
}

unsigned cuMemGetAddressRange_v2(cu_pointer *start, size_t *bytes, cu_pointer pointer) {
  ENTER(true);
  const allocation *a = allocation_at(pointer);
  if (!a) return INVALID_VALUE;
  *start = (uintptr_t)a->start;
  *bytes = a->bytes;
  return 0;
}

unsigned cuPointerGetAttributes(unsigned count, unsigned *asked, void **answers,
                                cu_pointer pointer) {
  ENTER(false);
  const allocation *a = allocation_at(pointer);
  for (unsigned i = 0; a && i < count; i++) {
    if (asked[i] == CUDA_POINTER_ATTRIBUTE_MEMORY_TYPE)
      *(unsigned *)answers[i] = a->owner ? CUDA_MEMORYTYPE_DEVICE : 1;
    if (asked[i] == CUDA_POINTER_ATTRIBUTE_DEVICE_ORDINAL)
      *(int *)answers[i] = a->owner ? (int)(a->owner - cards) : 0;
    if (asked[i] == CUDA_POINTER_ATTRIBUTE_RANGE_START_ADDR) *(void **)answers[i] = a->start;
    if (asked[i] == CUDA_POINTER_ATTRIBUTE_RANGE_SIZE) *(size_t *)answers[i] = a->bytes;
  }
  return 0;
}

typedef struct {
  char mark[8];
  int process, file;
  size_t bytes;
} shared_file;

unsigned cuIpcGetMemHandle(cu_ipc_handle *handle, cu_pointer pointer) {
  ENTER(true);
  const allocation *a = allocation_at(pointer);
  if (!a) return INVALID_VALUE;
  shared_file shared = {"standin", getpid(), memfd_create("card", MFD_CLOEXEC), a->bytes};
  size_t size = rounded(a->bytes, PAGE);
  if (write(shared.file, a->pages, size) != (ssize_t)size ||
      mmap(a->pages, size, PROT_READ | PROT_WRITE, MAP_FIXED | MAP_SHARED, shared.file, 0) ==
          MAP_FAILED)
    misuse("the host has no memory");
  *handle = (cu_ipc_handle){0};
  memcpy(handle, &shared, sizeof shared);
  return 0;
}

unsigned cuIpcOpenMemHandle_v2(cu_pointer *pointer, cu_ipc_handle handle, unsigned flags) {
  ENTER(true);
  shared_file shared;
  memcpy(&shared, &handle, sizeof shared);
  if (memcmp(shared.mark, "standin", sizeof shared.mark) != 0) return INVALID_VALUE;
  if (shared.process == getpid()) return INVALID_CONTEXT;
  char path[64];
  snprintf(path, sizeof path, "/proc/%d/fd/%d", shared.process, shared.file);
  int file = open(path, O_RDWR | O_CLOEXEC);
  if (file < 0) return INVALID_HANDLE;
  *pointer = (uintptr_t)map(current_card(), shared.bytes, file)->start;
  close(file);
  return 0;
}

unsigned cuIpcCloseMemHandle(cu_pointer pointer) {
  ENTER(true);
  unmap(current_card(), pointer, true);
  return 0;
}

// ---- NVML: card N is 10 N + 5 per cent busy, and draws 100 + N watts
// ------------------------------

unsigned nvmlInit_v2(void) { return 0; }

unsigned nvmlDeviceGetHandleByUUID(const char *uuid, nvml_device *found) {
  for (card *c = cards; c < cards + card_count; c++) {
    char its[64];
    snprintf(its, sizeof its, "GPU-00112233-4455-6677-8899-aabbccddee%02x", c->number);
    *found = (nvml_device)c;
    if (!strcmp(uuid, its)) return 0;
  }
  return 6;
}

unsigned nvmlDeviceGetMemoryInfo(nvml_device device, nvml_memory *memory) {
  const card *c = (card *)device;
  size_t used = c->used + ((size_t)setting("STAND_IN_HELD", 0) << 20);
  *memory = (nvml_memory){c->memory, c->memory - used, used};
  return 0;
}

unsigned nvmlDeviceGetUtilizationRates(nvml_device device, nvml_utilization *busy) {
  *busy = (nvml_utilization){10 * (unsigned)((card *)device)->number + 5, 1};
  return 0;
}

unsigned nvmlDeviceGetPowerUsage(nvml_device device, unsigned *milliwatts) {
  *milliwatts = 1000 * (100 + (unsigned)((card *)device)->number);
  return 0;
}

unsigned nvmlDeviceGetEnforcedPowerLimit(nvml_device device, unsigned *milliwatts) {
  *milliwatts = 1000 * (unsigned)setting("STAND_IN_WATTS", 700);
  return 0;
}

unsigned nvmlDeviceGetPowerManagementDefaultLimit(nvml_device device, unsigned *milliwatts) {
  *milliwatts = 700000;
  return 0;
}

unsigned nvmlDeviceGetClockInfo(nvml_device device, unsigned clock, unsigned *megahertz) {
  *megahertz = 1980;
  return 0;
}

// An idle card gives 1.
unsigned nvmlDeviceGetCurrentClocksThrottleReasons(nvml_device device, unsigned long long *bits) {
  *bits = (unsigned)setting("STAND_IN_THROTTLE", 1);
  return 0;
}

unsigned nvmlDeviceGetComputeRunningProcesses_v3(nvml_device device, unsigned *count,
                                                 nvml_process *processes) {
  *processes = (nvml_process){(unsigned)setting("STAND_IN_PROCESS", 0),
                              (unsigned long long)setting("STAND_IN_HELD", 0) << 20};
  *count = processes->id != 0;
  return 0;
}

unsigned nvmlDeviceGetTotalEnergyConsumption(nvml_device device, unsigned long long *millijoules) {
  *millijoules = 2500;
  return 0;
}

// By default as on a card without that sensor.
unsigned nvmlDeviceGetTemperature(nvml_device device, unsigned sensor, unsigned *celsius) {
  *celsius = (unsigned)setting("STAND_IN_CELSIUS", 0);
  return *celsius ? 0 : 3;
}
