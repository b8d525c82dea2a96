#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ctf/babeltrace_text.h"
#include "ctf/event_body.h"
#include "ctf/printf_format.h"
#include "event/event_type.h"
#include "event/labelled.h"

namespace weft::ctf {

// A CTF event class, compiled.
class EventPlan final : public EventType, public Labelled {
 public:
  // `prefix` is the trace's line_prefix().
  EventPlan(const StreamClass& stream, const EventClass& event, const std::string& prefix);

  const StreamClass& stream_class() const { return stream_; }
  const EventClass& event_class() const { return event_; }
  const EventBody& body() const { return body_; }

  void visit_field(const Event& event, const Field& field, FieldVisitor& visitor) const override;
  bool write_babeltrace(const Event& event, TextBuffer& out) const override;
  bool has_labels(const Field& field) const override;
  std::string_view label_of(const Field& field, std::uint64_t bits) const override;

 private:
  Value decode_field(const Event& event, const Field& field, std::string& scratch) const override;
  Value read_member(const Event& event, const EventBody::Member& member,
                    std::string& scratch) const;
  Value format_message(const Event& event, std::string& scratch) const;

  void add_payload();
  void add_contexts();
  void add_field(const EventBody::Member& member, Field::Role role, std::string_view field_name);

  const StreamClass& stream_;
  const EventClass& event_;
  EventBody body_;
  LinePrinter line_;
  std::vector<EventBody::Member> members_;  // by Field::index; without a type for printf's `msg`
  std::optional<PrintfFormat> format_;
  std::vector<EventBody::Member> arguments_;
};

}  // namespace weft::ctf
