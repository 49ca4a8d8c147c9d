#define IMPORTS_NUMPY
#include "native.h"

// _native.pyi describes these.
static PyMethodDef functions[] = {
    {"load", load_engine, METH_VARARGS},
    {"calibrate", calibrate_engine, METH_VARARGS},
    {"clear_cache", clear_cache, METH_NOARGS},
    {"set_log_handler", set_log_handler, METH_VARARGS},
    {"copy_buffer", copy_buffer, METH_VARARGS},
    {"read_dlpack", read_dlpack, METH_O},
    {"make_dlpack", make_dlpack, METH_VARARGS},
    {"vision", create_vision, METH_VARARGS},
    {"add_decoder", add_decoder, METH_VARARGS},
    {"decode_text", decode_text, METH_O},
    {"read_picture", read_picture, METH_O},
    {"encode_picture", encode_picture, METH_VARARGS},
    {"tracker", create_tracker, METH_VARARGS},
    {"samples", open_samples, METH_VARARGS},
    {"compare", compare_engines, METH_VARARGS},
    {"evaluate", evaluate_engines, METH_VARARGS},
    {"register_operator", register_operator, METH_VARARGS},
    {"load_plugin", load_plugin, METH_O},
    {0},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "ingot._native", .m_size = -1,
                                 .m_methods = functions};

static bool add_type(PyObject *module, PyType_Spec *spec, PyTypeObject **type) {
  *type = (PyTypeObject *)PyType_FromSpec(spec);
  return *type && PyModule_AddType(module, *type) == 0;
}

INGOT_API PyObject *PyInit__native(void);

PyObject *PyInit__native(void) {
  if (PyArray_ImportNumPyAPI() < 0) return NULL;
  PyObject *module = PyModule_Create(&definition);
  if (module && (!add_type(module, &engine_spec, &engine_type) ||
                 !add_type(module, &vision_spec, &vision_type) ||
                 !add_type(module, &tracker_spec, &tracker_type) ||
                 PyModule_AddStringConstant(module, "version", ingot_version()) < 0))
    Py_CLEAR(module);
  return module;
}
