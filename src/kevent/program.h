#pragma once

#include <cstdint>
#include <vector>

#include "base/text_buffer.h"
#include "kevent/pieces.h"

namespace weft::kevent {

// Pieces, compiled for speed. Nearly every substitution in practice is a field shown in decimal or
// hex, a short string, or a name for a small number; those are steps that need no evaluator.
class Program {
 public:
  // The format that the pieces point into, and `kernel`, must outlive the program.
  Program(std::vector<Piece> pieces, const Kernel& kernel);

  void run(Bytes record, TextBuffer& out) const;

 private:
  enum class Action : std::uint8_t {
    nothing,
    signed_decimal,
    unsigned_decimal,
    padded_decimal,
    hex,
    short_text,  // char[16], as task names are
    lookup,
    evaluate,
  };

  // A number is loaded as the 8 bytes that end with its field, and shifted into place.
  struct Step {
    Snippet literal;
    Action action = Action::evaluate;
    std::uint8_t before = 0;  // bits that are not the field's
    std::uint8_t unused = 0;  // high bits that the conversion drops
    std::uint8_t digits = 1;  // at least
    std::uint32_t offset = 0;
    std::uint32_t first_text = 0;  // in `texts_`, for a lookup
    std::uint32_t piece = 0;
  };

  void plan(const Substitution& substitution, Step& step);
  bool plan_load(const FormatField& field, Step& step);
  void plan_number(const Conversion& conversion, Step& step);
  void plan_lookup(const Substitution& substitution, const FormatField& field, Step& step);
  char* evaluate(const Step& step, Bytes record, char* at, TextBuffer& out) const;
  void run_slowly(Bytes record, TextBuffer& out) const;

  std::vector<Piece> pieces_;
  const Kernel* kernel_;
  std::vector<Step> steps_;
  std::vector<Snippet> texts_;
  std::size_t room_ = 0;        // for all the steps but those evaluated
  std::size_t least_size_ = 0;  // of a record that holds all that the steps load
};

}  // namespace weft::kevent
