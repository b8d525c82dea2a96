#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

// What a user asks of ftrace. Plain data, so that it can also come from a peer.
namespace weft::ftrace {

struct EventRequest {
  std::string pattern;    // "system:event", a system, an event or "all"; each part may be a glob
  bool excluded = false;  // it came after -v: only its triggers apply
  bool optional = false;  // weft chose it, and not every kernel has it
  std::string filter;
  std::vector<std::string> triggers;
};

// A uprobe. Those with one name are one event in the recording.
struct UserProbe {
  std::string system;
  std::string name;
  std::string path;
  std::uint64_t offset = 0;     // in the file
  std::uint64_t semaphore = 0;  // likewise; 0 for none
  std::string arguments;        // as uprobe_events takes them
};

struct BufferSettings {
  std::string name;  // empty for the main buffer
  std::vector<EventRequest> events;
  std::string tracer;
  std::vector<std::string> functions;
  std::vector<std::string> skipped_functions;
  std::vector<std::string> trace_options;  // "name" or "noname"
  bool function_stacks = false;
  std::vector<pid_t> pids;
  std::string cpu_mask;         // hex; empty for every CPU
  std::uint64_t size_kb = 0;    // for each CPU; 0 for the kernel's default
  std::uint64_t subbuf_kb = 0;  // 0 for the kernel's default
  bool is_for_user_probes = false;

  bool traces_something() const { return !events.empty() || !tracer.empty(); }
};

struct Settings {
  std::vector<BufferSettings> buffers{1};  // the main buffer, then one for each -B
  bool ignore_missing_events = false;
  bool only_command = false;
  bool follow_children = false;
  // The kernel keeps one of each for all buffers.
  std::vector<std::string> graph_functions;
  std::optional<std::uint64_t> max_graph_depth;
  // They are kept for the command, these running processes, and the children of both.
  std::vector<UserProbe> user_probes;
  std::vector<pid_t> probed_processes;
};

}  // namespace weft::ftrace
