/* A span in a task, such as asyncio's. Tasks take turns on a thread, so their spans do not nest
 * there. Each gets an id and names its parent, which a context variable hands on to new tasks. */
#pragma once

#include "python/fields.h"

struct task_span;

bool start_task_spans(void);

/* `values` are from values_of(). Null with an exception if there is no memory. */
struct task_span* begin_task_span(struct shape* shape, union weft_value* values,
                                  PyThreadState* thread, PyObject* task);

/* Releases it. With a null `shape`, no end is written. */
void end_task_span(struct task_span* span, struct shape* shape);

/* In the child of a fork: all that were open are the parent's. */
void forget_task_spans(void);
