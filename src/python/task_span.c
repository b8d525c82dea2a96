#include "python/task_span.h"

#include "python/interpreter.h"

struct task_span {
  PyObject ob_base;
  struct weft_python_task_span shown;
  uint64_t* link; /* that leads to `shown` in the published list; null once it has left that */
  struct task_span* parent;
};

static PyObject* innermost; /* a ContextVar. It is never reset, so its span may have ended */
static uint64_t* last_link = &published.task_spans;
/* Apart from the small numbers that C++ in the same process may give to WEFT_BEGIN. */
static uint64_t next_id = UINT64_C(1) << 40;

static struct task_span* span_at(uint64_t shown) {
  return (struct task_span*)(shown - offsetof(struct task_span, shown));
}

/* A chain of parents may be too long to free by recursion. */
static void free_task_span(PyObject* object) {
  struct task_span* parent = ((struct task_span*)object)->parent;
  PyObject_Free(object);
  while (parent != NULL && Py_REFCNT(parent) == 1) {
    struct task_span* last = parent;
    parent = last->parent;
    last->parent = NULL;
    Py_DECREF(last);
  }
  Py_XDECREF(parent);
}

static PyTypeObject task_span_type = {.ob_base = {PyObject_HEAD_INIT(NULL) 0},
                                      .tp_name = "weft._task_span",
                                      .tp_basicsize = sizeof(struct task_span),
                                      .tp_dealloc = free_task_span};

bool start_task_spans(void) {
  if (innermost == NULL) innermost = PyContextVar_New("weft.span", NULL);
  return innermost != NULL && PyType_Ready(&task_span_type) == 0;
}

/* A new reference, or null. */
static struct task_span* nearest_open(struct task_span* span) {
  while (span != NULL && span->link == NULL) span = span->parent;
  return (struct task_span*)Py_XNewRef((PyObject*)span);
}

struct task_span* begin_task_span(struct shape* shape, union weft_value* values,
                                  PyThreadState* thread, PyObject* task) {
  PyObject* outer = NULL;
  if (PyContextVar_Get(innermost, NULL, &outer) != 0) return NULL;
  struct task_span* span = (struct task_span*)PyType_GenericAlloc(&task_span_type, 0);
  if (span != NULL && outer != NULL && Py_IS_TYPE(outer, &task_span_type))
    span->parent = nearest_open((struct task_span*)outer);
  Py_XDECREF(outer);
  if (span == NULL) return NULL;
  span->shown = (struct weft_python_task_span){0, next_id++, (uintptr_t)thread, (uintptr_t)task};
  values[-2].u = span->shown.id;
  values[-1].u = span->parent != NULL ? span->parent->shown.id : 0;
  /* One that a filter rejects is nobody's parent. */
  if (!weft_write(shape->begin, values - 2)) return span;
  PyObject* token = PyContextVar_Set(innermost, &span->ob_base);
  if (token == NULL) {
    weft_write(shape->end, values - 2);
    Py_DECREF(span);
    return NULL;
  }
  Py_DECREF(token);
  span->link = last_link;
  __atomic_store_n(last_link, (uintptr_t)&span->shown, __ATOMIC_RELEASE);
  last_link = &span->shown.next;
  return span;
}

void end_task_span(struct task_span* span, struct shape* shape) {
  if (span->link != NULL) {
    if (shape != NULL) weft_write(shape->end, &(union weft_value){.u = span->shown.id});
    *span->link = span->shown.next;
    *(span->shown.next != 0 ? &span_at(span->shown.next)->link : &last_link) = span->link;
    span->link = NULL;
  }
  /* Tasks that each start the next would otherwise keep all their spans. */
  struct task_span* parent = span->parent;
  span->parent = nearest_open(parent);
  Py_XDECREF(parent);
  Py_DECREF(span);
}

void forget_task_spans(void) {
  for (uint64_t next = published.task_spans; next != 0; next = span_at(next)->shown.next)
    span_at(next)->link = NULL;
  published.task_spans = 0;
  last_link = &published.task_spans;
}
