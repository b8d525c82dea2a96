#include "remote/request_check.h"

#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "capture/session/machine.h"
#include "ring/filters.h"

namespace weft::remote {
namespace {

constexpr std::size_t kLongestRequestText = 4096;
constexpr std::size_t kMostBuffers = 64;
constexpr std::uint64_t kKernelsSizeKb = 1408;  // of a new instance, for each CPU

bool has_only(std::string_view text, std::string_view punctuation) {
  return std::all_of(text.begin(), text.end(), [punctuation](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 ||
           punctuation.find(c) != std::string_view::npos;
  });
}

bool is_one_line(const std::string& text) {
  return text.size() <= kLongestRequestText && printable(text) == text;
}

[[noreturn]] void refuse(std::string_view option, const std::string& value, std::string_view why) {
  fail("an agent does not take {} '{}'\n{}", option, printable(value.substr(0, 200)), why);
}

// The others leave files, events or buffers behind, and '!' removes what someone else set.
void check_trigger(const std::string& trigger) {
  constexpr std::string_view kAllowed[] = {"stacktrace", "traceon", "traceoff", "enable_event",
                                           "disable_event"};
  const std::string command = trigger.substr(0, trigger.find_first_of(": \t"));
  if (!is_one_line(trigger) || std::count(std::begin(kAllowed), std::end(kAllowed), command) == 0)
    refuse("-R", trigger,
           "Its triggers are stacktrace, traceon, traceoff, enable_event and disable_event.");
}

// After a colon comes a command, such as `dump`. A space starts another pattern.
void check_functions(std::string_view option, const std::vector<std::string>& patterns) {
  for (const std::string& pattern : patterns) {
    const std::vector<std::string_view> parts = split(pattern, ':');
    const bool has_space = std::any_of(pattern.begin(), pattern.end(),
                                       [](unsigned char c) { return c <= ' ' || c > '~'; });
    if (pattern.size() > kLongestRequestText || has_space ||
        (parts.size() > 1 && (parts.size() != 3 || parts[1] != "mod")))
      refuse(option, pattern, "It takes one pattern, with no command but :mod:.");
  }
}

// Such as '*', or '!schedule'.
bool is_sweeping(const std::string& pattern) {
  constexpr int kFewestLetters = 3;
  const auto is_letter = [](unsigned char c) { return std::isalnum(c) != 0; };
  return pattern.find_first_of("![") != std::string::npos ||
         std::ranges::count_if(pattern, is_letter) < kFewestLetters;
}

void check_buffer(const ftrace::BufferSettings& buffer) {
  if (!has_only(buffer.name, "_-.") || buffer.name.starts_with('.') ||
      buffer.name.starts_with("weft-") || buffer.name.size() > 200)
    refuse("-B", buffer.name, "A name has letters, digits, '_', '-' and '.'.");
  for (const ftrace::EventRequest& event : buffer.events) {
    if (!is_one_line(event.pattern)) refuse("-e", event.pattern, "That names no event.");
    if (!is_one_line(event.filter)) refuse("-f", event.filter, "A filter is one line.");
    for (const std::string& trigger : event.triggers) check_trigger(trigger);
  }
  if (!has_only(buffer.tracer, "_")) refuse("-p", buffer.tracer, "That names no tracer.");
  check_functions("-l", buffer.functions);
  check_functions("-n", buffer.skipped_functions);
  bool has_stacks = buffer.function_stacks;
  for (const std::string& option : buffer.trace_options) {
    if (!has_only(option, "_-")) refuse("-O", option, "That names no option.");
    has_stacks |= option == "func_stack_trace";
  }
  if (has_stacks &&
      (buffer.functions.empty() || std::ranges::any_of(buffer.functions, is_sweeping)))
    fail(
        "an agent takes no stacks of every function: they can lock up the machine\nName a few with "
        "-l.");
  if (!has_only(buffer.cpu_mask, "") || buffer.cpu_mask.size() > kLongestRequestText)
    refuse("-M", buffer.cpu_mask, "A mask is in hex.");
}

// The kernel would rather kill the machine's programs than refuse a buffer.
void check_memory(const std::vector<ftrace::BufferSettings>& buffers) {
  std::uint64_t left_kb = available_memory() / 2 / 1024 / possible_cpu_count();
  for (const ftrace::BufferSettings& buffer : buffers) {
    const std::uint64_t size_kb =
        buffer.size_kb == 0 && !buffer.name.empty() ? kKernelsSizeKb : buffer.size_kb;
    if (size_kb > left_kb) {
      refuse("-b", std::to_string(size_kb),
             fmt::format("Half of its free memory leaves {} for each CPU.",
                         format_size(left_kb * 1024)));
    }
    left_kb -= size_kb;
  }
}

}  // namespace

void check_from_peer(const KernelOptions& options) {
  const ftrace::Settings& settings = options.ftrace;
  if (settings.buffers.empty() || settings.buffers.size() > kMostBuffers)
    fail("an agent takes 1 to {} buffers", kMostBuffers);
  if (settings.only_command) fail("an agent runs no command for -F to follow");
  if (options.priority < 0 || options.priority > 99 || options.interval_us.value_or(0) > 1 << 30)
    fail("-r or -s is out of range");
  for (const ftrace::BufferSettings& buffer : settings.buffers) check_buffer(buffer);
  check_functions("-g", settings.graph_functions);
  check_memory(settings.buffers);
}

void check_from_peer(const ProgramOptions& options) {
  // Whoever reads them checks the rest.
  if (const std::size_t size = options.filters.size();
      size != 0 && (size < sizeof(ring::Filters) || size > ring::Filters::kLargest)) {
    fail("the request's filters make no sense");
  }
  if (const std::uint64_t most = available_memory() / 2; options.memory > most) {
    refuse("--memory", format_size(options.memory.value_or(0)),
           fmt::format("Half of its free memory is {}.", format_size(most)));
  }
}

bool is_clock_name(std::string_view name) {
  return !name.empty() && name.size() <= 32 && has_only(name, "_-");
}

}  // namespace weft::remote
