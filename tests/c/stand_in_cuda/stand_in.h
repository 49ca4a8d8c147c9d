// A strict stand-in for libcuda, NVRTC and NVML in one library, which runs kernels on the host.
//
// Queued work is done as late as CUDA allows, when something waits for it, so a missing wait shows.
// Likewise, of a graph's nodes that may run next, the one captured last does.
// New memory holds garbage, freed memory faults, and misuse that CUDA might let pass aborts.
//
//   STAND_IN_CARDS    each card's compute capability and MiB, by default "90:1024"
//   STAND_IN_UNITS    their multiprocessors, by default 4
//   STAND_IN_DRIVER, STAND_IN_NVRTC   their CUDA versions, by default 13000
//   STAND_IN_INIT     an error for cuInit
//   STAND_IN_FAULT    FUNCTION:crash or FUNCTION:hang; or cuLaunchKernelEx:skip
//   STAND_IN_THROTTLE, STAND_IN_WATTS, STAND_IN_CELSIUS   NVML's reasons, power limit and sensor
//   STAND_IN_PROCESS, STAND_IN_HELD   another process on each card, and the MiB that others hold
#pragma once

#include <pthread.h>

#include "backends/gpu/cuda/compiler.h"
#include "backends/gpu/cuda/gauges.h"
#include "machine.h"

#define DECLARE_CUDA(name, suffix, ...) unsigned cu##name##suffix(__VA_ARGS__);
#define DECLARE_NVRTC(name, suffix, ...) unsigned nvrtc##name(__VA_ARGS__);
#define DECLARE_NVML(name, suffix, ...) unsigned nvml##name##suffix(__VA_ARGS__);
CUDA_FUNCTIONS(DECLARE_CUDA)
CUDA_OPTIONAL_FUNCTIONS(DECLARE_CUDA)
NVRTC_FUNCTIONS(DECLARE_NVRTC)
NVML_FUNCTIONS(DECLARE_NVML)
unsigned nvmlDeviceGetCurrentClocksThrottleReasons(nvml_device device, unsigned long long *bits);
unsigned cuDriverGetVersion(int *version);
unsigned nvrtcVersion(int *major, int *minor);

// For tests that play another user of the card.
unsigned cuCtxGetCurrent(cu_context *context);
unsigned cuIpcGetMemHandle(cu_ipc_handle *handle, cu_pointer pointer);
// Queues work on a copy of `data`.
int stand_in_enqueue(cu_stream stream, void (*work)(void *), const void *data, size_t bytes);
// How often a function was called.
long stand_in_calls(const char *function);
// Makes a function fail once, after `successes` more calls.
void stand_in_fail(const char *function, long successes, unsigned error);

// ---- What its files share -----------------------------------------------------------------------

#pragma GCC visibility push(hidden)

enum {
  INVALID_VALUE = 1,
  INVALID_DEVICE = 101,
  INVALID_CONTEXT = 201,
  NO_BINARY_FOR_GPU = 209,
  INVALID_HANDLE = 400,
  ILLEGAL_STATE = 401,
  NOT_READY = 600,
  NOT_SUPPORTED = 801,
  CAPTURE_UNSUPPORTED = 900,
  CAPTURE_INVALIDATED = 901,
};

// A card and its primary context.
typedef struct CUctx_st {
  int number, capability;  // The first is what it has whatever CUDA_VISIBLE_DEVICES says.
  size_t memory, used;
  bool is_retained;
  cu_stream default_stream;
} card;

static inline int largest_shared_bytes(const card *c) {
  return (c->capability == 90 ? 227 : c->capability >= 80 ? 99 : 64) << 10;
}

typedef struct {
  char mark[8];
  int architecture;
  bool is_machine_code;
  size_t bytes;
} code_header;

extern pthread_mutex_t big_lock;
card *current_card(void);
int setting(const char *name, int usual);
// Whether STAND_IN_FAULT is FUNCTION:KIND.
bool has_fault(const char *function, const char *kind);
_Noreturn void misuse(const char *what);
// Counts a call, and gives the error that it must return at once, if any.
unsigned admit(const char *function, bool needs_context);

static inline void unlock_big(const int *unused) { pthread_mutex_unlock(&big_lock); }
#define ENTER(needs_context)                                                       \
  __attribute__((cleanup(unlock_big))) int locked = pthread_mutex_lock(&big_lock); \
  unsigned refusal = admit(__func__, needs_context);                               \
  if (refusal || locked) return refusal

// Whether so many bytes lie in one allocation of the card's, or for NULL in pinned memory.
bool is_allocated(const card *c, cu_pointer start, size_t bytes);
// An error if some thread's capture forbids this thread to allocate or wait.
unsigned check_unsafe_call(void);

#pragma GCC visibility pop
