/* What the Python package tells the recorder's watcher about its interpreter. C and C++.
 *
 * The package is compiled against the interpreter's own headers, so the recorder needs no table by
 * version. This lies in the writable data of the extension module, where the watcher finds it by
 * its magic and reads it as a debugger would: while the program runs, and trusting nothing. */
#pragma once

#include <stdint.h>

#define WEFT_PYTHON_FILE "/_weft.cpython-"
#define WEFT_PYTHON_MAGIC "weft-python-1"
#define WEFT_PYTHON_PARENT_FIELD "span_parent"
#define WEFT_PYTHON_MOST_NAMES 256

/* A span that is open in a task. */
struct weft_python_task_span {
  uint64_t next; /* the one that began after it */
  uint64_t id;
  uint64_t thread;    /* its PyThreadState */
  uint64_t coroutine; /* the task's outermost */
};

struct weft_python_thread_name {
  uint32_t vtid; /* 0 after the last */
  char name[44];
};

struct weft_python {
  char magic[16];
  uint64_t self; /* its own address, once all the rest is set */

  /* Addresses. */
  uint64_t interpreter; /* of one of its functions */
  uint64_t threads;     /* of the pointer to the newest PyThreadState */
  uint64_t gil, gil_end, gil_holder, gil_locked;
  uint64_t code_type, coroutine_type, generator_type;
  uint64_t task_spans; /* the oldest weft_python_task_span */
  uint64_t thread_names;
  uint64_t library, package; /* C strings: the directories of the standard library, and of weft */

  /* Offsets. */
  uint32_t object_type, object_size;
  uint32_t thread_next, thread_vtid, thread_frame;
  uint32_t has_c_frames, c_frame_frame; /* `thread_frame` may lead to a _PyCFrame first */
  uint32_t frame_code, frame_previous, frame_instruction, frame_owner, frame_top, frame_slots;
  uint32_t generator_frame, generator_state;
  uint32_t code_name, code_file, code_flags, code_first_line, code_lines, code_first_traceable;
  uint32_t code_instructions;
  uint32_t bytes_data;
  uint32_t text_length, text_state, text_ascii_data, text_compact_data;

  /* Values. */
  uint32_t text_is_ascii, text_is_compact, text_kind; /* masks */
  uint32_t is_coroutine;                              /* likewise, of `code_flags` */
  uint32_t reference_tags;                            /* low bits that are not of an address */
  uint32_t top_is_pointer;                            /* and not a number of slots */
  uint32_t awaited_depth;                             /* in slots below the top */
  int32_t owned_by_generator, first_owner_without_code;
  int32_t first_suspended, last_suspended;
};
