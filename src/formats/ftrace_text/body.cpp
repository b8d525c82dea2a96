#include "formats/ftrace_text/body.h"

#include <algorithm>

#include "base/lines.h"
#include "base/numbers.h"
#include "base/text.h"
#include "base/word.h"
#include "formats/ftrace_text/cursor.h"
#include "formats/ftrace_text/names.h"

namespace weft::ftrace_text {
namespace {

using imported::NamedValue;
using imported::signed_value;
using imported::text_value;
using Type = Value::Type;

// In a form, {s:NAME} is a short text, d a decimal, x a signed hexadecimal, t a task's state,
// m a device, a a list of hexadecimals, b likewise by its bytes, and r all the rest.
struct KnownForm {
  std::string_view label;
  std::string_view form;
};
constexpr KnownForm kKnownForms[] = {
    {"sched_switch",
     "prev_comm={s:prev_comm} prev_pid={d:prev_pid} prev_prio={d:prev_prio} "
     "prev_state={t:prev_state} ==> next_comm={s:next_comm} next_pid={d:next_pid} "
     "next_prio={d:next_prio}"},
    {"sched_switch",
     "{s:prev_comm}:{d:prev_pid} [{d:prev_prio}] {t:prev_state} ==> {s:next_comm}:{d:next_pid} "
     "[{d:next_prio}]"},
    {"sched_wakeup", "comm={s:comm} pid={d:pid} prio={d:prio} target_cpu={d:target_cpu}"},
    {"sched_wakeup", "{s:comm}:{d:pid} [{d:prio}] CPU:{d:target_cpu}"},
    {"sched_wakeup", "{s:comm}:{d:pid} [{d:prio}] success={d:success} CPU:{d:target_cpu}"},
    {"sched_wakeup", "{s:comm}:{d:pid} [{d:prio}]<CANT FIND FIELD success> CPU:{d:target_cpu}"},
    {"sys_enter", "NR {d:id} ({a:args})"},
    {"sys_enter", "id={d:id} args=ARRAY[{b:args}]"},
    {"sys_exit", "NR {d:id} = {d:ret}"},
    {"sys_exit_", "{x:ret}"},
    {"block_rq_complete", "{m:dev} {s:rwbs} ({s:cmd}) {d:sector} + {d:nr_sector} {r:text}"},
    {"block_rq_issue", "{m:dev} {s:rwbs} {d:bytes} ({s:cmd}) {d:sector} + {d:nr_sector} {r:text}"},
};

constexpr std::size_t kLongestShortText = 64;
constexpr std::size_t kMostSymbols = 1 << 20;
// For symbols that the text gives no address. No real one looks like this.
constexpr std::uint64_t kMadeAddresses = std::uint64_t{0x5f} << 56;

std::vector<Syntax::Step> compile_form(std::string_view form) {
  std::vector<Syntax::Step> steps;
  for (std::size_t open; (open = form.find('{')) != SIZE_MAX;) {
    const std::size_t close = form.find('}');
    steps.push_back(
        {form.substr(0, open), form[open + 1], form.substr(open + 3, close - open - 3)});
    form.remove_prefix(close + 1);
  }
  steps.push_back({form, '\0', {}});
  return steps;
}

std::string_view family_of(std::string_view label) {
  if (label == "sched_waking" || label == "sched_wakeup_new") return "sched_wakeup";
  return label.starts_with("sys_exit_") ? "sys_exit_" : label;
}

std::optional<std::uint64_t> number_for_word(std::string_view key, std::string_view word) {
  if (key == "prev_state") return state_bits(word);
  if (key == "op") return futex_operation(word);
  if (key == "ret" && (word == "handled" || word == "unhandled")) return word == "handled" ? 1 : 0;
  return std::nullopt;
}

// A number may have a unit or a note in brackets after it.
Value value_in(std::string_view key, std::string_view text) {
  constexpr std::size_t kPointerDigits = 16;
  if (key.ends_with("comm") || key.ends_with("name")) return text_value(text);
  Cursor at{text};
  const std::string_view word = at.take_word();
  if (const auto number = number_for_word(key, word))
    return signed_value(static_cast<std::int64_t>(*number));
  if (!at.rest.empty() && !at.take(" [") && !at.take(" (")) return text_value(text);
  const bool is_pointer = word.size() == kPointerDigits && (word[0] == '0' || word[0] == 'f');
  if (is_pointer || word.starts_with("0x")) {
    std::uint64_t bits = 0;
    at = {word};
    if (!at.take_hex(bits) || !at.rest.empty()) return text_value(text);
    return {key == "ret" ? Type::signed_integer : Type::pointer, bits};
  }
  const Value number = imported::number_or_text(word);
  return number.type == Type::real64 || number.type == Type::text ? text_value(text) : number;
}

// Where the name before an equals sign begins, if it is one.
std::optional<std::size_t> start_of_key(std::string_view text, std::size_t equals) {
  std::size_t start = equals;
  while (start != 0 && is_word_character(text[start - 1])) --start;
  const bool stands_alone = start == 0 || contains(" \t[(,", text.substr(start - 1, 1));
  const bool is_key = start != equals && equals - start <= kLongestShortText &&
                      !is_digit(text[start]) && stands_alone;
  return is_key ? std::optional(start) : std::nullopt;
}

}  // namespace

Syntax::Syntax(std::string_view label) {
  const std::string_view family = family_of(label);
  for (const KnownForm& known : kKnownForms) {
    if (known.label == family) forms.push_back(compile_form(known.form));
  }
  if (family == "sched_switch") needed = {"prev_pid", "prev_state", "next_pid"};
  if (family == "sched_wakeup") needed = {"pid"};
  if (family == "sys_enter" || family == "sys_exit") needed = {"id"};
  if (label.starts_with("sys_enter_")) style = Style::arguments;
  if (label == "print" || label == "bprint" || label == "bputs") style = Style::message;
  if (label == "function") style = Style::function;
  if (label == "kernel_stack" || label == "user_stack") style = Style::stack;
}

Value BodyParser::array_value(Type element) const {
  return {
      Type::compound,
      static_cast<std::uint64_t>(element),
      {reinterpret_cast<const char*>(elements_.data()), elements_.size() * sizeof elements_[0]}};
}

Value BodyParser::symbol_value(std::string_view name, std::uint64_t address) {
  if (Cursor at{name}; name.starts_with("0x") && at.take_hex(address))
    return {Type::pointer, address};
  name = name.substr(0, name.find_first_of("+ "));
  if (const auto known = addresses_.find(name); address == 0 && known != addresses_.end())
    return {Type::pointer, known->second};
  if (name.empty() || table_.symbols.size() == kMostSymbols) return {Type::pointer, address};
  const bool is_made = address == 0;
  if (is_made) address = kMadeAddresses + addresses_.size();
  const auto [symbol, is_new] = table_.symbols.try_emplace(address, name);
  if (is_made && is_new) addresses_.emplace(symbol->second, address);
  return {Type::pointer, address};
}

[[gnu::flatten]] std::optional<Value> BodyParser::convert(char conversion, std::string_view& text) {
  Cursor at{text};
  std::optional<Value> value;
  std::int64_t number = 0;
  std::uint64_t bits = 0;
  if (conversion == 'd' && at.take_number(number)) {
    value = signed_value(number);
  } else if (conversion == 'x' && at.take_hex(bits)) {
    value = {Type::signed_integer, bits};
  } else if (conversion == 't') {
    if (const auto state = state_bits(at.take_word())) value = {Type::signed_integer, *state};
  } else if (std::uint32_t minor = 0;
             conversion == 'm' && at.take_number(bits) && at.take(",") && at.take_number(minor)) {
    value = {Type::unsigned_integer, bits << 20 | minor};
  } else if (conversion == 'a' || conversion == 'b') {
    elements_.clear();
    for (std::size_t count = 0; at.take_hex(bits); at.take(", "), ++count) {
      if (conversion == 'a' || count % 8 == 0) elements_.push_back(0);
      elements_.back() |= bits << (conversion == 'a' ? 0 : count % 8 * 8);
    }
    value = array_value(Type::unsigned_integer);
  } else if (conversion == 'r') {
    value = text_value(std::exchange(at.rest, {}));
  }
  text = at.rest;
  return value;
}

// A name may hold what follows it in the form, so each place where it could end is tried.
bool BodyParser::match(std::span<const Syntax::Step> steps, std::string_view text) {
  const Syntax::Step& step = steps[0];
  if (!text.starts_with(step.literal)) return false;
  text.remove_prefix(step.literal.size());
  if (step.conversion == '\0') return text.empty();
  const auto goes_on = [&](const Value& value, std::string_view rest) {
    fields_->push_back({step.name, value});
    if (match(steps.subspan(1), rest)) return true;
    fields_->pop_back();
    return false;
  };
  if (step.conversion != 's') {
    const std::optional<Value> value = convert(step.conversion, text);
    return value && goes_on(*value, text);
  }
  for (std::size_t size = 0; size < std::min(text.size(), kLongestShortText); ++size) {
    if (text[size] == steps[1].literal[0] &&
        goes_on(text_value(text.substr(0, size)), text.substr(size)))
      return true;
  }
  return false;
}

// A value lasts until the next name. A text that does not begin with one is also kept whole.
void BodyParser::parse_assignments(std::string_view text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  std::string_view key;
  std::size_t value_at = 0;
  const auto end_value = [&](std::size_t end) {
    std::string_view value = line.substr(value_at, end - value_at);
    value = value.substr(0, value.find_last_not_of(end == line.size() ? "," : " \t[(,") + 1);
    if (value.ends_with(" ==>")) value.remove_suffix(4);
    if (value.ends_with(']') && !contains(value, "[")) value.remove_suffix(1);
    fields_->push_back({key, value_in(key, value)});
  };
  std::size_t first = SIZE_MAX;
  for (std::size_t at = line.find('='); at != SIZE_MAX && fields_->size() < imported::kMostFields;
       at = line.find('=', at + 1)) {
    const std::optional<std::size_t> start = start_of_key(line, at);
    if (!start) continue;
    if (!key.empty()) end_value(*start);
    first = std::min(first, *start);
    key = line.substr(*start, at - *start);
    value_at = at + 1;
  }
  if (!key.empty()) end_value(line.size());
  if (!text.empty() && (first != 0 || line.size() != text.size()))
    fields_->push_back({"text", text_value(text)});
}

// The kernel prints them in hexadecimal, with or without 0x.
void BodyParser::parse_arguments(std::string_view text) {
  const std::size_t before = fields_->size();
  Cursor at{text};
  while (!at.rest.empty() && fields_->size() < imported::kMostFields) {
    const std::string_view name = at.take_while(is_word_character);
    std::uint64_t bits = 0;
    if (!at.take(": ") || !at.take_hex(bits)) break;
    fields_->push_back({name, {Type::unsigned_integer, bits}});
    at.take_while([](char c) { return c != ','; });
    at.take(", ");
  }
  if (fields_->size() == before) parse_assignments(text);
}

// "writer: text", or as raw fields.
void BodyParser::parse_message(std::string_view text) {
  Cursor at{text};
  const bool is_raw = at.take("ip=");
  std::string_view writer = at.take_word();
  if (is_raw ? at.take(" buf=") : writer.ends_with(':')) {
    writer.remove_suffix(is_raw ? 0 : 1);
    at.take_blanks();
    text = at.rest;
  } else {
    writer = {};
  }
  fields_->push_back({"ip", symbol_value(writer)});
  fields_->push_back({"buf", text_value(text)});
}

void BodyParser::parse_function(std::string_view text) {
  Cursor at{text};
  at.take("ip=");
  fields_->push_back({"ip", symbol_value(at.take_word())});
  const std::size_t caller = at.rest.find_first_of("-=");
  at.rest.remove_prefix(std::min(caller, at.rest.size()));
  at.take_while([](char c) { return contains("-= ", {&c, 1}); });
  fields_->push_back({"parent_ip", symbol_value(at.rest)});
}

// Each further line is "=> name (address)", or has only one of them.
void BodyParser::parse_stack(std::string_view text) {
  elements_.clear();
  for (take_line(text); !text.empty();) {
    Cursor at{trim(take_line(text))};
    if (!at.take("=>")) continue;
    at.take_blanks();
    std::uint64_t address = 0;
    const std::string_view name = at.rest.starts_with('<') ? "" : at.take_word();
    if (Cursor bare{name}; name.size() >= 16 && bare.take_hex(address) && bare.rest.empty()) {
      elements_.push_back(address);
      continue;
    }
    address = 0;
    at.take_while([](char c) { return c != '(' && c != '<'; });
    if (at.take("(") || at.take("<")) at.take_hex(address);
    elements_.push_back(symbol_value(name, address).bits);
  }
  fields_->push_back({"caller", array_value(Type::pointer)});
}

bool BodyParser::parse(const Syntax& syntax, std::string_view body,
                       std::vector<NamedValue>& fields) {
  fields_ = &fields;
  if (std::ranges::any_of(syntax.forms, [&](const auto& form) { return match(form, body); }))
    return true;
  constexpr void (BodyParser::*kByStyle[])(std::string_view) = {
      &BodyParser::parse_assignments, &BodyParser::parse_arguments, &BodyParser::parse_message,
      &BodyParser::parse_function, &BodyParser::parse_stack};
  (this->*kByStyle[static_cast<int>(syntax.style)])(body);
  return std::ranges::all_of(syntax.needed, [&](std::string_view name) {
    const auto field = std::ranges::find(fields, name, &NamedValue::name);
    return field != fields.end() && field->value.type != Type::text;
  });
}

}  // namespace weft::ftrace_text
