#pragma once

#include <string>

#include "ctf/decoder.h"
#include "event/value.h"

// From decoded fields to the values of the event model.
namespace weft::ctf {

// How a null pointer is stored in a Meaning::nullable_text.
inline constexpr std::string_view kNullText("(null)\0", 7);

Value::Type value_type(const FieldClass& type);
Value number_value(const FieldClass& type, std::uint64_t bits);
Value bytes_value(const FieldClass& type, Bytes bytes, std::string& scratch);

// Keeps the value of one field that is not compound.
class ValueCatcher final : public Listener {
 public:
  explicit ValueCatcher(std::string& scratch) : scratch_(scratch) {}

  void number(const FieldClass& type, std::uint64_t bits) override {
    value = number_value(type, bits);
  }
  void bytes(const FieldClass& type, Bytes bytes) override {
    value = bytes_value(type, bytes, scratch_);
  }
  bool begin(const FieldClass& type, std::uint64_t count, const std::uint8_t* data) override;
  void end(const FieldClass&) override {}

  Value value;

 private:
  std::string& scratch_;
};

// Passes one field to a FieldVisitor. A variant or an optional is seen as what it holds.
class VisitorFeeder final : public Listener {
 public:
  VisitorFeeder(std::string_view name, FieldVisitor& visitor)
      : visitor_(visitor), given_name_(name) {}

  void number(const FieldClass& type, std::uint64_t bits) override;
  void bytes(const FieldClass& type, Bytes bytes) override;
  bool begin(const FieldClass& type, std::uint64_t count, const std::uint8_t* data) override;
  void end(const FieldClass& type) override;

 private:
  std::string_view name_of(const FieldClass& type);

  FieldVisitor& visitor_;
  std::optional<std::string_view> given_name_;  // for the next field, instead of its own
  std::string scratch_;
};

}  // namespace weft::ctf
