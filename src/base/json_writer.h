#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

#include "base/text_buffer.h"

namespace weft {

// Writes JSON piece by piece, and minds the commas and the escapes.
//
//   out.open('{').member("name", name).key("tids").array(tids).close('}');
class JsonWriter {
 public:
  enum class Layout : std::uint8_t { one_line, indented };
  JsonWriter() = default;
  explicit JsonWriter(Layout layout) : is_indented_(layout == Layout::indented) {}

  JsonWriter& open(char bracket);
  JsonWriter& close(char bracket);
  JsonWriter& key(std::string_view name);

  JsonWriter& value(std::string_view text);
  JsonWriter& value(const char* text) { return value(std::string_view(text)); }
  JsonWriter& value(bool flag) { return raw(flag ? "true" : "false"); }
  // Null unless it is finite.
  JsonWriter& value(double number);
  template <std::integral Number>
  JsonWriter& value(Number number) {
    separate();
    std::signed_integral<Number> ? out_.append_signed(number) : out_.append_unsigned(number);
    return *this;
  }
  // A strong type, such as Ticks, as its number.
  template <class Enum>
  requires std::is_enum_v<Enum> JsonWriter& value(Enum number) {
    return value(static_cast<std::underlying_type_t<Enum>>(number));
  }
  // Null if it is absent.
  template <class Content>
  JsonWriter& value(const std::optional<Content>& content) {
    return content ? value(*content) : raw("null");
  }
  // A value that is JSON already.
  JsonWriter& raw(std::string_view json);
  // With every number in quotes, or only those of one key: a browser would round the large ones.
  JsonWriter& with_quoted_numbers(std::string_view json, std::string_view only_key = {});

  template <class Content>
  JsonWriter& member(std::string_view name, const Content& content) {
    return key(name).value(content);
  }
  // Left out if it is absent.
  template <class Content>
  JsonWriter& member(std::string_view name, const std::optional<Content>& content) {
    return content ? member(name, *content) : *this;
  }

  // `write` gets each item, and writes it as one value.
  template <class Items, class Write>
  JsonWriter& array(const Items& items, Write write) {
    open('[');
    for (const auto& item : items) write(item);
    return close(']');
  }
  template <class Items>
  JsonWriter& array(const Items& items) {
    return array(items, [this](const auto& item) { this->value(item); });
  }

  std::string text() const { return std::string(out_.view()); }
  std::string line() const { return text() + '\n'; }

 private:
  void separate() {
    if (follows_value_) out_.append(',');
    if (is_indented_ && depth_ != 0 && !out_.view().ends_with(": ")) start_line();
    follows_value_ = true;
  }
  void start_line();

  TextBuffer out_;
  bool follows_value_ = false;
  bool is_indented_ = false;
  std::size_t depth_ = 0;
};

}  // namespace weft
