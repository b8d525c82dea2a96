#pragma once

#include <string>
#include <vector>

#include "ctf/export/field_writer.h"
#include "ctf/metadata.h"
#include "event/event_type.h"

namespace weft::ctf {

// Encodes events of any format through their Fields. A field's type may differ between events of
// one type (it is null in a short one), so each shape of values gets an event class of its own.
class ValueEncoder final : private FieldVisitor {
 public:
  // Appends the event's contexts and payload to `out`. Equal shapes of one type have equal classes.
  const std::string& encode(const Event& event, FieldWriter& out);
  // The class of the event's shape, without its ids.
  EventClass describe(const Event& event);

 private:
  struct OpenArray {
    std::size_t length_offset;
    std::uint32_t count;
    char element;
  };

  void visit_scope(const Event& event, bool payload);
  char write(const Value& value);
  void declare(std::string_view name, FieldClass type);

  void scalar(std::string_view name, const Value& value) override;
  void begin_array(std::string_view name) override;
  void end_array() override;
  void begin_structure(std::string_view name) override;
  void end_structure() override;
  void refuse_nesting() const;
  void close();

  FieldWriter* out_ = nullptr;
  const Field* field_ = nullptr;
  std::string shape_;
  std::optional<OpenArray> array_;
  std::vector<FieldClass> open_;  // only while describing: the scope, and what is open in it
};

}  // namespace weft::ctf
