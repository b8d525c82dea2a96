#define Py_BUILD_CORE_MODULE

#include "python/interpreter.h"

#include <internal/pycore_frame.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#if PY_VERSION_HEX >= 0x030e0000
#include <internal/pycore_interpframe.h>
#endif

#if defined(Py_GIL_DISABLED)
#error "weft's Python package needs an interpreter with the GIL, not a free-threaded build"
#endif

/* These come after the owners that a frame of Python code can have. */
enum { FIRST_OWNER_WITHOUT_CODE = FRAME_OWNED_BY_FRAME_OBJECT + 1 };

struct weft_python published = {WEFT_PYTHON_MAGIC};
static struct weft_python_thread_name thread_names[WEFT_PYTHON_MOST_NAMES];

static _PyInterpreterFrame* frame_of(PyThreadState* thread) {
#if PY_VERSION_HEX >= 0x030d0000
  return thread->current_frame;
#else
  return thread->cframe->current_frame;
#endif
}

PyObject* running_task(PyThreadState* thread) {
  /* Each running generator or coroutine has its own. */
  if (thread->exc_info == &thread->exc_state) return NULL;
  PyObject* task = NULL;
  for (_PyInterpreterFrame* frame = frame_of(thread); frame != NULL; frame = frame->previous) {
    if (frame->owner == FRAME_OWNED_BY_GENERATOR) {
      PyObject* owner = (PyObject*)((char*)frame - offsetof(PyGenObject, gi_iframe));
      if (!PyGen_CheckExact(owner)) task = owner;
    } else if (task != NULL && frame->owner < FIRST_OWNER_WITHOUT_CODE) {
      break;
    }
  }
  return task;
}

/* Unlike threading.enumerate(), this runs no Python code and takes no lock. False if a thread has
 * no id yet. */
static bool add_names(PyObject* threading, const char* table_name, size_t* count) {
  PyObject* table = PyDict_GetItemString(PyModule_GetDict(threading), table_name);
  PyObject* thread = NULL;
  bool is_complete = true;
  for (Py_ssize_t at = 0; table != NULL && PyDict_Check(table) &&
                          *count + 1 < WEFT_PYTHON_MOST_NAMES &&
                          PyDict_Next(table, &at, NULL, &thread);) {
    PyObject* id = PyObject_GetAttrString(thread, "_native_id");
    PyObject* name = id != NULL ? PyObject_GetAttrString(thread, "_name") : NULL;
    const char* text = name != NULL && PyLong_Check(id) ? PyUnicode_AsUTF8(name) : NULL;
    is_complete &= id != Py_None;
    if (text != NULL) {
      struct weft_python_thread_name* entry = &thread_names[(*count)++];
      entry->vtid = PyLong_AsUnsignedLongMask(id);
      PyOS_snprintf(entry->name, sizeof entry->name, "%s", text);
    }
    Py_XDECREF(id);
    Py_XDECREF(name);
    PyErr_Clear();
  }
  return is_complete;
}

void publish_thread_names(PyThreadState* thread) {
  static uint64_t published_for;
  const uint64_t started = thread->interp->threads.next_unique_id;
  if (published_for == started) return;
  published_for = started;
  PyObject* threading = PyDict_GetItemString(PyImport_GetModuleDict(), "threading");
  if (threading == NULL || !PyModule_Check(threading)) return;
  size_t count = 0;
  if (!add_names(threading, "_active", &count)) published_for = 0;
  if (!add_names(threading, "_limbo", &count)) published_for = 0;
  thread_names[count].vtid = 0;
}

/* The interpreter's private structures may differ in another release of the same version, so an
 * address in them is published only if what is there now fits. */
static void publish_threads(PyThreadState* thread) {
  PyInterpreterState* interpreter = thread->interp;
  if (interpreter->threads.head == PyInterpreterState_ThreadHead(interpreter))
    published.threads = (uintptr_t)&interpreter->threads.head;
  published.thread_next = offsetof(PyThreadState, next);
  published.thread_vtid = offsetof(PyThreadState, native_thread_id);
  published.thread_names = (uintptr_t)thread_names;
#if PY_VERSION_HEX >= 0x030d0000
  published.thread_frame = offsetof(PyThreadState, current_frame);
#else
  published.thread_frame = offsetof(PyThreadState, cframe);
  published.has_c_frames = true;
  published.c_frame_frame = offsetof(_PyCFrame, current_frame);
#endif

#if PY_VERSION_HEX >= 0x030c0000
  const struct _gil_runtime_state* gil = &interpreter->_gil;
#else
  const struct _gil_runtime_state* gil = &_PyRuntime.ceval.gil;
#endif
  uintptr_t holder = 0;
  memcpy(&holder, &gil->last_holder, sizeof holder);
  if (holder != (uintptr_t)thread) return;
  published.gil = (uintptr_t)gil;
  published.gil_end = (uintptr_t)(gil + 1);
  published.gil_holder = (uintptr_t)&gil->last_holder;
  published.gil_locked = (uintptr_t)&gil->locked;
}

static void publish_frames(void) {
  published.frame_previous = offsetof(_PyInterpreterFrame, previous);
  published.frame_owner = offsetof(_PyInterpreterFrame, owner);
  published.frame_slots = offsetof(_PyInterpreterFrame, localsplus);
  published.owned_by_generator = FRAME_OWNED_BY_GENERATOR;
  published.first_owner_without_code = FIRST_OWNER_WITHOUT_CODE;
  published.generator_frame = offsetof(PyGenObject, gi_iframe);
  published.generator_state = offsetof(PyGenObject, gi_frame_state);
  published.first_suspended = FRAME_SUSPENDED;
  published.last_suspended = FRAME_EXECUTING - 1;
  published.awaited_depth = PY_VERSION_HEX >= 0x030f0000 ? 2 : 1;
#if PY_VERSION_HEX >= 0x030d0000
  published.frame_code = offsetof(_PyInterpreterFrame, f_executable);
  published.frame_instruction = offsetof(_PyInterpreterFrame, instr_ptr);
#else
  published.frame_code = offsetof(_PyInterpreterFrame, f_code);
  published.frame_instruction = offsetof(_PyInterpreterFrame, prev_instr);
#endif
#if PY_VERSION_HEX >= 0x030e0000
  published.frame_top = offsetof(_PyInterpreterFrame, stackpointer);
  published.top_is_pointer = true;
  published.reference_tags = Py_TAG_BITS;
#else
  published.frame_top = offsetof(_PyInterpreterFrame, stacktop);
#endif
}

static uint32_t bits_of(PyASCIIObject text) {
  union {
    PyASCIIObject text;
    uint32_t words[sizeof text / sizeof(uint32_t)];
  } both = {text};
  return both.words[offsetof(PyASCIIObject, state) / sizeof(uint32_t)];
}

static void publish_objects(void) {
  published.object_type = offsetof(PyObject, ob_type);
  published.object_size = offsetof(PyVarObject, ob_size);
  published.code_type = (uintptr_t)&PyCode_Type;
  published.coroutine_type = (uintptr_t)&PyCoro_Type;
  published.generator_type = (uintptr_t)&PyGen_Type;
  published.code_name = offsetof(PyCodeObject, co_qualname);
  published.code_file = offsetof(PyCodeObject, co_filename);
  published.code_flags = offsetof(PyCodeObject, co_flags);
  published.code_first_line = offsetof(PyCodeObject, co_firstlineno);
  published.code_lines = offsetof(PyCodeObject, co_linetable);
  published.code_first_traceable = offsetof(PyCodeObject, _co_firsttraceable);
  published.code_instructions = offsetof(PyCodeObject, co_code_adaptive);
  published.is_coroutine = CO_COROUTINE;
  published.bytes_data = offsetof(PyBytesObject, ob_sval);
  published.text_length = offsetof(PyASCIIObject, length);
  published.text_state = offsetof(PyASCIIObject, state);
  published.text_ascii_data = sizeof(PyASCIIObject);
  published.text_compact_data = sizeof(PyCompactUnicodeObject);
  static const PyASCIIObject ascii = {.state.ascii = 1}, compact = {.state.compact = 1},
                             kind = {.state.kind = 7};
  published.text_is_ascii = bits_of(ascii);
  published.text_is_compact = bits_of(compact);
  published.text_kind = bits_of(kind);
}

/* The string is never freed. */
static bool publish_path(uint64_t* place, PyObject* path) {
  PyObject* bytes = path != NULL && PyUnicode_Check(path) ? PyUnicode_EncodeFSDefault(path)
                                                          : PyBytes_FromString("");
  if (bytes != NULL) *place = (uintptr_t)PyBytes_AS_STRING(bytes);
  return bytes != NULL;
}

bool publish_interpreter(PyObject* package) {
  if (!publish_path(&published.library, PySys_GetObject("_stdlib_dir")) ||
      !publish_path(&published.package, package)) {
    return false;
  }
  /* Read from a type, since a function's own address may be that of a stub. */
  published.interpreter = (uintptr_t)PyCode_Type.tp_dealloc;
  publish_threads(PyThreadState_Get());
  publish_frames();
  publish_objects();
  __atomic_store_n(&published.self, (uintptr_t)&published, __ATOMIC_RELEASE);
  return true;
}
