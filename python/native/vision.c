// Pictures through an engine, to classes or boxes.
#include "native.h"
// Python.h comes first.
#include "draw.h"
#include "ingot_frames.h"

PyTypeObject *vision_type;
static const char results_name[] = "ingot_vision_results";

typedef struct {
  PyObject ob_base;
  engine_object *engine;
  ingot_vision *vision;
  size_t most_pictures;  // In one run.
} vision_object;

static void vision_dealloc(PyObject *self) {
  vision_object *v = (vision_object *)self;
  ingot_vision_free(v->vision);
  Py_DECREF((PyObject *)v->engine);
  free_object(self);
}

static ingot_status set_option(void *options, const char *key, const char *value) {
  return ingot_vision_options_set(options, key, value);
}

bool make_vision_options(PyObject *pairs, ingot_vision_options **options) {
  return succeeded(ingot_vision_options_create(options)) &&
         set_options(pairs, set_option, *options);
}

static bool settle(vision_object *v, const ingot_vision_options *options, bool batches) {
  if (!engine_enter(v->engine)) return false;
  ingot_status status;
  WITHOUT_GIL(status = ingot_vision_create(v->engine->engine, options, &v->vision));
  if (!status)
    v->most_pictures =
        (size_t)(batches ? ingot_tensor_shape(ingot_engine_prepared_input(v->engine->engine, 0))
                         : ingot_vision_input_shape(v->vision))[0];
  engine_leave(v->engine);
  return succeeded(status);
}

PyObject *create_vision(PyObject *module, PyObject *args) {
  PyObject *engine, *pairs, *labels;
  const char *labels_path = NULL;
  int batches;
  if (!PyArg_ParseTuple(args, "O!O!Op", engine_type, &engine, &PyTuple_Type, &pairs, &labels,
                        &batches) ||
      (labels != Py_None && !PyArg_Parse(labels, "y", &labels_path)))
    return NULL;
  vision_object *v = (vision_object *)PyType_GenericAlloc(vision_type, 0);
  if (!v) return NULL;
  v->engine = (engine_object *)Py_NewRef(engine);
  ingot_vision_options *options = NULL;
  bool ok = make_vision_options(pairs, &options) &&
            (!labels_path || succeeded(ingot_vision_options_load_labels(options, labels_path))) &&
            settle(v, options, batches);
  ingot_vision_options_free(options);
  if (ok) return (PyObject *)v;
  Py_DECREF((PyObject *)v);
  return NULL;
}

static PyObject *vision_settings(PyObject *self, PyObject *unused) {
  const ingot_vision *vision = ((vision_object *)self)->vision;
  PyObject *list = PyList_New(0);
  const char *key;
  for (size_t i = 0; list && (key = ingot_vision_key(i)); i++)
    list = append(list, Py_BuildValue("sN", key, text_object(ingot_vision_setting(vision, key))));
  return Py_BuildValue("NNLN", text_object(ingot_vision_description(vision)),
                       PyBool_FromLong(ingot_vision_detects(vision)),
                       (long long)((vision_object *)self)->most_pictures, list);
}

typedef struct {
  picture picture;
  ingot_vision_results *results;
} batch_item;

static picture picture_of(PyObject *pixels) {
  PyArrayObject *array = (PyArrayObject *)pixels;
  return (picture){PyArray_DATA(array), (int)PyArray_DIM(array, 1), (int)PyArray_DIM(array, 0)};
}

// An accelerator plans for each size of batch, so it is given only a few.
static size_t batch_for(const vision_object *v, size_t count) {
  size_t size = (size_t)ingot_vision_input_shape(v->vision)[0];
  while (size < count) size *= 2;
  return size < v->most_pictures ? size : v->most_pictures;
}

// Runs without the GIL.
static ingot_status run_batch(const vision_object *v, ingot_context *context, batch_item *items,
                              ingot_frame **frames, size_t count) {
  ingot_status status = INGOT_OK;
  for (size_t i = 0; !status && i < count; i++) {
    const picture *p = &items[i].picture;
    status = ingot_frame_create(&frames[i]);
    if (!status)
      status = ingot_frame_set_pixels(frames[i], "rgb", p->width, p->height,
                                      (const void *[]){p->rgb}, (size_t[]){(size_t)p->width * 3});
  }
  if (!status)
    status = ingot_vision_set_frames(v->vision, context, (const ingot_frame *const *)frames, count,
                                     batch_for(v, count));
  if (!status) status = ingot_vision_run(v->vision, context);
  for (size_t i = 0; !status && i < count; i++) {
    const picture *p = &items[i].picture;
    status = ingot_vision_results_create(&items[i].results);
    if (!status)
      status = ingot_vision_decode(v->vision, context, i, p->width, p->height, items[i].results);
  }
  for (size_t i = 0; i < count; i++) ingot_frame_free(frames[i]);
  return status;
}

static bool run_items(const vision_object *v, batch_item *items, size_t count) {
  ingot_frame **frames = calloc(count, sizeof(ingot_frame *));
  if (!frames) return PyErr_NoMemory() != NULL;
  pooled_context *lent = context_borrow(v->engine, true);
  ingot_status status = INGOT_OK;
  if (lent) {
    WITHOUT_GIL(status = run_batch(v, lent->context, items, frames, count));
    context_return(v->engine, lent);
  }
  free(frames);
  return lent && succeeded(status);
}

static void free_results(PyObject *capsule) {
  ingot_vision_results_free(PyCapsule_GetPointer(capsule, results_name));
}

// Takes the item's results over.
static PyObject *results_object(const ingot_vision *vision, batch_item *item) {
  PyObject *rows = PyList_New(0);
  const ingot_vision_result *r;
  for (size_t i = 0; rows && (r = ingot_vision_results_get(item->results, i)); i++)
    rows = append(rows, Py_BuildValue("iNfffff", r->class_id,
                                      text_object(ingot_vision_label(vision, r->class_id)),
                                      r->score, r->left, r->top, r->right, r->bottom));
  PyObject *capsule = rows ? PyCapsule_New(item->results, results_name, free_results) : NULL;
  if (capsule) item->results = NULL;
  return Py_BuildValue("NN", capsule, rows);
}

static PyObject *vision_run(PyObject *self, PyObject *pictures) {
  const vision_object *v = (vision_object *)self;
  Py_ssize_t count = PyTuple_Size(pictures);
  if (count < 1 || (size_t)count > v->most_pictures)
    return PyErr_Format(PyExc_TypeError, "run() takes a tuple of up to one batch");
  batch_item *items = calloc((size_t)count, sizeof *items);
  if (!items) return PyErr_NoMemory();
  bool ok = true;
  for (Py_ssize_t i = 0; ok && i < count; i++) {
    ok = check_pixels(PyTuple_GetItem(pictures, i));
    if (ok) items[i].picture = picture_of(PyTuple_GetItem(pictures, i));
  }
  PyObject *list = ok && run_items(v, items, (size_t)count) ? PyList_New(0) : NULL;
  for (Py_ssize_t i = 0; i < count; i++) {
    if (list) list = append(list, results_object(v->vision, &items[i]));
    ingot_vision_results_free(items[i].results);
  }
  free(items);
  return list;
}

static PyObject *vision_draw(PyObject *self, PyObject *args) {
  PyObject *pixels, *capsule;
  if (!PyArg_ParseTuple(args, "OO", &pixels, &capsule) || !check_pixels(pixels) ||
      PyArray_FailUnlessWriteable((PyArrayObject *)pixels, "the picture") < 0)
    return NULL;
  const ingot_vision_results *results = PyCapsule_GetPointer(capsule, results_name);
  if (!results) return NULL;
  picture p = picture_of(pixels);
  draw_results(&p, ((vision_object *)self)->vision, results);
  return none();
}

// _native.pyi describes these.
static PyMethodDef methods[] = {
    {"settings", vision_settings, METH_NOARGS},
    {"run", vision_run, METH_O},
    {"draw", vision_draw, METH_VARARGS},
    {0},
};

PyType_Spec vision_spec = {
    .name = "ingot._native.Vision",
    .basicsize = sizeof(vision_object),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION | Py_TPFLAGS_IMMUTABLETYPE,
    .slots = (PyType_Slot[]){{Py_tp_dealloc, vision_dealloc}, {Py_tp_methods, methods}, {0}},
};
