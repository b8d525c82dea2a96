#include "formats/ftrace_text/line.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "event/event.h"
#include "formats/ftrace_text/cursor.h"

namespace weft::ftrace_text {
namespace {

// An instance's name, a thread's, and the blanks around them.
constexpr std::size_t kLongestHead = 512;

// What each letter adds, in the columns for interrupts, rescheduling and context, and in those for
// the counts of preemption and of migration. The low byte has the flags, and the high one the
// counts.
constexpr auto kFlagColumns = [] {
  std::array<std::array<std::uint16_t, 256>, 5> columns{};
  const auto set = [&](std::size_t column, std::string_view letters, unsigned bits) {
    for (const char letter : letters) columns[column][static_cast<std::uint8_t>(letter)] |= bits;
  };
  set(0, "dD", 0x01);
  set(0, "X", 0x02);
  set(0, "bD", 0x80);
  set(1, "NnBb", 0x04);
  set(1, "NpBL", 0x20);
  set(2, "hHZ", 0x08);
  set(2, "sH", 0x10);
  set(2, "zZ", 0x40);
  constexpr std::string_view kCounts = "0123456789abcdef";
  for (unsigned count = 0; count < kCounts.size(); ++count) {
    set(3, kCounts.substr(count, 1), count << 8);
    set(4, kCounts.substr(count, 1), count << 12);
  }
  return columns;
}();

void read_flags(std::string_view letters, EventLine& line) {
  unsigned bits = 0;
  for (std::size_t column = 0; column < std::min(letters.size(), kFlagColumns.size()); ++column)
    bits |= kFlagColumns[column][static_cast<std::uint8_t>(letters[column])];
  line.has_flags = true;
  line.flags = bits & 0xff;
  line.preempt_count = bits >> 8;
}

bool take_flags(Cursor& at, EventLine& line) {
  constexpr std::size_t kColumns = kFlagColumns.size();
  if (at.take("-0x")) return line.has_flags = at.take_number<16>(line.flags);
  std::string_view letters = Cursor(at).take_word();
  // A long count follows them without a blank.
  if (letters.ends_with(':')) letters = letters.substr(0, kColumns);
  if (letters.size() < kColumns - 1 || letters.size() > 2 * kColumns ||
      !contains(".dXDb", letters.substr(0, 1)))
    return false;
  at.take(letters);
  read_flags(letters, line);
  return true;
}

// 12.345678:, or with more digits; 12345us+: in the kernel's latency layout; or a bare count.
bool take_time(Cursor& at, EventLine& line) {
  constexpr std::int64_t kLargest = INT64_MAX / 2;
  constexpr std::size_t kDigits = 9;
  if (!at.is_at_digit() || !at.take_number(line.ts)) return false;
  if (at.take(".")) {
    const std::string_view digits = at.take_while(is_digit);
    if (digits.empty() || digits.size() > kDigits || line.ts > kLargest / 1'000'000'000)
      return false;
    for (std::size_t i = 0; i < kDigits; ++i)
      line.ts = line.ts * 10 + (i < digits.size() ? digits[i] - '0' : 0);
  } else if (at.take("us")) {
    if (line.ts > kLargest / 1000) return false;
    line.ts *= 1000;
    at.take_while([](char c) { return contains(" $@*#!+", {&c, 1}); });
  } else {
    line.is_count = true;
  }
  return at.take(":");
}

void read_event(Cursor at, EventLine& line) {
  at.take_blanks();
  // Of trace-cmd's --ts-diff.
  if (at.rest.starts_with("(+")) {
    at.take_word();
    at.take_blanks();
  }
  line.body = at.rest;
  const std::string_view label =
      at.take_while([](char c) { return c != ':' && c != '(' && !is_blank(c); });
  if (!label.empty() && at.take(":")) {
    if (!at.take_blanks() && !at.rest.empty()) return;
    line.form = Form::named;
  } else if (label.starts_with("sys_") && at.rest.ends_with(')') && at.take("(")) {
    line.form = Form::syscall_entry;
    at.rest.remove_suffix(1);
  } else if (label.starts_with("sys_") && at.take(" -> ")) {
    line.form = Form::syscall_exit;
  } else {
    line.form = line.body == "<stack trace>"        ? Form::stack
                : line.body == "<user stack trace>" ? Form::user_stack
                : contains(at.rest, " <-")          ? Form::function
                                                    : Form::other;
    return;
  }
  line.label = label;
  line.body = at.rest;
}

// All that follows the dash.
bool read_columns(Cursor at, EventLine& line) {
  if (!at.is_at_digit() || !at.take_number(line.tid) || !at.take_blanks()) return false;
  if (at.take("(")) {
    at.take_while([](char c) { return c == '-' || is_blank(c); });
    at.take_number(line.tgid);
    if (!at.take(")")) return false;
    at.take_blanks();
  }
  line.cuts_comm = !at.take("[");
  if (!at.is_at_digit() || !at.take_number(line.cpu) || line.cpu >= kMostCpus) return false;
  if (!line.cuts_comm) {
    if (!at.take("]")) return false;
    at.take_blanks();
  }
  if ((line.cuts_comm || !at.is_at_digit()) && !take_flags(at, line)) return false;
  at.take_blanks();
  if (!take_time(at, line)) return false;
  read_event(at, line);
  return true;
}

void read_head(Cursor at, EventLine& line) {
  const std::size_t longest_comm = line.cuts_comm ? 8 : 15;
  at.take_blanks();
  if (const std::size_t colon = at.rest.size() > longest_comm ? at.rest.find(": ") : SIZE_MAX;
      colon != SIZE_MAX) {
    line.instance = at.rest.substr(0, colon);
    at.rest.remove_prefix(colon + 1);
    at.take_blanks();
  }
  line.cuts_comm &= at.rest.size() == longest_comm;
  if (at.rest != "<...>") line.comm = at.rest;
}

}  // namespace

// A name may have dashes and digits of its own, so each dash is tried.
[[gnu::flatten]] std::optional<EventLine> parse_event_line(std::string_view line) {
  const std::string_view head = line.substr(0, kLongestHead);
  for (std::size_t dash = head.find('-'); dash != SIZE_MAX; dash = head.find('-', dash + 1)) {
    EventLine parsed;
    if (!read_columns({line.substr(dash + 1)}, parsed)) continue;
    read_head({line.substr(0, dash)}, parsed);
    return parsed;
  }
  return std::nullopt;
}

std::optional<LossLine> parse_loss_line(std::string_view line) {
  LossLine loss;
  const auto take_cpu = [&](Cursor& at) {
    return at.is_at_digit() && at.take_number(loss.cpu) && loss.cpu < kMostCpus;
  };
  if (Cursor at{trim(line)}; at.take("##### CPU "))
    return take_cpu(at) && at.take(" buffer started") ? std::optional(loss) : std::nullopt;
  const std::size_t start = line.find("CPU:");
  if (start == SIZE_MAX) return std::nullopt;
  loss.instance = trim(line.substr(0, start));
  if (!loss.instance.empty() && !loss.instance.ends_with(':')) return std::nullopt;
  loss.instance.remove_suffix(loss.instance.empty() ? 0 : 1);
  Cursor at{line.substr(start + 4)};
  loss.cpu = kNoCpu;
  if ((!at.take("-") && !take_cpu(at)) || !at.take(" [")) return std::nullopt;
  at.take("LOST ");
  if (std::uint64_t count = 0; at.take_number(count) && at.take(" ")) loss.count = count;
  return at.take("EVENTS]") || at.take("EVENTS DROPPED]") ? std::optional(loss) : std::nullopt;
}

bool is_heading(std::string_view line) {
  line = trim(line);
  constexpr std::string_view kStarts[] = {
      "#", "cpus=", "version = ", "TRACE:", "```", "capturing trace", "^C"};
  return line.empty() || line == "done" ||
         (line.starts_with("CPU ") && line.ends_with(" is empty")) ||
         std::ranges::any_of(kStarts, [&](std::string_view it) { return line.starts_with(it); });
}

bool is_broken_event(std::string_view line) {
  for (std::size_t at = line.find('-'); at != SIZE_MAX; at = line.find('-', at + 1)) {
    Cursor after{line.substr(at + 1)};
    if (!after.take_while(is_digit).empty() && after.take_blanks() && after.take("[")) return true;
  }
  for (std::size_t at = line.find('.'); at != SIZE_MAX; at = line.find('.', at + 1)) {
    Cursor after{line.substr(at + 1)};
    if (after.take_while(is_digit).size() >= 6 && after.take(": ")) return true;
  }
  return contains(line, {"\0", 1});
}

LineCutter::LineCutter(std::string_view text)
    : text_(text), separator_(contains(text.substr(0, 65536), "\n") ? '\n' : '\r') {}

bool LineCutter::next(std::string_view& line) {
  if (at_ >= text_.size()) return false;
  const std::size_t end = std::min(text_.find(separator_, at_), text_.size());
  line = text_.substr(at_, end - at_);
  while (!line.empty() && (is_blank(line.back()) || line.back() == '\r')) line.remove_suffix(1);
  at_ = end + 1;
  ++number_;
  return true;
}

}  // namespace weft::ftrace_text
