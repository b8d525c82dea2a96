#include "capture/kernel/relay.h"

#include <algorithm>

#include "base/text.h"
#include "ftrace/symbols.h"

namespace weft {
namespace {

// Such as stacks and function calls.
bool causes_ftrace_events(const ftrace::BufferSettings& buffer) {
  const auto has_triggers = [](const auto& event) { return !event.triggers.empty(); };
  return !buffer.tracer.empty() || !buffer.trace_options.empty() ||
         std::any_of(buffer.events.begin(), buffer.events.end(), has_triggers);
}

}  // namespace

KernelRelay::KernelRelay(const KernelSetup& setup, KernelSink& sink) : sink_(sink), census_(setup) {
  for (const KernelSetup::Buffer& buffer : setup.buffers) layouts_.push_back(buffer.layout());
  sink_.kernel_setup(setup);
}

void KernelRelay::pass(std::uint32_t buffer, std::uint32_t cpu, Bytes subbuffers) {
  const std::lock_guard lock(mutex_);
  if (!passed_all_) census_.add(subbuffers, layouts_[buffer]);
  sink_.kernel_subbuffers(buffer, cpu, subbuffers);
}

void KernelRelay::pass(std::span<const dat::TaskName> tasks) {
  const std::lock_guard lock(mutex_);
  sink_.kernel_tasks(tasks);
}

std::string KernelRelay::unsent(std::string_view lines) {
  std::string text;
  for (const std::string_view line : split(lines, '\n')) {
    if (!line.empty() && sent_lines_.emplace(line).second) text.append(line).push_back('\n');
  }
  return text;
}

void KernelRelay::pass_symbols() {
  const std::lock_guard lock(mutex_);
  const std::string kallsyms = census_.kallsyms();
  const std::string printk_formats = census_.printk_formats();
  const std::size_t bytes = kallsyms.size() + printk_formats.size();
  if (std::exchange(needed_bytes_, bytes) != bytes)
    sink_.kernel_symbols(unsent(kallsyms), unsent(printk_formats));
}

void KernelRelay::pass_all_symbols(const ftrace::Settings& settings) {
  constexpr std::size_t kPieceBytes = 1 << 20;
  if (!census_.has_events_with_addresses() &&
      std::none_of(settings.buffers.begin(), settings.buffers.end(), causes_ftrace_events))
    return;
  passed_all_ = true;
  sink_.kernel_symbols("", ftrace::read_printk_formats());
  const std::string kallsyms = ftrace::read_kallsyms();
  for (std::string_view rest = kallsyms; !rest.empty();) {
    const std::size_t size = std::min(rest.find('\n', kPieceBytes), rest.size() - 1) + 1;
    sink_.kernel_symbols(rest.substr(0, size), "");
    rest.remove_prefix(size);
  }
}

void KernelRelay::pass(const KernelEnding& ending) {
  pass_symbols();
  const std::lock_guard lock(mutex_);
  sink_.kernel_ending(ending);
}

}  // namespace weft
