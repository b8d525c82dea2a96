#include "cli/record_options.h"

#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "base/numbers.h"
#include "base/text.h"
#include "base/units.h"
#include "capture/command/lttng.h"
#include "capture/filters/compiler.h"
#include "capture/kernel/usdt.h"
#include "capture/programs/remarks.h"
#include "capture/session/recording_clock.h"
#include "cli/kernel_options.h"
#include "functions/planner.h"
#include "ring/notes.h"

namespace weft::cli {
namespace {

using Text = const std::string&;

// The place of `typed` among `choices`.
std::size_t choose(Text typed, std::initializer_list<std::string_view> choices) {
  const auto* found = std::find(choices.begin(), choices.end(), typed);
  if (found != choices.end()) return found - choices.begin();
  std::string list;
  for (const std::string_view choice : choices)
    list += fmt::format("{}{}", list.empty() ? "" : ", ", choice);
  fail_usage("\"{}\" is not one of {}", typed, list);
}

// No name holds a comma, so a list is understood.
void add_globs(Text list, std::vector<std::string>& globs) {
  for (const std::string_view glob : split(list, ',')) {
    if (trim(glob).empty()) fail_usage("a glob cannot be empty");
    globs.emplace_back(trim(glob));
  }
}

// LTTng's names, in any of its spellings, and the macros'.
std::uint8_t parse_level(Text typed) {
  std::string name(trim(typed));
  std::ranges::transform(name, name.begin(),
                         [](unsigned char c) { return c == '-' ? '_' : std::tolower(c); });
  for (const std::string_view prefix :
       {"trace_", "lttng_ust_tracepoint_loglevel_", "weft_level_"}) {
    if (name.starts_with(prefix)) name.erase(0, prefix.size());
  }
  if (const auto number = whole_number<std::uint8_t>(name); number && *number <= ring::kLastLevel)
    return *number;
  const std::pair<std::string_view, std::string_view> short_forms[] = {
      {"emerg", "emergency"}, {"crit", "critical"}, {"err", "error"}, {"warn", "warning"}};
  for (const auto& [short_form, whole] : short_forms) {
    if (name == short_form) name = whole;
  }
  return choose(name, {"emergency", "alert", "critical", "error", "warning", "notice", "info",
                       "debug_system", "debug_program", "debug_process", "debug_module",
                       "debug_unit", "debug_function", "debug_line", "debug"});
}

SaveOn parse_save_on(Text text) {
  const std::size_t sign = text.find('>');
  const std::string_view span = trim(std::string_view(text).substr(0, sign));
  if (sign == std::string::npos || span.empty()) {
    fail_usage(
        "expected SPAN>TIME, not \"{}\"\nQuote it, or the shell takes the > for itself: "
        "'http:request>5ms'",
        text);
  }
  const std::string_view time = trim(std::string_view(text).substr(sign + 1));
  if (!time.empty() && time.find_first_not_of("0123456789.") == std::string_view::npos &&
      time != "0") {
    fail_usage("the time needs a unit, as in '{}>{}ms'", span, time);
  }
  return {std::string(span), parse_duration(time)};
}

}  // namespace

RecordArguments::RecordArguments(Command& command) {
  command.operands = "[--] [COMMAND...]";
  command.runs_a_program = true;
  command.usage_status = command.failure_status = kRecordFailure;
  add_selection_options(command);
  add_buffer_options(command);
  command.options.push_back(
      {"--user", "NAME", "Who runs the command and owns the output (default: the caller of sudo)",
       [this](Text name) { wanted_.user = name; }});
  command.add_flag("--strict", "Exit with status 4 if any event was lost", strict);
  command.add_flag("-q,--quiet", "Print no summary unless something is wrong", quiet);
  add_kernel_options(command, wanted_.kernel);
  peers_ = std::make_unique<PeerArguments>(command, wanted_);
}

void RecordArguments::add_selection_options(Command& command) {
  command.options.push_back(
      {"-o,--output", "PATH",
       "The recording (default trace.weft), or NAME.dat for kernel events alone",
       [this](Text path) {
         if (path.empty()) fail_usage("the path is empty");
         wanted_.output = path;
       }});
  command.add_flag("--replace", "Delete an earlier recording there, and do not keep it as PATH.old",
                   wanted_.replace);
  command.options.push_back(
      {"-u", "GLOB|FILTER",
       "Program events to include (default: all), as in 'http:*' or 'http:request: size > 4096'",
       [this](Text value) { add_choice(value, false); }});
  command.options.push_back({"-x", "GLOB|FILTER", "Program events to leave out",
                             [this](Text value) { add_choice(value, true); }});
  command.options.push_back(
      {"--level", "LEVEL",
       "Leave out program events of a less severe log level, as in warning or info",
       [this](Text name) { wanted_.program.level = parse_level(name); }});
  command.add_flag("--lttng", "Record the command's LTTng-UST tracepoints, with no daemon",
                   wanted_.program.takes_lttng);
  command.add_flag("--events-only", "Do not watch the threads of slow spans, or take their stacks",
                   events_only);
  command.add_flag("--preload", "Find the turns and exact waits of a command without tracepoints",
                   wanted_.program.preloads);
  command.options.push_back({"--span-of", "FUNCTION",
                             "Make each call a span, fn:FUNCTION. A glob; implies --preload",
                             [this](Text glob) {
                               if (trim(glob).empty()) fail_usage("a glob cannot be empty");
                               function_globs_.emplace_back(trim(glob));
                               wanted_.program.preloads = true;
                             }});
  command.options.push_back({"--usdt", "PROVIDER:NAME",
                             "Record these USDT probes of the processes, as root; a glob",
                             [this](Text glob) { wanted_.kernel.usdt.push_back(glob); }});
  command.options.push_back({"--attach", "PID|all", "Record running processes, as in 41,42",
                             [this](Text list) { add_pids(list); }});
  command.options.push_back(
      {"--duration", "TIME", "Stop after this long; the command gets SIGTERM", [this](Text time) {
         wanted_.duration_ns = parse_duration(time);
         if (wanted_.duration_ns == 0) fail_usage("the time must be above zero");
       }});
  command.options.push_back(
      {"-C", "CLOCK", readable_clocks() + " (default: the first, if it can be trusted)",
       [this](Text name) {
         wanted_.clock = name == "tsc" || name == "tsc2nsec" ? kTscClock : name;
       }});
}

void RecordArguments::add_buffer_options(Command& command) {
  command.options.push_back(
      {"--buffers", "per-cpu|per-thread", "Who owns a ring (default per-cpu)", [this](Text owner) {
         wanted_.program.per_thread = choose(owner, {"per-cpu", "per-thread"}) == 1;
       }});
  command.options.push_back(
      {"--when-full", "discard|block|overwrite",
       "Count new events as lost (the default), wait, or be a flight recorder", [this](Text mode) {
         when_full_ = static_cast<ring::WhenFull>(choose(mode, {"discard", "block", "overwrite"}));
       }});
  command.options.push_back({"--memory", "SIZE",
                             "For all the program rings (default 27M a CPU, from 54M to 216M)",
                             [this](Text size) { wanted_.program.memory = parse_size(size); }});
  command.options.push_back(
      {"--max-size", "SIZE", "For the disk; the oldest events go first", [this](Text size) {
         wanted_.max_size = parse_size(size);
         if (wanted_.max_size < 1 << 20) fail_usage("the least is 1M");
       }});
  command.options.push_back(
      {"--save-on", "'SPAN>TIME'",
       "Be a flight recorder, and save when this span is slow, or hangs",
       [this](Text rule) { wanted_.program.save_on.push_back(parse_save_on(rule)); }});
  command.options.push_back(
      {"--keep", "GLOB", "Never overwrite these program events, such as those of a program's start",
       [this](Text globs) {
         if (is_filter(globs))
           fail_usage("it takes globs, and no condition\nGive that to -u or -x.");
         add_globs(globs, wanted_.program.keeps);
       }});
}

void RecordArguments::add_choice(Text value, bool excludes) {
  ProgramOptions& program = wanted_.program;
  if (!is_filter(value)) return add_globs(value, excludes ? program.excludes : program.includes);
  filters_.push_back(parse_filter(value));
  filters_.back().excludes = excludes;
}

void RecordArguments::settle_filters() {
  if (!filters_.empty()) check_filters(filters_, sites_in_programs(wanted_));
  bool keeps = !wanted_.program.keeps.empty();
  for (const PeerOptions& peer : wanted_.peers) keeps |= !peer.program.keeps.empty();
  if (keeps && !wanted_.is_flight_recorder() && wanted_.max_size == 0) {
    fail_usage(
        "--keep needs --when-full overwrite, --save-on or --max-size\nWithout them, no event is "
        "overwritten.");
  }
}

void RecordArguments::add_pids(Text list) {
  for (std::string_view word : split(list, list.find(',') != std::string::npos ? ',' : ' ')) {
    word = trim(word);
    const pid_t pid = whole_number<pid_t>(word).value_or(0);
    if (word == "all") {
      wanted_.attach_all = true;
    } else if (pid <= 0) {
      fail_usage("\"{}\" is neither a pid nor all", word);
    } else if (std::find(wanted_.attach.begin(), wanted_.attach.end(), pid) ==
               wanted_.attach.end()) {
      wanted_.attach.push_back(pid);
    }
  }
}

const RecordOptions& RecordArguments::settle(const std::vector<std::string>& command_line) {
  wanted_.command = command_line;
  peers_->settle();
  ProgramOptions& program = wanted_.program;
  bool saves = !program.save_on.empty();
  for (const PeerOptions& peer : wanted_.peers) saves |= !peer.program.save_on.empty();
  program.when_full =
      when_full_.value_or(saves ? ring::WhenFull::overwrite : ring::WhenFull::discard);
  program.watches = !events_only;
  for (PeerOptions& peer : wanted_.peers) peer.program.watches = !events_only;
  if (saves && !wanted_.is_flight_recorder())
    fail_usage("--save-on needs --when-full overwrite, and implies it");
  settle_events();
  settle_filters();

  if (!function_globs_.empty() && (wanted_.command.empty() || wanted_.attaches())) {
    fail_usage(
        "--span-of needs a command to run, and cannot go with --attach\nweft patches functions "
        "only as a program starts. Timing those of a running process needs root and the kernel's "
        "uprobes, which weft does not use for this.\nRestart the program under weft. Or use "
        "--attach alone, whose stacks show where its slow turns spend their time.");
  }
  if (program.preloads && wanted_.command.empty()) {
    fail_usage(
        "--preload needs a command to run\nA running process cannot be given the library. "
        "--attach alone finds its turns, coarsely.");
  }
  if (program.takes_lttng && wanted_.command.empty()) {
    fail_usage(
        "--lttng needs a command to run\nTo record a program later, or on a peer, start it with "
        "LD_LIBRARY_PATH={}. Then --attach takes it, without --lttng.",
        find_lttng_stand_in());
  }
  const bool selects_programs = program.preloads || program.takes_lttng ||
                                !program.excludes.empty() || program.chooses_events();
  if (wanted_.writes_plain_dat() &&
      (!wanted_.kernel.wanted() || selects_programs || wanted_.attaches())) {
    fail_usage(
        "-o {} would be a plain trace.dat, which holds only kernel events\nSelect those with -e "
        "or --kernel; for program events use another name.",
        wanted_.output);
  }
  const bool has_other_events = wanted_.kernel.wanted() || !wanted_.peers.empty();
  if (!wanted_.records_programs() && (!has_other_events || selects_programs)) {
    fail_usage("no program to record\nGive a command after --, or --attach PID.{}",
               wanted_.peers.empty() ? "" : " A peer's options go after its -A or --via.");
  }
  settle_clock();
  settle_functions();
  if (!wanted_.kernel.usdt.empty()) find_usdt_probes(wanted_);
  return wanted_;
}

void RecordArguments::settle_functions() {
  if (function_globs_.empty()) return;
  const auto planner = std::make_shared<functions::Planner>(function_globs_);
  for (const std::string& line : planner->check(wanted_.command)) tell_user(line);
  wanted_.program.functions = planner;
}

const RecordOptions& RecordArguments::settle_for_peer() {
  if (!wanted_.kernel.usdt.empty())
    fail_usage("--usdt works only on this machine\nPut it before any -A or --via.");
  settle_events();
  return wanted_;
}

void RecordArguments::settle_events() {
  wanted_.program.filters = compile_filters(filters_);
  if (wanted_.attach_all && !wanted_.attach.empty())
    fail_usage("--attach takes either pids or all");
  check_kernel_options(wanted_.kernel, !wanted_.command.empty());
  std::string& clock = wanted_.clock;
  if (wanted_.kernel.tsc2nsec) {
    if (!clock.empty() && clock != kTscClock)
      fail_usage("--tsc2nsec needs the clock {}, not {}", kTscClock, clock);
    clock = kTscClock;
  }
}

void RecordArguments::settle_clock() {
  const std::string& clock = wanted_.clock;
  if (!clock.empty() && wanted_.records_programs() && !clock_id_of(clock)) {
    fail_usage(
        "-C {}: programs cannot read such a clock\nUse {}; for kernel events alone, add -o "
        "NAME.dat.",
        clock, readable_clocks());
  }
  if (const auto objection = clock == kCounterClock ? counter_objection() : std::nullopt) {
    tell_user(fmt::format("{}, so times may be wrong\n-C mono is safe.", *objection));
  }
}

}  // namespace weft::cli
