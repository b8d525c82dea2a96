#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "dat/options.h"
#include "event/problems.h"
#include "event/trace.h"

namespace weft::dat {

// Whether `path` is a regular file that starts as a trace.dat does.
bool looks_like_dat(const std::string& path);

// Reads a trace.dat's metadata. Damage goes to `problems`, which must outlive the trace. Throws an
// Error if the file is not a trace.dat, is of a kind that weft does not know, or passes a limit.
std::unique_ptr<Trace> open_trace(const std::string& path, Problems& problems);

// If `host` lists `guest` as its guest, its KVM events will show that kernel's symbols. Call it for
// any two traces, before reading; `guest` must then last as long as `host`'s events.
void link_guest(Trace& host, const Trace& guest);

// What a trace.dat's GUEST options and its TIME_SHIFT say. Any other trace has neither.
std::vector<Guest> guests_of(const Trace& trace);
const ShiftTable* shift_table_of(const Trace& trace);

// The payload of the first such option, if `trace` is a trace.dat and has one.
std::optional<Bytes> find_option(const Trace& trace, OptionId id);

}  // namespace weft::dat
