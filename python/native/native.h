// What the files of ingot._native share. It is a client of the public C API, and is built on
// Python's limited API, so that one binary serves Python 3.10 and later.
//
// Every field below is guarded by the GIL, unless it is atomic. There is no lock of our own, so
// fork() cannot leave one held.
#pragma once

#define Py_LIMITED_API 0x030A0000
#include <Python.h>

#define NPY_NO_DEPRECATED_API NPY_1_22_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL ingot_numpy_api
#ifndef IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>
#include <stdatomic.h>
#include <string.h>

#include "ingot_accuracy.h"
#include "ingot_plugin.h"

_Static_assert(sizeof(npy_intp) == sizeof(int64_t), "shapes are passed as they are");

#define WITHOUT_GIL(statement)                    \
  do {                                            \
    PyThreadState *thread_ = PyEval_SaveThread(); \
    statement;                                    \
    PyEval_RestoreThread(thread_);                \
  } while (0)

// Not Py_RETURN_NONE: newer headers leave out the reference that Python 3.10 and 3.11 need.
static inline PyObject *none(void) { return Py_NewRef(Py_None); }

// ---- messages.c --------------------------------------------------------------------------------

// Text from a model or the library, which need not be valid UTF-8. NULL gives None.
PyObject *text_object(const char *text);
PyObject *decode_text(PyObject *module, PyObject *contents);
// Raises the class of this name in ingot._errors, and returns NULL. The format is Python's.
PyObject *raise_error(const char *class_name, const char *format, ...);
// Consumes a status, and returns whether all is well. If not, an exception is set: the one that a
// callback left, else the one for the status, which for a wrong argument is `argument_error`.
bool succeeded_as(ingot_status status, const char *argument_error);
bool succeeded(ingot_status status);
PyObject *set_log_handler(PyObject *module, PyObject *args);
// An ingot_progress_fn that runs signal handlers, then calls `callable` unless it is NULL. An
// exception is left set for succeeded().
bool report_progress(void *callable, const char *stage, size_t done, size_t total);

// ---- engine.c, contexts.c ----------------------------------------------------------------------

// An input or an output.
typedef struct {
  const char *name;
  PyObject *key;
  ingot_dtype dtype;
  bool is_sequence, is_optional;
} port;

// Whether it is always one block of numbers, which a run can write into a buffer.
static inline bool is_plain(const port *p) {
  return !p->is_sequence && !p->is_optional && p->dtype != INGOT_STRING;
}

typedef struct pooled_context {
  struct pooled_context *next;
  ingot_context *context;
  bool busy, unwanted, is_for_pictures;
  atomic_bool cancelled;
  uint64_t shapes_hash;  // Of the last run's inputs.
} pooled_context;

typedef struct engine_object {
  PyObject ob_base;
  struct engine_object *next, **link;  // In the list of all engines.
  ingot_engine *engine;
  port *inputs, *outputs;
  Py_ssize_t input_count, output_count;
  pooled_context *contexts;
  int users;  // Calls in progress. The last of them completes a close().
  bool closed;
} engine_object;

extern PyType_Spec engine_spec;
extern PyTypeObject *engine_type;
PyObject *load_engine(PyObject *module, PyObject *args);
// Options from a tuple of (key, value), and a callable or None. Free them whatever the result.
bool make_options(PyObject *pairs, PyObject *progress, ingot_options **options);
// Takes the engine over, even if it fails.
PyObject *wrap_engine(ingot_engine *engine);
PyObject *calibrate_engine(PyObject *module, PyObject *args);
// Calls `set` with each (key, value) of a tuple.
bool set_options(PyObject *pairs, ingot_status set(void *, const char *, const char *),
                 void *options);
// Appends to a list and consumes `item`. On failure the list is released, and NULL returned.
PyObject *append(PyObject *list, PyObject *item);
// Frees an instance of one of our types, whose own fields were released.
void free_object(PyObject *object);

void engine_register(engine_object *e);
// Frees the engine and its contexts whoever seems to use them: threads do not outlive a fork().
void engine_unregister(engine_object *e);
// Between these, the engine outlives a close(). Entering a closed engine raises.
bool engine_enter(engine_object *e);
void engine_leave(engine_object *e);
// Enters the engine, and lends a context that no other thread has.
pooled_context *context_borrow(engine_object *e, bool for_pictures);
void context_return(engine_object *e, pooled_context *c);
PyObject *engine_close(PyObject *self, PyObject *unused);
PyObject *engine_cancel(PyObject *self, PyObject *unused);
PyObject *engine_context_bytes(PyObject *self, PyObject *unused);
PyObject *clear_cache(PyObject *module, PyObject *unused);

// ---- arrays.c, run.c ---------------------------------------------------------------------------

typedef enum { RAISED = -1, NEEDS_CONVERTING = 0, READY = 1 } readiness;

// Whether `value` is an array of this type that the library can use where it lies.
readiness array_readiness(PyObject *value, ingot_dtype dtype);
// Gives a ready array's contents as the library takes them. What must outlive the run is appended
// to the list `kept`.
readiness array_contents(PyArrayObject *array, PyObject *kept, const void **data);
// A callback may keep or change what it is given, so it never sees the run's own memory.
PyObject *copy_operand(const ingot_operand *o);
// An uninitialised array of a tensor's type and shape.
PyObject *array_like(const ingot_tensor *tensor);
// A copy of an output: an array, a list of arrays, or None.
PyObject *copy_output(const ingot_tensor *tensor);
PyObject *engine_run(PyObject *self, PyObject *const *args, Py_ssize_t count);
PyObject *engine_run_on_card(PyObject *self, PyObject *args);
PyObject *engine_warm_up(PyObject *self, PyObject *inputs);
PyObject *engine_time_device(PyObject *self, PyObject *inputs);

// ---- cards.c -----------------------------------------------------------------------------------

// A buffer over an input's or an output's memory, which lasts as long as the list `kept`.
ingot_buffer *wrap_pointer(const engine_object *e, const port *end, void *pointer, size_t bytes,
                           PyObject *kept);
// Likewise, over part of what engine_allocate() gave.
ingot_buffer *slice_buffer(PyObject *whole, size_t offset, size_t bytes, PyObject *kept);
// Gives the rank, or -1 with an exception set.
int read_shape(PyObject *tuple, int64_t *shape, int capacity);
PyObject *engine_allocate(PyObject *self, PyObject *size);
PyObject *copy_buffer(PyObject *module, PyObject *args);
PyObject *read_dlpack(PyObject *module, PyObject *capsule);
PyObject *make_dlpack(PyObject *module, PyObject *args);

// ---- kernels.c, guarded_run.c ------------------------------------------------------------------

PyObject *register_operator(PyObject *module, PyObject *args);
PyObject *load_plugin(PyObject *module, PyObject *path);
PyObject *engine_run_in_spans(PyObject *self, PyObject *args);

// ---- vision.c, decoders.c, pictures.c ----------------------------------------------------------

extern PyType_Spec vision_spec;
extern PyTypeObject *vision_type;
// Photo options from a tuple of (key, value). Free them whatever the result.
bool make_vision_options(PyObject *pairs, ingot_vision_options **options);
PyObject *create_vision(PyObject *module, PyObject *args);
PyObject *add_decoder(PyObject *module, PyObject *args);
PyObject *read_picture(PyObject *module, PyObject *path);
PyObject *encode_picture(PyObject *module, PyObject *args);
// Whether `value` is a dense height x width x 3 array of bytes. If not, an exception is set.
bool check_pixels(PyObject *value);

// ---- tracker.c ---------------------------------------------------------------------------------

extern PyType_Spec tracker_spec;
extern PyTypeObject *tracker_type;
PyObject *create_tracker(PyObject *module, PyObject *args);

// ---- samples.c, accuracy.c ---------------------------------------------------------------------

PyObject *compare_engines(PyObject *module, PyObject *args);
PyObject *evaluate_engines(PyObject *module, PyObject *args);
PyObject *open_samples(PyObject *module, PyObject *args);
// What open_samples() made, which lives as long as `handle`. NULL with an exception set otherwise.
const ingot_samples *samples_of(PyObject *handle);
