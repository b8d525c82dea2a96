#include "base/json_writer.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/escape.h"

namespace weft {

void JsonWriter::start_line() {
  out_.append('\n');
  out_.append(2 * depth_, ' ');
}

JsonWriter& JsonWriter::open(char bracket) {
  separate();
  out_.append(bracket);
  ++depth_;
  follows_value_ = false;
  return *this;
}

JsonWriter& JsonWriter::close(char bracket) {
  --depth_;
  if (is_indented_ && follows_value_) start_line();
  out_.append(bracket);
  follows_value_ = true;
  return *this;
}

JsonWriter& JsonWriter::key(std::string_view name) {
  value(name);
  out_.append(':');
  if (is_indented_) out_.append(' ');
  follows_value_ = false;
  return *this;
}

JsonWriter& JsonWriter::value(std::string_view text) {
  separate();
  append_json_string(out_, text);
  return *this;
}

JsonWriter& JsonWriter::value(double number) {
  if (!std::isfinite(number)) return raw("null");
  constexpr std::size_t kRoom = 32;
  separate();
  char* at = out_.reserve(kRoom);
  out_.commit(std::to_chars(at, at + kRoom, number).ptr);
  return *this;
}

JsonWriter& JsonWriter::raw(std::string_view json) {
  separate();
  out_.append(json);
  return *this;
}

JsonWriter& JsonWriter::with_quoted_numbers(std::string_view json, std::string_view only_key) {
  separate();
  std::string_view last_string;
  while (!json.empty()) {
    std::size_t size = 1;
    bool quotes = false;
    if (json[0] == '"') {
      while (size < json.size() && json[size] != '"') size += json[size] == '\\' ? 2 : 1;
      last_string = json.substr(1, size++ - 1);
    } else if (json[0] == '-' || (json[0] >= '0' && json[0] <= '9')) {
      size = json.find_first_not_of("0123456789+-.eE");
      quotes = only_key.empty() || last_string == only_key;
    }
    size = std::min(size, json.size());
    if (quotes) out_.append('"');
    out_.append(json.substr(0, size));
    if (quotes) out_.append('"');
    json.remove_prefix(size);
  }
  return *this;
}

}  // namespace weft
