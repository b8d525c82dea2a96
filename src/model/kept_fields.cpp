#include "model/kept_fields.h"

namespace weft {

class KeptFields::Keeper final : public FieldVisitor {
 public:
  explicit Keeper(std::vector<Piece>& pieces) : pieces_(pieces) {}

  void scalar(std::string_view name, const Value& value) override {
    pieces_.push_back(
        {Call::scalar, std::string(name), {value.type, value.bits}, std::string(value.text)});
  }
  void begin_array(std::string_view name) override { add(Call::begin_array, name); }
  void end_array() override { add(Call::end_array, {}); }
  void begin_structure(std::string_view name) override { add(Call::begin_structure, name); }
  void end_structure() override { add(Call::end_structure, {}); }

 private:
  using Call = Piece::Call;

  void add(Call call, std::string_view name) { pieces_.push_back({call, std::string(name)}); }

  std::vector<Piece>& pieces_;
};

KeptFields::KeptFields(const Event& event) {
  std::string scratch;
  for (const Field& field : event.type->fields) {
    if (field.role != Field::Role::payload) continue;
    Value value{Value::Type::compound};
    if (field.type != value.type) value = event.type->read(event, field, scratch);
    Field& kept = fields.emplace_back(Field{field.name, value.type, field.role, field.hex});
    kept.index = fields.size() - 1;
    // A number keeps its width, which its hexadecimal shows.
    if (field.width != 0 && value.type != Value::Type::null) {
      kept.width = field.width;
      kept.order = field.order;
      kept.offset = bytes_.size();
      bytes_.insert(bytes_.end(), event.data + field.offset,
                    event.data + field.offset + field.width);
    }
    Keeper keeper(pieces_.emplace_back());
    value.type == Value::Type::compound ? event.type->visit_field(event, field, keeper)
                                        : keeper.scalar(field.name, value);
  }
}

Value KeptFields::decode_field(const Event&, const Field& field, std::string&) const {
  if (field.type == Value::Type::compound) return {field.type};
  const Piece& piece = pieces_[field.index].front();
  return {piece.value.type, piece.value.bits, piece.text};
}

void KeptFields::visit_field(const Event&, const Field& field, FieldVisitor& visitor) const {
  for (const Piece& piece : pieces_[field.index]) {
    switch (piece.call) {
      case Piece::Call::scalar:
        visitor.scalar(piece.name, {piece.value.type, piece.value.bits, piece.text});
        break;
      case Piece::Call::begin_array:
        visitor.begin_array(piece.name);
        break;
      case Piece::Call::end_array:
        visitor.end_array();
        break;
      case Piece::Call::begin_structure:
        visitor.begin_structure(piece.name);
        break;
      case Piece::Call::end_structure:
        visitor.end_structure();
    }
  }
}

}  // namespace weft
