#pragma once

#include <cstdint>
#include <string_view>

namespace weft::ring {

// One of the labels in "idle, busy, failed = -1, spare = 0x10 ... 0x1f". As in C, one without a
// value follows the one before. A backslash makes the next character part of the label.
struct Label {
  std::string_view name;  // with its backslashes
  std::uint64_t first = 0;
  std::uint64_t last = UINT64_MAX;
};

class LabelReader {
 public:
  explicit LabelReader(std::string_view text) : at_(text.data()), end_(at_ + text.size()) {}

  // False at the end, or at a mistake.
  bool next(Label& label) {
    skip_spaces();
    const char* const start = at_;
    const char* stop = at_;
    while (at_ != end_ && *at_ != ',' && *at_ != '=') {
      const bool is_space = *at_ == ' ';
      at_ += *at_ == '\\' && at_ + 1 != end_ ? 2 : 1;
      if (!is_space) stop = at_;
    }
    if (at_ == start && at_ == end_) return false;
    label = {{start, static_cast<std::size_t>(stop - start)}, following_, following_};
    if (take("=")) {
      label.last = label.first = number();
      if (take("...")) label.last = number();
    }
    is_sound_ &= take(",") || at_ == end_;
    following_ = label.last + 1;
    return is_sound_;
  }

  // Reads to the end.
  bool is_sound() {
    for (Label label; next(label);) {
    }
    return is_sound_;
  }

 private:
  void skip_spaces() {
    while (at_ != end_ && *at_ == ' ') ++at_;
  }

  bool take(std::string_view word) {
    skip_spaces();
    if (!std::string_view(at_, end_ - at_).starts_with(word)) return false;
    at_ += word.size();
    return true;
  }

  std::uint64_t number() {
    const bool is_negative = take("-");
    const std::size_t base = take("0x") ? 16 : 10;
    const char* const start = at_;
    std::uint64_t value = 0;
    for (; at_ != end_; ++at_) {
      const char lower = *at_ >= 'A' && *at_ <= 'F' ? static_cast<char>(*at_ - 'A' + 'a') : *at_;
      const std::size_t digit = std::string_view("0123456789abcdef", base).find(lower);
      if (digit == std::string_view::npos) break;
      is_sound_ &= !__builtin_mul_overflow(value, base, &value) &&
                   !__builtin_add_overflow(value, digit, &value);
    }
    is_sound_ &= at_ != start;
    return is_negative ? -value : value;
  }

  const char* at_;
  const char* const end_;
  std::uint64_t following_ = 0;
  bool is_sound_ = true;
};

}  // namespace weft::ring
