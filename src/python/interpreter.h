/* All that needs the interpreter's internal headers. */
#pragma once

#include <Python.h>
#include <stdbool.h>

#include "ring/python.h"

extern struct weft_python published;

/* Fills `published`. `package` is the directory of weft's own Python files. */
bool publish_interpreter(PyObject* package);

/* Brings the published names of the threads up to date, if any has started. It raises nothing. */
void publish_thread_names(PyThreadState* thread);

/* The outermost coroutine of the task that the thread is running, or null. */
PyObject* running_task(PyThreadState* thread);
