#include "analysis/profiler.h"
#include "base/error.h"
#include "base/workers.h"
#include "cli/reading.h"
#include "output/printer.h"
#include "output/table.h"
#include "render/profile.h"

namespace weft::cli {
namespace {

// Merging is done by one at a time, so more would only wait.
constexpr std::size_t kMostWorkers = 8;

class Report final : public ReadingCommand {
 public:
  Report() {
    summary = "Print the events of traces, in time order";
    example = "weft report -F 'http:request: path =~ \"^/api\"' --from 1.5s trace.weft";
    refused_options = {"-e",           "-f",         "-P",         "-E",         "-r",
                       "-L",           "-n",         "-w",         "-q",         "-T",
                       "-V",           "-G",         "-O",         "--cpus",     "--events",
                       "--event",      "--stat",     "--uname",    "--version",  "--check-events",
                       "--nodate",     "--ts2secs",  "--ts-check", "--boundary", "--first-event",
                       "--last-event", "--kallsyms", "--pid",      "--comm",     "--debug",
                       "--verbose",    "--by-comm"};
    options.push_back(choice_option(
        "--format", "Default: text, in trace-cmd's layout", {"text", "babeltrace", "json"},
        [this](std::size_t choice) { print_.format = static_cast<OutputFormat>(choice); }));
    add_selection_options();
    add_flag("--profile", "Print the times between starts and ends, by task, and no events",
             profiles_);
    add_flag("-I", "Leave out kernel events in hard interrupts", no_hard_irqs_);
    add_flag("-S", "Leave out kernel events in soft interrupts", no_soft_irqs_);
    add_flag("-l", "Show interrupt and preemption flags", print_.latency);
    add_flag("-t", "Show times in nanoseconds", print_.nanoseconds);
    add_flag("-R", "Show kernel events' raw fields", raw_fields_);
    add_flag("-N", "Show kernel events in the kernel's own format", no_plugins_);
    add_flag("--wall", "Show the date and time, in RFC 3339", print_.wall);
    add_flag("--ts-diff", "Show the time since the previous line", print_.differences);
    add_flag("--raw-ts", "Show times as they are stored", timeline_options_.raw_times);
    add_flag("--align-ts", "Count times from the first event", timeline_options_.align);
    options.push_back({"--ts-offset", "NS", "Add this to the times of the -i before it",
                       [this](const std::string& offset) {
                         if (inputs_.empty()) fail_usage("it must come after the -i that it moves");
                         inputs_.back().offset = parse_offset(offset);
                       }});
  }

 private:
  struct alignas(64) Worker {
    std::unique_ptr<Printer> printer;
    Printed printed;
  };

  void prepare() override {
    if (no_plugins_) print_.body = BodyStyle::no_plugins;
    if (raw_fields_) print_.body = BodyStyle::raw;
    if (no_hard_irqs_) selection_.hidden_flags |= Selection::kHardIrqFlag;
    if (no_soft_irqs_) selection_.hidden_flags |= Selection::kSoftIrqFlag;
    if (profiles_) return check_profile_options();
    if (!hooks_.empty()) fail_usage("-H needs --profile");
    const bool is_text = print_.format == OutputFormat::text;
    if (is_text) selection_.folding = print_.body;
    prints_rounded_times_ = is_text && !print_.nanoseconds;
    timeline_options_.trace_cmd_names = is_text;
    timeline_options_.ctf_clock = print_.format == OutputFormat::babeltrace;
  }

  Reads reads() const override { return profiles_ ? Reads::pairs : Reads::events; }
  bool shows_samples() const override { return !profiles_; }

  void check_profile_options() const {
    const std::pair<bool, const char*> of_lines[] = {
        {print_.format == OutputFormat::babeltrace, "--format babeltrace"},
        {print_.latency, "-l"},
        {raw_fields_, "-R"},
        {no_plugins_, "-N"},
        {print_.wall, "--wall"},
        {print_.differences, "--ts-diff"}};
    for (const auto& [given, name] : of_lines) {
      if (given) fail_usage("{} is for the lines of events, and --profile prints none", name);
    }
  }

  bool print_profile(const Reading& reading) const {
    const Profile profile = gather_profile(reading.timeline, reading.selection, {.hooks = hooks_},
                                           reading.problems, reading.progress);
    reading.console.hide_progress();
    reading.console.start_pager();
    reading.console.write(print_.format == OutputFormat::json
                              ? profile_as_json(profile)
                              : profile_as_text(profile, in_nanoseconds(reading.timeline)));
    return profile.gaps != 0;
  }

  void warn_of_clocks(const Reading& reading) const {
    for (const Part& part : reading.timeline.parts) {
      if (print_.wall && !part.to_wall) {
        reading.problems.warn(part.trace->path + " does not say what the wall time was");
      }
      if (print_.format == OutputFormat::json && !part.in_nanoseconds && !part.time.raw &&
          part.trace->clock.has_times) {
        reading.problems.warn(fmt::format(
            "{} does not give its clock's rate, so ts is a bare count", part.trace->path));
      }
    }
  }

  bool read(const Reading& reading) override {
    Console& console = reading.console;
    warn_of_clocks(reading);
    if (profiles_) return print_profile(reading);
    print_.terminal = console.is_terminal();
    print_.colour = console.wants_colour();
    Reader reader(reading.timeline, reading.selection, authors_for(reading.timeline, print_),
                  reading.progress);
    std::vector<Worker> workers(usable_cpus(kMostWorkers));
    for (Worker& worker : workers) worker.printer = make_printer(reading.timeline, print_);
    const auto deliver = [&](Printed& printed) {
      const bool still_read = console.write(printed.lines.view());
      console.warn(printed.warnings);
      printed.lines.clear();
      printed.warnings.clear();
      return still_read;
    };
    console.start_pager();
    workers[0].printer->print_heading(workers[0].printed);
    if (!deliver(workers[0].printed)) return false;
    bool has_events = false;
    read_in_parallel(
        reader, workers.size(),
        [&](std::size_t i, const Chunk& chunk) {
          workers[i].printer->print(chunk, workers[i].printed);
        },
        [&](std::size_t i, const Chunk& chunk) {
          has_events = has_events || std::ranges::any_of(chunk.events, [](const Event& event) {
                         return event.type->kind != Kind::lost;
                       });
          return deliver(workers[i].printed);
        });
    if (!has_events) tell_of_empty_selection(reading);
    return reader.saw_loss();
  }

  PrintOptions print_;
  bool profiles_ = false;
  bool raw_fields_ = false;
  bool no_plugins_ = false;
  bool no_hard_irqs_ = false;
  bool no_soft_irqs_ = false;
};

const Registration<Report> report_command("report", 20);

}  // namespace
}  // namespace weft::cli
