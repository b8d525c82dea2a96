#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "analysis/profile.h"
#include "analysis/profile_hook.h"
#include "timeline/selected_source.h"
#include "timeline/threads.h"

namespace weft {

struct ProfileOptions {
  std::vector<Hook> hooks;
  std::string machine;  // as uname gives it, for a trace of kernel events that does not say
  std::map<std::size_t, std::string> peer_machines;  // in its place, by Part::machine
};

// Pairs starts with their ends, for files and live alike.
//
// It must be given every event, since a hidden one would do what a lost one does. A pair counts if
// the selection's filters and CPUs take its start.
class Profiler {
 public:
  // The references must outlive the profiler.
  Profiler(const Timeline& timeline, ThreadDirectory& directory, const Selection& selection,
           const ProfileOptions& options);
  ~Profiler();

  // Takes events in time order. A loss must come at the start of its gap.
  void add(std::span<const Event> events);
  // Takes events that came after later ones. They break pairs as if they had been lost.
  void add_late(std::span<const Event> events);

  // What is paired so far. It changes with each add().
  Profile& profile();

 private:
  class Engine;
  std::unique_ptr<Engine> engine_;
};

// Profiles stored traces, with the hooks in `options` and those that the files hold. Throws a
// UsageError for one of the former that does not fit the traces.
Profile gather_profile(const Timeline& timeline, const Selection& selection, ProfileOptions options,
                       Problems& problems, Progress& progress);

}  // namespace weft
