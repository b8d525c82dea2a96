#include "ftrace/user_probes.h"

#include <fcntl.h>

#include <cstring>
#include <map>
#include <tuple>

#include "base/error.h"
#include "base/random.h"
#include "ftrace/session.h"

namespace weft::ftrace {
namespace {

constexpr std::string_view kUserProbePrefix = "weft_usdt";
constexpr const char* kUprobeEvents = "uprobe_events";

// The kernel follows the descriptor's link, so the path may hold a space, or lead to a deleted
// file.
void define_one(const UserProbe& probe, const std::string& event) {
  const Instance top;
  const File file(probe.path, O_PATH);
  const std::string semaphore = probe.semaphore != 0 ? fmt::format("({:#x})", probe.semaphore) : "";
  const std::string earlier = top.last_complaint();
  try {
    top.append(kUprobeEvents, fmt::format("p:{} /proc/self/fd/{}:{:#x}{} {}\n", event, file.fd(),
                                          probe.offset, semaphore, probe.arguments));
  } catch (const SystemError& error) {
    const std::string complaint = top.last_complaint();
    fail("the kernel refuses the probe {}:{} of {}\n{}", probe.system, probe.name, probe.path,
         complaint != earlier ? complaint : std::strerror(error.code()));
  }
}

// The probes are the main buffer if nothing else is traced, and otherwise take its shape.
BufferSettings& add_probe_buffer(Settings& settings) {
  const BufferSettings main = settings.buffers.front();
  if (main.traces_something()) {
    settings.buffers.push_back({.name = "usdt",
                                .cpu_mask = main.cpu_mask,
                                .size_kb = main.size_kb,
                                .subbuf_kb = main.subbuf_kb});
  }
  BufferSettings& buffer = main.traces_something() ? settings.buffers.back() : settings.buffers[0];
  buffer.is_for_user_probes = true;
  return buffer;
}

}  // namespace

void define_user_probes(Changes& changes, Settings& settings) {
  if (!Instance().has(kUprobeEvents))
    fail("--usdt needs uprobes, which this kernel lacks\nIt needs CONFIG_UPROBE_EVENTS.");
  BufferSettings& buffer = add_probe_buffer(settings);
  // The sites of one event must agree in their arguments' types, so only equal ones share one.
  std::map<std::tuple<std::string, std::string, std::string>, std::string> events;
  for (const UserProbe& probe : settings.user_probes) {
    std::string& event = events[{probe.system, probe.name, probe.arguments}];
    if (event.empty()) {
      event = fmt::format("{}{:08x}_{}/{}", kUserProbePrefix, random_bits<std::uint32_t>(),
                          probe.system, probe.name);
      changes.remove_probe_on_undo(kUprobeEvents, event);
      buffer.events.push_back({.pattern = event});
    }
    define_one(probe, event);
  }
}

std::string_view shown_system(std::string_view system) {
  if (!system.starts_with(kUserProbePrefix)) return system;
  return system.substr(system.find('_', kUserProbePrefix.size()) + 1);
}

std::vector<pid_t> probed_threads(const Settings& settings, pid_t command) {
  if (!in_first_pid_namespace()) {
    tell_user("inside a pid namespace, --usdt records every process that runs the probed files");
    return {};
  }
  std::vector<pid_t> threads = settings.probed_processes;
  if (command != 0) threads.push_back(command);
  for (const pid_t pid : settings.probed_processes) {
    for (const std::string& name : list_directory(fmt::format("/proc/{}/task", pid)))
      threads.push_back(std::stoi(name));
  }
  return threads;
}

}  // namespace weft::ftrace
