#pragma once

#include <memory>
#include <string>
#include <vector>

#include "timeline/timeline.h"

// Made-up events and traces, for unit tests.
namespace weft {

// A field `n` is the event's `detail`, and any other the 32-bit integer at its place in the data.
class FakeType final : public EventType {
 public:
  FakeType(const char* title, Kind of, const std::vector<std::string>& names = {"n"}) {
    name = title;
    kind = of;
    for (const std::string& field : names) {
      const auto place = static_cast<std::uint32_t>(fields.size());
      const auto role = field == "id" ? Field::Role::span_id : Field::Role::payload;
      fields.push_back({field, Value::Type::signed_integer, role, false, 4, std::endian::native,
                        4 * place, place});
      if (field == "n") fields.back().width = 0;
    }
  }

 private:
  Value decode_field(const Event& event, const Field& field, std::string&) const override {
    return {field.type, event.detail};
  }
};

class FakeTrace : public Trace {
 public:
  const std::vector<const EventType*>& types() const override { return types_; }
  std::string describe() const override { return {}; }
  std::vector<std::unique_ptr<Source>> open_sources(const TimeOptions&) const override {
    return {};
  }

 protected:
  std::vector<const EventType*> types_;
};

inline Timeline one_trace() {
  Timeline timeline{.inputs = {Input{}}};
  timeline.parts.push_back({std::make_unique<FakeTrace>()});
  return timeline;
}

}  // namespace weft
