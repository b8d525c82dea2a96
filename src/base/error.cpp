#include "base/error.h"

#include <cstdio>
#include <system_error>

#include "base/text.h"

namespace weft {

SystemError::SystemError(int code, std::string_view what)
    : Error(fmt::format("{}: {}", what, std::generic_category().message(code))), code_(code) {}

void tell_user(std::string_view message) {
  std::string text;
  for (std::string_view line : split(message, '\n')) {
    text += text.empty() ? "weft: " : "  ";
    text += printable(line);
    text += '\n';
  }
  std::fwrite(text.data(), 1, text.size(), stderr);
}

}  // namespace weft
