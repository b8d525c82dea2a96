#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "kevent/type_table.h"

namespace weft::kevent {

// Works out, in one CPU's order, what the text of a function tracer's event needs from the events
// around it, so that the text can be written in any order. It goes into Event::detail:
//
//   function         its level of indentation
//   funcgraph_entry  1 plus the call's duration, if its exit is the very next event; else 0
//   funcgraph_exit   1 if it is that next event
//
// The reader itself sets that of a kernel_stack, to the number of bytes that may be read after its
// record: -R shows the eight callers that the format declares, even if the stack is shorter.
class CallTracker {
 public:
  explicit CallTracker(const TypeTable& type_table) : kernel_(type_table.kernel()) {}

  // A last event that waits_for_next() must be given again, as the first of the next call.
  void annotate(std::span<Event> events);
  static bool waits_for_next(const Event& event);

 private:
  // The fields of one type, found once.
  struct Fields {
    const EventType* type = nullptr;
    const FormatField* field[3] = {};

    // False if one is missing.
    bool find(const Event& event, std::initializer_list<std::string_view> names);
  };

  std::uint64_t indent(const Event& call);
  void fold(Event& entry, Event& exit);

  const Kernel& kernel_;
  std::vector<std::string_view> callers_;
  Fields function_;
  Fields entry_;
  Fields exit_;
};

}  // namespace weft::kevent
