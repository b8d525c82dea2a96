#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "timeline/selection.h"

// The program events of the group "weft", but for weft:printf, are weft's own: its helper library
// writes them, or they are worked out while reading. A command sees them only if they are named, or
// if they are the best spans that there are.
namespace weft {

inline constexpr const char* kTurnSpan = "weft:turn";
// A process's main thread, until it first waits for input.
inline constexpr const char* kStartSpan = "weft:start";

bool is_helpers(const EventType& type);

// Whether a filter gives this very name. A pattern that merely covers it, such as "weft:.*", does
// not.
bool names_event(const Selection& selection, std::string_view name);

// Whether counts and tables of events have this type's. The others are seen only as spans.
bool is_listed(const EventType& type, const Selection& selection);

// What a command asks of weft's own events.
struct HelperWishes {
  const Selection& selection;
  bool reads_spans = false;
  bool has_hooks = false;                 // their pairs are the trace's own spans
  std::vector<std::string> span_globs{};  // one that begins with "weft:" names what it matches

  bool names(const std::string& name) const;
  bool uses_turns(const Timeline& timeline) const;
};

bool has_event_type(const Part& part, std::string_view name);

// Of those that the timeline has now.
std::vector<const EventType*> hidden_types(const Timeline& timeline, const HelperWishes& wishes);

// Takes those out of each trace's types and sources.
void hide_helper_events(Timeline& timeline, const HelperWishes& wishes);

// The part's trace with nothing hidden, for an analysis that reads the helper's instants.
const Trace& with_helper_events(const Part& part);

// Does the same for live events, whose types are described as they come.
class LiveScreen {
 public:
  // The timeline and the selection must outlive it.
  LiveScreen(const Timeline& timeline, HelperWishes wishes)
      : timeline_(timeline), wishes_(std::move(wishes)) {}

  // Removes what is hidden. `authors` is empty, or has one for each event.
  template <class Author>
  void apply(std::vector<Event>& events, std::vector<Author>& authors) {
    if (!hides_any()) return;
    std::size_t kept = 0;
    for (std::size_t i = 0; i < events.size(); ++i) {
      if (hides(events[i])) continue;
      if (!authors.empty()) authors[kept] = authors[i];
      events[kept++] = events[i];
    }
    events.resize(kept);
    if (!authors.empty()) authors.resize(kept);
  }

 private:
  bool hides_any();
  bool hides(const Event& event) const;

  const Timeline& timeline_;
  const HelperWishes wishes_;
  std::size_t type_count_ = 0;
  std::vector<const EventType*> hidden_;
};

}  // namespace weft
