#include "timeline/copied_fields.h"

// A field is its size and then its pieces. Each piece is one call of a FieldVisitor.
namespace weft {
namespace {

struct PieceHead {
  enum class Call : std::uint8_t { scalar, begin_array, end_array, begin_structure, end_structure };

  std::uint64_t bits;
  std::uint32_t text_size;
  std::uint16_t name_size;
  Call call;
  Value::Type type;
};

class PieceWriter final : public FieldVisitor {
 public:
  explicit PieceWriter(std::string& out) : out_(out) {}

  void scalar(std::string_view name, const Value& value) override {
    add(Call::scalar, name, value);
  }
  void begin_array(std::string_view name) override { add(Call::begin_array, name); }
  void end_array() override { add(Call::end_array); }
  void begin_structure(std::string_view name) override { add(Call::begin_structure, name); }
  void end_structure() override { add(Call::end_structure); }

 private:
  using Call = PieceHead::Call;

  void add(Call call, std::string_view name = {}, const Value& value = {Value::Type::compound}) {
    name = name.substr(0, UINT16_MAX);
    const PieceHead head{value.bits, static_cast<std::uint32_t>(value.text.size()),
                         static_cast<std::uint16_t>(name.size()), call, value.type};
    out_.append(reinterpret_cast<const char*>(&head), sizeof head).append(name).append(value.text);
  }

  std::string& out_;
};

// A probe's address says no more than its name.
bool is_copied(const Field& field) {
  return field.role == Field::Role::payload && !field.name.starts_with("__probe_");
}

struct ReadPiece {
  PieceHead::Call call;
  std::string_view name;
  Value value;
};

ReadPiece take_piece(std::string_view& pieces) {
  PieceHead head{};
  std::memcpy(&head, pieces.data(), sizeof head);
  const std::string_view rest = pieces.substr(sizeof head);
  pieces = rest.substr(head.name_size + head.text_size);
  return {head.call,
          rest.substr(0, head.name_size),
          {head.type, head.bits, rest.substr(head.name_size, head.text_size)}};
}

std::string_view pieces_of(const Event& event, const Field& field) {
  const auto* at = reinterpret_cast<const char*>(event.data);
  for (std::uint32_t i = 0; i < field.index; ++i)
    at += sizeof(std::uint64_t) + load<std::uint64_t>(at);
  return {at + sizeof(std::uint64_t), load<std::uint64_t>(at)};
}

}  // namespace

void copy_fields(const Event& event, std::string& out) {
  PieceWriter writer(out);
  std::string scratch;
  for (const Field& field : event.type->fields) {
    if (!is_copied(field)) continue;
    const std::size_t start = out.append(sizeof(std::uint64_t), '\0').size();
    Value value{Value::Type::compound};
    if (field.type != value.type) value = event.type->read(event, field, scratch);
    value.type == Value::Type::compound ? event.type->visit_field(event, field, writer)
                                        : writer.scalar({}, value);
    store<std::uint64_t>(&out[start - sizeof(std::uint64_t)], out.size() - start);
  }
}

CopiedType::CopiedType(const EventType* original) {
  if (original == nullptr) return;
  for (const Field& field : original->fields) {
    if (!is_copied(field)) continue;
    fields.push_back({.name = field.name,
                      .type = field.type,
                      .hex = field.hex,
                      .index = static_cast<std::uint32_t>(fields.size()),
                      .element = field.element});
  }
}

Value CopiedType::decode_field(const Event& event, const Field& field, std::string&) const {
  std::string_view pieces = pieces_of(event, field);
  return pieces.empty() ? Value{} : take_piece(pieces).value;
}

void CopiedType::visit_field(const Event& event, const Field& field, FieldVisitor& visitor) const {
  using Call = PieceHead::Call;
  if (field.role != Field::Role::payload) return EventType::visit_field(event, field, visitor);
  std::string_view pieces = pieces_of(event, field);
  for (bool is_first = true; !pieces.empty(); is_first = false) {
    const ReadPiece piece = take_piece(pieces);
    const std::string_view its_name = is_first ? std::string_view(field.name) : piece.name;
    if (piece.call == Call::scalar) visitor.scalar(its_name, piece.value);
    if (piece.call == Call::begin_array) visitor.begin_array(its_name);
    if (piece.call == Call::end_array) visitor.end_array();
    if (piece.call == Call::begin_structure) visitor.begin_structure(its_name);
    if (piece.call == Call::end_structure) visitor.end_structure();
  }
}

}  // namespace weft
