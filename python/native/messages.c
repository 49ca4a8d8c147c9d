// What the library says, on its way to Python: errors, the log and progress.
#include "native.h"

PyObject *text_object(const char *text) {
  return text ? PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "backslashreplace") : none();
}

PyObject *decode_text(PyObject *module, PyObject *contents) {
  char *bytes, *text = NULL;
  Py_ssize_t size;
  if (PyBytes_AsStringAndSize(contents, &bytes, &size) < 0) return NULL;
  PyObject *result =
      succeeded(ingot_text_decode(bytes, (size_t)size, &text)) ? text_object(text) : NULL;
  ingot_string_free(text);
  return result;
}

// Consumes `message`.
static void raise_message(const char *class_name, PyObject *message) {
  PyObject *errors = message ? PyImport_ImportModule("ingot._errors") : NULL;
  PyObject *error =
      errors ? PyObject_CallMethod(errors, "from_library", "sO", class_name, message) : NULL;
  if (error) PyErr_SetObject((PyObject *)Py_TYPE(error), error);
  Py_XDECREF(error);
  Py_XDECREF(errors);
  Py_XDECREF(message);
}

PyObject *raise_error(const char *class_name, const char *format, ...) {
  va_list args;
  va_start(args, format);
  raise_message(class_name, PyUnicode_FromFormatV(format, args));
  va_end(args);
  return NULL;
}

static const char *class_of(ingot_code code, const char *argument_error) {
  switch (code) {
    case INGOT_INVALID_ARGUMENT: return argument_error;
    case INGOT_INVALID_MODEL: return "ModelError";
    case INGOT_UNSUPPORTED: return "UnsupportedError";
    case INGOT_IO_ERROR: return "FileError";
    case INGOT_OUT_OF_MEMORY: return "OutOfMemoryError";
    case INGOT_CANCELLED: return "CancelledError";
    default: return "IngotError";
  }
}

bool succeeded_as(ingot_status status, const char *argument_error) {
  bool raised = PyErr_Occurred();
  if (!status) return !raised;
  if (!raised)
    raise_message(class_of(ingot_status_code(status), argument_error),
                  text_object(ingot_status_message(status)));
  ingot_status_free(status);
  return false;
}

bool succeeded(ingot_status status) { return succeeded_as(status, "ArgumentError"); }

static PyObject *log_callable;
// Cleared before the interpreter ends, after which asking for the GIL would never return.
static atomic_bool log_is_open;

static void forward_log(void *user, ingot_log_level level, const char *message) {
  if (!log_is_open) return;
  PyGILState_STATE gil = PyGILState_Ensure();
  PyObject *type, *value, *traceback, *callable = Py_NewRef(log_callable);
  PyErr_Fetch(&type, &value, &traceback);
  PyObject *result = callable == Py_None
                         ? none()
                         : PyObject_CallFunction(callable, "iN", (int)level, text_object(message));
  if (!result && PyErr_ExceptionMatches(PyExc_KeyboardInterrupt)) {
    PyErr_SetInterrupt();  // Ctrl-C came while logging; it is raised at the next chance.
    PyErr_Clear();
  } else if (!result) {
    PyErr_WriteUnraisable(callable);
  }
  Py_XDECREF(result);
  Py_DECREF(callable);
  PyErr_Restore(type, value, traceback);
  PyGILState_Release(gil);
}

PyObject *set_log_handler(PyObject *module, PyObject *args) {
  static int level_in_force = -1;
  PyObject *callable, *previous = log_callable;
  int level;
  if (!PyArg_ParseTuple(args, "Oi", &callable, &level)) return NULL;
  log_callable = Py_NewRef(callable);
  log_is_open = callable != Py_None;
  if (level != level_in_force) ingot_set_log_handler(forward_log, NULL, (ingot_log_level)level);
  level_in_force = level;
  Py_XDECREF(previous);
  return none();
}

bool report_progress(void *callable, const char *stage, size_t done, size_t total) {
  PyGILState_STATE gil = PyGILState_Ensure();
  if (!PyErr_Occurred() && PyErr_CheckSignals() == 0 && callable)
    Py_XDECREF(PyObject_CallFunction(callable, "snn", stage, (Py_ssize_t)done, (Py_ssize_t)total));
  bool go_on = !PyErr_Occurred();
  PyGILState_Release(gil);
  return go_on;
}
