#pragma once

#include <memory>

#include "event/event_type.h"
#include "formats/perf/named_stacks.h"
#include "kevent/type_table.h"

namespace weft::perf {

// A kind of event of a perf.data. Its last field is `stack`, if it has one.
class PerfType final : public EventType {
 public:
  // Of an attr's samples. `formats` describes it, if it is a tracepoint.
  PerfType(const Attr& attr, const kevent::TypeTable& formats, const NamedStacks& stacks);
  PerfType(OwnType own, std::endian order);

  // Null unless Event::data is that event's record.
  const kevent::KernelEvent* tracepoint() const { return tracepoint_; }

  void visit_field(const Event& event, const Field& field, FieldVisitor& visitor) const override;
  bool write_body(const Event& event, BodyStyle style, TextBuffer& out) const override;

 private:
  Value decode_field(const Event& event, const Field& field, std::string& scratch) const override;
  void add_field(const char* field_name, Value::Type type);
  std::uint64_t address_of(const Event& sample) const;
  bool is_stack(const Field& field) const {
    return stacks_ != nullptr && field.index + 1 == fields.size();
  }
  Event as_tracepoint(Event event) const;

  const std::endian order_;
  const Attr* attr_ = nullptr;
  const kevent::KernelEvent* tracepoint_ = nullptr;
  const NamedStacks* stacks_ = nullptr;
};

}  // namespace weft::perf
