#include "ftrace/session.h"

#include <sys/stat.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "ftrace/configure.h"
#include "ftrace/cpu_buffer.h"
#include "ftrace/probes.h"
#include "ftrace/reset.h"
#include "ftrace/switches.h"
#include "ftrace/user_probes.h"

namespace weft::ftrace {
namespace {

constexpr std::string_view kHowToFree =
    "`weft recover RECORDING` keeps its events, and `weft reset` discards them.";

bool offers_tracer(const Instance& instance, const std::string& tracer) {
  const std::vector<std::string> known = instance.words("available_tracers");
  return tracer.empty() || std::find(known.begin(), known.end(), tracer) != known.end();
}

// These keep their result in a second buffer, which can be read only as text.
bool is_latency_tracer(std::string_view tracer) {
  return tracer.starts_with("wakeup") || tracer.ends_with("off");
}

bool traces_functions(const BufferSettings& settings) {
  return !settings.tracer.empty() && settings.tracer != "nop";
}

bool is_set_up(const Instance& instance) {
  return instance.setting("current_tracer") != "nop" || !instance.setting("set_event").empty();
}

bool holds_events(const Instance& instance) {
  for (unsigned cpu = 0, count = instance.cpu_count(); cpu < count; ++cpu) {
    if (CpuStats::of(instance, cpu).entries != 0) return true;
  }
  return false;
}

// Draining causes few of these, and a gap in them would misstate what a CPU was doing.
bool describes_scheduling(const std::string& event) {
  const std::string_view system = system_of(event);
  return system == "sched" || system == "task" || system == "ipi" || system == "kvm" ||
         system.starts_with("irq") || system == kProbeSystem ||
         event == "exceptions:page_fault_user" || event == "block:block_rq_complete" ||
         (event.find(":mm_") != event.npos &&
          (event.ends_with("_begin") || event.ends_with("_end")));
}

// Hides threads from system calls and sockets alone, which keeps the scheduler's events whole.
// Returns false if that is not enough, or cannot be done.
bool hide_system_calls(Changes& changes, const Instance& instance, const EventSelection& events,
                       const std::vector<pid_t>& threads) {
  constexpr std::size_t kLongestFilter = 4000;
  std::string filter;
  for (const pid_t tid : threads)
    filter += fmt::format("{}common_pid!={}", filter.empty() ? "" : "&&", tid);
  std::vector<std::string> files;
  for (const std::string& event : events.enabled) {
    if (describes_scheduling(event)) continue;
    files.push_back(event_file(event, "filter"));
    const std::string_view system = system_of(event);
    const bool is_of_calls = system == "raw_syscalls" || system == "sock" || system == "tcp";
    if (!is_of_calls || filter.size() > kLongestFilter ||
        trim(instance.read(files.back())) != "none") {
      return false;
    }
  }
  for (const std::string& file : files) changes.set(instance, file, filter);
  return true;
}

}  // namespace

bool enables_events(const Settings& settings) {
  for (const BufferSettings& buffer : settings.buffers) {
    for (const EventRequest& event : buffer.events) {
      for (const std::string& trigger : event.triggers) {
        if (trigger.starts_with("enable_event")) return true;
      }
    }
  }
  return false;
}

bool in_first_pid_namespace() {
  constexpr ino_t kFirstNamespace = 0xeffffffc;
  struct stat status {};
  return ::stat("/proc/self/ns/pid", &status) != 0 || status.st_ino == kFirstNamespace;
}

Session::Session(Settings settings, Plan plan)
    : settings_(std::move(settings)), plan_(std::move(plan)) {
  require(Use::changing);
  unrecovered_ = Changes::undo_abandoned();
  if (!unrecovered_.empty()) {
    tell_user(
        fmt::format("the kernel is still tracing for a recorder that was killed\n{}", kHowToFree));
  }
  // Nothing would remove a probe after `weft start`.
  if (!plan_.permanent) define_probes(changes_, settings_);
  if (!settings_.user_probes.empty()) define_user_probes(changes_, settings_);
  const std::vector<std::string> available = available_events();
  for (BufferSettings& buffer : settings_.buffers) {
    if (!plan_.permanent) count_traceoffs(buffer);
    if (buffer.name.empty() && !buffer.traces_something() && settings_.buffers.size() > 1) continue;
    check(buffer);
    buffers_.push_back(
        {buffer, {}, select_events(buffer.events, available, settings_.ignore_missing_events)});
  }
  bool graphs = false;
  for (Buffer& buffer : buffers_) {
    buffer.instance = acquire(buffer.settings);
    configure(buffer);
    graphs |= buffer.settings.tracer == "function_graph";
  }
  if (graphs) set_graph_limits(changes_, settings_);
}

void Session::check(const BufferSettings& settings) const {
  if (!offers_tracer(Instance(), settings.tracer)) {
    fail("this kernel has no tracer \"{}\"\n{}`weft list` shows its tracers.", settings.tracer,
         suggestion(settings.tracer, Instance().words("available_tracers")));
  }
  if (is_latency_tracer(settings.tracer) && !plan_.permanent) {
    fail("the {0} tracer gives only text\nUse `weft start -p {0}`, then `weft show`.",
         settings.tracer);
  }
  if ((settings_.only_command || !settings.pids.empty()) && !in_first_pid_namespace()) {
    fail(
        "-F and -P cannot work inside a pid namespace: the kernel numbers tasks differently\n"
        "Run weft outside the container, or give the container the host's pids.");
  }
  for (const pid_t pid : settings.pids) {
    if (pid != 0 && !path_exists(fmt::format("/proc/{}", pid)))
      fail("-P: there is no task {}", pid);
  }
}

Instance Session::acquire(const BufferSettings& settings) {
  if (!settings.is_for_user_probes && (!settings.name.empty() || plan_.top_level)) {
    Instance instance(settings.name);
    borrow(instance);
    if (!offers_tracer(instance, settings.tracer)) {
      fail("this kernel runs the {} tracer only in the main buffer\nPut -p before any -B.",
           settings.tracer);
    }
    return instance;
  }
  Instance instance = changes_.create_private(settings.is_for_user_probes ? "usdt" : "events");
  make_idle(changes_, instance);
  if (offers_tracer(instance, settings.tracer)) return instance;

  // So it is with function_graph before Linux 6.10.
  if (is_set_up(Instance()) || holds_events(Instance())) {
    fail(
        "this kernel runs the {} tracer only in ftrace's main buffer, which is in use\n"
        "`weft reset` frees it, and --top-level takes it over.",
        settings.tracer);
  }
  borrow(Instance());
  return {};
}

void Session::borrow(const Instance& instance) {
  if (unrecovered_.contains(instance.name()))
    fail("{} holds a killed recorder's events\n{}", instance.title(), kHowToFree);
  changes_.claim(instance);
  if (!plan_.permanent && is_set_up(instance)) {
    tell_user(fmt::format("{} was in use: its events are gone, and its settings will be restored",
                          instance.title()));
  }
  make_idle(changes_, instance);
  if (plan_.permanent && !changes_.created(instance)) clear_triggers_and_filters(instance);
}

void Session::configure(const Buffer& buffer) {
  if (!plan_.clock.empty()) set_clock(changes_, buffer.instance, plan_.clock);
  set_shape(changes_, buffer.instance, buffer.settings);
  if (plan_.wake_percent != 0) set_wake_percent(changes_, buffer.instance, plan_.wake_percent);
  // Functions before options: on the way back, stacks stop before the filter widens.
  set_functions(changes_, buffer.instance, buffer.settings);
  set_options(changes_, buffer.instance, buffer.settings,
              settings_.follow_children || buffer.settings.is_for_user_probes);
  set_events(changes_, buffer.instance, buffer.events);
}

void Session::set_pids(const Instance& instance, const char* file, const std::vector<pid_t>& pids) {
  std::string list;
  for (const pid_t pid : pids) list += fmt::format("{}\n", pid);
  changes_.set(instance, file, list);
}

void Session::hide_own_threads() {
  if (!in_first_pid_namespace() || settings_.only_command) return;
  std::vector<pid_t> threads;
  for (const std::string& name : list_directory("/proc/self/task")) {
    threads.push_back(std::stoi(name));
  }
  for (const auto& [settings, instance, events] : buffers_) {
    if (!settings.pids.empty() || settings.is_for_user_probes) continue;
    if (traces_functions(settings) && instance.has("set_ftrace_notrace_pid")) {
      set_pids(instance, "set_ftrace_notrace_pid", threads);
    }
    if (!hide_system_calls(changes_, instance, events, threads) &&
        instance.has("set_event_notrace_pid")) {
      set_pids(instance, "set_event_notrace_pid", threads);
    }
  }
}

void Session::arm(pid_t command) {
  for (const auto& [settings, instance, events] : buffers_) {
    std::vector<pid_t> pids = settings.pids;
    if (settings.is_for_user_probes) {
      pids = probed_threads(settings_, command);
    } else if (settings_.only_command) {
      pids.push_back(command);
    }
    if (!pids.empty()) set_pids(instance, "set_event_pid", pids);
    if (!traces_functions(settings)) continue;
    if (!pids.empty()) set_pids(instance, "set_ftrace_pid", pids);
    // Last, since a tracer slows the whole machine. Unlike removing an instance, this also stops
    // the tracer before any option is restored.
    changes_.remember(instance, "current_tracer");
    instance.write("current_tracer", settings.tracer);
  }
}

void Session::start() {
  for (const Buffer& buffer : buffers_) buffer.instance.write("tracing_on", "1");
}

void Session::stop() {
  for (const Buffer& buffer : buffers_) buffer.instance.write("tracing_on", "0");
}

}  // namespace weft::ftrace
