#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "event/value.h"

namespace weft::ctf {

// A printf format from a trace, applied to stored arguments. It prints what glibc would have, and
// is safe with any format and any arguments: a conversion that has none is printed as written.
class PrintfFormat {
 public:
  explicit PrintfFormat(std::string_view format);

  // If the format has %m, the last argument is errno.
  void append(std::span<const Value> arguments, std::string& out) const;

 private:
  // A width or a precision.
  struct Amount {
    std::optional<int> value;
    std::optional<std::size_t> argument;
  };

  struct Conversion {
    std::string before;
    std::string written;
    std::string flags;
    Amount width;
    Amount precision;
    int bits = 32;
    char letter = 0;
    std::size_t argument = 0;
  };

  bool parse(std::string_view& rest, Conversion& conversion);
  Amount parse_amount(std::string_view& rest);
  static bool convert(const Conversion& conversion, std::span<const Value> arguments,
                      std::string& out);

  std::vector<Conversion> conversions_;
  std::string tail_;
  std::size_t next_argument_ = 0;
};

}  // namespace weft::ctf
