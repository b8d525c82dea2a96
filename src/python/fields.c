#include "python/fields.h"

#include "ring/python.h"

/* A field that is None is left out. */
enum { ABSENT = 0, FAILED = -1, TYPE_BITS = 4 };
_Static_assert(WEFT_TYPE_BYTES < 1 << TYPE_BITS && MOST_FIELDS * TYPE_BITS <= 64, "one word");

/* Most calls pass the same constants each time, and are known by their addresses. */
struct recent {
  PyObject* name;
  PyObject* keys;
  uint64_t types;
  enum weft_kind kind;
  struct shape* shape;
};
enum { RECENT_BITS = 10, MOST_SHAPES = 1 << 14 };
static struct recent recents[1 << RECENT_BITS];
/* The others, by value. It is emptied when it is full, since names may be made up without end. */
static PyObject* shapes;

static void free_shape(PyObject* object) {
  struct shape* shape = (struct shape*)object;
  weft_forget(shape->event);
  weft_forget(shape->begin);
  weft_forget(shape->end);
  PyObject_Free(object);
}

static PyTypeObject shape_type = {.ob_base = {PyObject_HEAD_INIT(NULL) 0},
                                  .tp_name = "weft._shape",
                                  .tp_basicsize = sizeof(struct shape),
                                  .tp_dealloc = free_shape};

bool start_fields(void) {
  shapes = PyDict_New();
  return shapes != NULL && PyType_Ready(&shape_type) == 0;
}

/* One that could be no name becomes the empty string, which libweft refuses. */
static const char* c_name(PyObject* text) {
  if (PyUnicode_GetLength(text) <= 0 || !PyUnicode_IS_ASCII(text)) return "";
  const char* name = PyUnicode_DATA(text);
  return strlen(name) == (size_t)PyUnicode_GET_LENGTH(text) ? name : "";
}

static bool describe(struct weft_event** event, enum weft_kind kind, PyObject* name,
                     const struct weft_field* fields, size_t count) {
  *event = weft_describe(kind, c_name(name), WEFT_NO_LEVEL, fields, count);
  if (*event != NULL) return true;
  if (errno == ENOMEM) {
    PyErr_NoMemory();
  } else if (errno == E2BIG) {
    PyErr_Format(PyExc_TypeError, "weft: the names of %.80R and its fields are too long", name);
  } else {
    PyErr_Format(PyExc_TypeError,
                 "weft: %.80R is not a name: it must be 'group:name', of ASCII letters, digits, "
                 "'_', '.' and '-', and the group weft is reserved",
                 name);
  }
  return false;
}

static bool is_field_name(const char* name) {
  const struct weft_field field = {name, WEFT_TYPE_BOOL};
  struct weft_event* trial = weft_describe(WEFT_KIND_EVENT, "a:b", WEFT_NO_LEVEL, &field, 1);
  const bool is_refused = trial == NULL && errno == EINVAL;
  weft_forget(trial);
  return !is_refused;
}

static PyObject* make_shape(const struct recent* call) {
  struct weft_field fields[1 + MOST_FIELDS] = {{WEFT_PYTHON_PARENT_FIELD, WEFT_TYPE_UINT64}};
  size_t count = 0;
  for (Py_ssize_t i = 0; call->keys != NULL && i < PyTuple_GET_SIZE(call->keys); ++i) {
    PyObject* key = PyTuple_GET_ITEM(call->keys, i);
    if (!is_field_name(c_name(key))) {
      return PyErr_Format(PyExc_TypeError,
                          "weft: %.80R cannot name a field: use ASCII letters, digits and '_'",
                          key);
    }
    const int type = (int)(call->types >> TYPE_BITS * i) & ((1 << TYPE_BITS) - 1);
    if (type != ABSENT) fields[++count] = (struct weft_field){c_name(key), type};
  }
  struct shape* shape = (struct shape*)PyType_GenericAlloc(&shape_type, 0);
  if (shape != NULL && describe(&shape->event, call->kind, call->name, fields + 1, count) &&
      (call->kind != WEFT_KIND_SPAN ||
       (describe(&shape->begin, WEFT_KIND_BEGIN, call->name, fields, 1 + count) &&
        describe(&shape->end, WEFT_KIND_END, call->name, NULL, 0)))) {
    return &shape->ob_base;
  }
  Py_XDECREF(shape);
  return NULL;
}

static struct shape* find_shape_by_value(struct recent call, struct recent* place) {
  PyObject* key = Py_BuildValue("iOOK", call.kind, call.name, call.keys ? call.keys : Py_None,
                                (unsigned long long)call.types);
  if (key == NULL) return NULL;
  PyObject* shape = Py_XNewRef(PyDict_GetItemWithError(shapes, key));
  if (shape == NULL && !PyErr_Occurred()) {
    if (PyDict_GET_SIZE(shapes) >= MOST_SHAPES) PyDict_Clear(shapes);
    shape = make_shape(&call);
    if (shape != NULL && PyDict_SetItem(shapes, key, shape) != 0) Py_CLEAR(shape);
  }
  Py_DECREF(key);
  if (shape == NULL) return NULL;
  const struct recent old = *place;
  *place = (struct recent){Py_NewRef(call.name), Py_XNewRef(call.keys), call.types, call.kind,
                           (struct shape*)Py_NewRef(shape)};
  Py_XDECREF(old.name);
  Py_XDECREF(old.keys);
  Py_XDECREF(old.shape);
  return (struct shape*)shape;
}

static struct shape* find_shape(struct recent call) {
  const uint64_t hash = (uintptr_t)call.name * 31 + (uintptr_t)call.keys + call.types * 7;
  struct recent* place = &recents[hash * 0x9e3779b97f4a7c15 >> (64 - RECENT_BITS)];
  if (place->name != call.name || place->keys != call.keys || place->types != call.types ||
      place->kind != call.kind) {
    return find_shape_by_value(call, place);
  }
  return (struct shape*)Py_NewRef(place->shape);
}

static int take_integer(PyObject* key, PyObject* integer, union weft_value* value) {
  int overflow = 0;
  value->i = PyLong_AsLongLongAndOverflow(integer, &overflow);
  if (overflow == 0) return WEFT_TYPE_INT64;
  value->u = PyLong_AsUnsignedLongLong(integer);
  if (!PyErr_Occurred()) return WEFT_TYPE_UINT64;
  PyErr_Format(PyExc_TypeError, "weft: the field %.80R does not fit in 64 bits: pass it as a str",
               key);
  return FAILED;
}

static int refuse_value(PyObject* key, PyObject* object) {
  PyErr_Format(PyExc_TypeError,
               "weft: the field %.80R must be a number, str, bytes or None, not %.80s", key,
               Py_TYPE(object)->tp_name);
  return FAILED;
}

/* Such as NumPy's, or a Decimal. */
static int take_other_number(PyObject* key, PyObject* object, union weft_value* value) {
  if (!PyNumber_Check(object)) return refuse_value(key, object);
  if (!PyIndex_Check(object)) {
    value->d = PyFloat_AsDouble(object);
    if (!PyErr_Occurred()) return WEFT_TYPE_DOUBLE;
  } else {
    PyObject* integer = PyNumber_Index(object);
    if (integer != NULL) {
      const int type = take_integer(key, integer, value);
      Py_DECREF(integer);
      return type;
    }
  }
  return PyErr_ExceptionMatches(PyExc_Exception) ? refuse_value(key, object) : FAILED;
}

static int keep_object(struct fields* fields, PyObject* object, int type) {
  if (object == NULL) return FAILED;
  fields->objects[fields->count] = object;
  fields->objects_at |= 1U << fields->count;
  return type;
}

static int take_value(struct fields* fields, PyObject* key, PyObject* object) {
  union weft_value* value = &fields->values[2 + fields->count];
  if (PyUnicode_Check(object)) return keep_object(fields, Py_NewRef(object), WEFT_TYPE_STRING);
  if (PyBool_Check(object)) {
    value->u = object == Py_True;
    return WEFT_TYPE_BOOL;
  }
  if (PyLong_Check(object)) return take_integer(key, object, value);
  if (object == Py_None) return ABSENT;
  if (PyFloat_Check(object)) {
    value->d = PyFloat_AS_DOUBLE(object);
    return WEFT_TYPE_DOUBLE;
  }
  if (PyBytes_Check(object) || PyByteArray_Check(object) || PyMemoryView_Check(object))
    return keep_object(fields, PyBytes_FromObject(object), WEFT_TYPE_BYTES);
  return take_other_number(key, object, value);
}

static int as_count(int type, PyObject* object, union weft_value* value) {
  if (type == WEFT_TYPE_UINT64) value->d = (double)value->u;
  if (type == WEFT_TYPE_UINT64 || type == WEFT_TYPE_DOUBLE) return WEFT_TYPE_DOUBLE;
  if (type == WEFT_TYPE_INT64 || type == WEFT_TYPE_BOOL) return WEFT_TYPE_INT64;
  if (type != FAILED || !PyNumber_Check(object)) {
    PyErr_Format(PyExc_TypeError, "weft: a counter's value must be a number, not %.80s",
                 Py_TYPE(object)->tp_name);
  }
  return FAILED;
}

bool take_fields(struct fields* fields, enum weft_kind kind, PyObject* name, PyObject* keys,
                 PyObject* const* values) {
  const Py_ssize_t count = keys != NULL ? PyTuple_GET_SIZE(keys) : 0;
  if (!PyUnicode_Check(name)) {
    PyErr_Format(PyExc_TypeError, "weft: a name must be a str such as 'http:request', not %.80s",
                 Py_TYPE(name)->tp_name);
    return false;
  }
  if (count > MOST_FIELDS) {
    PyErr_Format(PyExc_TypeError, "weft: %.80R has %zd fields, but %d is the most", name, count,
                 MOST_FIELDS);
    return false;
  }
  fields->shape = NULL;
  fields->count = 0;
  fields->objects_at = 0;
  uint64_t types = 0;
  int type = ABSENT;
  for (Py_ssize_t i = 0; i < count && type != FAILED; ++i) {
    type = take_value(fields, PyTuple_GET_ITEM(keys, i), values[i]);
    if (kind == WEFT_KIND_COUNTER) type = as_count(type, values[i], &fields->values[2]);
    types |= (uint64_t)type << TYPE_BITS * i;
    fields->count += type != ABSENT;
  }
  if (type != FAILED) fields->shape = find_shape((struct recent){name, keys, types, kind});
  if (fields->shape != NULL) return true;
  release_fields(fields);
  return false;
}

static int lowest(uint32_t bits) {
  return __builtin_ctz(bits);
}

void copy_fields(struct fields* to, const struct fields* from) {
  *to = *from;
  Py_INCREF(to->shape);
  for (uint32_t rest = to->objects_at; rest != 0; rest &= rest - 1)
    Py_INCREF(to->objects[lowest(rest)]);
}

void release_fields(struct fields* fields) {
  Py_XDECREF(fields->shape);
  for (uint32_t rest = fields->objects_at; rest != 0; rest &= rest - 1)
    Py_DECREF(fields->objects[lowest(rest)]);
}

union weft_value* values_of(struct fields* fields) {
  for (uint32_t rest = fields->objects_at; rest != 0; rest &= rest - 1) {
    PyObject** object = &fields->objects[lowest(rest)];
    Py_ssize_t size = 0;
    const char* data = PyUnicode_Check(*object) ? PyUnicode_AsUTF8AndSize(*object, &size) : NULL;
    if (data == NULL && PyUnicode_Check(*object)) {
      /* It has a lone surrogate, as the name of a file may. */
      PyErr_Clear();
      PyObject* encoded = PyUnicode_AsEncodedString(*object, "utf-8", "backslashreplace");
      if (encoded == NULL) return NULL;
      Py_SETREF(*object, encoded);
    }
    union weft_value* value = &fields->values[2 + lowest(rest)];
    value->bytes.data = data != NULL ? data : PyBytes_AS_STRING(*object);
    value->bytes.size = data != NULL ? size : PyBytes_GET_SIZE(*object);
  }
  return fields->values + 2;
}
