#include "formats/chrome/event_parser.h"

#include <simdjson.h>

#include <cstring>
#include <deque>
#include <string>

#include "base/escape.h"
#include "base/numbers.h"

namespace weft::chrome {

using imported::text_value;

class EventParser::Impl {
 public:
  explicit Impl(std::string_view file) : file_end_(file.data() + file.size()) {}

  JsonEvent* parse(std::string_view json) {
    simdjson::error_code error = attempt(json, file_end_ - json.data());
    if (error == simdjson::UTF8_ERROR) error = attempt(valid_utf8(json, mended_), 0);
    return error == simdjson::SUCCESS ? &event_ : nullptr;
  }

 private:
  using Json = simdjson::ondemand::value;
  using JsonType = simdjson::ondemand::json_type;

  // Objects that lie deeper in the arguments stay JSON.
  static constexpr int kDeepest = 8;
  static constexpr std::size_t kLongestName = 256;

  // The parser reads a little past the end.
  simdjson::error_code attempt(std::string_view json, std::size_t room) try {
    if (room < json.size() + simdjson::SIMDJSON_PADDING) {
      padded_.assign(json).append(simdjson::SIMDJSON_PADDING, ' ');
      json = {padded_.data(), json.size()};
    }
    made_count_ = 0;
    event_.arguments.clear();
    event_ = {.arguments = std::move(event_.arguments)};
    simdjson::ondemand::document document =
        parser_.iterate(json, json.size() + simdjson::SIMDJSON_PADDING);
    for (auto found : document.get_object()) {
      // A copy of it would stall on the stores that have just made it.
      if (found.error() != simdjson::SUCCESS) return found.error();
      simdjson::ondemand::field& member = found.value_unsafe();
      const std::string_view key = key_of(member);
      read_member(key, member.value());
    }
    return simdjson::SUCCESS;
  } catch (const simdjson::simdjson_error& error) {
    return error.error();
  }

  static std::string_view key_of(simdjson::ondemand::field& member) {
    const char* const begin = member.key().raw();
    const char* end = begin;
    while (*end != '"' && *end != '\\') ++end;
    return *end == '"' ? std::string_view(begin, end) : member.unescaped_key().value();
  }

  // A string's content, or any other value as it is written; empty for null.
  [[gnu::always_inline]] std::string_view text_of(Json& value) {
    std::string_view token = value.raw_json_token();
    if (token.starts_with('{') || token.starts_with('[')) return minified(value);
    while (!token.empty() && static_cast<unsigned char>(token.back()) <= ' ')
      token.remove_suffix(1);
    if (!token.starts_with('"')) return token == "null" ? "" : token;
    if (token.size() < 2) throw simdjson::simdjson_error(simdjson::STRING_ERROR);
    std::string_view text = token.substr(1, token.size() - 2);
    // Half of a surrogate pair has no UTF-8, so such a string keeps its escapes.
    if (text.find('\\') == std::string_view::npos) return consumed(value, text);
    const simdjson::simdjson_result<std::string_view> unescaped = value.get_string();
    return unescaped.error() == simdjson::SUCCESS ? unescaped.value_unsafe() : text;
  }

  // The parser takes a string that was passed over for a key, if a colon follows.
  static std::string_view consumed(Json& value, std::string_view text) {
    value.get_raw_json_string().value();
    return text;
  }

  std::string_view minified(Json& value) {
    const std::string_view json = simdjson::to_json_string(value);
    std::string& text = make_string();
    text.resize(json.size() + simdjson::SIMDJSON_PADDING);
    std::size_t size = 0;
    if (const auto error = simdjson::minify(json.data(), json.size(), text.data(), size))
      throw simdjson::simdjson_error(error);
    return {text.data(), size};
  }

  std::string& make_string() {
    if (made_count_ == made_.size()) made_.emplace_back();
    return made_[made_count_++];
  }

  std::string_view* plain_member(std::string_view key) {
    // With a constant size, each comparison is one instruction.
    const auto is = [key]<std::size_t kSize>(const char(&name)[kSize]) {
      return key.size() == kSize - 1 && std::memcmp(key.data(), name, kSize - 1) == 0;
    };
    return is("ph")      ? &event_.phase
           : is("ts")    ? &event_.ts
           : is("pid")   ? &event_.pid
           : is("tid")   ? &event_.tid
           : is("dur")   ? &event_.duration
           : is("cat")   ? &event_.category
           : is("name")  ? &event_.name
           : is("id")    ? &event_.id
           : is("scope") ? &event_.scope
                         : nullptr;
  }

  void read_member(std::string_view key, Json& value) {
    event_.has_members = true;
    if (std::string_view* text = plain_member(key)) {
      *text = text_of(value);
      return;
    }
    if (key == "args") return read_argument(is_object(value) ? "" : key, value, 0);
    if (key != "id2" || !is_object(value)) return;
    for (simdjson::ondemand::field member : value.get_object()) {
      event_.has_local_id = key_of(member) == "local";
      event_.id = text_of(member.value());
    }
  }

  static bool is_object(Json& value) { return value.raw_json_token().starts_with('{'); }

  void read_argument(std::string_view name, Json& value, int depth) {
    if (is_object(value) && depth < kDeepest) {
      for (simdjson::ondemand::field member : value.get_object()) {
        if (event_.arguments.size() == imported::kMostFields) continue;
        std::string_view key = key_of(member).substr(0, kLongestName);
        if (!name.empty()) key = make_string().assign(name).append("_").append(key);
        read_argument(key, member.value(), depth + 1);
      }
      return;
    }
    const bool is_text = value.raw_json_token().starts_with('"');
    const std::string_view text = text_of(value);
    if (is_text) {
      event_.arguments.push_back({name, text_value(text)});
    } else if (text == "true" || text == "false") {
      event_.arguments.push_back({name, {Value::Type::boolean, text == "true" ? 1U : 0U}});
    } else if (!text.empty()) {
      // This takes Python's NaN and Infinity too.
      event_.arguments.push_back({name, imported::number_or_text(text)});
    }
  }

  const char* const file_end_;
  simdjson::ondemand::parser parser_;
  JsonEvent event_;
  std::string padded_;
  std::string mended_;
  std::deque<std::string> made_;  // the first `made_count_` hold texts of the event
  std::size_t made_count_ = 0;
};

EventParser::EventParser(std::string_view file) : impl_(std::make_unique<Impl>(file)) {}

EventParser::~EventParser() = default;

JsonEvent* EventParser::parse(std::string_view json) {
  return impl_->parse(json);
}

std::optional<std::int64_t> nanoseconds_in(std::string_view microseconds) {
  // Half the range, so that any two times have a difference.
  constexpr std::uint64_t kLargest = INT64_MAX / 2;
  // More digits than this are below a nanosecond, or out of range.
  constexpr int kMostDigits = 19;
  const bool is_negative = microseconds.starts_with('-');
  const char* at = microseconds.data() + (is_negative ? 1 : 0);
  const char* const end = microseconds.data() + microseconds.size();
  std::uint64_t ns = 0;
  std::int64_t exponent = 3;  // of ten, that `ns` is still to be multiplied with
  int digits = 0;
  bool has_digits = false;
  std::optional<bool> rounds_up;  // as the first digit that did not fit says
  const auto take_digits = [&](int weight) {
    for (; at != end && *at >= '0' && *at <= '9'; ++at, has_digits = true) {
      if (digits == kMostDigits) [[unlikely]] {
        rounds_up = rounds_up.value_or(*at >= '5');
        exponent += weight + 1;
        continue;
      }
      ns = ns * 10 + (*at - '0');
      digits += ns != 0 ? 1 : 0;
      exponent += weight;
    }
  };
  take_digits(0);
  if (at != end && *at == '.') {
    ++at;
    take_digits(-1);
  }
  if (!has_digits) return std::nullopt;
  if (at != end) {
    if (*at != 'e' && *at != 'E') return std::nullopt;
    const std::string_view written(at + 1, end);
    const auto power = whole_number<std::int8_t>(written.substr(written.starts_with('+') ? 1 : 0));
    if (!power) return std::nullopt;
    exponent += *power;
  }
  for (; exponent > 0; --exponent, ns *= 10) {
    if (ns > kLargest / 10) return std::nullopt;
  }
  for (; exponent < 0; ++exponent, ns /= 10) rounds_up = ns % 10 >= 5;
  ns += rounds_up.value_or(false) ? 1 : 0;
  if (ns > kLargest) return std::nullopt;
  return is_negative ? -static_cast<std::int64_t>(ns) : static_cast<std::int64_t>(ns);
}

}  // namespace weft::chrome
