#pragma once

// libtracefs 1.6 passes 0 for an enum in an inline function that weft does not use. C++ refuses
// that, so the argument is dropped.
#define tracefs_hist_command(instance, hist, command) tracefs_hist_command(instance, hist)
extern "C" {
#include <tracefs.h>
}
#undef tracefs_hist_command
