#include "cli/kernel_options.h"

#include <algorithm>

#include "base/error.h"
#include "base/numbers.h"
#include "base/text.h"
#include "ftrace/events.h"
#include "model/fault_gauge.h"

namespace weft::cli {
namespace {

using ftrace::BufferSettings;
using Text = const std::string&;

constexpr std::uint64_t kLargestPid = 1 << 22;
constexpr std::uint64_t kLargestKb = std::uint64_t{1} << 32;

std::string parse_cpu_mask(std::string_view text) {
  if (text == "-1") return "";
  std::string mask(text.starts_with("0x") ? text.substr(2) : text);
  std::erase(mask, ',');
  if (mask.find_first_not_of("0123456789abcdefABCDEF") != std::string::npos) {
    fail_usage("\"{}\" is not a mask in hex, such as 5 for CPUs 0 and 2", text);
  }
  mask.erase(0, mask.find_first_not_of('0'));
  if (mask.empty()) fail_usage("the mask \"{}\" selects no CPU", text);
  return mask;
}

const std::string kFaults = "exceptions:page_fault_user";

// Every fault would be a flood, so --kernel takes a sample, unless an -e asks for them too.
void sample_faults(BufferSettings& buffer) {
  const bool are_asked_for = std::ranges::any_of(buffer.events, [](const auto& request) {
    return !request.optional &&
           !ftrace::select_events({&request, 1}, {&kFaults, 1}, true).enabled.empty();
  });
  std::string filter;
  for (std::uint64_t bit = 1; bit <= kRecordedPageBits && !are_asked_for; bit *= 2) {
    if ((bit & kRecordedPageBits) != 0)
      filter += fmt::format("{}address&{:#x}", filter.empty() ? "" : "&&", bit);
  }
  for (ftrace::EventRequest& request : buffer.events) {
    if (request.optional && request.pattern == kFaults) request.filter = filter;
  }
}

// The events that `why` needs. Interrupts that bypass the irq system differ by architecture, and
// only a host has KVM's.
void add_scheduler_events(BufferSettings& buffer) {
  std::vector<ftrace::EventRequest> events{{.pattern = "sched:sched_switch"}};
  for (const char* pattern : {"sched:sched_waking",
                              "sched:sched_wakeup",
                              "sched:sched_wakeup_new",
                              "sched:sched_migrate_task",
                              "sched:sched_process_fork",
                              "sched:sched_process_exec",
                              "sched:sched_process_exit",
                              "irq:irq_handler_e*",
                              "irq:softirq_e*",
                              "irq_vectors:*_entry",
                              "irq_vectors:*_exit",
                              "ipi:ipi_e*",
                              "raw_syscalls:*",
                              "kvm:kvm_entry",
                              "kvm:kvm_exit",
                              kFaults.c_str(),
                              "block:block_rq_complete",
                              "vmscan:mm_vmscan_direct_reclaim_*",
                              "vmscan:mm_vmscan_memcg_reclaim_*",
                              "vmscan:mm_vmscan_node_reclaim_*",
                              "compaction:mm_compaction_begin",
                              "compaction:mm_compaction_end",
                              "sock:sock_send_length",
                              "sock:sock_recv_length",
                              "sock:inet_sock_set_state",
                              "tcp:tcp_rcv_space_adjust",
                              "weft:throttle_cfs_rq",
                              "weft:unthrottle_cfs_rq"}) {
    events.push_back({.pattern = pattern, .optional = true});
  }
  // In front, so that a later -f still means the user's own last -e.
  buffer.events.insert(buffer.events.begin(), events.begin(), events.end());
  sample_faults(buffer);
}

// Declares options on a command. Most apply to the buffer that the last -B named.
class Declarer {
 public:
  Declarer(Command& command, KernelOptions& options) : command_(command), options_(options) {}

  // `apply` takes the options, the current buffer and the value.
  template <class Apply>
  void add(const char* name, const char* value, const char* help, Apply apply) {
    command_.options.push_back({name, value, help, [&all = options_, name, apply](Text text) {
                                  if (all.first_modifier.empty()) all.first_modifier = name;
                                  apply(all, all.ftrace.buffers.back(), text);
                                }});
  }

 private:
  Command& command_;
  KernelOptions& options_;
};

ftrace::EventRequest& last_event(BufferSettings& buffer) {
  if (buffer.events.empty() || buffer.events.back().optional) {
    fail_usage("it must follow the -e that it applies to");
  }
  return buffer.events.back();
}

void add_buffer(KernelOptions& all, Text name) {
  if (name.empty() || name.starts_with('.') || name.starts_with("weft-") || name.size() > 200 ||
      name.find_first_of("/ \t") != std::string::npos || printable(name) != name) {
    fail_usage("\"{}\" cannot be the name of a buffer", name);
  }
  for (const BufferSettings& buffer : all.ftrace.buffers) {
    if (buffer.name == name) fail_usage("the buffer \"{}\" is named twice", name);
  }
  all.ftrace.buffers.push_back({.name = name});
}

void add_event_options(Declarer& to) {
  const auto excluding = std::make_shared<bool>(false);
  to.add("--kernel", "",
         "Record the scheduler, system calls, stalls and more: what `weft why` needs",
         [](auto& all, auto&, Text) { add_scheduler_events(all.ftrace.buffers.front()); });
  to.add("-e", "EVENT", "Record a kernel event: SYSTEM:EVENT, either part, a glob, or all",
         [excluding](auto&, auto& buffer, Text pattern) {
           buffer.events.push_back({.pattern = pattern, .excluded = *excluding});
           sample_faults(buffer);
         });
  to.add("-f", "FILTER", "Have the kernel filter the last -e", [](auto&, auto& buffer, Text text) {
    std::string& filter = last_event(buffer).filter;
    filter = filter.empty() ? text : fmt::format("({})&&({})", filter, text);
  });
  to.add("-R", "TRIGGER", "Put a trigger on the last -e",
         [](auto&, auto& buffer, Text text) { last_event(buffer).triggers.push_back(text); });
  to.add("-v", "", "Leave out the events of every later -e",
         [excluding](auto&, auto&, Text) { *excluding = true; });
  to.add("-i", "", "Ignore events that this kernel lacks",
         [](auto& all, auto&, Text) { all.ftrace.ignore_missing_events = true; });
  to.add("-T", "", "Record the kernel's stack with each event",
         [](auto&, auto& buffer, Text) { buffer.trace_options.emplace_back("stacktrace"); });
  to.add("-O", "OPTION", "Set an ftrace option, or clear it with noOPTION",
         [](auto&, auto& buffer, Text name) { buffer.trace_options.push_back(name); });
}

void add_tracer_options(Declarer& to) {
  to.add("-p", "TRACER", "Run a tracer, such as function or function_graph",
         [](auto&, auto& buffer, Text name) {
           if (!buffer.tracer.empty()) fail_usage("a buffer has only one tracer");
           buffer.tracer = name;
         });
  to.add("-l", "FUNCTION", "Trace only these functions: a glob or a regular expression",
         [](auto&, auto& buffer, Text name) { buffer.functions.push_back(name); });
  to.add("-n", "FUNCTION", "Do not trace these functions",
         [](auto&, auto& buffer, Text name) { buffer.skipped_functions.push_back(name); });
  to.add("-g", "FUNCTION", "Graph only this function and what it calls",
         [](auto& all, auto&, Text name) { all.ftrace.graph_functions.push_back(name); });
  to.add("--max-graph-depth", "DEPTH", "Graph calls no deeper than this",
         [](auto& all, auto&, Text text) {
           all.ftrace.max_graph_depth = parse_number(text, 0, 1 << 20);
         });
  to.add("--func-stack", "", "Record the stack with each function that -l selects",
         [](auto&, auto& buffer, Text) { buffer.function_stacks = true; });
}

void add_selection_options(Declarer& to) {
  to.add("-F", "", "Keep only the command's kernel events",
         [](auto& all, auto&, Text) { all.ftrace.only_command = true; });
  to.add("-P", "PID", "Keep only these tasks' kernel events", [](auto&, auto& buffer, Text list) {
    for (const std::string_view pid : split(list, ',')) {
      buffer.pids.push_back(static_cast<pid_t>(parse_number(pid, 0, kLargestPid)));
    }
  });
  to.add("-c", "", "With -F or -P, follow new threads and children",
         [](auto& all, auto&, Text) { all.ftrace.follow_children = true; });
  to.add("-M", "MASK", "Trace only these CPUs, in hex",
         [](auto&, auto& buffer, Text mask) { buffer.cpu_mask = parse_cpu_mask(mask); });
}

void add_buffer_options(Declarer& to) {
  to.add("-B", "NAME", "Apply the options that follow to this ftrace instance",
         [](auto& all, auto&, Text name) { add_buffer(all, name); });
  to.add("-b", "KB", "The size of the kernel's buffer for each CPU",
         [](auto&, auto& buffer, Text kb) { buffer.size_kb = parse_number(kb, 1, kLargestKb); });
  to.add("--subbuf-size", "KB", "The size of the kernel's sub-buffers",
         [](auto&, auto& buffer, Text kb) { buffer.subbuf_kb = parse_number(kb, 1, 1 << 16); });
  to.add("--top-level", "", "Use ftrace's main buffer, and not a private instance",
         [](auto& all, auto&, Text) { all.top_level = true; });
  to.add("-m", "KB", "Keep only the last KB of each CPU's kernel events",
         [](auto& all, auto&, Text kb) { all.max_kb_per_cpu = parse_number(kb, 1, kLargestKb); });
  to.add("-r", "PRIORITY", "Drain the kernel's buffers at this real-time priority",
         [](auto& all, auto&, Text text) {
           all.priority = static_cast<int>(parse_number(text, 0, 99));
         });
  to.add("-s", "MICROSECONDS", "Drain the kernel's buffers at least this often",
         [](auto& all, auto&, Text text) { all.interval_us = parse_number(text, 0, 1 << 30); });
  to.add("-a", "", "Store the format of every kernel event, recorded or not",
         [](auto& all, auto&, Text) { all.file.all_formats = true; });
}

void check_buffer(const BufferSettings& buffer) {
  if (buffer.function_stacks && (buffer.tracer != "function" || buffer.functions.empty())) {
    fail_usage(
        "--func-stack needs -p function and -l FUNCTION\n"
        "A stack for every function of the kernel can lock up the machine.");
  }
}

}  // namespace

std::uint64_t parse_number(std::string_view text, std::uint64_t least, std::uint64_t most) {
  const auto number = whole_number<std::uint64_t>(text);
  if (!number || *number < least || *number > most) {
    fail_usage("\"{}\" is not a whole number from {} to {}", text, least, most);
  }
  return *number;
}

void add_kernel_file_options(Command& command, KernelFileOptions& options) {
  command.add_flag("--date", "Have a trace.dat show wall-clock times", options.date);
  command.options.push_back(
      {"--file-version", "6|7", "The version of trace.dat (default 7)",
       [&options](Text text) { options.version = static_cast<int>(parse_number(text, 6, 7)); }});
  command.options.push_back(
      {"--compression", "zstd|any|none", "How trace.dat 7 is compressed", [&options](Text name) {
         if (name != "zstd" && name != "any" && name != "none") {
           fail_usage("\"{}\" is not zstd, any or none", name);
         }
         options.compress = name != "none";
       }});
}

void add_kernel_options(Command& command, KernelOptions& options) {
  Declarer declarer(command, options);
  add_event_options(declarer);
  add_tracer_options(declarer);
  add_selection_options(declarer);
  add_buffer_options(declarer);
  command.add_flag("--tsc2nsec", "Insist on the TSC, shown in nanoseconds", options.tsc2nsec);
  add_kernel_file_options(command, options.file);
  for (const char* name :
       {"-d",          "-D",          "-G",         "-H",        "-k",         "-K",
        "-N",          "-S",          "-t",         "-V",        "--by-comm",  "--cmdlines-size",
        "--daemonize", "--debug",     "--fork",     "--module",  "--no-fifos", "--no-filter",
        "--nosplice",  "--poll",      "--proc-map", "--profile", "--proxy",    "--stderr",
        "--temp",      "--ts-offset", "--verbose"}) {
    command.refused_options.emplace_back(name);
  }
}

void check_kernel_options(const KernelOptions& options, bool has_command) {
  const ftrace::Settings& settings = options.ftrace;
  if (!options.wanted() && !options.first_modifier.empty()) {
    fail_usage("{} applies to kernel events, and none are chosen\nAdd --kernel, -e or -p.",
               options.first_modifier);
  }
  if (settings.only_command && !has_command) fail_usage("-F needs a command to follow");
  const bool has_pids = std::any_of(settings.buffers.begin(), settings.buffers.end(),
                                    [](const auto& buffer) { return !buffer.pids.empty(); });
  if (settings.follow_children && !settings.only_command && !has_pids) {
    fail_usage("-c needs -F or -P");
  }
  for (const BufferSettings& buffer : settings.buffers) check_buffer(buffer);
}

}  // namespace weft::cli
