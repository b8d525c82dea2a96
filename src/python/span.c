#include "python/span.h"

#include "python/fields.h"
#include "python/interpreter.h"
#include "python/quick_method.h"
#include "python/task_span.h"

struct span {
  PyObject ob_base;
  bool is_entered;
  unsigned forks; /* before it was entered */
  struct weft_scope scope;
  struct task_span* in_task;
  struct fields fields;
};

static PyTypeObject span_type;
static unsigned forks;

/* A span is too large for Python's own quick allocator. */
enum { MOST_SPARES = 64 };
static struct span* spares[MOST_SPARES];
static int spare_count;

/* Its fields are left to the caller. */
static struct span* allocate_span(void) {
  struct span* span = spare_count != 0 ? spares[--spare_count] : PyObject_Malloc(sizeof *span);
  if (span == NULL) PyErr_NoMemory();
  return span;
}

static void give_back(struct span* span) {
  if (spare_count < MOST_SPARES) {
    spares[spare_count++] = span;
  } else {
    PyObject_Free(span);
  }
}

static PyObject* as_object(struct span* span) {
  span->is_entered = false;
  span->scope.began = 0;
  span->in_task = NULL;
  return PyObject_Init(&span->ob_base, &span_type);
}

bool has_only_name(const char* function, Py_ssize_t count) {
  if (count == 1) return true;
  PyErr_Format(PyExc_TypeError,
               "weft.%s() takes a name, and then fields as keywords (%zd positional arguments "
               "given)",
               function, count);
  return false;
}

static PyObject* make_span(PyObject* type, PyObject* const* arguments, size_t count,
                           PyObject* keys) {
  struct span* span = has_only_name("span", PyVectorcall_NARGS(count)) ? allocate_span() : NULL;
  if (span == NULL) return NULL;
  if (take_fields(&span->fields, WEFT_KIND_SPAN, arguments[0], keys, arguments + 1))
    return as_object(span);
  give_back(span);
  return NULL;
}

static PyObject* new_span(PyTypeObject* type, PyObject* arguments, PyObject* keywords) {
  return PyVectorcall_Call((PyObject*)type, arguments, keywords);
}

static PyObject* copy_span(PyObject* self, PyObject* unused) {
  struct span* span = allocate_span();
  if (span == NULL) return NULL;
  copy_fields(&span->fields, &((struct span*)self)->fields);
  return as_object(span);
}

static void free_span(PyObject* self) {
  struct span* span = (struct span*)self;
  if (span->in_task != NULL) end_task_span(span->in_task, NULL);
  release_fields(&span->fields);
  give_back(span);
}

static bool begin_span(struct span* span) {
  PyThreadState* thread = PyThreadState_Get();
  publish_thread_names(thread);
  union weft_value* values = values_of(&span->fields);
  if (values == NULL) return false;
  span->forks = forks;
  PyObject* task = running_task(thread);
  if (task == NULL) {
    span->scope = weft_enter(span->fields.shape->event, values);
    return true;
  }
  span->in_task = begin_task_span(span->fields.shape, values, thread, task);
  return span->in_task != NULL;
}

static PyObject* enter_span(PyObject* self, PyObject* const* arguments, Py_ssize_t count) {
  struct span* span = (struct span*)self;
  if (count != 0) return PyErr_Format(PyExc_TypeError, "__enter__() takes no arguments");
  if (span->is_entered) {
    return PyErr_Format(PyExc_TypeError,
                        "weft: this span is open already: call weft.span() for each `with`");
  }
  span->is_entered = true;
  /* A filter on the id turns only the scoped kind off. */
  const struct shape* shape = span->fields.shape;
  if (!(weft_is_on(shape->event) || weft_is_on(shape->begin)) || begin_span(span))
    return Py_NewRef(self);
  span->is_entered = false;
  return NULL;
}

static PyObject* exit_span(PyObject* self, PyObject* const* arguments, Py_ssize_t count) {
  struct span* span = (struct span*)self;
  if (span->scope.began != 0 && span->forks == forks)
    weft_leave(span->fields.shape->event, span->scope);
  struct task_span* in_task = span->in_task;
  span->is_entered = false;
  span->scope.began = 0;
  span->in_task = NULL;
  if (in_task != NULL) end_task_span(in_task, span->fields.shape);
  Py_RETURN_NONE;
}

static PyObject* decorate(PyObject* self, PyObject* arguments, PyObject* keywords) {
  if (PyTuple_GET_SIZE(arguments) != 1 || (keywords != NULL && PyDict_GET_SIZE(keywords) != 0))
    return PyErr_Format(PyExc_TypeError, "weft.span decorates one function");
  PyObject* module = PyImport_ImportModule("weft._decorate");
  if (module == NULL) return NULL;
  PyObject* wrapper =
      PyObject_CallMethod(module, "decorate", "OO", self, PyTuple_GET_ITEM(arguments, 0));
  Py_DECREF(module);
  return wrapper;
}

static PyMethodDef span_methods[] = {{"__enter__", _PyCFunction_CAST(enter_span), METH_FASTCALL},
                                     {"__exit__", _PyCFunction_CAST(exit_span), METH_FASTCALL},
                                     {"_copy", copy_span, METH_NOARGS},
                                     {NULL}};

static PyTypeObject span_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "weft.span",
    .tp_basicsize = sizeof(struct span),
    .tp_dealloc = free_span,
    .tp_call = decorate,
    .tp_doc =
        "span(name, /, **fields)\n--\n\n"
        "Times a `with` block, or each call of the function that it decorates.",
    .tp_methods = span_methods,
    .tp_new = new_span,
    .tp_vectorcall = make_span};

bool add_span(PyObject* module) {
  return start_task_spans() && PyModule_AddType(module, &span_type) == 0 &&
         make_method_quick(&span_type, "__enter__") && make_method_quick(&span_type, "__exit__");
}

void forget_spans(void) {
  ++forks;
  forget_task_spans();
}
