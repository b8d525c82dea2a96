#pragma once

#include <string>
#include <vector>

#include "event/event_type.h"
#include "output/perfetto/packets.h"

namespace weft::perfetto {

// Writes one type's kernel events, but for context switches, into FtraceEvents: in Perfetto's own
// message where it has one, since only those make tracks, and else as generic events.
class FtracePayload {
 public:
  explicit FtracePayload(const EventType& type);

  void write(const Event& event, Message& ftrace_event);
  void write_generic(const Event& event, Message& ftrace_event);

  // The field of FtraceEvent that write() fills.
  std::uint32_t message() const { return message_; }

 private:
  struct Step {
    const Field* field;
    std::uint32_t number;
    int offset;
  };
  struct GenericStep {
    const Field* field;
    std::string name;
    bool is_code_address;
  };

  std::vector<GenericStep> generic_steps_;
  std::uint32_t message_ = FtraceEvent::generic;
  std::vector<Step> steps_;
  std::string name_;
  std::string scratch_;
  TextBuffer text_;
};

}  // namespace weft::perfetto
