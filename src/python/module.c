/* weft._weft: the part of the Python package that is in C. */

#include "python/fields.h"
#include "python/interpreter.h"
#include "python/span.h"

static PyObject* counter_keys;

static PyObject* write_instant(enum weft_kind kind, PyObject* name, PyObject* keys,
                               PyObject* const* objects) {
  struct fields fields;
  if (!take_fields(&fields, kind, name, keys, objects)) return NULL;
  bool has_failed = false;
  if (weft_is_on(fields.shape->event)) {
    const union weft_value* values = values_of(&fields);
    has_failed = values == NULL;
    if (!has_failed) weft_write(fields.shape->event, values);
  }
  release_fields(&fields);
  return has_failed ? NULL : Py_NewRef(Py_None);
}

static PyObject* event(PyObject* module, PyObject* const* arguments, Py_ssize_t count,
                       PyObject* keys) {
  if (!has_only_name("event", count)) return NULL;
  return write_instant(WEFT_KIND_EVENT, arguments[0], keys, arguments + 1);
}

static PyObject* counter(PyObject* module, PyObject* const* arguments, Py_ssize_t count,
                         PyObject* keys) {
  const bool fits = keys == NULL
                        ? count == 2
                        : count == 1 && PyObject_RichCompareBool(keys, counter_keys, Py_EQ) == 1;
  if (!fits) return PyErr_Format(PyExc_TypeError, "weft.counter() takes a name and a value");
  return write_instant(WEFT_KIND_COUNTER, arguments[0], counter_keys, arguments + 1);
}

static PyObject* save(PyObject* module, PyObject* unused) {
  weft_save();
  Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
    {"event", _PyCFunction_CAST(event), METH_FASTCALL | METH_KEYWORDS,
     "event(name, /, **fields)\n--\n\nRecords an instant."},
    {"counter", _PyCFunction_CAST(counter), METH_FASTCALL | METH_KEYWORDS,
     "counter(name, /, value)\n--\n\nRecords a number that changes over time."},
    {"save", save, METH_NOARGS,
     "save()\n--\n\nAsks a flight recorder to save its history, and does not wait."},
    {NULL}};

static PyObject* directory_of(PyObject* module) {
  PyObject* file = PyModule_GetFilenameObject(module);
  if (file == NULL) return NULL;
  const Py_ssize_t slash = PyUnicode_FindChar(file, '/', 0, PY_SSIZE_T_MAX, -1);
  PyObject* directory = PyUnicode_Substring(file, 0, slash < 0 ? 0 : slash);
  Py_DECREF(file);
  return directory;
}

/* What is shared by the process is made once, though the module may be imported again. */
static bool start(PyObject* module) {
  if (published.self != 0) return true;
  PyObject* directory = directory_of(module);
  const bool has_started = directory != NULL &&
                           (counter_keys = Py_BuildValue("(s)", "value")) != NULL &&
                           start_fields() && publish_interpreter(directory);
  Py_XDECREF(directory);
  if (has_started) pthread_atfork(NULL, NULL, forget_spans);
  return has_started;
}

static int fill_module(PyObject* module) {
  const bool is_filled = start(module) && add_span(module) &&
                         PyModule_AddStringConstant(module, "__version__", WEFT_VERSION) == 0;
  return is_filled ? 0 : -1;
}

static PyModuleDef_Slot slots[] = {
    {Py_mod_exec, fill_module},
#ifdef Py_mod_multiple_interpreters
    {Py_mod_multiple_interpreters, Py_MOD_MULTIPLE_INTERPRETERS_NOT_SUPPORTED},
#endif
    {0}};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "weft._weft",
                                 .m_methods = functions, .m_slots = slots};

PyMODINIT_FUNC PyInit__weft(void) {
  return PyModuleDef_Init(&definition);
}
