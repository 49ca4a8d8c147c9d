// One run. Only values that the library can use as they are get through here; for any other, the
// answer is None, and Python converts it or explains what is wrong with it.
#include "native.h"

typedef struct {
  engine_object *engine;
  pooled_context *lent;
  PyObject *kept;     // A list of all that the inputs point into.
  PyObject *outputs;  // A list with an array for each output that is written in place, else None.
  uint64_t shapes_hash;
  // With tensors on a card: what gives each output's pointer there, and the caller's stream.
  PyObject *place;
  void *stream;
  int warms_up;
  bool is_timed;
  double device_seconds;
} run;

static void hash_shape(run *r, int rank, const int64_t *shape) {
  for (int axis = 0; axis < rank; axis++)
    r->shapes_hash = (r->shapes_hash + (uint64_t)shape[axis]) * 0x9e3779b97f4a7c15U;
}

static readiness set_card_tensor(run *r, const port *input, PyObject *span) {
  unsigned long long pointer, bytes;
  PyObject *lengths, *owner;
  int64_t shape[NPY_MAXDIMS];
  if (!PyArg_ParseTuple(span, "KKO!O", &pointer, &bytes, &PyTuple_Type, &lengths, &owner))
    return RAISED;
  int rank = read_shape(lengths, shape, NPY_MAXDIMS);
  const ingot_buffer *buffer =
      rank < 0 ? NULL : wrap_pointer(r->engine, input, (void *)(uintptr_t)pointer, bytes, r->kept);
  if (!buffer) return RAISED;
  hash_shape(r, rank, shape);
  ingot_status status = ingot_context_set_input_buffer(r->lent->context, input->name, input->dtype,
                                                       rank, shape, buffer);
  return succeeded_as(status, "InputShapeError") ? READY : RAISED;
}

// `item` is the place in a sequence, or -1.
static readiness set_tensor(run *r, const port *input, Py_ssize_t item, PyObject *value) {
  PyArrayObject *array = (PyArrayObject *)value;
  const void *data = NULL;
  readiness state = array_readiness(value, input->dtype);
  if (state == READY) state = array_contents(array, r->kept, &data);
  if (state != READY) return state;
  ingot_context *context = r->lent->context;
  int rank = PyArray_NDIM(array);
  const int64_t *shape = PyArray_DIMS(array);
  hash_shape(r, rank, shape);
  ingot_status status =
      item < 0 ? ingot_context_set_input(context, input->name, input->dtype, rank, shape, data)
               : ingot_context_set_input_item(context, input->name, (size_t)item, input->dtype,
                                              rank, shape, data);
  return succeeded_as(status, "InputShapeError") ? READY : RAISED;
}

static readiness set_sequence(run *r, const port *input, PyObject *value) {
  if (!PyList_Check(value)) return NEEDS_CONVERTING;
  PyObject *items = PyList_AsTuple(value);
  if (!items) return RAISED;
  Py_ssize_t count = PyTuple_Size(items);
  ingot_status status =
      ingot_context_set_input_sequence(r->lent->context, input->name, (size_t)count);
  readiness state = succeeded(status) ? READY : RAISED;
  for (Py_ssize_t i = 0; state == READY && i < count; i++)
    state = set_tensor(r, input, i, PyTuple_GetItem(items, i));
  Py_DECREF(items);
  return state;
}

static readiness set_input(run *r, const port *input, PyObject *value) {
  if (r->place && PyTuple_Check(value)) return set_card_tensor(r, input, value);
  if (value != Py_None)
    return input->is_sequence ? set_sequence(r, input, value) : set_tensor(r, input, -1, value);
  if (!input->is_optional) return NEEDS_CONVERTING;
  return succeeded(ingot_context_unset_input(r->lent->context, input->name)) ? READY : RAISED;
}

static readiness set_inputs(run *r, PyObject *given) {
  const engine_object *e = r->engine;
  bool by_name = PyDict_CheckExact(given);
  if (!by_name && !PyTuple_CheckExact(given)) return NEEDS_CONVERTING;
  if (PyObject_Size(given) != e->input_count) return NEEDS_CONVERTING;
  readiness state = READY;
  for (Py_ssize_t i = 0; state == READY && i < e->input_count; i++) {
    PyObject *value =
        by_name ? PyDict_GetItemWithError(given, e->inputs[i].key) : PyTuple_GetItem(given, i);
    if (!value) return PyErr_Occurred() ? RAISED : NEEDS_CONVERTING;
    Py_INCREF(value);
    state = set_input(r, &e->inputs[i], value);
    Py_DECREF(value);
  }
  return state;
}

// Planning for a new shape takes long enough to let other threads in; finding the last plan again
// takes less than that would cost.
static bool prepare(run *r) {
  ingot_status status;
  if (r->shapes_hash == r->lent->shapes_hash)
    status = ingot_context_prepare(r->lent->context);
  else
    WITHOUT_GIL(status = ingot_context_prepare(r->lent->context));
  r->lent->shapes_hash = r->shapes_hash;
  return succeeded_as(status, "InputShapeError");
}

// The caller's buffer, if that can be written as it is; else a new array.
static PyObject *choose_array(const port *output, const ingot_tensor *planned, PyObject *buffer) {
  readiness state = array_readiness(buffer, output->dtype);
  PyArrayObject *array = (PyArrayObject *)buffer;
  if (state == RAISED) return NULL;
  if (state != READY || !PyArray_ISWRITEABLE(array)) return array_like(planned);
  int rank = ingot_tensor_rank(planned);
  if (PyArray_NDIM(array) == rank &&
      PyArray_CompareLists(PyArray_DIMS(array), ingot_tensor_shape(planned), rank))
    return Py_NewRef(buffer);
  PyObject *wanted = PyArray_IntTupleFromIntp(rank, ingot_tensor_shape(planned));
  PyObject *given = PyArray_IntTupleFromIntp(PyArray_NDIM(array), PyArray_DIMS(array));
  if (wanted && given)
    raise_error("InputShapeError", "output %R has shape %R, but its buffer in `out` has shape %R",
                output->key, wanted, given);
  Py_XDECREF(wanted);
  Py_XDECREF(given);
  return NULL;
}

static PyObject *known_shape(const ingot_tensor *planned) {
  int rank = ingot_tensor_rank(planned);
  for (int axis = 0; axis < rank; axis++)
    if (ingot_tensor_shape(planned)[axis] == INGOT_VARIABLE) return none();
  return rank < 0 ? none() : PyArray_IntTupleFromIntp(rank, ingot_tensor_shape(planned));
}

// NEEDS_CONVERTING leaves the output to the host.
static readiness set_card_output(run *r, Py_ssize_t index, const ingot_tensor *planned) {
  const port *output = &r->engine->outputs[index];
  PyObject *placed = PyObject_CallFunction(r->place, "nN", index, known_shape(planned));
  if (!placed) return RAISED;
  bool is_on_host = placed == Py_None;
  void *pointer = is_on_host ? NULL : PyLong_AsVoidPtr(placed);
  Py_DECREF(placed);
  if (is_on_host) return NEEDS_CONVERTING;
  ingot_buffer *buffer =
      wrap_pointer(r->engine, output, pointer, ingot_tensor_bytes(planned), r->kept);
  return buffer && succeeded_as(
                       ingot_context_set_output_buffer(r->lent->context, output->name, buffer),
                       "InputError")
             ? READY
             : RAISED;
}

static bool set_outputs(run *r, PyObject *buffers) {
  for (Py_ssize_t i = 0; i < r->engine->output_count; i++) {
    const port *output = &r->engine->outputs[i];
    const ingot_tensor *planned = ingot_context_output(r->lent->context, (size_t)i);
    readiness on_card =
        r->place && is_plain(output) ? set_card_output(r, i, planned) : NEEDS_CONVERTING;
    if (on_card == RAISED) return false;
    bool in_place = on_card != READY && is_plain(output) && ingot_tensor_bytes(planned) > 0;
    PyObject *buffer = buffers ? PyTuple_GetItem(buffers, i) : Py_None;
    if (!buffer) return false;
    PyObject *array = in_place ? choose_array(output, planned, buffer) : none();
    r->outputs = append(r->outputs, array);
    if (!r->outputs) return false;
    if (on_card == READY || !is_plain(output)) continue;
    if (!succeeded(ingot_context_set_output(r->lent->context, output->name,
                                            in_place ? PyArray_DATA((PyArrayObject *)array) : NULL,
                                            ingot_tensor_bytes(planned))))
      return false;
  }
  return true;
}

static ingot_status run_as_asked(run *r) {
  ingot_context *context = r->lent->context;
  if (r->is_timed) return ingot_context_run_timed(context, &r->device_seconds);
  ingot_status status =
      r->place ? ingot_context_start_on_stream(context, r->stream) : ingot_context_start(context);
  if (!status) status = ingot_context_wait(context);
  return status || !r->warms_up ? status : ingot_context_warm_up(context);
}

static bool execute(run *r) {
  // The library forgets a cancel() that came while the run was being planned.
  if (r->lent->cancelled) return raise_error("CancelledError", "the run was cancelled");
  ingot_status status;
  WITHOUT_GIL(status = run_as_asked(r));
  return succeeded_as(status, "InputError");
}

static PyObject *collect_outputs(run *r, bool by_name) {
  const engine_object *e = r->engine;
  PyObject *results = by_name ? PyDict_New() : PyTuple_New(e->output_count);
  for (Py_ssize_t i = 0; results && i < e->output_count; i++) {
    const ingot_tensor *computed = ingot_context_output(r->lent->context, (size_t)i);
    PyObject *array = PyList_GetItem(r->outputs, i);
    bool is_there =
        array != Py_None && PyArray_DATA((PyArrayObject *)array) == ingot_tensor_data(computed);
    bool is_on_card = r->place && is_plain(&e->outputs[i]) && !ingot_tensor_data(computed) &&
                      ingot_tensor_bytes(computed);
    PyObject *value = is_there || is_on_card ? Py_NewRef(array) : copy_output(computed);
    if (!value || (by_name ? PyDict_SetItem(results, e->outputs[i].key, value)
                           : PyTuple_SetItem(results, i, Py_NewRef(value))) < 0)
      Py_CLEAR(results);
    Py_XDECREF(value);
  }
  return results;
}

static PyObject *run_lent(run *r, PyObject *inputs, PyObject *buffers) {
  readiness state = set_inputs(r, inputs);
  if (state != READY) return state == RAISED ? NULL : none();
  if (!prepare(r) || !set_outputs(r, buffers) || !execute(r)) return NULL;
  if (r->is_timed) return PyFloat_FromDouble(r->device_seconds);
  return collect_outputs(r, PyDict_CheckExact(inputs));
}

static PyObject *run_once(run r, PyObject *inputs, PyObject *buffers) {
  r.shapes_hash = 1;
  r.lent = context_borrow(r.engine, false);
  if (!r.lent) return NULL;
  r.kept = PyList_New(0);
  r.outputs = PyList_New(0);
  PyObject *results = r.kept && r.outputs ? run_lent(&r, inputs, buffers) : NULL;
  context_return(r.engine, r.lent);
  Py_XDECREF(r.kept);
  Py_XDECREF(r.outputs);
  return results;
}

PyObject *engine_run(PyObject *self, PyObject *const *args, Py_ssize_t count) {
  if (count < 1 || count > 2) return PyErr_Format(PyExc_TypeError, "run(inputs[, buffers])");
  return run_once((run){(engine_object *)self}, args[0], count == 2 ? args[1] : NULL);
}

PyObject *engine_run_on_card(PyObject *self, PyObject *args) {
  run r = {(engine_object *)self};
  PyObject *inputs;
  unsigned long long stream;
  if (!PyArg_ParseTuple(args, "OOKp", &inputs, &r.place, &stream, &r.warms_up)) return NULL;
  r.stream = (void *)(uintptr_t)stream;
  return run_once(r, inputs, NULL);
}

PyObject *engine_warm_up(PyObject *self, PyObject *inputs) {
  return run_once((run){(engine_object *)self, .warms_up = true}, inputs, NULL);
}

PyObject *engine_time_device(PyObject *self, PyObject *inputs) {
  return run_once((run){(engine_object *)self, .is_timed = true}, inputs, NULL);
}
