#include "ftrace/switches.h"

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <set>

#include "base/error.h"
#include "base/text.h"

namespace weft::ftrace {
namespace {

constexpr std::string_view kTraceoff = "traceoff";

bool mentions_traceoff(std::string_view text) {
  return text.find(kTraceoff) != text.npos;
}

bool is_function_command(std::string_view text) {
  return text.find(':') != text.npos;
}

}  // namespace

Switches::Switches(const Session::Buffer& buffer)
    : instance_(buffer.instance),
      events_(instance_.read("set_event")),
      tracer_(instance_.read("current_tracer")),
      cpus_(instance_.read("tracing_cpumask")) {
  bool has_triggers = std::ranges::any_of(buffer.settings.functions, is_function_command);
  for (const EventSelection::Match& match : buffer.events.matches) {
    has_triggers |= !match.request.triggers.empty();
    if (std::ranges::none_of(match.request.triggers, mentions_traceoff)) continue;
    for (const std::string& event : match.events)
      trigger_files_.push_back(event_file(event, "trigger"));
  }
  if (std::ranges::any_of(buffer.settings.functions, mentions_traceoff))
    trigger_files_.emplace_back("set_ftrace_filter");
  trigger_counts_ = trigger_counts();
  if (!has_triggers) return;
  for (const std::string_view event : split(events_, '\n')) {
    if (event.empty()) continue;
    std::string file = event_file(std::string(event), "enable");
    if (instance_.read(file).starts_with("1*")) soft_switches_.push_back(std::move(file));
  }
}

bool Switches::has_its_settings() const {
  if (instance_.read("current_tracer") != tracer_ || instance_.read("tracing_cpumask") != cpus_)
    return false;
  for (const std::string& file : soft_switches_) {
    if (try_read_file(instance_.path(file)).value_or("").starts_with('0')) return false;
  }
  const std::string text = instance_.read("set_event");
  if (text == events_) return true;
  const std::vector<std::string_view> lines = split(text, '\n');
  const std::set<std::string_view> enabled(lines.begin(), lines.end());
  // An event whose module was unloaded can no longer happen.
  return std::ranges::all_of(split(events_, '\n'), [&](std::string_view event) {
    return event.empty() || enabled.contains(event) ||
           !instance_.has(event_file(std::string(event), "enable"));
  });
}

std::string Switches::trigger_counts() const {
  std::string counts;
  for (const std::string& file : trigger_files_) {
    const std::string text = try_read_file(instance_.path(file)).value_or("");
    for (const std::string_view line : split(text, '\n')) {
      if (mentions_traceoff(line)) counts += line;
    }
  }
  return counts;
}

bool Switches::was_triggered() {
  const std::string before = std::exchange(trigger_counts_, trigger_counts());
  return before != trigger_counts_;
}

bool is_on(const Instance& instance) {
  return instance.setting("tracing_on") != "0";
}

// Any CPU's statistics tell the time of the CPU that reads them.
std::uint64_t time_in(const Instance& instance) {
  const char* const file = "per_cpu/cpu0/stats";
  const std::string stats = instance.read(file);
  const char* line = stats.c_str() + std::min(stats.find("now ts:"), stats.size());
  std::uint64_t whole = 0;
  std::uint64_t micros = 0;
  const int numbers = std::sscanf(line, "now ts: %" SCNu64 ".%" SCNu64, &whole, &micros);
  if (numbers < 1) fail("{} does not tell the time", instance.path(file));
  return numbers == 1 ? whole : (whole * 1'000'000 + micros) * 1000;
}

void count_traceoffs(BufferSettings& settings) {
  constexpr std::string_view kEndless = ":1000000000000";
  for (EventRequest& event : settings.events) {
    for (std::string& trigger : event.triggers) {
      if (trigger.substr(0, trigger.find_first_of(" \t")) == kTraceoff)
        trigger.insert(kTraceoff.size(), kEndless);
    }
  }
  for (std::string& function : settings.functions) {
    if (function.ends_with(fmt::format(":{}", kTraceoff))) function += kEndless;
  }
}

}  // namespace weft::ftrace
