#pragma once

#include <Python.h>
#include <stdbool.h>

/* Before 3.14, `with` makes a bound method of both __enter__ and __exit__, and the garbage
 * collector's account of those takes longer than the rest of a span that is off. This has a
 * METH_FASTCALL method of a static type bound more cheaply. Its instances must not be in cycles. */
bool make_method_quick(PyTypeObject* type, const char* name);
