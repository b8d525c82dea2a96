#include "ftrace/reset.h"

#include <utility>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "ftrace/configure.h"
#include "ftrace/events.h"

namespace weft::ftrace {
namespace {

// The kernel lists a trigger with its count and state, and does not take them back.
std::string removal_of(std::string_view listed) {
  for (const char* extra : {":unlimited", ":count=", " [active]", " [paused]"}) {
    listed = listed.substr(0, listed.find(extra));
  }
  return fmt::format("!{}\n", listed);
}

// Returns false if the kernel kept one.
bool remove_commands(const Instance& instance, const std::string& file) {
  bool removed = true;
  const std::string text = try_read_file(instance.path(file)).value_or("");
  for (const std::string_view line : split(text, '\n')) {
    if (line.starts_with('#') || line.find(':') == line.npos) continue;
    try {
      instance.append(file, removal_of(line));
    } catch (const SystemError&) {
      removed = false;
    }
  }
  return removed;
}

std::string mask_of_all(unsigned cpus) {
  std::string mask(cpus / 4, 'f');
  if (cpus % 4 != 0) mask.insert(0, std::to_string((1 << cpus % 4) - 1));
  return group_cpu_mask(mask);
}

}  // namespace

void clear_triggers_and_filters(const Instance& instance) {
  std::vector<std::string> pending;
  for (const std::string& event : available_events()) {
    const std::string filter = event_file(event, "filter");
    if (instance.read(filter) != "none\n") instance.write(filter, "0");
    pending.push_back(event_file(event, "trigger"));
  }
  // A histogram stays for as long as another uses its variables.
  const auto clear = [&](const std::string& file) { return remove_commands(instance, file); };
  while (std::erase_if(pending, clear) != 0) {
  }
  if (!pending.empty()) fail("cannot remove the triggers in {}", instance.path(pending[0]));
}

void reset(const Instance& instance) {
  Changes changes;
  changes.claim(instance);
  make_idle(changes, instance);
  clear_triggers_and_filters(instance);
  remove_commands(instance, "set_ftrace_filter");
  set_options(changes, instance, {}, false);
  const std::pair<const char*, std::string> at_boot[] = {
      {"options/func_stack_trace", "0"},
      {"set_graph_function", ""},
      {"set_graph_notrace", ""},
      {"max_graph_depth", "0"},
      {"trace_clock", "local"},
      {"buffer_percent", "50"},
      {"buffer_subbuf_size_kb", "4"},
      {"buffer_size_kb", "1408"},
      {"tracing_cpumask", mask_of_all(instance.cpu_count())},
      {"tracing_on", "1"}};
  for (const auto& [file, value] : at_boot) {
    if (instance.has(file)) changes.set(instance, file, value);
  }
  changes.keep();
}

}  // namespace weft::ftrace
