/* Checks a call's arguments, and finds the description of its event. All of that is done whether or
 * not anything is recording, so that a mistake shows in every run. */
#pragma once

#include <Python.h>
#include <stdbool.h>
#include <weft/dynamic.h>

enum { MOST_FIELDS = 16 };

/* One kind, name, and list of fields with their types. A Python object, for its reference count. */
struct shape {
  PyObject ob_base;
  struct weft_event* event;
  /* What a span is in a task: a begin with its id and its parent's, and an end. */
  struct weft_event* begin;
  struct weft_event* end;
};

struct fields {
  struct shape* shape;
  int count;
  uint32_t objects_at; /* a bit for each value that is still only in `objects` */
  PyObject* objects[MOST_FIELDS];
  union weft_value values[2 + MOST_FIELDS]; /* the first two are free for the ids */
};

bool start_fields(void);

/* `keys` is a tuple with the name of each value, or null for none. If this fails, it has set an
 * exception, and there is nothing to release. */
bool take_fields(struct fields* fields, enum weft_kind kind, PyObject* name, PyObject* keys,
                 PyObject* const* values);
void copy_fields(struct fields* to, const struct fields* from);
void release_fields(struct fields* fields);

/* Makes them ready to be written. Null, with an exception, if there is no memory. */
union weft_value* values_of(struct fields* fields);
