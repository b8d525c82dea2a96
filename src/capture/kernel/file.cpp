#include "capture/kernel/file.h"

#include <algorithm>
#include <memory>
#include <unordered_set>

#include "base/error.h"
#include "base/text.h"
#include "capture/kernel/task_table.h"
#include "dat/cpu_stats.h"
#include "ftrace/cpu_buffer.h"

namespace weft {
namespace {

// Of one task's records, those that hold at `start` or later, once each. Of two with the same
// time, the later given is the better informed.
void drop_superseded(std::vector<dat::TaskName>& records, Ticks start) {
  std::stable_sort(records.begin(), records.end(), [](const auto& a, const auto& b) {
    return std::pair(a.tid, a.from) < std::pair(b.tid, b.from);
  });
  std::vector<dat::TaskName> kept;
  for (dat::TaskName& record : records) {
    if (!kept.empty() && kept.back().tid == record.tid &&
        (record.from == kept.back().from || record.from <= start)) {
      kept.pop_back();
    }
    kept.push_back(std::move(record));
  }
  records = std::move(kept);
}

}  // namespace

KernelFile::KernelFile(const KernelSetup& setup, const std::string& spool, KernelEnding ending)
    : setup_(setup),
      ending_(std::move(ending)),
      listing_(KernelSpool::list(spool)),
      census_(setup) {
  for (std::size_t buffer = 0; buffer < setup.buffers.size(); ++buffer) {
    for (unsigned cpu = 0; cpu < setup.cpu_count; ++cpu) census_.add(reader_of(buffer, cpu));
  }
}

std::optional<Ticks> KernelFile::lowest_timestamp() const {
  std::optional<Ticks> lowest = census_.lowest_timestamp();
  for (const std::string& text : ending_.cpu_stats) {
    for (const dat::OffGap& gap : dat::off_gaps_in(text))
      lowest = std::min(lowest.value_or(Ticks{gap.from}), Ticks{gap.from});
  }
  return lowest;
}

std::vector<KernelSpool::Segment> KernelFile::segments_of(const std::string& stream) const {
  const auto found = listing_.find(stream);
  return found == listing_.end() ? std::vector<KernelSpool::Segment>() : found->second;
}

SpoolReader KernelFile::reader_of(std::size_t buffer, unsigned cpu) const {
  return {segments_of(KernelSetup::stream_name(buffer, cpu)), setup_.buffers[buffer].layout()};
}

template <class Wanted>
std::vector<dat::TaskName> KernelFile::task_records(Wanted wanted) const {
  std::vector<dat::TaskName> records;
  const auto add = [&](const std::vector<dat::TaskName>& more) {
    for (const dat::TaskName& record : more) {
      if (record.tid != 0 && wanted(record.tid)) records.push_back(record);
    }
  };
  for (const KernelSpool::Segment& segment : segments_of(kTaskStream)) {
    add(dat::decode_task_table(read_file(segment.path)));
  }
  add(ending_.living);
  drop_superseded(records, lowest_timestamp().value_or(Ticks{}));
  return records;
}

// The tasks that events mention, and their processes, by time.
std::vector<dat::TaskName> KernelFile::needed_tasks() const {
  auto tasks = task_records([this](std::int32_t tid) { return census_.mentions(tid); });
  std::unordered_set<std::int32_t> leaders;
  for (const dat::TaskName& task : tasks) {
    if (task.pid != 0 && !census_.mentions(task.pid)) leaders.insert(task.pid);
  }
  if (!leaders.empty()) {
    const auto more = task_records([&](std::int32_t tid) { return leaders.contains(tid); });
    tasks.insert(tasks.end(), more.begin(), more.end());
  }
  std::stable_sort(tasks.begin(), tasks.end(),
                   [](const auto& a, const auto& b) { return a.from < b.from; });
  return tasks;
}

std::vector<dat::Option> KernelFile::options(const RecordingClock& clock, Ticks origin) const {
  using dat::OptionId;
  std::vector<dat::Option> options;
  if (clock.scale != Scale{} || origin != Ticks{})
    options = dat::origin_options(clock.scale, origin);
  if (setup_.file.date) options.push_back(dat::date_option(clock.wall_ns(origin)));
  if (setup_.file.date && !clock.wall_readings.empty()) {
    const WallSteps steps = clock.wall_steps([&](Ticks time) { return clock.wall_ns(time); }, 0);
    options.push_back(dat::text_option(OptionId::wall_steps, encode_wall_steps(steps)));
  }
  options.push_back(dat::text_option(OptionId::uname, setup_.uname));
  options.push_back(dat::text_option(OptionId::boot_id, setup_.boot_id));
  for (std::size_t index = 0; index < ending_.cpu_stats.size(); ++index) {
    const std::string& name = setup_.buffers.at(index / setup_.cpu_count).name;
    const std::size_t cpu = index % setup_.cpu_count;
    if (cpu == 0 && !name.empty()) {
      options.push_back(
          dat::text_option(OptionId::cpu_stat, fmt::format("\nBuffer: {}\n\n", name)));
    }
    options.push_back(dat::text_option(OptionId::cpu_stat,
                                       fmt::format("CPU: {}\n{}", cpu, ending_.cpu_stats[index])));
  }
  return options;
}

std::vector<dat::BufferContents> KernelFile::buffers(Ticks origin) const {
  std::vector<dat::BufferContents> buffers;
  for (const KernelSetup::Buffer& buffer : setup_.buffers) {
    dat::BufferContents contents{buffer.name, setup_.clock, buffer.layout().size};
    for (unsigned cpu = 0; cpu < setup_.cpu_count; ++cpu) {
      const auto reader = std::make_shared<SpoolReader>(reader_of(buffers.size(), cpu));
      reader->start_at(static_cast<std::uint64_t>(origin));
      if (ending_.is_cut_short) reader->mark_cut_short();
      contents.cpus.push_back({cpu, [reader] { return reader->next(); }});
    }
    buffers.push_back(std::move(contents));
  }
  return buffers;
}

Totals KernelFile::write(const std::string& path, const RecordingClock& clock, Ticks origin) const {
  const std::vector<dat::TaskName> tasks = needed_tasks();
  dat::Contents contents{.cpu_count = setup_.cpu_count,
                         .header_page = setup_.buffers[0].header_page,
                         .header_event = setup_.header_event,
                         .systems = census_.systems(),
                         .kallsyms = census_.kallsyms(),
                         .printk_formats = census_.printk_formats(),
                         .saved_cmdlines = command_lines(tasks),
                         .options = options(clock, origin),
                         .buffers = buffers(origin)};
  contents.options.push_back({dat::kTaskTableOption, dat::encode_task_table(tasks)});
  const bool compress = setup_.file.compress && setup_.file.version != 6;
  dat::write_trace(
      path, contents,
      {setup_.file.version, compress ? dat::Compression::zstd : dat::Compression::none});

  Totals totals = census_.totals();
  for (std::size_t index = 0; index < ending_.cpu_stats.size(); ++index) {
    const std::string& text = ending_.cpu_stats[index];
    totals.lost_to(LossReason::full) += ftrace::CpuStats::parse(text).dropped;
    if (index % setup_.cpu_count == 0) totals.off_gaps += dat::off_gaps_in(text).size();
  }
  return totals;
}

}  // namespace weft
