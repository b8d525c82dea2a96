#include "formats/perf/reader.h"

#include <fcntl.h>

#include <ctime>

#include "base/error.h"
#include "base/units.h"
#include "dat/rebuilder.h"
#include "formats/perf/event_types.h"
#include "formats/perf/sources.h"
#include "symbols/elf_file.h"

namespace weft::perf {
namespace {

constexpr Traits kPerfTraits{.tool = "perf",
                             .threads = Traits::Threads::kernel_tasks,
                             .has_symbols = true,
                             .prints_as_ftrace = true};

// As ftrace names it.
std::string clock_name(std::optional<std::int32_t> clock) {
  if (!clock) return "perf";
  if (clock == CLOCK_MONOTONIC) return "mono";
  if (clock == CLOCK_MONOTONIC_RAW) return "mono_raw";
  if (clock == CLOCK_BOOTTIME) return "boot";
  if (clock == CLOCK_TAI) return "tai";
  return clock == CLOCK_REALTIME ? "realtime" : fmt::format("clock {}", *clock);
}

class PerfTrace final : public Trace, public dat::Convertible {
 public:
  PerfTrace(const std::string& file_path, Problems& problems)
      : file_(file_path, problems),
        places_(file_),
        index_(build_index(file_, places_)),
        formats_(
            {file_.header.order, file_.header.tracing.long_size},
            [this] { return places_.kernel.kallsyms(); },
            [this] { return file_.header.tracing.printk_formats; }),
        stacks_(file_, index_, places_, formats_.kernel()) {
    const Header& header = file_.header;
    traits = kPerfTraits;
    path = file_path;
    if (header.host != "(none)") host = header.host;
    kernel = header.kernel;
    cpu_count = header.cpu_count;
    read_clock();
    list_types();
    warn_of_thinned_tracepoints();
    for (const auto& [number, rows] : index_.cpus) {
      CpuEvents& cpu = cpus_.emplace_back(CpuEvents{{this, number, Domain::kernel}, {}, &rows});
      cpu.packet.stream = &cpu.stream;
      cpu_count = std::max<std::uint32_t>(cpu_count, number + 1);
    }
    for (const ThreadRecord& thread : index_.threads) {
      if (thread.tid == 0) continue;
      if (!thread.comm.empty()) comms[thread.tid] = thread.comm;
      if (thread.pid != 0) groups[thread.tid] = thread.pid;
    }
  }

  const std::vector<const EventType*>& types() const override { return types_; }

  std::vector<std::unique_ptr<Source>> open_sources(const TimeOptions& time) const override {
    std::vector<std::unique_ptr<Source>> sources;
    for (const CpuEvents& cpu : cpus_) {
      if (cpu.rows->count != 0) sources.push_back(open_rows(file_, index_, cpu, by_row_, time));
    }
    // A gap begins after the events that have its time.
    for (const CpuEvents& cpu : cpus_) {
      if (!cpu.rows->gaps.empty()) sources.push_back(open_gaps(cpu, time));
    }
    return sources;
  }

  std::optional<std::int64_t> time_of(std::uint64_t raw, const TimeOptions& time) const override {
    return static_cast<std::int64_t>(pipeline_for(kNoCpu, time).from_stored(PeerTicks{raw}));
  }
  std::string_view symbol_at(std::uint64_t address) const override {
    return formats_.kernel().symbols().name_at(address);
  }
  const TraceStacks* stacks() const override { return &stacks_; }
  bool notices_cuts() const override { return !file_.is_pipe; }

  std::vector<ThreadRecord> thread_history() const override {
    std::vector<ThreadRecord> named = index_.threads;
    std::erase_if(named, [](const ThreadRecord& it) { return it.tid == 0 || it.comm.empty(); });
    return named;
  }

  std::string describe() const override {
    const Header& header = file_.header;
    std::string text = fmt::format(
        "perf.data{}{}, {}-endian, {} of records\n", file_.is_pipe ? " from a pipe" : "",
        file_.is_compressed ? ", compressed" : "",
        header.order == std::endian::big ? "big" : "little", format_size(file_.record_bytes));
    const auto line = [&](std::string_view key, const std::string& value) {
      if (!value.empty()) text += fmt::format("  {:<10}{}\n", key, value);
    };
    line("perf", header.perf_version);
    line("command", header.command);
    line("host", header.host);
    line("kernel", header.kernel.release);
    line("machine", header.kernel.machine);
    line("clock", clock.has_times ? clock.name : "none");
    for (const Attr& attr : header.attrs) {
      line("event", attr.name + (attr.has(PERF_SAMPLE_STACK_USER)  ? ", with copies of stacks"
                                 : attr.has(PERF_SAMPLE_CALLCHAIN) ? ", with callchains"
                                                                   : ""));
    }
    for (const auto& [file, ids] : header.build_ids) {
      for (const std::string& id : ids) line("build id", as_hex(id) + " " + file);
    }
    return text;
  }

  dat::Contents ftrace_metadata() const override {
    dat::Contents contents = file_.header.tracing;
    contents.order = file_.header.order;
    if (!contents.systems.empty()) contents.kallsyms = places_.kernel.kallsyms();
    return contents;
  }
  // "perf:cpu_clock_u" for "cpu-clock:u". Switches that only seem to share a CPU get another
  // system.
  std::string ftrace_name(const Event& event) const override {
    const std::string& name = event.type->name;
    if (has_ftrace_records(*event.type)) return name;
    std::string word = name.substr(name.starts_with("perf:") ? 5 : 0);
    std::ranges::replace_if(
        word, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
    return (event.stream().cpu != kNoCpu ? "perf:" : "perf_no_cpu:") + word;
  }

  bool has_ftrace_records(const EventType& type) const override {
    return static_cast<const PerfType&>(type).tracepoint() != nullptr;
  }

 private:
  void read_clock() {
    const Attr& first = file_.header.attrs.front();
    clock.name = clock_name(first.clock);
    clock.to_wall = first.clock == CLOCK_REALTIME ? 0 : file_.header.to_wall;
    if (first.sample.time != 0 || index_.rows.empty()) return;
    clock.has_times = false;
    file_.problems.warn(fmt::format(
        "{} has no times, so all its events are at 0\n`perf record -T` records them.", path));
  }

  void warn_of_thinned_tracepoints() const {
    const std::deque<Attr>& attrs = file_.header.attrs;
    const auto thinned = std::ranges::find_if(
        attrs, [](const Attr& attr) { return attr.is_tracepoint() && attr.skips_events; });
    if (thinned == attrs.end()) return;
    file_.problems.warn(fmt::format(
        "{}: perf took only samples of {}, so counts are too low and waits may be wrong\n-F and -c "
        "apply to tracepoints too. Give the rate to one event, as in -e cpu-clock/freq=999/.",
        path, thinned->name));
  }

  void list_types() {
    for (const dat::EventSystem& system : file_.header.tracing.systems) {
      for (const std::string& text : system.formats) {
        try {
          formats_.add(system.name, kevent::parse_format(text, formats_.kernel().abi));
        } catch (const Error& error) {
          file_.problems.warn(fmt::format("{}: a format of the system {} cannot be read: {}", path,
                                          system.name, error.what()));
        }
      }
    }
    const auto add = [this](PerfType& type, bool is_listed) {
      by_row_.push_back(&type);
      type.index = types_.size();
      if (is_listed) types_.push_back(&type);
    };
    for (const Attr& attr : file_.header.attrs)
      add(owned_types_.emplace_back(attr, formats_, stacks_), !attr.is_dummy());
    for (std::size_t own = 0; own < kOwnTypes; ++own) {
      add(owned_types_.emplace_back(static_cast<OwnType>(own), file_.header.order),
          index_.has_own.at(own));
    }
  }

  PerfFile file_;
  Places places_;
  const Index index_;
  kevent::TypeTable formats_;
  const NamedStacks stacks_;
  std::deque<PerfType> owned_types_;
  std::vector<const EventType*> types_, by_row_;
  std::deque<CpuEvents> cpus_;
};

}  // namespace

bool is_perf_data(const PathToOpen& found) {
  if (!found.is_directory) return has_perf_magic(found.start);
  std::string start(8, '\0');
  const Fd main = symbols::open_regular(found.path + "/data");
  return symbols::read_exactly(main.get(), 0, start.data(), start.size()) && has_perf_magic(start);
}

std::unique_ptr<Trace> open_trace(const std::string& path, Problems& problems) {
  return std::make_unique<PerfTrace>(path, problems);
}

}  // namespace weft::perf
