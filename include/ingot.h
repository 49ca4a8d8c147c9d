// Ingot's C API: load an ONNX model or an .ingot engine, and run it.
//
// An engine holds the compiled model and may be shared between threads. A context holds the memory
// of one run and belongs to one thread at a time. Strings are UTF-8. Every *_free() accepts NULL.
#ifndef INGOT_H
#define INGOT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define INGOT_API __attribute__((visibility("default")))

// The library's version, such as "0.1.0".
INGOT_API const char *ingot_version(void);

// ---- Errors ------------------------------------------------------------------------------------

// NULL (INGOT_OK) is success. The caller owns a failure and releases it with ingot_status_free().
typedef struct ingot_error *ingot_status;
#define INGOT_OK ((ingot_status)0)

typedef enum {
  INGOT_SUCCESS = 0,
  INGOT_INVALID_ARGUMENT = 1,  // A wrong option, name, type or shape.
  INGOT_INVALID_MODEL = 2,     // The file is damaged, or is not a model.
  INGOT_UNSUPPORTED = 3,       // Valid, but this release or this machine cannot do it.
  INGOT_IO_ERROR = 4,
  INGOT_OUT_OF_MEMORY = 5,
  INGOT_CANCELLED = 6,
} ingot_code;

INGOT_API ingot_code ingot_status_code(ingot_status status);
// Names the cause and the fix. Valid until the status is freed.
INGOT_API const char *ingot_status_message(ingot_status status);
INGOT_API void ingot_status_free(ingot_status status);

// ---- Log ---------------------------------------------------------------------------------------

typedef enum {
  INGOT_LOG_DEBUG = 0,
  INGOT_LOG_INFO = 1,
  INGOT_LOG_WARNING = 2,
  INGOT_LOG_OFF = 3,
} ingot_log_level;

typedef void ingot_log_fn(void *user, ingot_log_level level, const char *message);

// Sends messages of `level` and above to `handler`, which any thread may call. Set it before
// loading engines. The environment's INGOT_LOG (debug, info, warning, off) overrides `level`, and
// prints to stderr when there is no handler; otherwise the library prints nothing.
INGOT_API void ingot_set_log_handler(ingot_log_fn *handler, void *user, ingot_log_level level);

// ---- Tensors -----------------------------------------------------------------------------------

// The numbers are those of ONNX's TensorProto.DataType.
typedef enum {
  INGOT_DTYPE_UNDEFINED = 0,
  INGOT_FLOAT32 = 1,
  INGOT_UINT8 = 2,
  INGOT_INT8 = 3,
  INGOT_UINT16 = 4,
  INGOT_INT16 = 5,
  INGOT_INT32 = 6,
  INGOT_INT64 = 7,
  INGOT_STRING = 8,  // An element is a `const char *`, to UTF-8 that ends with a NUL.
  INGOT_BOOL = 9,
  INGOT_FLOAT16 = 10,
  INGOT_FLOAT64 = 11,
  INGOT_UINT32 = 12,
  INGOT_UINT64 = 13,
  INGOT_BFLOAT16 = 16,
  INGOT_FLOAT8_E4M3FN = 17,
  INGOT_FLOAT8_E4M3FNUZ = 18,
  INGOT_FLOAT8_E5M2 = 19,
  INGOT_FLOAT8_E5M2FNUZ = 20,
  INGOT_FLOAT8_E8M0FNU = 24,
  // An element of these takes the low bits of a byte of its own, as in ml_dtypes.
  INGOT_UINT4 = 21,
  INGOT_INT4 = 22,
  INGOT_FLOAT4_E2M1FN = 23,
  INGOT_UINT2 = 25,
  INGOT_INT2 = 26,
  INGOT_FLOAT6_E2M3FN = 27,
  INGOT_FLOAT6_E3M2FN = 28,
} ingot_dtype;

// NumPy's name for the type, such as "float32".
INGOT_API const char *ingot_dtype_name(ingot_dtype dtype);
// Bytes in one element, or 0 for a type that this release lacks.
INGOT_API size_t ingot_dtype_size(ingot_dtype dtype);

// A length, or a rank, that is settled only by the inputs of a run.
#define INGOT_VARIABLE (-1)

// Describes an input or an output. It is borrowed from the engine or context that returned it.
typedef struct ingot_tensor ingot_tensor;

INGOT_API const char *ingot_tensor_name(const ingot_tensor *tensor);
INGOT_API ingot_dtype ingot_tensor_dtype(const ingot_tensor *tensor);
// INGOT_VARIABLE if the model does not settle it.
INGOT_API int ingot_tensor_rank(const ingot_tensor *tensor);
// One length for each axis; INGOT_VARIABLE where it can change from run to run.
INGOT_API const int64_t *ingot_tensor_shape(const ingot_tensor *tensor);
// The model's name for a variable axis, such as "batch"; NULL for a fixed or unnamed one.
INGOT_API const char *ingot_tensor_axis_name(const ingot_tensor *tensor, int axis);
// The size of the contents; 0 while the shape is variable.
INGOT_API size_t ingot_tensor_bytes(const ingot_tensor *tensor);
// Dense, row-major contents of a context's output after a run; otherwise NULL. Strings, and the
// contents of sequences and optionals, may lie in an input's buffer.
INGOT_API const void *ingot_tensor_data(const ingot_tensor *tensor);

// A sequence is a list of tensors of one type. It has that type, but no rank and no data.
INGOT_API bool ingot_tensor_is_sequence(const ingot_tensor *tensor);
// The tensors in a sequence that is a context's output after a run. Past the end gives NULL.
INGOT_API size_t ingot_tensor_item_count(const ingot_tensor *tensor);
INGOT_API const ingot_tensor *ingot_tensor_item(const ingot_tensor *tensor, size_t index);
// An optional input need not be set, and a run may leave an optional output without a value.
INGOT_API bool ingot_tensor_is_optional(const ingot_tensor *tensor);
// Whether it is a context's output after a run, and not an optional that was left without one.
INGOT_API bool ingot_tensor_has_value(const ingot_tensor *tensor);

// ---- Options -----------------------------------------------------------------------------------

typedef struct ingot_options ingot_options;

INGOT_API ingot_status ingot_options_create(ingot_options **options);
INGOT_API void ingot_options_free(ingot_options *options);

// Sets one option; an unknown key or a malformed value is INGOT_INVALID_ARGUMENT.
//   device     cpu (default), auto, cuda[:N], opencl[:N]
//   precision  fp32 (default), tf32, fp16, bf16, int8
//   keep       PRECISION:PATTERN, such as fp32:Softmax: another precision for the nodes whose name
//              or operator type fits the pattern; once for each, and the last that fits decides
//   keep-if-present  as keep, but a pattern that fits no node is only a warning
//   threads    a count; 0 (default) takes what the affinity mask and the cgroup quota allow
//   optimize   1 (default); 0 turns every rewrite off and runs the reference kernels
//   tune       0 (default); 1 times each layer's tactics on this machine while loading
//   fallback   1 (default); 0 refuses to run any node on another device than the one asked for
//   mmap       1 (default) maps the file to parse it; 0 reads a copy instead, which is slower,
//              but safe against a file that is overwritten meanwhile
//   memory-limit  the most that the engine and its contexts may hold of the device's memory, in
//              bytes or such as 512M or 1.5G; 0 (default) is no limit
//   shape      NAME=1x3x640x640: the shape to tune and prepare for, once for each input. Variable
//              axes stay variable. A fixed batch is made variable as by `batch`.
//   batch      N: the batch size to tune and prepare for. A model exported with batch 1 gets a
//              variable first axis if its graph allows; if not, the error names the node.
//   output     NAME or NODE:INDEX: a tensor to compute in place of the model's outputs, once for
//              each. Nodes and inputs that they do not need are dropped.
//   override   NAME: an input with a default value, which runs will supply instead; once for each
//   input-type, output-type  NAME=float16: another width for a float input or output, or int32 for
//              int64 and the reverse; once for each
//   aipp       the text of one of Ascend's static AIPP files: the engine then takes a picture's
//   bytes
// A device or precision that this release lacks is refused when the engine is loaded.
INGOT_API ingot_status ingot_options_set(ingot_options *options, const char *key,
                                         const char *value);

// Called on the loading thread with stages such as "packing" and "tuning". Returning false ends
// the load with INGOT_CANCELLED.
typedef bool ingot_progress_fn(void *user, const char *stage, size_t done, size_t total);
INGOT_API void ingot_options_set_progress(ingot_options *options, ingot_progress_fn *progress,
                                          void *user);

// ---- Engines -----------------------------------------------------------------------------------

typedef struct ingot_engine ingot_engine;

// Loads an ONNX file or an .ingot engine, told apart by content. `options` may be NULL, and may be
// freed afterwards. The file stays open until the engine is freed.
INGOT_API ingot_status ingot_engine_load(const char *path, const ingot_options *options,
                                         ingot_engine **engine);
// The same from memory, which is copied. External weights need ingot_engine_load().
INGOT_API ingot_status ingot_engine_load_memory(const void *data, size_t size,
                                                const ingot_options *options,
                                                ingot_engine **engine);
// Writes an .ingot file. On failure, whatever was at `path` is untouched.
INGOT_API ingot_status ingot_engine_save(const ingot_engine *engine, const char *path);
// Writes the simplified model as standard ONNX. Weights of over 2 GB go beside it, in PATH.data.
INGOT_API ingot_status ingot_engine_export(const ingot_engine *engine, const char *path);
// Contexts keep their engine alive, so the two may be freed in either order.
INGOT_API void ingot_engine_free(ingot_engine *engine);

// Inputs and outputs, in graph order. An index past the end gives NULL.
INGOT_API size_t ingot_engine_input_count(const ingot_engine *engine);
INGOT_API size_t ingot_engine_output_count(const ingot_engine *engine);
INGOT_API const ingot_tensor *ingot_engine_input(const ingot_engine *engine, size_t index);
INGOT_API const ingot_tensor *ingot_engine_output(const ingot_engine *engine, size_t index);
// The input with the shape that the engine is prepared for: the one declared by `shape` or `batch`,
// now or at build time, else the model's own with a variable first axis as 1. Other variable axes
// that were never declared stay INGOT_VARIABLE.
INGOT_API const ingot_tensor *ingot_engine_prepared_input(const ingot_engine *engine, size_t index);

// The inputs that have a default value in the ONNX file. They are compiled as constants, and are
// not among the inputs above, unless option `override` names them. Past the end gives NULL.
INGOT_API const char *ingot_engine_overridable_input(const ingot_engine *engine, size_t index);

// The model's metadata (ONNX's metadata_props), which is saved with the engine. An unknown key, or
// an index past the end, gives NULL. Strings live as long as the engine.
INGOT_API const char *ingot_engine_metadata(const ingot_engine *engine, const char *key);
INGOT_API const char *ingot_engine_metadata_key(const ingot_engine *engine, size_t index);
// Adds or replaces an entry. No other thread may use the engine's metadata meanwhile.
INGOT_API ingot_status ingot_engine_set_metadata(ingot_engine *engine, const char *key,
                                                 const char *value);

// A JSON report of the device, inputs, outputs, rewrites, layers, tactics and memory; its fields
// are in docs/c-api.md. Release it with ingot_string_free().
INGOT_API ingot_status ingot_engine_describe(const ingot_engine *engine, char **json);
INGOT_API void ingot_string_free(char *string);

// Turns a text file's bytes, in any encoding of docs/text-files.md, into UTF-8 whose lines end with
// \n, as options such as `aipp` take it. Release it with ingot_string_free().
INGOT_API ingot_status ingot_text_decode(const void *data, size_t size, char **text);

// ---- Contexts ----------------------------------------------------------------------------------

typedef struct ingot_context ingot_context;

INGOT_API ingot_status ingot_context_create(ingot_engine *engine, ingot_context **context);
INGOT_API void ingot_context_free(ingot_context *context);

// Points an input at the caller's dense, row-major buffer, aligned for its element type. It is not
// copied, and is read by every run until it is set again. A NULL name means the only input.
INGOT_API ingot_status ingot_context_set_input(ingot_context *context, const char *name,
                                               ingot_dtype dtype, int rank, const int64_t *shape,
                                               const void *data);
// Sets an input that is a sequence to `count` tensors, which ingot_context_set_input_item() then
// gives one by one.
INGOT_API ingot_status ingot_context_set_input_sequence(ingot_context *context, const char *name,
                                                        size_t count);
INGOT_API ingot_status ingot_context_set_input_item(ingot_context *context, const char *name,
                                                    size_t index, ingot_dtype dtype, int rank,
                                                    const int64_t *shape, const void *data);
// Forgets an input's buffer. An optional input then has no value.
INGOT_API ingot_status ingot_context_unset_input(ingot_context *context, const char *name);
// Makes runs write an output into the caller's buffer, which must not overlap an input. Without
// this, or after a NULL `data`, the context owns the memory. A NULL name means the only output.
INGOT_API ingot_status ingot_context_set_output(ingot_context *context, const char *name,
                                                void *data, size_t capacity_bytes);
// Plans for the inputs' shapes without running, so that ingot_context_output() gives the outputs'
// shapes, except those that depend on the data. ingot_context_run() does this when it must.
INGOT_API ingot_status ingot_context_prepare(ingot_context *context);
// Runs the model. A repeated run with the same shapes allocates nothing. After a failure the
// context is still usable.
INGOT_API ingot_status ingot_context_run(ingot_context *context);
// The two halves of ingot_context_run(). On an accelerator the first returns once the work is
// queued, so that one thread can keep several contexts busy, and their copies overlap computing.
// Inputs in host memory have been read by then. Outputs are valid after the second.
INGOT_API ingot_status ingot_context_start(ingot_context *context);
INGOT_API ingot_status ingot_context_wait(ingot_context *context);
// As ingot_context_run(), but first builds the faster plans that a CUDA device otherwise gets in
// the background once a shape recurs. Later runs of this shape on this context are at full speed.
INGOT_API ingot_status ingot_context_warm_up(ingot_context *context);
// Ends the run in progress, if there is one, with INGOT_CANCELLED once its current layer is done.
// Any thread and any signal handler may call this.
INGOT_API void ingot_context_cancel(ingot_context *context);
// While a run is inside a Loop, calls `progress` on the running thread about every 50 ms, with the
// stage "looping", the iterations done and a total of 0. Returning false cancels the run.
INGOT_API void ingot_context_set_progress(ingot_context *context, ingot_progress_fn *progress,
                                          void *user);
// An output of the last run, valid until the next prepare or run. NULL past the end.
INGOT_API const ingot_tensor *ingot_context_output(const ingot_context *context, size_t index);
// Bytes of working memory that the context holds, apart from the engine's weights.
INGOT_API size_t ingot_context_memory(const ingot_context *context);

// ---- Buffers -----------------------------------------------------------------------------------

// Memory on an engine's device. Every engine on that device can use it, so one's output becomes
// another's input without leaving the device. It may outlive the engine, but not a run that uses
// it.
typedef struct ingot_buffer ingot_buffer;

INGOT_API ingot_status ingot_buffer_create(const ingot_engine *engine, size_t bytes,
                                           ingot_buffer **buffer);
INGOT_API void ingot_buffer_free(ingot_buffer *buffer);
// Copy its first bytes from and to the host, and wait for that.
INGOT_API ingot_status ingot_buffer_write(ingot_buffer *buffer, const void *data, size_t bytes);
INGOT_API ingot_status ingot_buffer_read(const ingot_buffer *buffer, void *data, size_t bytes);

// As ingot_context_set_input() and ingot_context_set_output(). An output in an accelerator's buffer
// has a shape after the run, but no ingot_tensor_data().
INGOT_API ingot_status ingot_context_set_input_buffer(ingot_context *context, const char *name,
                                                      ingot_dtype dtype, int rank,
                                                      const int64_t *shape,
                                                      const ingot_buffer *buffer);
INGOT_API ingot_status ingot_context_set_output_buffer(ingot_context *context, const char *name,
                                                       ingot_buffer *buffer);

// A buffer over the caller's memory on the engine's device: a CUDA device pointer, or on the CPU a
// host pointer. It is not copied, and must outlive the buffer.
INGOT_API ingot_status ingot_buffer_wrap(const ingot_engine *engine, void *pointer, size_t bytes,
                                         ingot_buffer **buffer);
// A buffer over the first `bytes` of another process's memory on `device`, such as "cuda:0".
// `handle` is a cudaIpcMemHandle_t, of 64 bytes.
INGOT_API ingot_status ingot_buffer_open_ipc(const char *device, const void *handle,
                                             size_t handle_bytes, size_t bytes,
                                             ingot_buffer **buffer);
// A buffer over part of another, whose memory it keeps alive. Any thread may make and free these.
INGOT_API ingot_status ingot_buffer_slice(ingot_buffer *whole, size_t offset, size_t bytes,
                                          ingot_buffer **buffer);
// Such as "cpu" or "cuda:0".
INGOT_API const char *ingot_buffer_device(const ingot_buffer *buffer);
// Its CUDA device pointer, or on the CPU its host pointer. NULL on a device that has no pointers.
INGOT_API void *ingot_buffer_pointer(const ingot_buffer *buffer);

// As ingot_context_start(), in the order of a CUDA stream: the run follows what is queued on
// `stream`, and what is queued there later follows the run. NULL is the legacy default stream.
// ingot_context_wait() still ends the run, and reports its errors.
INGOT_API ingot_status ingot_context_start_on_stream(ingot_context *context, void *stream);
// As ingot_context_run(), and gives the time that the accelerator computed for, by its own clock
// and without copies to and from the host. It is 0 on the CPU.
INGOT_API ingot_status ingot_context_run_timed(ingot_context *context, double *device_seconds);

// ---- Devices -----------------------------------------------------------------------------------

// The devices that this process can see, as they were when the list was made.
typedef struct ingot_device_list ingot_device_list;

// `driver` is "cuda", "opencl", NULL for all accelerators, or "cpu". One that is not installed has
// no devices. Listing takes none of their memory, and is quick enough to repeat every second.
INGOT_API ingot_status ingot_device_list_create(const char *driver, ingot_device_list **list);
INGOT_API void ingot_device_list_free(ingot_device_list *list);
INGOT_API size_t ingot_device_list_count(const ingot_device_list *list);
// What a device does not tell, an unknown key and an index past the end give NULL or false.
//   device (as the option takes it, such as "cuda:0"), name, kind (cpu, integrated or discrete),
//   uuid, version, pci_address, instruction_set (that the CPU uses); and, as words parted by
//   spaces, instruction_sets, precisions (those with hardware behind them), tensor_core_precisions,
//   throttling (any of thermal, power-cap, power-brake and hardware)
INGOT_API const char *ingot_device_list_text(const ingot_device_list *list, size_t index,
                                             const char *key);
//   memory_bytes, compute_units (the CPU's default thread count), compute_capability (such as 8.6),
//   warp_size (the CPU's floats in a vector), alignment_bytes, pci_vendor, quota_cores and
//   memory_limit_bytes (the CPU's, from the cgroup); and, of all processes together,
//   memory_used_bytes, utilization (0 to 1), power_watts, power_limit_watts,
//   default_power_limit_watts, energy_joules (since the driver was loaded), temperature_celsius,
//   clock_mhz
INGOT_API bool ingot_device_list_number(const ingot_device_list *list, size_t index,
                                        const char *key, double *number);
// One of the processes that compute on a device; false past the last. Its memory is 0 if unknown.
INGOT_API bool ingot_device_list_process(const ingot_device_list *list, size_t index,
                                         size_t process, int64_t *pid, uint64_t *memory_bytes);

// A JSON report on "cuda" or "opencl": why it does not start, and which copy of each of its
// libraries is in use. It opens them all. The fields are in docs/doctor.md. Release it with
// ingot_string_free().
INGOT_API ingot_status ingot_driver_describe(const char *driver, char **json);

#ifdef __cplusplus
}
#endif
#endif  // INGOT_H
