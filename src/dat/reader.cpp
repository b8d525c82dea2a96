#include "dat/reader.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <map>

#include "base/lines.h"
#include "base/text.h"
#include "dat/cpu_stats.h"
#include "dat/dat_trace.h"
#include "dat/encoder.h"
#include "dat/limits.h"
#include "dat/metadata.h"
#include "dat/task_table.h"
#include "kevent/hook.h"

namespace weft::dat {
namespace {

// Calls `take` with the number and the rest of each line that starts with a thread and a space.
template <class Take>
void for_numbered_lines(std::string_view text, Take take) {
  constexpr std::int32_t kLargestThread = 1 << 22;
  while (!text.empty()) {
    const std::string_view line = take_line(text);
    std::int32_t number = 0;
    const char* end = line.data() + line.size();
    const auto [space, error] = std::from_chars(line.data(), end, number);
    if (error != std::errc() || space == end || *space != ' ' || number < 0 ||
        number > kLargestThread)
      continue;
    const std::string_view rest(space, end - space);
    if (const std::size_t start = rest.find_first_not_of(" \t"); start != std::string_view::npos)
      take(number, rest.substr(start));
  }
}

}  // namespace

DatTrace::DatTrace(const std::string& file_path, Problems& problems)
    : file_(file_path, problems),
      file_clock_(file_),
      layout_(load_layout(file_)),
      type_table_(
          layout_.abi, [this] { return load_text(file_, OptionId::kallsyms); },
          [this] { return load_text(file_, OptionId::printk); }) {
  traits = kFtraceTraits;
  path = file_path;
  clock = file_clock_.info();
  cpu_count = file_.cpu_count;
  read_options();
  for (const Buffer& buffer : file_.buffers) {
    if (!buffer.name.empty()) instances.push_back(buffer.name);
    if (buffer.latency_text && latency_text.empty())
      latency_text = load_latency_text(file_, buffer) + '\n';
  }
  read_formats();
  read_tasks();
  list_streams();
}

void DatTrace::read_options() {
  for (const StoredOption& option : file_.options) {
    if (option.id == OptionId::hook) {
      hooks.emplace_back(option.text());
      text_preamble += kevent::announce_hook(option.text().substr(0, 4096));
    } else if (option.id == OptionId::uname) {
      const std::vector<std::string_view> words = split(option.text().substr(0, 512), ' ');
      if (words.size() > 1 && words[1] != "(none)") host = words[1];
      if (words.size() > 3) kernel = {std::string(words[2]), std::string(words.back())};
    }
  }
  if (const StoredOption* option = file_.find(OptionId::peer)) peer_record = option->text();
}

void DatTrace::read_formats() {
  for (const EventSystem& system : load_systems(file_)) {
    for (const std::string& text : system.formats) {
      try {
        type_table_.add(system.name, kevent::parse_format(text, layout_.abi));
      } catch (const Error& error) {
        file_.problems.warn(fmt::format(
            "{}: the format \"{}\" of system {} cannot be read: {}", path,
            text.substr(0, std::min<std::size_t>(text.find('\n'), 60)), system.name, error.what()));
        type_table_.add_unreadable(system.name, text);
      }
    }
  }
}

void DatTrace::read_tasks() {
  for_numbered_lines(load_text(file_, OptionId::cmdlines),
                     [&](std::int32_t tid, std::string_view name) { comms.emplace(tid, name); });
  for (const StoredOption& option : file_.options) {
    // gpuvis's trace-cmd stored the same list under the id that later became CPUCOUNT.
    const bool is_gpuvis = option.id == OptionId::cpu_count && option.payload.size() != 4;
    if (option.id != OptionId::tgids && !is_gpuvis) continue;
    for_numbered_lines(option.text(), [&](std::int32_t tid, std::string_view rest) {
      std::int32_t tgid = 0;
      std::from_chars(rest.data(), rest.data() + rest.size(), tgid);
      if (tgid > 0) groups[tid] = tgid;
    });
  }
}

CpuStream& DatTrace::add_stream(const Buffer& buffer, const CpuExtent& extent) {
  CpuStream& stream = streams_.emplace_back();
  stream.trace = this;
  stream.cpu = static_cast<std::int32_t>(extent.cpu);
  stream.domain = Domain::kernel;
  stream.instance = buffer.name;
  stream.buffer = &buffer;
  stream.extent = extent;
  stream.layout = layout_;
  stream.layout.size = buffer.subbuffer_size;
  return stream;
}

void DatTrace::list_streams() {
  std::map<std::string, std::map<std::uint32_t, CpuStats>> with_losses;
  const std::vector<CpuStats> all_stats = read_cpu_stats(file_);
  for (const CpuStats& stats : all_stats) {
    if ((stats.refused != 0 || !stats.off_gaps.empty()) && stats.cpu < cpu_count)
      with_losses[stats.instance][stats.cpu] = stats;
  }
  for (const Buffer& buffer : file_.buffers) {
    const auto add = [&](const CpuExtent& extent, const CpuStats& stats) {
      CpuStream& stream = add_stream(buffer, extent);
      stream.refused = stats.refused;
      stream.off_gaps = stats.off_gaps;
    };
    auto& by_cpu = with_losses[buffer.name];
    for (const CpuExtent& extent : buffer.cpus) {
      const auto stats = by_cpu.extract(extent.cpu);
      add(extent, stats ? stats.mapped() : CpuStats{});
    }
    for (const auto& [cpu, stats] : std::exchange(by_cpu, {})) add({cpu}, stats);
  }
  if (!file_.lacks_data) return;
  if (streams_.empty()) add_stream(missing_buffer_, {});
  streams_.back().ends_in_damage = true;
  // CPUs are stored in order, so the cut has taken the later ones whole.
  const Buffer& last = *streams_.back().buffer;
  if (&last == &missing_buffer_) return;
  std::vector<bool> was_idle(cpu_count);
  for (const CpuStats& stats : all_stats) {
    if (stats.instance == last.name && stats.cpu < cpu_count)
      was_idle[stats.cpu] = stats.read_events == 0;
  }
  for (std::uint32_t cpu = streams_.back().extent.cpu + 1; cpu < cpu_count; ++cpu) {
    if (!was_idle[cpu]) add_stream(last, {cpu}).ends_in_damage = true;
  }
}

std::vector<std::unique_ptr<Source>> DatTrace::open_sources(const TimeOptions& time) const {
  std::vector<std::unique_ptr<Source>> sources;
  sources.reserve(streams_.size());
  for (const CpuStream& stream : streams_) {
    const TimePipeline pipeline = file_clock_.pipeline(stream.cpu, time);
    sources.push_back(open_cpu_source(file_, type_table_, stream, pipeline));
    if (!stream.off_gaps.empty()) sources.push_back(open_gap_source(stream, pipeline));
  }
  return sources;
}

std::vector<ThreadRecord> DatTrace::thread_history() const {
  std::vector<ThreadRecord> records;
  if (const StoredOption* table = file_.find(kTaskTableOption)) {
    for (TaskName& task : decode_task_table(as_text(table->payload))) {
      if (task.tid > 0) records.push_back(record_of(std::move(task)));
    }
  }
  return records;
}

std::vector<Guest> DatTrace::guests() const {
  std::vector<Guest> guests;
  for (const StoredOption& option : file_.options) {
    if (option.id != OptionId::guest) continue;
    file_.attempt("That guest's threads are not known, and its symbols are not shown.",
                  [&] { guests.push_back(decode_guest(file_, option)); });
  }
  return guests;
}

void DatTrace::link_guest(const Trace& other) {
  if (&other == this || other.kernel_symbols() == nullptr) return;
  for (const Guest& listed : guests()) {
    if (listed.trace_id != other.clock.trace_id) continue;
    for (const Guest::Cpu& cpu : listed.cpus)
      type_table_.kernel().guests[cpu.host_thread] = other.kernel_symbols();
  }
}

bool looks_like_dat(const std::string& path) {
  const Fd fd(::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  char start[kMagic.size()];
  return fd && ::pread(fd.get(), start, sizeof start, 0) == sizeof start &&
         std::string_view(start, sizeof start) == kMagic;
}

std::unique_ptr<Trace> open_trace(const std::string& path, Problems& problems) {
  return std::make_unique<DatTrace>(path, problems);
}

bool is_by_weft(const Trace& trace) {
  return dynamic_cast<const DatTrace&>(trace).file().find(OptionId::boot_id) != nullptr;
}

bool is_export(const Trace& trace) {
  return dynamic_cast<const DatTrace&>(trace).file().find(OptionId::exported) != nullptr;
}

}  // namespace weft::dat
