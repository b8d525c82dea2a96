#pragma once

#include <fmt/core.h>

#include <cerrno>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

namespace weft {

// A failure worded for the user. The first line says what went wrong and where; further lines
// give the consequence and the next step.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The command line is wrong.
class UsageError : public Error {
 public:
  using Error::Error;
};

// A system call failed.
class SystemError : public Error {
 public:
  SystemError(int code, std::string_view what);
  int code() const { return code_; }

 private:
  int code_;
};

template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
[[noreturn]] void fail_usage(fmt::format_string<Args...> format, Args&&... args) {
  throw UsageError(fmt::format(format, std::forward<Args>(args)...));
}

// Throws the message followed by errno's text.
template <class... Args>
[[noreturn]] void fail_errno(fmt::format_string<Args...> format, Args&&... args) {
  const int code = errno;
  throw SystemError(code, fmt::format(format, std::forward<Args>(args)...));
}

// Prints "weft: MESSAGE" on stderr, with further lines indented and control characters escaped.
void tell_user(std::string_view message);

}  // namespace weft
