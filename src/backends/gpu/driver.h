// What a maker's API must offer for Ingot to run on its devices. docs/drivers.md is the guide.
//
// Any thread may call any of these at any time, but one queue is used by one thread at a time. A
// failure to find memory is INGOT_OUT_OF_MEMORY, and leaves everything usable.
#pragma once

#include "base/buffer.h"

// In the message of a kernel that does not compile, the compiler's own words follow this.
#define COMPILER_LOG_HEADING "Its log:\n"

// Each driver defines these for itself.
typedef struct driver_device driver_device;
typedef struct driver_buffer driver_buffer;
typedef struct driver_queue driver_queue;
typedef struct driver_kernel driver_kernel;
typedef struct driver_recording driver_recording;

typedef struct {
  char name[128], uuid[48];
  char version[192];  // Of the driver and its compiler. Compiled code is reused while it is equal.
  bool is_accelerator;      // False for a CPU in disguise, which `--device auto` passes over.
  bool shares_host_memory;  // Such a device comes second to one with memory of its own.
  bool records_branches;    // Whether the driver's `last_recorded` and `record_after` work.
  int compute_units, largest_group;
  int compute_capability;  // Of a CUDA device, such as 90 for 9.0. Otherwise 0.
  uint64_t memory_bytes, largest_buffer_bytes;
  size_t largest_shared_bytes;  // The most that a launch may ask for, less the kernel's own arrays.
  // These are only shown to users, and are zero or empty if the device does not tell.
  int warp_size, alignment_bytes, pci_vendor;
  char pci_address[16];                             // As in sysfs, such as "0000:3b:00.0".
  char precisions[48], tensor_core_precisions[48];  // Those in hardware, such as "fp32 fp16".
} device_facts;

// Of all processes together, in bytes, a share of the time, watts, joules, Celsius and MHz.
enum {
  GAUGE_MEMORY_USED,
  GAUGE_UTILIZATION,
  GAUGE_POWER,
  GAUGE_POWER_LIMIT,
  GAUGE_ENERGY,
  GAUGE_TEMPERATURE,
  GAUGE_DEFAULT_POWER_LIMIT,
  GAUGE_CLOCK,
  GAUGE_COUNT,
};

enum { MAX_DEVICE_PROCESSES = 64 };

typedef struct {
  double gauges[GAUGE_COUNT];
  char throttling[64];  // Words, as ingot.h lists them.
  size_t process_count;
  struct {
    int64_t id;
    uint64_t memory_bytes;
  } processes[MAX_DEVICE_PROCESSES];
} device_load;

typedef struct {
  driver_buffer *buffer;  // NULL for an absent operand.
  size_t offset;          // In bytes.
} driver_place;

// A grid of groups, each a row of `threads`. The kernel's parameters are its operands in order,
// then one struct by value.
typedef struct {
  size_t groups[3], threads;
  const driver_place *operands;
  int operand_count;
  const void *arguments;
  size_t argument_bytes, shared_bytes;
  bool starts_early;
  int cluster;
} driver_launch;

typedef struct {
  const char *name;     // As in `--device NAME:N`.
  const char *prelude;  // Goes before every kernel's source, and gives its words their meaning.

  // Fails, saying what to install, if the maker's library is absent. There may be no devices.
  ingot_status (*list)(device_facts *facts, int capacity, int *count);
  // Called once for a device, which stays open until the process ends.
  ingot_status (*open)(int index, driver_device **opened);

  // With `pinned`, the buffer is host memory that copies reach quickly, and that is its address.
  ingot_status (*allocate)(driver_device *d, size_t bytes, void **pinned, driver_buffer **made);
  // No queued work uses it any more.
  void (*release)(driver_device *d, driver_buffer *held);

  // `code` begins with the prelude, and has one kernel, named `run`.
  ingot_status (*compile)(driver_device *d, const char *code, buffer *binary);
  // The kernel lasts as long as the device.
  ingot_status (*load)(driver_device *d, const void *binary, size_t bytes, driver_kernel **loaded);

  // A queue does its work in order. Nothing below waits but `wait` and `stop_timer`.
  ingot_status (*create_queue)(driver_device *d, driver_queue **queue);
  void (*free_queue)(driver_queue *q);
  ingot_status (*upload)(driver_queue *q, driver_place to, const void *from, size_t bytes);
  ingot_status (*download)(driver_queue *q, void *to, driver_place from, size_t bytes);
  ingot_status (*launch)(driver_queue *q, driver_kernel *loaded, const driver_launch *l);
  // Makes sure that what is queued gets under way.
  ingot_status (*submit)(driver_queue *q);
  ingot_status (*wait)(driver_queue *q);
  // The device's time for the work that was queued between the two.
  ingot_status (*start_timer)(driver_queue *q);
  ingot_status (*stop_timer)(driver_queue *q, double *seconds);

  // The rest may be NULL.
  // Whether the machine seems to have such a device, so that `auto` should say why `list` fails.
  bool (*is_expected)(void);
  // Sets what it can read, of a device that need not be open.
  void (*read_load)(const device_facts *facts, device_load *load);
  // Appends the items of a JSON list, as ingot_driver_describe() gives them.
  void (*describe_libraries)(buffer *json);
  // What no process holds; UINT64_MAX if that is not known.
  uint64_t (*free_bytes)(driver_device *d);

  // For an API with pointers and streams. `borrow` takes the caller's memory and `import` another
  // process's; the buffer is aligned as those of `allocate`, and `release` leaves the memory alone.
  // A borrowed buffer may be released while queued work still reads its memory.
  void *(*pointer)(driver_place at);
  ingot_status (*borrow)(driver_device *d, void *pointer, size_t bytes, driver_place *place);
  ingot_status (*import)(driver_device *d, const void *handle, size_t handle_bytes, size_t bytes,
                         driver_place *place);
  // Makes later work on one of the two wait for what the other has now.
  ingot_status (*order)(driver_queue *q, void *stream, bool stream_first);

  // Between the first two, launches are kept and not done. They need `pointer`.
  ingot_status (*begin_recording)(driver_queue *q);
  ingot_status (*end_recording)(driver_queue *q, driver_recording **made);
  ingot_status (*replay)(driver_queue *q, driver_recording *r);
  void (*free_recording)(driver_device *d, driver_recording *r);
  // The nodes of the recording that the next launch would follow, good until the queue's next call;
  // and a way to make it follow others, each named once. A replay ends when all its nodes have.
  ingot_status (*last_recorded)(driver_queue *q, void *const **nodes, size_t *count);
  ingot_status (*record_after)(driver_queue *q, void **nodes, size_t count);

  // If the timer also counts the time that the device idles, a kernel without parameters that keeps
  // it busy while the host queues a layer.
  const char *delay;
} driver;

extern const driver cuda_driver, opencl_driver;
