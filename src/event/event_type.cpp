#include "event/event_type.h"

namespace weft {
namespace {

class LossType final : public EventType {
 public:
  LossType() {
    name = label = "weft:lost";
    kind = Kind::lost;
    fields = {{.name = "count", .type = Value::Type::unsigned_integer, .index = 0},
              {.name = "reason", .type = Value::Type::text, .index = 1}};
  }

 private:
  Value decode_field(const Event& event, const Field& field, std::string&) const override {
    const Loss& loss = event.loss();
    if (field.index == 1) return {Value::Type::text, 0, name_of(loss.reason)};
    return loss.count ? Value{Value::Type::unsigned_integer, *loss.count} : Value{};
  }
};

}  // namespace

const Field* EventType::find_field(std::string_view field_name) const {
  for (const Field& field : fields) {
    if (field.name == field_name) return &field;
  }
  return nullptr;
}

const Field* EventType::find_field(Field::Role role) const {
  for (const Field& field : fields) {
    if (field.role == role) return &field;
  }
  return nullptr;
}

void EventType::visit_field(const Event& event, const Field& field, FieldVisitor& visitor) const {
  std::string scratch;
  visitor.scalar(field.name, read(event, field, scratch));
}

bool EventType::write_body(const Event&, BodyStyle, TextBuffer&) const {
  return false;
}

bool EventType::write_babeltrace(const Event&, TextBuffer&) const {
  return false;
}

bool EventType::is_folded(const Event&, BodyStyle) const {
  return false;
}

const EventType& loss_type() {
  static const LossType type;
  return type;
}

}  // namespace weft
