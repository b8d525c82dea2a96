#pragma once

#include <string>
#include <vector>

#include "event/event_type.h"

namespace weft {

// The payload of one event, decoded, for use after its bytes are gone. It is the type of just that
// event, so whatever prints fields prints these.
class KeptFields final : public EventType {
 public:
  explicit KeptFields(const Event& event);

  Event event() const {
    return {0,         this, nullptr, bytes_.data(), static_cast<std::uint32_t>(bytes_.size()),
            kNoThread, 0};
  }

  void visit_field(const Event& event, const Field& field, FieldVisitor& visitor) const override;

 private:
  // One call of a FieldVisitor.
  struct Piece {
    enum class Call : std::uint8_t {
      scalar,
      begin_array,
      end_array,
      begin_structure,
      end_structure
    };

    Call call;
    std::string name;
    Value value;
    std::string text;  // of `value`
  };
  class Keeper;

  Value decode_field(const Event& event, const Field& field, std::string& scratch) const override;

  std::vector<std::uint8_t> bytes_;
  std::vector<std::vector<Piece>> pieces_;  // by field
};

}  // namespace weft
