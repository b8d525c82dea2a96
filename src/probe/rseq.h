#pragma once

// Commits as restartable sequences: the kernel aborts one if the thread is preempted, moved or
// signalled before its last store. Each checks that the thread still has the right to the ring, and
// that the cursor has not moved. Each processor's file defines commit_event and commit_pieces.

#if defined(__x86_64__)
#include "probe/rseq_x86_64.h"
#elif defined(__aarch64__)
#include "probe/rseq_arm64.h"
#else
#error "libweft is for x86-64 and arm64; -DWEFT_DISABLE compiles tracepoints away elsewhere"
#endif
