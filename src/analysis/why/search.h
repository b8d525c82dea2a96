#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "analysis/why.h"

// Finding what to explain, in a whole trace.
namespace weft::why {

struct ThreadChoice {
  std::string host;  // empty for any
  std::vector<std::int32_t> tids;
};

struct SpanChoice {
  std::vector<std::string> globs;  // for its name; none for any
  std::optional<ThreadChoice> thread;
  std::size_t top = 1;
};

struct Slowest {
  std::vector<Explanation> explanations;  // the slowest first
  std::uint64_t unpaired = 0;             // begins and ends that were wanted, and had no partner
  bool saw_loss = false;
  bool saw_wrapped = false;  // a wanted span was left out, since its times wrap around
};

// The names of the spans that the traces describe, whether or not any occurred.
std::vector<std::string> span_names(const Timeline& timeline);

// The numbers of the threads that had this name. Where no table of a trace lists one, `progress` is
// for reading the events; if it is null, they are not read.
std::vector<std::int32_t> threads_named(const Timeline& timeline, const std::string& host,
                                        const std::string& comm, Progress* progress);

// A span counts if its begin is selected, and its end is within the selection's times or never
// came. One whose times wrap around goes to `problems` instead.
Slowest explain_slowest(const Timeline& timeline, const Selection& selection,
                        const SpanChoice& choice, Progress& progress, Problems& problems);

// The first thread's range within the selection's times. Where those are open, it goes from the
// thread's first event to its last. Gives nothing if no event names the thread.
std::optional<Subject> find_thread(const Timeline& timeline, const Selection& selection,
                                   const ThreadChoice& choice, Progress& progress);

}  // namespace weft::why
