#pragma once

#include <string>
#include <vector>

#include "base/text_buffer.h"
#include "ctf/event_body.h"

// The text that babeltrace2 prints by default.
namespace weft::ctf {

// Prints the fields that it is given, with commas between them.
class FieldPrinter final : public Listener {
 public:
  explicit FieldPrinter(TextBuffer& out) : out_(out) { levels_[0] = {nullptr, 0}; }

  void number(const FieldClass& type, std::uint64_t bits) override;
  void bytes(const FieldClass& type, Bytes bytes) override;
  bool begin(const FieldClass& type, std::uint64_t count, const std::uint8_t* data) override;
  void end(const FieldClass& type) override;

 private:
  struct Level {
    const FieldClass* type;
    std::uint64_t printed;
  };

  // Prints what precedes a field's value. False if the field is not shown.
  bool introduce(const FieldClass& type);

  TextBuffer& out_;
  Level levels_[kMostNesting + 3];
  int depth_ = 0;
};

// What precedes an event's name: the host and the process, where the environment gives them.
std::string line_prefix(const Metadata& metadata);

// The line of one class of events, without its time.
class LinePrinter {
 public:
  // `head` is the prefix and the name. `body` must outlive the printer.
  LinePrinter(const EventBody& body, const std::string& head);
  void write(const Event& event, TextBuffer& out) const;

 private:
  enum class Code : std::uint8_t { i32, u32, u64, i64, u16, u24, number, text, other };

  struct Step {
    Snippet before;
    Code code;
    BodyLayout::Place place;
  };

  static Code code_for(const FieldClass& type);
  void compile();
  static char* put_integer(char* at, Code code, const std::uint8_t* field);
  void write_any(const Event& event, char* at, std::size_t room, TextBuffer& out) const;

  const EventBody& body_;
  Snippet head_;
  std::vector<Step> steps_;
  Snippet tail_;
  bool has_scopes_ = false;
  bool is_plain_ = false;  // it has only decimal integers, at fixed places
  std::size_t room_ = 0;   // for all but the text fields and Code::other
};

}  // namespace weft::ctf
