#pragma once

#include <deque>
#include <unordered_map>
#include <vector>

#include "ctf/event_plan.h"
#include "event/trace.h"

namespace weft::ctf {

// A stream class, compiled.
struct StreamPlan {
  // What the reader's inner loop needs to know about one event id.
  struct Shortcut {
    static constexpr std::uint32_t kVariable = UINT32_MAX;

    const EventPlan* plan = nullptr;  // null if the event needs the Decoder
    std::uint32_t size = kVariable;   // also if padding may come first
    std::uint32_t alignment_mask = 0;
    BitField tid;
    std::uint32_t tid_run = 0;
    std::uint32_t no_tid = 0;  // all ones if the event has no thread
  };

  struct Entry {
    const EventClass* event_class;
    const EventPlan* plan;  // null if the class has an error
  };

  // Gives it a shortcut too, if its id is below `shortcut_ids`.
  void add(const EventPlan& plan, std::uint64_t shortcut_ids);

  const StreamClass* stream_class = nullptr;
  std::uint64_t frequency = 1'000'000'000;
  std::int64_t zero = 0;  // own time of the clock's value 0
  HeaderLayout header;
  std::vector<Shortcut> shortcuts;  // by id, for the low ids
  std::unordered_map<std::uint64_t, Entry> events;
};

// A trace's metadata, with a plan for each of its classes.
class TracePlan {
 public:
  // Its types are numbered from `first_index`.
  explicit TracePlan(Metadata metadata, std::size_t first_index = 0);
  TracePlan(const TracePlan&) = delete;

  const Metadata& metadata() const { return metadata_; }
  const std::vector<const EventType*>& types() const { return types_; }
  const std::vector<StreamPlan>& streams() const { return streams_; }
  // Without an id, the first. Null if there is no such class.
  const StreamPlan* find_stream(std::optional<std::uint64_t> id) const;

  // Of one of its stream classes, or of null.
  ClockInfo clock_info(const StreamPlan* stream) const;
  std::string host() const;
  // A recording or an export.
  bool from_weft() const { return from_weft_; }

 private:
  void add_stream(const StreamClass& stream_class, const std::string& prefix);

  Metadata metadata_;

  bool from_weft_;
  std::deque<EventPlan> events_;
  std::vector<const EventType*> types_;
  std::vector<StreamPlan> streams_;
};

}  // namespace weft::ctf
