// A device with memory of its own, whatever its driver. All engines on it share one of these.
//
// A device address is a pointer that must never be followed. Offsets may be added to it as to any
// other, so tensors, views and plans hold both kinds alike.
#pragma once

#include "backends/gpu/driver.h"

typedef struct accelerator accelerator;
typedef struct device_queue device_queue;

// `name` is such as "opencl" or "opencl:1". Without a number it is the driver's best device.
ingot_status accelerator_open(const char *name, accelerator **opened);
// The best real accelerator of any driver; NULL if there is none.
accelerator *accelerator_open_best(void);
// Such as "opencl:1".
const char *accelerator_name(const accelerator *a);
const device_facts *accelerator_facts(const accelerator *a);

#define MAX_ACCELERATORS 64
// The devices of one driver, or for NULL of all, without opening them.
ingot_status accelerator_list(const char *driver_name, const accelerator **found, size_t *count);
// A gauge that it does not tell is NaN.
void accelerator_read_load(const accelerator *a, device_load *load);
// Appends the JSON of ingot_driver_describe().
ingot_status accelerator_describe_driver(const char *driver_name, buffer *json);

// A driver's threads and locks do not survive fork(), so a child must not call into one that its
// parent had started, even to release things.
bool drivers_are_inherited(void);
ingot_status check_drivers_usable(void);

// Aligned to 256 bytes, with arbitrary contents. Releasing accepts NULL.
ingot_status accelerator_allocate(accelerator *a, size_t bytes, void **address);
void accelerator_release(accelerator *a, void *address);
// Whether the two below can succeed.
bool accelerator_borrows(const accelerator *a);
// Addresses for the caller's memory, and for another process's. They are released like any other.
ingot_status accelerator_borrow(accelerator *a, void *pointer, size_t bytes, void **address);
ingot_status accelerator_import(accelerator *a, const void *handle, size_t handle_bytes,
                                size_t bytes, void **address);
// What an address is to the maker's API; NULL if that has no pointers, or it is not this device's.
void *accelerator_pointer(accelerator *a, const void *address);
// The device's memory less what is known to be held of it.
uint64_t accelerator_free_bytes(accelerator *a);

// Host memory that copies reach quickly. A zeroed struct is empty.
typedef struct {
  char *data;
  size_t size;
  driver_buffer *buffer;
} pinned_block;

// Growing loses the contents.
ingot_status pinned_reserve(accelerator *a, pinned_block *b, size_t size);
void pinned_free(accelerator *a, pinned_block *b);

// The kernel with this source, which lacks the prelude: from memory, from the user's cache, or else
// from the compiler, in which case *was_compiled is set. Several threads may ask at once.
ingot_status accelerator_kernel(accelerator *a, const char *code, driver_kernel **loaded,
                                bool *was_compiled);

// As the driver's functions of these names. Copies of no bytes and empty grids do nothing.
ingot_status queue_create(accelerator *a, device_queue **queue);
// Waits first. It accepts NULL.
void queue_free(device_queue *q);
ingot_status queue_upload(device_queue *q, void *address, const void *from, size_t bytes);
ingot_status queue_download(device_queue *q, void *to, const void *address, size_t bytes);
ingot_status queue_submit(device_queue *q);
ingot_status queue_wait(device_queue *q);
ingot_status queue_start_timer(device_queue *q);
ingot_status queue_stop_timer(device_queue *q, double *seconds);
// Keeps the device busy for a moment, so that a timer started next does not count the host's time.
ingot_status queue_delay(device_queue *q);
ingot_status queue_order(device_queue *q, void *stream, bool stream_first);

// Whether INGOT_CUDA_SKIP, which is for finding faults and losses, lists this, such as "stems".
bool accelerator_skips(const char *feature);

// Whether the four below may be called.
bool accelerator_replays(const accelerator *a);
ingot_status queue_begin_recording(device_queue *q);
ingot_status queue_end_recording(device_queue *q, driver_recording **made);
ingot_status queue_replay(device_queue *q, driver_recording *r);
void recording_free(accelerator *a, driver_recording *r);
// Whether the two below may be called, while recording.
bool accelerator_branches(const accelerator *a);
ingot_status queue_last_recorded(device_queue *q, void *const **nodes, size_t *count);
ingot_status queue_record_after(device_queue *q, void **nodes, size_t count);

// Between the host and the device, outside any run.
ingot_status copy_and_wait(accelerator *a, bool to_device, void *to, const void *from,
                           size_t bytes);

// State that each queue has its own of, such as a library's handle.
typedef struct {
  ingot_status (*create)(accelerator *a, device_queue *q, void **state);
  void (*destroy)(accelerator *a, void *state);
} attachment_kind;

// Creates it at the first call, and keeps it until the queue is freed.
ingot_status queue_attachment(device_queue *q, const attachment_kind *kind, void **state);

#define MAX_LAUNCH_OPERANDS 16
// With the operands, this stays under the 1,024 bytes that every OpenCL device allows.
#define MAX_ARGUMENT_BYTES 704

typedef struct {
  int64_t groups[3];  // The first up to 2^31 - 1, and the others up to 65,535.
  int threads;        // At most the device's largest_group.
  int operand_count;
  const void *operands[MAX_LAUNCH_OPERANDS];  // Device addresses, or NULL.
  const void *arguments;
  size_t argument_bytes;
  // For CUDA only: the size of the kernel's `extern __shared__` array, and whether, from compute
  // capability 9.0 on, it may start before the last kernel ends. It must then execute
  // `griddepcontrol.wait` before it touches any operand but weights.
  size_t shared_bytes;
  bool starts_early;
  int cluster;  // From 9.0 on: if over 1, so many neighbouring groups run together.
} launch;

ingot_status queue_launch(device_queue *q, driver_kernel *loaded, const launch *l);
