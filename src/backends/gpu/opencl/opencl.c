// The driver for OpenCL 1.2 and later.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backends/gpu/driver.h"
#include "backends/gpu/opencl/api.h"
#include "base/numbers.h"

enum { MAX_PLATFORMS = 16, MAX_DEVICES = 64, LONGEST_LOG = 4000 };

extern const char gpu_text_opencl_prelude[];

struct driver_device {
  cl_platform_id platform;
  cl_device_id id;
  cl_context context;
  cl_command_queue chores;  // Commits and maps memory, without waiting behind any run.
  const char *build_options;
};

struct driver_buffer {
  cl_mem memory;
  void *mapped;
};

struct driver_kernel {
  cl_kernel handle;
  pthread_mutex_t lock;  // Arguments belong to the kernel until it is queued.
};

struct driver_queue {
  cl_command_queue handle;
  bool is_timing;
  cl_event first, last;  // Of the timed commands. Some drivers give markers no times.
};

static driver_device devices[MAX_DEVICES];

// ---- Devices ------------------------------------------------------------------------------------

// Zero if the device does not say. The host is little-endian, so narrower answers fit too.
static uint64_t device_number(cl_device_id id, uint32_t what) {
  uint64_t number = 0;
  return cl.GetDeviceInfo(id, what, sizeof number, &number, NULL) ? 0 : number;
}

typedef struct {
  char text[1024];
} answer;

static answer device_text(cl_device_id id, uint32_t what) {
  answer a = {0};
  return cl.GetDeviceInfo(id, what, sizeof a.text - 1, a.text, NULL) ? (answer){"unknown"} : a;
}

static void describe_extensions(cl_device_id id, device_facts *f) {
  char names[16384] = "";
  cl.GetDeviceInfo(id, OCL_DEVICE_EXTENSIONS, sizeof names - 1, names, NULL);
  snprintf(f->precisions, sizeof f->precisions, "fp32%s%s",
           strstr(names, "cl_khr_fp16") ? " fp16" : "",
           strstr(names, "cl_khr_integer_dot_product") ? " int8" : "");
  if (strstr(names, "cl_nv_device_attribute_query"))
    f->warp_size = (int)device_number(id, OCL_DEVICE_WARP_SIZE_NV);
  else if (strstr(names, "cl_amd_device_attribute_query"))
    f->warp_size = (int)device_number(id, OCL_DEVICE_WAVEFRONT_WIDTH_AMD);
  else if (!strncmp(device_text(id, OCL_DEVICE_VERSION).text, "OpenCL 3", 8))
    f->warp_size = (int)device_number(id, OCL_DEVICE_PREFERRED_WORK_GROUP_SIZE_MULTIPLE);
  uint32_t at[4];
  if (strstr(names, "cl_khr_pci_bus_info") &&
      !cl.GetDeviceInfo(id, OCL_DEVICE_PCI_BUS_INFO_KHR, sizeof at, at, NULL))
    snprintf(f->pci_address, sizeof f->pci_address, "%04x:%02x:%02x.%x", at[0] & 0xffff,
             at[1] & 0xff, at[2] & 0xff, at[3] & 7);
}

static device_facts describe(const driver_device *d) {
  device_facts f = {
      .is_accelerator = !(device_number(d->id, OCL_DEVICE_TYPE) & OCL_DEVICE_TYPE_CPU),
      .shares_host_memory = device_number(d->id, OCL_DEVICE_HOST_UNIFIED_MEMORY) != 0,
      .memory_bytes = device_number(d->id, OCL_DEVICE_GLOBAL_MEM_SIZE),
      .largest_buffer_bytes = device_number(d->id, OCL_DEVICE_MAX_MEM_ALLOC_SIZE),
      .compute_units = (int)device_number(d->id, OCL_DEVICE_MAX_COMPUTE_UNITS),
      .alignment_bytes = (int)device_number(d->id, OCL_DEVICE_MEM_BASE_ADDR_ALIGN) / 8,
      .largest_group = (int)device_number(d->id, OCL_DEVICE_MAX_WORK_GROUP_SIZE)};
  if (f.is_accelerator) f.pci_vendor = (int)device_number(d->id, OCL_DEVICE_VENDOR_ID);
  describe_extensions(d->id, &f);
  answer platform = {0}, name = device_text(d->id, OCL_DEVICE_NAME),
         version = device_text(d->id, OCL_DRIVER_VERSION);
  cl.GetPlatformInfo(d->platform, OCL_PLATFORM_VERSION, sizeof platform.text - 1, platform.text,
                     NULL);
  snprintf(f.name, sizeof f.name, "%.127s", name.text);
  snprintf(f.version, sizeof f.version, "%.64s, %.125s", version.text, platform.text);
  return f;
}

static ingot_status list_devices(device_facts *facts, int capacity, int *count) {
  PASS(opencl_load_library());
  *count = 0;
  cl_platform_id platforms[MAX_PLATFORMS];
  uint32_t platform_count = 0;
  // Loaders take having no platform, and platforms having no device, for an error.
  if (cl.GetPlatformIDs(MAX_PLATFORMS, platforms, &platform_count)) return INGOT_OK;
  uint64_t types = OCL_DEVICE_TYPE_CPU | OCL_DEVICE_TYPE_GPU | OCL_DEVICE_TYPE_ACCELERATOR;
  for (int p = 0; p < min_i64(platform_count, MAX_PLATFORMS); p++) {
    cl_device_id ids[MAX_DEVICES];
    uint32_t found = 0;
    if (cl.GetDeviceIDs(platforms[p], types, MAX_DEVICES, ids, &found)) continue;
    for (uint32_t i = 0; i < found && *count < min_i64(capacity, MAX_DEVICES); i++, ++*count) {
      devices[*count] = (driver_device){platforms[p], ids[i]};
      facts[*count] = describe(&devices[*count]);
    }
  }
  return INGOT_OK;
}

static ingot_status open_device(int index, driver_device **opened) {
  driver_device *d = &devices[index];
  answer version = device_text(d->id, OCL_DEVICE_VERSION);
  if (!strncmp(version.text, "OpenCL 1.0", 10) || !strncmp(version.text, "OpenCL 1.1", 10))
    return fail(INGOT_UNSUPPORTED,
                "it has %.10s, and Ingot needs 1.2; update its driver, or choose another device",
                version.text);
  bool can_round =
      device_number(d->id, OCL_DEVICE_SINGLE_FP_CONFIG) & OCL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT;
  // Without -w, some compilers print a count of their warnings.
  d->build_options =
      can_round ? "-cl-std=CL1.2 -w -cl-fp32-correctly-rounded-divide-sqrt" : "-cl-std=CL1.2 -w";
  const intptr_t properties[] = {OCL_CONTEXT_PLATFORM, (intptr_t)d->platform, 0};
  int32_t error = 0;
  d->context = cl.CreateContext(properties, 1, &d->id, NULL, NULL, &error);
  PASS(opencl_status(error, "creating a context"));
  d->chores = cl.CreateCommandQueue(d->context, d->id, 0, &error);
  if (error) cl.ReleaseContext(d->context);
  *opened = d;
  return opencl_status(error, "creating a queue");
}

// ---- Memory -------------------------------------------------------------------------------------

static void release(driver_device *d, driver_buffer *held) {
  if (held->mapped) {
    cl.EnqueueUnmapMemObject(d->chores, held->memory, held->mapped, 0, NULL, NULL);
    cl.Finish(d->chores);
  }
  if (held->memory) cl.ReleaseMemObject(held->memory);
  free(held);
}

// A first use makes the driver find the memory now, and not in mid-run. A blocking write promises
// only to have read its source, so without the wait it could land on another queue's data.
static int32_t commit(driver_device *d, cl_mem memory) {
  int32_t error = cl.EnqueueWriteBuffer(d->chores, memory, true, 0, 1, "", 0, NULL, NULL);
  return error ? error : cl.Finish(d->chores);
}

static ingot_status allocate(driver_device *d, size_t bytes, void **pinned, driver_buffer **made) {
  driver_buffer *b = calloc(1, sizeof *b);
  NEED_MEMORY(b);
  int32_t error = 0;
  uint64_t flags = OCL_MEM_READ_WRITE | (pinned ? OCL_MEM_ALLOC_HOST_PTR : 0);
  b->memory = cl.CreateBuffer(d->context, flags, bytes, NULL, &error);
  if (!error && pinned)
    *pinned = b->mapped = cl.EnqueueMapBuffer(
        d->chores, b->memory, true, OCL_MAP_READ | OCL_MAP_WRITE, 0, bytes, 0, NULL, NULL, &error);
  else if (!error)
    error = commit(d, b->memory);
  if (!error) {
    *made = b;
    return INGOT_OK;
  }
  release(d, b);
  if (error == OCL_OUT_OF_RESOURCES || error == OCL_INVALID_BUFFER_SIZE)
    error = OCL_MEM_OBJECT_ALLOCATION_FAILURE;
  return opencl_status(error, "allocating");
}

// ---- Kernels ------------------------------------------------------------------------------------

static ingot_status build(driver_device *d, cl_program program) {
  int32_t error = cl.BuildProgram(program, 1, &d->id, d->build_options, NULL, NULL);
  if (error != OCL_BUILD_PROGRAM_FAILURE) return opencl_status(error, "building a kernel");
  size_t size = 0;
  cl.GetProgramBuildInfo(program, d->id, OCL_PROGRAM_BUILD_LOG, 0, NULL, &size);
  char *log = calloc(size + 1, 1);
  NEED_MEMORY(log);
  cl.GetProgramBuildInfo(program, d->id, OCL_PROGRAM_BUILD_LOG, size, log, NULL);
  ingot_status status = fail(INGOT_UNSUPPORTED,
                             "the OpenCL compiler rejected a kernel; update the device's driver, "
                             "or choose another device. " COMPILER_LOG_HEADING "%.*s",
                             LONGEST_LOG, log);
  free(log);
  return status;
}

static ingot_status read_binary(cl_program program, buffer *binary) {
  const char *doing = "fetching a compiled kernel";
  size_t size = 0;
  PASS(opencl_status(cl.GetProgramInfo(program, OCL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL),
                     doing));
  if (!size) return opencl_status(OCL_INVALID_BINARY, doing);
  unsigned char *bytes = calloc(size, 1);
  NEED_MEMORY(bytes);
  int32_t error =
      cl.GetProgramInfo(program, OCL_PROGRAM_BINARIES, sizeof bytes, (void *)&bytes, NULL);
  buffer_append(binary, bytes, size);
  free(bytes);
  NEED_MEMORY(!binary->failed);
  return opencl_status(error, doing);
}

static ingot_status compile(driver_device *d, const char *code, buffer *binary) {
  int32_t error = 0;
  cl_program program = cl.CreateProgramWithSource(d->context, 1, &code, NULL, &error);
  PASS(opencl_status(error, "taking a kernel's source"));
  ingot_status status = build(d, program);
  if (!status) status = read_binary(program, binary);
  cl.ReleaseProgram(program);
  return status;
}

static ingot_status create_kernel(cl_program program, driver_kernel **loaded) {
  driver_kernel *k = malloc(sizeof *k);
  NEED_MEMORY(k);
  int32_t error = 0;
  *k = (driver_kernel){cl.CreateKernel(program, "run", &error), PTHREAD_MUTEX_INITIALIZER};
  if (error)
    free(k);
  else
    *loaded = k;
  return opencl_status(error, "creating a kernel");
}

static ingot_status load(driver_device *d, const void *binary, size_t bytes,
                         driver_kernel **loaded) {
  int32_t error = 0;
  const unsigned char *start = binary;
  cl_program program =
      cl.CreateProgramWithBinary(d->context, 1, &d->id, &bytes, &start, NULL, &error);
  PASS(opencl_status(error, "loading a compiled kernel"));
  ingot_status status = build(d, program);
  if (!status) status = create_kernel(program, loaded);
  cl.ReleaseProgram(program);  // The kernel holds on to it.
  return status;
}

// ---- Queues -------------------------------------------------------------------------------------

static ingot_status create_queue(driver_device *d, driver_queue **queue) {
  driver_queue *q = calloc(1, sizeof *q);
  NEED_MEMORY(q);
  int32_t error = 0;
  q->handle = cl.CreateCommandQueue(d->context, d->id, OCL_QUEUE_PROFILING_ENABLE, &error);
  if (error)
    free(q);
  else
    *queue = q;
  return opencl_status(error, "creating a queue");
}

static void reset_timer(driver_queue *q) {
  if (q->first) cl.ReleaseEvent(q->first);
  if (q->last) cl.ReleaseEvent(q->last);
  *q = (driver_queue){q->handle};
}

static void free_queue(driver_queue *q) {
  reset_timer(q);
  cl.ReleaseCommandQueue(q->handle);
  free(q);
}

// Where the next command leaves its event, if that is wanted.
static cl_event *next_event(driver_queue *q) {
  if (!q->is_timing) return NULL;
  if (!q->first) return &q->first;
  if (q->last) cl.ReleaseEvent(q->last);
  q->last = NULL;
  return &q->last;
}

static ingot_status upload(driver_queue *q, driver_place to, const void *from, size_t bytes) {
  return opencl_status(cl.EnqueueWriteBuffer(q->handle, to.buffer->memory, false, to.offset, bytes,
                                             from, 0, NULL, next_event(q)),
                       "copying to the device");
}

static ingot_status download(driver_queue *q, void *to, driver_place from, size_t bytes) {
  return opencl_status(cl.EnqueueReadBuffer(q->handle, from.buffer->memory, false, from.offset,
                                            bytes, to, 0, NULL, next_event(q)),
                       "copying from the device");
}

// OpenCL 1.2 has no pointers into buffers, so the prelude's OPERAND is a buffer and an offset.
static int32_t set_arguments(cl_kernel handle, const driver_launch *l) {
  uint32_t at = 0;
  for (int i = 0; i < l->operand_count; i++) {
    cl_mem memory = l->operands[i].buffer ? l->operands[i].buffer->memory : NULL;
    uint64_t offset = l->operands[i].offset;
    int32_t error = cl.SetKernelArg(handle, at++, sizeof(cl_mem), (const void *)&memory);
    if (!error) error = cl.SetKernelArg(handle, at++, sizeof offset, &offset);
    if (error) return error;
  }
  return l->argument_bytes ? cl.SetKernelArg(handle, at, l->argument_bytes, l->arguments) : 0;
}

static ingot_status launch_kernel(driver_queue *q, driver_kernel *k, const driver_launch *l) {
  const size_t group[3] = {l->threads, 1, 1};
  const size_t grid[3] = {l->groups[0] * l->threads, l->groups[1], l->groups[2]};
  pthread_mutex_lock(&k->lock);
  int32_t error = set_arguments(k->handle, l);
  if (!error)
    error =
        cl.EnqueueNDRangeKernel(q->handle, k->handle, 3, NULL, grid, group, 0, NULL, next_event(q));
  pthread_mutex_unlock(&k->lock);
  return opencl_status(error, "launching a kernel");
}

static ingot_status submit(driver_queue *q) {
  return opencl_status(cl.Flush(q->handle), "submitting work");
}

static ingot_status finish(driver_queue *q) {
  return opencl_status(cl.Finish(q->handle), "waiting for the device");
}

static ingot_status start_timer(driver_queue *q) {
  reset_timer(q);
  q->is_timing = true;
  return INGOT_OK;
}

static ingot_status event_time(cl_event event, uint32_t what, uint64_t *nanoseconds) {
  return opencl_status(
      cl.GetEventProfilingInfo(event, what, sizeof *nanoseconds, nanoseconds, NULL), "timing work");
}

static ingot_status stop_timer(driver_queue *q, double *seconds) {
  uint64_t start = 0, end = 0;
  ingot_status status = finish(q);
  if (!status && q->first) status = event_time(q->first, OCL_PROFILING_COMMAND_START, &start);
  if (!status && q->first)
    status = event_time(q->last ? q->last : q->first, OCL_PROFILING_COMMAND_END, &end);
  reset_timer(q);
  *seconds = end > start ? 1e-9 * (double)(end - start) : 0;
  return status;
}

const driver opencl_driver = {
    .name = "opencl",
    .prelude = gpu_text_opencl_prelude,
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
};
