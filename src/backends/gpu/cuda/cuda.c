// The driver for NVIDIA's cards, with CUDA 12 and later. It works in each card's primary context,
// which is the one that PyTorch and CUDA's runtime use, so their pointers and streams are good
// here.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "backends/gpu/accelerator_state.h"
#include "backends/gpu/cuda/card_facts.h"
#include "backends/gpu/cuda/compiler.h"
#include "backends/gpu/cuda/gauges.h"
#include "backends/gpu/cuda/interop.h"
#include "backends/gpu/cuda/libraries.h"
#include "base/numbers.h"

enum { MAX_DEVICES = 64 };

extern const char gpu_text_cuda_prelude[];

struct driver_device {
  int id, compute_capability;
  bool starts_kernels_early;
  cu_context context;
  cuda_target target;
};

struct driver_buffer {
  enum { OWNED, PINNED, BORROWED, IMPORTED } kind;
  cu_pointer pointer;
};

struct driver_kernel {
  cu_function function;
  pthread_mutex_t lock;
  size_t shared_limit;
};

struct driver_queue {
  driver_device *device;
  cu_stream stream;
  cu_event began, ended, handover;
};

static driver_device devices[MAX_DEVICES];

// ---- The current context ------------------------------------------------------------------------

static _Thread_local struct {
  int depth;
  unsigned capture_mode;
} entered;

// While any thread captures a graph in CUDA's default mode, as torch.cuda.graph does, allocating or
// waiting on another ruins the capture, unless that other is in the relaxed mode.
static unsigned enter(const driver_device *d) {
  unsigned error = cu.CtxPushCurrent(d->context);
  if (error || entered.depth++) return error;
  entered.capture_mode = CUDA_STREAM_CAPTURE_MODE_RELAXED;
  cu.ThreadExchangeStreamCaptureMode(&entered.capture_mode);
  return 0;
}

// Passes on the result of what was done inside.
static unsigned leave(unsigned error) {
  if (!--entered.depth) cu.ThreadExchangeStreamCaptureMode(&entered.capture_mode);
  cu_context ours;
  cu.CtxPopCurrent(&ours);
  return error;
}

static ingot_status enter_device(const driver_device *d) {
  return cuda_status(enter(d), "entering the card's context");
}

// Returns the status of one call, made in the device's context.
#define RETURN_WITHIN(d, call, doing)       \
  do {                                      \
    PASS(enter_device(d));                  \
    return cuda_status(leave(call), doing); \
  } while (0)

ingot_status cuda_enter(accelerator *a) {
  PASS(check_drivers_usable());
  return enter_device(a->handle);
}

void cuda_leave(void) { leave(0); }

bool cuda_compiles_for_hopper(const accelerator *a) {
  return strcmp(a->handle->target.name, "sm_90a") == 0;
}

void *cuda_stream(device_queue *q) { return q->handle->stream; }

ingot_status cuda_pointer(accelerator *a, const void *address, void **pointer) {
  driver_place place;
  *pointer = NULL;
  if (!address) return INGOT_OK;
  PASS(accelerator_locate(a, address, 0, &place));
  *pointer = a->driver->pointer(place);
  return INGOT_OK;
}

// ---- Devices ------------------------------------------------------------------------------------

static ingot_status describe(driver_device *d, int version, device_facts *f) {
  PASS(cuda_describe_card(d->id, f));
  d->compute_capability = f->compute_capability;
  // Graphs keep such launches from CUDA 12.3 on.
  d->starts_kernels_early = d->compute_capability >= 90 && version >= 12030;
  // A card is listed without a compiler too. Opening it says what is missing.
  ingot_status_free(cuda_choose_target(d->compute_capability, &d->target));
  int length =
      snprintf(f->version, sizeof f->version, "CUDA %d.%d", version / 1000, version % 1000 / 10);
  if (d->target.compiler)
    snprintf(f->version + length, sizeof f->version - (size_t)length, ", NVRTC %s, %s",
             d->target.compiler->version, d->target.name);
  return INGOT_OK;
}

static bool is_expected(void) { return access("/dev/nvidiactl", F_OK) == 0; }

static ingot_status list_devices(device_facts *facts, int capacity, int *count) {
  int version;
  PASS(cuda_start(&version));
  PASS(cuda_status(cu.DeviceGetCount(count), "counting the cards"));
  *count = (int)min_i64(*count, min_i64(capacity, MAX_DEVICES));
  for (int i = 0; i < *count; i++) {
    PASS(cuda_status(cu.DeviceGet(&devices[i].id, i), "describing a card"));
    PASS(describe(&devices[i], version, &facts[i]));
  }
  return INGOT_OK;
}

static ingot_status open_device(int index, driver_device **opened) {
  driver_device *d = *opened = &devices[index];
  if (!d->target.compiler) PASS(cuda_choose_target(d->compute_capability, &d->target));
  return cuda_status(cu.DevicePrimaryCtxRetain(&d->context, d->id), "creating a context");
}

// ---- Memory -------------------------------------------------------------------------------------

static cu_pointer located(driver_place at) {
  return at.buffer ? at.buffer->pointer + at.offset : 0;
}

static void *pointer_of(driver_place at) { return (void *)(uintptr_t)located(at); }

static void give_back(driver_device *d, driver_buffer b) {
  if (b.kind == BORROWED || enter(d)) return;
  leave(b.kind == OWNED    ? cu.MemFree(b.pointer)
        : b.kind == PINNED ? cu.MemFreeHost((void *)(uintptr_t)b.pointer)
                           : cu.IpcCloseMemHandle(b.pointer));
}

static void release(driver_device *d, driver_buffer *held) {
  give_back(d, *held);
  free(held);
}

static ingot_status keep(driver_device *d, driver_buffer b, driver_buffer **made) {
  if (!(*made = malloc(sizeof b))) {
    give_back(d, b);
    return fail_out_of_memory();
  }
  **made = b;
  return INGOT_OK;
}

static ingot_status allocate(driver_device *d, size_t bytes, void **pinned, driver_buffer **made) {
  driver_buffer b = {pinned ? PINNED : OWNED};
  PASS(enter_device(d));
  PASS(cuda_status(
      leave(pinned ? cu.MemHostAlloc(pinned, bytes, 0) : cu.MemAlloc(&b.pointer, bytes)),
      "allocating"));
  if (pinned) b.pointer = (uintptr_t)*pinned;
  return keep(d, b, made);
}

static uint64_t free_bytes(driver_device *d) {
  size_t unused = 0, total = 0;
  return enter(d) || leave(cu.MemGetInfo(&unused, &total)) ? UINT64_MAX : unused;
}

// A wrong pointer in a kernel would end the whole process's use of the card.
static ingot_status check_pointer(driver_device *d, void *pointer, size_t bytes) {
  unsigned asked[] = {CUDA_POINTER_ATTRIBUTE_MEMORY_TYPE, CUDA_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                      CUDA_POINTER_ATTRIBUTE_RANGE_START_ADDR, CUDA_POINTER_ATTRIBUTE_RANGE_SIZE};
  unsigned type = 0;
  int ordinal = 0, ours = (int)(d - devices);
  cu_pointer at = (uintptr_t)pointer, start = 0;
  size_t size = 0;
  void *answers[] = {&type, &ordinal, &start, &size};
  PASS(enter_device(d));
  PASS(cuda_status(leave(cu.PointerGetAttributes(COUNT_OF(asked), asked, answers, at)),
                   "looking at a pointer"));
  if (type != CUDA_MEMORYTYPE_DEVICE)
    return fail(INGOT_INVALID_ARGUMENT, "%p is not in a card's memory; give a device pointer",
                pointer);
  if (ordinal != ours)
    return fail(
        INGOT_INVALID_ARGUMENT,
        "the memory is on cuda:%d, but the engine on cuda:%d; move it, or load the engine there",
        ordinal, ours);
  if (size && bytes > start + size - at)
    return fail(INGOT_INVALID_ARGUMENT,
                "only %llu bytes are allocated at %p, not %zu; check the size", start + size - at,
                pointer, bytes);
  return INGOT_OK;
}

static ingot_status borrow(driver_device *d, void *pointer, size_t bytes, driver_place *place) {
  if (bytes) PASS(check_pointer(d, pointer, bytes));
  place->offset = (uintptr_t)pointer % BUFFER_ALIGNMENT;
  return keep(d, (driver_buffer){BORROWED, (uintptr_t)pointer - place->offset}, &place->buffer);
}

static ingot_status import(driver_device *d, const void *handle, size_t handle_bytes, size_t bytes,
                           driver_place *place) {
  cu_ipc_handle copy;
  if (handle_bytes != sizeof copy)
    return fail(INGOT_INVALID_ARGUMENT, "a CUDA IPC handle has %zu bytes, not %zu", sizeof copy,
                handle_bytes);
  memcpy(&copy, handle, sizeof copy);
  driver_buffer b = {IMPORTED};
  cu_pointer start = 0;
  size_t size = 0;
  PASS(enter_device(d));
  unsigned error = cu.IpcOpenMemHandle(&b.pointer, copy, CUDA_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
  if (!error && !cu.MemGetAddressRange(&start, &size, b.pointer)) size -= b.pointer - start;
  if (leave(error))
    return fail(
        error == CUDA_FAILED_OUT_OF_MEMORY ? INGOT_OUT_OF_MEMORY : INGOT_INVALID_ARGUMENT,
        "CUDA refused the IPC handle with error %u; it must come from cudaIpcGetMemHandle() "
        "in another process on this machine, which still holds the memory",
        error);
  if (bytes > size) {
    give_back(d, b);
    return fail(INGOT_INVALID_ARGUMENT, "the IPC handle's memory has %zu bytes, not %zu", size,
                bytes);
  }
  place->offset = 0;
  return keep(d, b, &place->buffer);
}

// ---- Kernels ------------------------------------------------------------------------------------

static ingot_status compile(driver_device *d, const char *code, buffer *binary) {
  return cuda_compile(&d->target, code, binary);
}

static unsigned load_function(const void *binary, cu_function *function) {
  cu_module module;
  unsigned error = cu.ModuleLoadData(&module, binary);
  if (error) return error;
  error = cu.ModuleGetFunction(function, module, "run");
  if (error) cu.ModuleUnload(module);
  return error;
}

static ingot_status load(driver_device *d, const void *binary, size_t bytes,
                         driver_kernel **loaded) {
  cu_function function = NULL;
  PASS(enter_device(d));
  TRY(cuda_status(leave(load_function(binary, &function)), "loading a kernel"),
      "NVRTC %s's code for %s", d->target.compiler->version, d->target.name);
  NEED_MEMORY(*loaded = malloc(sizeof **loaded));
  **loaded = (driver_kernel){function, PTHREAD_MUTEX_INITIALIZER};
  return INGOT_OK;
}

static unsigned allow_shared(driver_kernel *k, size_t bytes) {
  unsigned error = 0;
  pthread_mutex_lock(&k->lock);
  if (bytes > k->shared_limit)
    error = cu.FuncSetAttribute(k->function, CUDA_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                (int)bytes);
  if (!error && bytes > k->shared_limit) k->shared_limit = bytes;
  pthread_mutex_unlock(&k->lock);
  return error;
}

static ingot_status launch_kernel(driver_queue *q, driver_kernel *k, const driver_launch *l) {
  cu_pointer pointers[MAX_LAUNCH_OPERANDS];
  void *parameters[MAX_LAUNCH_OPERANDS + 1] = {0};
  for (int i = 0; i < l->operand_count; i++) {
    pointers[i] = located(l->operands[i]);
    parameters[i] = &pointers[i];
  }
  parameters[l->operand_count] = (void *)l->arguments;
  cu_launch_attribute attributes[2];
  unsigned count = 0;
  if (l->starts_early && q->device->starts_kernels_early)
    attributes[count++] =
        (cu_launch_attribute){CUDA_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, {1}};
  if (l->cluster > 1)
    attributes[count++] =
        (cu_launch_attribute){CUDA_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, {l->cluster, 1, 1}};
  cu_launch_config config = {
      {(unsigned)l->groups[0], (unsigned)l->groups[1], (unsigned)l->groups[2]},
      {(unsigned)l->threads, 1, 1},
      (unsigned)l->shared_bytes,
      q->stream,
      attributes,
      count};
  PASS(enter_device(q->device));
  unsigned error = l->shared_bytes ? allow_shared(k, l->shared_bytes) : 0;
  if (!error) error = cu.LaunchKernelEx(&config, k->function, parameters, NULL);
  if (!leave(error)) return INGOT_OK;
  return status_wrap(cuda_status(error, "launching a kernel"),
                     "%zu x %zu x %zu groups of %zu threads, sharing %zu more bytes", l->groups[0],
                     l->groups[1], l->groups[2], l->threads, l->shared_bytes);
}

// ---- Queues -------------------------------------------------------------------------------------

static void free_queue(driver_queue *q) {
  if (!enter(q->device)) {
    if (q->began) cu.EventDestroy(q->began);
    if (q->ended) cu.EventDestroy(q->ended);
    if (q->handover) cu.EventDestroy(q->handover);
    leave(q->stream ? cu.StreamDestroy(q->stream) : 0);
  }
  free(q);
}

static ingot_status create_queue(driver_device *d, driver_queue **queue) {
  driver_queue *q = calloc(1, sizeof *q);
  NEED_MEMORY(q);
  q->device = d;
  unsigned error = enter(d);
  if (!error) {
    error = cu.StreamCreate(&q->stream, CUDA_STREAM_NON_BLOCKING);
    if (!error) error = cu.EventCreate(&q->began, 0);
    if (!error) error = cu.EventCreate(&q->ended, 0);
    if (!error) error = cu.EventCreate(&q->handover, CUDA_EVENT_DISABLE_TIMING);
    leave(0);
  }
  if (error)
    free_queue(q);
  else
    *queue = q;
  return cuda_status(error, "creating a stream");
}

static ingot_status upload(driver_queue *q, driver_place to, const void *from, size_t bytes) {
  RETURN_WITHIN(q->device, cu.MemcpyHtoDAsync(located(to), from, bytes, q->stream),
                "copying to the card");
}

static ingot_status download(driver_queue *q, void *to, driver_place from, size_t bytes) {
  RETURN_WITHIN(q->device, cu.MemcpyDtoHAsync(to, located(from), bytes, q->stream),
                "copying from the card");
}

// CUDA starts work as it is queued.
static ingot_status submit(driver_queue *q) { return INGOT_OK; }

static ingot_status finish(driver_queue *q) {
  RETURN_WITHIN(q->device, cu.StreamSynchronize(q->stream), "waiting for the card");
}

static ingot_status start_timer(driver_queue *q) {
  RETURN_WITHIN(q->device, cu.EventRecord(q->began, q->stream), "timing work");
}

static ingot_status stop_timer(driver_queue *q, double *seconds) {
  float milliseconds = 0;
  PASS(enter_device(q->device));
  unsigned error = cu.EventRecord(q->ended, q->stream);
  if (!error) error = cu.StreamSynchronize(q->stream);
  if (!error) error = cu.EventElapsedTime(&milliseconds, q->began, q->ended);
  *seconds = 1e-3 * milliseconds;
  return cuda_status(leave(error), "waiting for timed work");
}

static ingot_status order(driver_queue *q, void *theirs, bool theirs_first) {
  unsigned capturing = 0;
  PASS(enter_device(q->device));
  unsigned error = cu.StreamIsCapturing(theirs, &capturing);
  if (!error && !capturing) error = cu.EventRecord(q->handover, theirs_first ? theirs : q->stream);
  if (!error && !capturing)
    error = cu.StreamWaitEvent(theirs_first ? q->stream : theirs, q->handover, 0);
  PASS(
      cuda_status(leave(error), "joining the caller's stream, which must be on the engine's card"));
  if (!capturing) return INGOT_OK;
  return fail(INGOT_UNSUPPORTED,
              "the caller's stream is being captured; run the engine outside the "
              "capture, as it replays CUDA graphs of its own");
}

// ---- Graphs -------------------------------------------------------------------------------------

static ingot_status begin_recording(driver_queue *q) {
  RETURN_WITHIN(q->device, cu.StreamBeginCapture(q->stream, CUDA_STREAM_CAPTURE_MODE_RELAXED),
                "starting to capture a graph");
}

static ingot_status end_recording(driver_queue *q, driver_recording **made) {
  cu_graph captured = NULL;
  cu_graph_exec ready = NULL;
  PASS(enter_device(q->device));
  unsigned error = cu.StreamEndCapture(q->stream, &captured);
  if (!error) error = cu.GraphInstantiateWithFlags(&ready, captured, 0);
  if (captured) cu.GraphDestroy(captured);
  *made = error ? NULL : (driver_recording *)ready;
  return cuda_status(leave(error), "capturing a graph");
}

static ingot_status replay(driver_queue *q, driver_recording *r) {
  RETURN_WITHIN(q->device, cu.GraphLaunch((cu_graph_exec)r, q->stream), "launching a graph");
}

static void free_recording(driver_device *d, driver_recording *r) {
  if (!enter(d)) leave(cu.GraphExecDestroy((cu_graph_exec)r));
}

static ingot_status last_recorded(driver_queue *q, void *const **nodes, size_t *count) {
  unsigned state;
  const cu_graph_node *found = NULL;
  const cu_edge_data *edges;  // Unless they are asked for, the call may fail.
  PASS(enter_device(q->device));
  const unsigned error =
      cu.StreamGetCaptureInfo(q->stream, &state, NULL, NULL, &found, &edges, count);
  *nodes = (void *const *)found;
  if (!found) *count = 0;  // The capture has been spoilt, which its end will report.
  return cuda_status(leave(error), "looking at a captured graph");
}

static ingot_status record_after(driver_queue *q, void **nodes, size_t count) {
  RETURN_WITHIN(
      q->device,
      cu.StreamUpdateCaptureDependencies(q->stream, count ? (cu_graph_node *)nodes : NULL, NULL,
                                         count, CUDA_STREAM_SET_CAPTURE_DEPENDENCIES),
      "branching a captured graph");
}

const driver cuda_driver = {
    .name = "cuda",
    .prelude = gpu_text_cuda_prelude,
    .list = list_devices,
    .open = open_device,
    .allocate = allocate,
    .release = release,
    .compile = compile,
    .load = load,
    .create_queue = create_queue,
    .free_queue = free_queue,
    .upload = upload,
    .download = download,
    .launch = launch_kernel,
    .submit = submit,
    .wait = finish,
    .start_timer = start_timer,
    .stop_timer = stop_timer,
    .is_expected = is_expected,
    .read_load = cuda_read_load,
    .describe_libraries = nvidia_describe_libraries,
    .free_bytes = free_bytes,
    .pointer = pointer_of,
    .borrow = borrow,
    .import = import,
    .order = order,
    .begin_recording = begin_recording,
    .end_recording = end_recording,
    .replay = replay,
    .free_recording = free_recording,
    .last_recorded = last_recorded,
    .record_after = record_after,
    // About 0.1 ms.
    .delay = "KERNEL(1) run() { for (long start = clock64(); clock64() - start < 200000;) {} }\n",
};
