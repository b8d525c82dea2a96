#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "timeline/threads.h"

namespace weft {

// Spans that are worked out from other events, in one pass before a command reads. They become a
// part of the timeline, with begin and end events, so every command gets them as it gets a
// program's, and gets the same ones after a seek. The part has no losses: a span that one may have
// broken is left out.
class DerivedSpans {
 public:
  using Name = std::uint32_t;

  // A begin or an end.
  struct Edge {
    std::int64_t ts;
    std::uint64_t order;   // in which they were made, which breaks ties
    std::uint64_t fields;  // where they are kept
    std::uint32_t author;
    std::uint32_t shape;
    std::int32_t tid;  // its Event::tid
    std::int32_t cpu;
  };

  // They will have the machine and the clock of this part.
  explicit DerivedSpans(const Part& source);
  DerivedSpans(DerivedSpans&&) noexcept;
  ~DerivedSpans();

  Name add_name(std::string name);
  // Spans with this name need not nest in their threads, or end in the one that began them.
  void let_overlap(Name name);

  // It has the payload of `fields`, if that is given.
  Edge edge(std::int64_t ts, const Thread& author, std::int32_t tid, std::int32_t cpu,
            const Event* fields = nullptr);
  // In any order. One without an end was still open when the events ended.
  void add(Name name, const Edge& begin, const std::optional<Edge>& end);
  void add_end_without_begin(Name name, const Edge& end);

  // Moves them to a new part, unless there are none. References to parts do not survive that.
  void move_to(Timeline& timeline);

 private:
  class Store;
  std::unique_ptr<Store> store_;
  Part part_;
};

bool is_derived(const Trace& trace);
bool is_derived(const EventType& type);
// The event must be of a derived type.
const Thread& derived_author(const Event& event);

}  // namespace weft
