#include "formats/chrome/importer.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "base/numbers.h"

namespace weft::chrome {
namespace {

using imported::Mark;
using imported::NamedValue;

// What has no meaning in weft, such as a flow, is an instant.
Mark::Phase phase_of(char letter) {
  switch (letter) {
    case 'X':
      return Mark::Phase::complete;
    case 'B':
      return Mark::Phase::begin;
    case 'E':
      return Mark::Phase::end;
    case 'b':
    case 'S':
      return Mark::Phase::async_begin;
    case 'e':
    case 'F':
      return Mark::Phase::async_end;
    case 'C':
      return Mark::Phase::counter;
    default:
      return Mark::Phase::instant;
  }
}

// An id that is no number becomes one, which is exact in a double.
std::int64_t number_of_id(std::string_view id) {
  const bool is_hex = id.starts_with("0x");
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(id.data() + (is_hex ? 2 : 0), id.data() + id.size(),
                                            number, is_hex ? 16 : 10);
  if (!id.empty() && (error != std::errc() || end != id.data() + id.size()))
    number = std::hash<std::string_view>()(id) >> 12;
  return static_cast<std::int64_t>(number);
}

// clang draws the sum of each name as a span in a made-up thread, which did no such work.
bool is_clang_total(const JsonEvent& event) {
  return event.name.starts_with("Total ") &&
         std::ranges::count(event.arguments, "avg ms", &NamedValue::name) != 0;
}

}  // namespace

void Importer::note_times(std::int64_t begin, std::int64_t end) {
  if (std::exchange(follows_damage_, false)) {
    damage_.back().from = std::min(damage_.back().from, begin);
    damage_.back().until = std::max(damage_.back().until, begin);
  }
  previous_ = begin;
  first_ = std::min(first_, begin);
  first_end_ = std::min(first_end_, end);
  last_ = std::max(last_, end);
}

void Importer::add_metadata(const JsonEvent& event) {
  for (const auto& [key, value, role] : event.arguments) {
    if (key == "name" && event.name == "process_name") threads_.name_process(event.pid, value.text);
    if (key == "name" && event.name == "thread_name")
      threads_.name_thread(event.pid, event.tid, value.text);
    if (key == "overflowed_at_ts") full_from_ = nanoseconds_in(std::to_string(value.as_signed()));
  }
}

// Each argument is a series of its own.
void Importer::add_counters(const JsonEvent& event, Mark mark) {
  for (const auto& [series, value, role] : event.arguments) {
    scratch_ = event.name;
    if (number_of_id(event.id) != 0) scratch_ += fmt::format("[{}]", event.id);
    if (series != "value" && series != event.name)
      scratch_.append(scratch_.empty() ? "" : ".").append(series);
    mark.name = table_.name_id(scratch_);
    const NamedValue field{
        "value", value.type == Value::Type::text ? imported::number_or_text(value.text) : value};
    pairer_.add(mark, {&field, 1});
  }
}

imported::NameId Importer::scope_of(const JsonEvent& event) {
  scratch_.assign(event.category).append(1, '\0').append(event.scope).append(1, '\0');
  return table_.name_id(scratch_.append(event.has_local_id ? event.pid : ""));
}

std::string_view Importer::add(JsonEvent& event) {
  if (event.phase.size() != 1) return event.has_members ? "it has no phase in \"ph\"" : "";
  const char letter = event.phase[0];
  if (letter == 'M') {
    add_metadata(event);
    return {};
  }
  const std::optional<std::int64_t> ts = nanoseconds_in(event.ts);
  if (!ts) return "its \"ts\" is missing, or is no time in microseconds";
  Mark mark{.ts = *ts, .lane = lane_, .phase = phase_of(letter)};
  std::int64_t end = *ts;
  if (mark.phase == Mark::Phase::complete) {
    // Chrome writes an unfinished span without a duration, or with -1.
    const auto duration = event.duration.empty() ? -1 : nanoseconds_in(event.duration);
    if (!duration) return "its \"dur\" is no time in microseconds";
    end += std::max<std::int64_t>(*duration, 0);
    mark.extent = *duration >= 0 ? end : imported::kNever;
    mark.overlaps = is_clang_total(event);
  } else if (mark.phase == Mark::Phase::async_begin || mark.phase == Mark::Phase::async_end) {
    mark.extent = number_of_id(event.id);
    mark.scope = scope_of(event);
  }
  note_times(*ts, end);
  mark.tid = threads_.number_of(event.pid, event.tid);
  if (mark.phase == Mark::Phase::counter && !event.arguments.empty()) {
    add_counters(event, mark);
    return {};
  }
  const auto add_field = [&](std::string_view name, std::string_view text) {
    if (!text.empty()) event.arguments.push_back({name, imported::text_value(text)});
  };
  if (mark.phase != Mark::Phase::end && mark.phase != Mark::Phase::async_end)
    add_field("cat", event.category);
  if (mark.phase == Mark::Phase::counter) mark.phase = Mark::Phase::instant;
  if (mark.phase == Mark::Phase::instant && letter != 'i' && letter != 'I') {
    add_field("ph", event.phase);
    add_field("id", event.id);
  }
  if (!event.name.empty()) mark.name = table_.name_id(event.name);
  pairer_.add(mark, event.arguments);
  return {};
}

void Importer::add_damage(bool is_final) {
  is_cut_ |= is_final;
  if (is_final || std::exchange(follows_damage_, true) || damage_.size() == kMostGaps) return;
  damage_.push_back({previous_.value_or(INT64_MAX), previous_.value_or(INT64_MIN)});
}

void Importer::finish() {
  if (!previous_) first_ = first_end_ = last_ = 0;
  if (was_overwritten_) pairer_.add_loss({first_, first_end_, LossReason::overwritten}, lane_);
  if (full_from_)
    pairer_.add_loss({*full_from_, std::max(*full_from_, last_), LossReason::full}, lane_);
  // Begins and ends are written as they happen, so a lost one lay among its neighbours. Nothing
  // says when a complete span was, and its loss takes nothing from the others.
  for (const imported::Gap& gap : damage_) {
    const bool has_place = pairer_.has_pairs() && gap.from <= gap.until;
    pairer_.add_loss(has_place ? gap : imported::Gap{last_, last_}, lane_);
  }
  if (is_cut_) pairer_.add_loss({.from = last_, .until = last_, .is_final = true}, lane_);
  threads_.finish();
  pairer_.finish();
}

}  // namespace weft::chrome
