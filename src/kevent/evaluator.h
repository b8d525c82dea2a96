#pragma once

#include <cstdint>
#include <optional>

#include "base/text_buffer.h"
#include "kevent/conversion.h"
#include "kevent/expression.h"
#include "kevent/symbols.h"

namespace weft::kevent {

// A conversion, with the expressions that it takes.
struct Substitution {
  Conversion conversion;
  Expression value;
  std::optional<Expression> width;
  std::optional<Expression> precision;
};

// Works out expressions for one untrusted record. What lies outside the record is 0 or empty.
class Evaluator {
 public:
  Evaluator(Bytes record, const Kernel& kernel)
      : record_(record), kernel_(kernel), order_(kernel.abi.order) {}

  void write(const Substitution& substitution, TextBuffer& out) const;

 private:
  std::uint64_t number(const Expression& expression) const;
  std::uint64_t element(const Expression& array, std::uint64_t index) const;
  // From where an array starts to the end of the record, since the caller knows its length.
  Bytes pointed(const Expression& expression) const;
  Bytes pointed(const Expression& expression, std::uint64_t size) const;

  void write_string(const Conversion& conversion, const Expression& expression,
                    TextBuffer& out) const;
  void write_field(const Conversion& conversion, const FormatField& field, TextBuffer& out) const;
  void write_flags(const Conversion& conversion, const Expression& flags, TextBuffer& out) const;
  void write_symbolic(const Conversion& conversion, const Expression& symbolic,
                      TextBuffer& out) const;
  void write_helper(const Expression& call, TextBuffer& out) const;
  void write_raw_array(const FormatField& field, TextBuffer& out) const;

  Bytes record_;
  const Kernel& kernel_;
  std::endian order_;
};

}  // namespace weft::kevent
