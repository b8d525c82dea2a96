#include "ftrace/configure.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "base/error.h"
#include "base/text.h"

namespace weft::ftrace {
namespace {

void set_if_present(Changes& changes, const Instance& instance, const std::string& file,
                    std::string_view value) {
  if (instance.has(file)) changes.set(instance, file, value);
}

void set_subbuffer_size(Changes& changes, const Instance& instance, std::uint64_t kb) {
  if (!instance.has("buffer_subbuf_size_kb")) {
    tell_user("--subbuf-size needs Linux 6.8 or later; sub-buffers stay one page long");
    return;
  }
  // The buffer's size is rounded to whole sub-buffers, so it is restored after them.
  if (!changes.created(instance)) changes.remember(instance, "buffer_size_kb");
  try {
    changes.set(instance, "buffer_subbuf_size_kb", std::to_string(kb));
  } catch (const SystemError& error) {
    fail("--subbuf-size: the kernel refuses sub-buffers of {} KB: {}\nIt takes 1 to 128 pages.", kb,
         std::strerror(error.code()));
  }
}

void set_size(Changes& changes, const Instance& instance, std::uint64_t kb) {
  // The main buffer is tiny until its first use. Before Linux 6.7, resizing any instance first
  // leaves it tiny for good. This counts as a use.
  instance.write("events/enable", "0");
  try {
    changes.set(instance, "buffer_size_kb", std::to_string(kb));
  } catch (const SystemError& error) {
    fail("the kernel cannot give each CPU a buffer of {} KB: {}\nChoose a smaller -b.", kb,
         std::strerror(error.code()));
  }
}

void set_cpus(Changes& changes, const Instance& instance, const std::string& mask) {
  try {
    changes.set(instance, "tracing_cpumask", group_cpu_mask(mask));
  } catch (const SystemError&) {
    fail("-M {}: this machine has only CPUs 0 to {}", mask, instance.cpu_count() - 1);
  }
}

void add_functions(Changes& changes, const Instance& instance, const std::string& file,
                   const char* option, const std::vector<std::string>& patterns) {
  if (patterns.empty()) return;
  if (!instance.has(file)) fail("{}: this kernel cannot select functions", option);
  if (!changes.created(instance)) changes.remember(instance, file);
  for (const std::string& pattern : patterns) {
    if (!instance.add_functions(file, pattern)) {
      fail("{} {}: no function that the kernel can trace matches\nThey are listed in {}.", option,
           pattern, Instance().path("available_filter_functions"));
    }
    const bool is_command =
        pattern.find(':') != pattern.npos && pattern.find(":mod:") == pattern.npos;
    if (is_command) changes.append_on_undo(instance, file, "!" + pattern + "\n");
  }
}

std::optional<Instance> find_graph_user(const Changes& changes) {
  std::vector<std::string> names = Instance::names();
  names.emplace_back();
  for (const std::string& name : names) {
    const Instance instance(name);
    const std::string tracer = try_read_file(instance.path("current_tracer")).value_or("");
    if (trim(tracer) == "function_graph" && !changes.holds(instance)) return instance;
  }
  return std::nullopt;
}

void set_option(Changes& changes, const Instance& instance, const std::string& word) {
  const std::vector<std::string> known = list_directory(instance.path("options"));
  const auto is_known = [&](const std::string& name) {
    return std::binary_search(known.begin(), known.end(), name);
  };
  const bool on = is_known(word);
  if (!on && !(word.starts_with("no") && is_known(word.substr(2)))) {
    fail("-O: {} has no option \"{}\"\n{}Some options exist only with --top-level.",
         instance.is_top_level() ? "ftrace" : "an ftrace instance", word, suggestion(word, known));
  }
  const std::string file = "options/" + word.substr(on ? 0 : 2);
  changes.remember(instance, file);
  instance.write(file, on ? "1" : "0");
}

// As in the kernel's own filters for a whole system, an event that lacks the fields stays
// unfiltered. A filter that suits none of its events is a mistake.
void set_filter(Changes& changes, const Instance& instance, const EventSelection::Match& match) {
  std::string complaint;
  bool taken = false;
  for (const std::string& event : match.events) {
    const std::string file = event_file(event, "filter");
    const std::string before = instance.setting(file);
    try {
      changes.set(instance, file, match.request.filter);
      taken = true;
    } catch (const SystemError& error) {
      if (complaint.empty()) complaint = trim(instance.read(file));
      if (complaint == "none") complaint = std::strerror(error.code());
      instance.write(file, before);
    }
  }
  if (!taken) {
    fail("the kernel refuses the filter for {}\n{}\nThe fields are listed in {}.",
         match.request.pattern, complaint, Instance().path(event_file(match.events[0], "format")));
  }
}

void add_trigger(Changes& changes, const Instance& instance, const std::string& event,
                 const std::string& trigger) {
  const std::string file = event_file(event, "trigger");
  const std::string earlier = instance.last_complaint();
  try {
    instance.append(file, trigger);
  } catch (const SystemError& error) {
    const std::string complaint = instance.last_complaint();
    fail("the kernel refuses the trigger \"{}\" for {}\n{}", trigger, event,
         complaint != earlier ? complaint : std::strerror(error.code()));
  }
  if (!changes.created(instance)) changes.append_on_undo(instance, file, "!" + trigger);
}

}  // namespace

std::string group_cpu_mask(std::string mask) {
  for (std::size_t end = mask.size(); end > 8; end -= 8) mask.insert(end - 8, ",");
  return mask;
}

void make_idle(Changes& changes, const Instance& instance) {
  if (changes.created(instance)) return instance.write("tracing_on", "0");
  changes.remember(instance, "tracing_on");
  instance.write("tracing_on", "0");
  changes.write_on_undo(instance, "trace", "");
  changes.set(instance, "current_tracer", "nop");
  changes.remember(instance, "set_event");
  instance.write("set_event", "");
  for (const char* list : {"set_event_pid", "set_event_notrace_pid", "set_ftrace_pid",
                           "set_ftrace_notrace_pid", "set_ftrace_filter", "set_ftrace_notrace"}) {
    set_if_present(changes, instance, list, "");
  }
  instance.write("trace", "");
}

void set_clock(Changes& changes, const Instance& instance, const std::string& clock) {
  const std::vector<std::string> known = instance.clocks();
  if (std::find(known.begin(), known.end(), clock) == known.end()) {
    fail("this kernel has no trace clock \"{}\"\n{}`weft list` shows its clocks.", clock,
         suggestion(clock, known));
  }
  changes.set(instance, "trace_clock", clock);
}

void set_shape(Changes& changes, const Instance& instance, const BufferSettings& settings) {
  if (settings.subbuf_kb != 0) set_subbuffer_size(changes, instance, settings.subbuf_kb);
  if (settings.size_kb != 0) set_size(changes, instance, settings.size_kb);
  if (!settings.cpu_mask.empty()) set_cpus(changes, instance, settings.cpu_mask);
}

void set_wake_percent(Changes& changes, const Instance& instance, int percent) {
  set_if_present(changes, instance, "buffer_percent", std::to_string(percent));
}

void set_functions(Changes& changes, const Instance& instance, const BufferSettings& settings) {
  add_functions(changes, instance, "set_ftrace_filter", "-l", settings.functions);
  add_functions(changes, instance, "set_ftrace_notrace", "-n", settings.skipped_functions);
}

void set_graph_limits(Changes& changes, const Settings& settings) {
  const Instance top;
  if (const std::optional<Instance> user = find_graph_user(changes)) {
    if (settings.graph_functions.empty() && !settings.max_graph_depth) return;
    fail(
        "-g and --max-graph-depth would disturb the function_graph tracer in {}\n"
        "The kernel has one such setting for all buffers. Select functions with -l instead.",
        user->title());
  }
  set_if_present(changes, top, "set_graph_function", "");
  add_functions(changes, top, "set_graph_function", "-g", settings.graph_functions);
  if (settings.max_graph_depth || top.has("max_graph_depth")) {
    changes.set(top, "max_graph_depth", std::to_string(settings.max_graph_depth.value_or(0)));
  }
}

void set_options(Changes& changes, const Instance& instance, const BufferSettings& settings,
                 bool follow_children) {
  // A new instance inherits the main buffer's options, whatever another user made them. With
  // `overwrite`, the kernel marks the place of each loss and keeps the last events.
  const std::map<std::string, bool> defaults = {{"overwrite", true},
                                                {"block", false},
                                                {"stacktrace", false},
                                                {"userstacktrace", false},
                                                {"event-fork", follow_children},
                                                {"function-fork", follow_children}};
  for (const auto& [name, on] : defaults) {
    set_if_present(changes, instance, "options/" + name, on ? "1" : "0");
  }
  if (settings.tracer == "function" && instance.setting("options/func_stack_trace") != "0") {
    set_option(changes, instance, "nofunc_stack_trace");
  }
  for (const std::string& word : settings.trace_options) set_option(changes, instance, word);
  if (settings.function_stacks) set_option(changes, instance, "func_stack_trace");
}

void set_events(Changes& changes, const Instance& instance, const EventSelection& selection) {
  if (!changes.created(instance)) {
    for (const std::string& event : selection.enabled) {
      changes.set(instance, event_file(event, "filter"), "0");
    }
  }
  for (const EventSelection::Match& match : selection.matches) {
    if (!match.request.filter.empty()) set_filter(changes, instance, match);
  }
  std::size_t refused = 0;
  for (const std::string& event : selection.enabled) {
    try {
      instance.write(event_file(event, "enable"), "1");
    } catch (const SystemError& error) {
      if (++refused == selection.enabled.size()) throw;
      tell_user(fmt::format("{} is left out: {}", event, error.what()));
    }
  }
  for (const EventSelection::Match& match : selection.matches) {
    for (const std::string& trigger : match.request.triggers) {
      for (const std::string& event : match.events) add_trigger(changes, instance, event, trigger);
    }
  }
}

}  // namespace weft::ftrace
