#pragma once

#include <string>
#include <vector>

#include "event/event_type.h"
#include "output/perfetto/packets.h"

namespace weft::perfetto {

// Adds an argument to a TrackEvent.
void annotate(Message& track_event, std::string_view name, const Value& value);

inline Value text_value(std::string_view text) {
  return {Value::Type::text, 0, text};
}

// Writes the fields of one type's events as the arguments of TrackEvents.
class Annotator {
 public:
  Annotator(const EventType& type, Sequence& sequence);

  void write(const Event& event, Message& track_event);

 private:
  struct Step {
    const Field* field;
    std::uint32_t name;
  };

  std::vector<Step> steps_;
  std::string scratch_;
};

}  // namespace weft::perfetto
