#pragma once

#include <Python.h>
#include <stdbool.h>

/* Adds the type `span`. */
bool add_span(PyObject* module);

/* In the child of a fork: the spans that are open began in the parent, and end there. */
void forget_spans(void);

/* Raises a TypeError unless the call has just a name before its keywords. */
bool has_only_name(const char* function, Py_ssize_t count);
