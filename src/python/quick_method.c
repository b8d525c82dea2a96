#include "python/quick_method.h"

#include <stddef.h>

struct quick_method {
  PyObject ob_base;
  vectorcallfunc call;
  PyMethodDescrObject* plain; /* is never freed */
  PyObject* self;             /* null in the one that the type has */
};

static PyTypeObject method_type;

static PyObject* call_method(PyObject* object, PyObject* const* arguments, size_t count,
                             PyObject* keys) {
  const struct quick_method* method = (struct quick_method*)object;
  if (method->self == NULL)
    return PyObject_Vectorcall((PyObject*)method->plain, arguments, count, keys);
  const PyMethodDef* definition = method->plain->d_method;
  if (keys != NULL && PyTuple_GET_SIZE(keys) != 0)
    return PyErr_Format(PyExc_TypeError, "%s() takes no keywords", definition->ml_name);
  return _Py_CAST(_PyCFunctionFast, (void (*)(void))definition->ml_meth)(method->self, arguments,
                                                                         PyVectorcall_NARGS(count));
}

enum { MOST_SPARE_METHODS = 64 };
static struct quick_method* spare_methods[MOST_SPARE_METHODS];
static int spare_method_count;

static PyObject* make_method(PyMethodDescrObject* plain, PyObject* self) {
  struct quick_method* method = spare_method_count != 0 ? spare_methods[--spare_method_count]
                                                        : PyObject_Malloc(sizeof *method);
  if (method == NULL) return PyErr_NoMemory();
  method->call = call_method;
  method->plain = plain;
  method->self = Py_XNewRef(self);
  return PyObject_Init(&method->ob_base, &method_type);
}

static void free_method(PyObject* object) {
  struct quick_method* method = (struct quick_method*)object;
  PyObject* self = method->self;
  if (spare_method_count < MOST_SPARE_METHODS) {
    spare_methods[spare_method_count++] = method;
  } else {
    PyObject_Free(method);
  }
  Py_XDECREF(self);
}

static PyObject* bind_method(PyObject* object, PyObject* self, PyObject* type) {
  const struct quick_method* method = (struct quick_method*)object;
  if (method->self != NULL) return Py_NewRef(object);
  if (self != NULL && Py_IS_TYPE(self, PyDescr_TYPE(method->plain)))
    return make_method(method->plain, self);
  return PyMethodDescr_Type.tp_descr_get((PyObject*)method->plain, self, type);
}

static PyTypeObject method_type = {.ob_base = {PyObject_HEAD_INIT(NULL) 0},
                                   .tp_name = "weft._method",
                                   .tp_basicsize = sizeof(struct quick_method),
                                   .tp_dealloc = free_method,
                                   .tp_vectorcall_offset = offsetof(struct quick_method, call),
                                   .tp_call = PyVectorcall_Call,
                                   .tp_flags = Py_TPFLAGS_HAVE_VECTORCALL,
                                   .tp_descr_get = bind_method};

bool make_method_quick(PyTypeObject* type, const char* name) {
  PyObject* plain = PyDict_GetItemString(type->tp_dict, name);
  if (PY_VERSION_HEX >= 0x030e0000 || Py_IS_TYPE(plain, &method_type)) return true;
  if (PyType_Ready(&method_type) != 0) return false;
  PyObject* quick = make_method((PyMethodDescrObject*)Py_NewRef(plain), NULL);
  const bool is_set = quick != NULL && PyDict_SetItemString(type->tp_dict, name, quick) == 0;
  Py_XDECREF(quick);
  PyType_Modified(type);
  return is_set;
}
