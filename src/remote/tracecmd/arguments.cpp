#include "remote/tracecmd/arguments.h"

#include <algorithm>

#include "base/error.h"

namespace weft::remote::tracecmd {
namespace {

class Words {
 public:
  void flag(const char* name, bool is_set) {
    if (is_set) all.emplace_back(name);
  }
  void text(const char* name, const std::string& value) {
    if (!value.empty()) all.insert(all.end(), {name, value});
  }
  void each(const char* name, const std::vector<std::string>& values) {
    for (const std::string& value : values) text(name, value);
  }
  void number(const char* name, std::uint64_t value) {
    if (value != 0) text(name, std::to_string(value));
  }

  std::vector<std::string> all;
};

void add_events(Words& words, const std::vector<ftrace::EventRequest>& events, bool excluded) {
  for (const ftrace::EventRequest& event : events) {
    if (event.excluded != excluded) continue;
    words.text("-e", event.pattern);
    words.text("-f", event.filter);
    words.each("-R", event.triggers);
  }
}

void refuse_if(bool is_given, const char* option) {
  if (is_given)
    fail("it is trace-cmd's agent, which cannot do {}\nRun `weft agent` there.", option);
}

}  // namespace

std::vector<std::string> arguments_for(const KernelOptions& options, const std::string& clock) {
  const ftrace::Settings& settings = options.ftrace;
  const ftrace::BufferSettings& buffer = settings.buffers.at(0);
  refuse_if(settings.buffers.size() > 1, "-B");
  refuse_if(buffer.subbuf_kb != 0, "--subbuf-size");
  refuse_if(settings.only_command, "-F");
  if (!buffer.traces_something()) {
    fail(
        "it is trace-cmd's agent, which has only kernel events, and none are chosen\n"
        "Put --kernel, -e or -p after the -A, or run `weft agent` there.");
  }
  const auto has_event = [&](bool ftrace::EventRequest::*that_is) {
    return std::ranges::any_of(buffer.events, that_is);
  };

  Words words;
  words.text("-C", clock);
  words.flag("-i", settings.ignore_missing_events || has_event(&ftrace::EventRequest::optional));
  words.text("-p", buffer.tracer);
  words.each("-l", buffer.functions);
  words.each("-n", buffer.skipped_functions);
  words.each("-g", settings.graph_functions);
  words.number("--max-graph-depth", settings.max_graph_depth.value_or(0));
  words.flag("--func-stack", buffer.function_stacks);
  words.each("-O", buffer.trace_options);
  for (const pid_t pid : buffer.pids) words.text("-P", std::to_string(pid));
  words.flag("-c", settings.follow_children);
  words.text("-M", buffer.cpu_mask);
  words.number("-b", buffer.size_kb);
  words.number("-r", options.priority);
  words.number("-s", options.interval_us.value_or(0));
  words.flag("-a", options.file.all_formats);
  add_events(words, buffer.events, false);
  words.flag("-v", has_event(&ftrace::EventRequest::excluded));
  add_events(words, buffer.events, true);
  return words.all;
}

}  // namespace weft::remote::tracecmd
