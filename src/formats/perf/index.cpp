#include "formats/perf/index.h"

#include <algorithm>

#include "base/error.h"
#include "base/units.h"
#include "formats/perf/processes.h"
#include "kevent/kernel_event.h"

namespace weft::perf {
namespace {

constexpr std::size_t kRowsInBlock = 512;
constexpr std::int32_t kLargestTid = 1 << 22;

template <class Item>
Bytes bytes_in(const std::vector<Item>& items) {
  return {reinterpret_cast<const std::uint8_t*>(items.data()), items.size() * sizeof(Item)};
}

template <class Item>
std::span<Item> items_in(Spill& spill) {
  const std::span<std::uint8_t> bytes = spill.finish();
  return {reinterpret_cast<Item*>(bytes.data()), bytes.size() / sizeof(Item)};
}

// Several events may count the same time. Those of two kinds of core do not, nor do the program's
// and the kernel's.
bool counts_other_time(const Attr& a, const Attr& b) {
  const auto core_of = [](const Attr& it) { return it.name.substr(0, it.name.find('/') + 1); };
  if (a.unit() != b.unit()) return false;
  return (!core_of(a).empty() && !core_of(b).empty() && core_of(a) != core_of(b)) ||
         (!(a.counts_user && b.counts_user) && !(a.counts_kernel && b.counts_kernel));
}

class Indexer {
 public:
  Indexer(PerfFile& file, Places& places)
      : file_(file),
        places_(places),
        processes_(file.header, places),
        rows_(file.add_spill()),
        stacks_(file.add_spill()),
        ticks_(file.add_spill()) {
    std::vector<const Attr*> timers;
    for (const Attr& attr : file.header.attrs) {
      const bool tells_time = attr.unit() != Attr::Unit::other && !attr.is_tracepoint() &&
                              std::ranges::all_of(timers, [&](const Attr* other) {
                                return counts_other_time(attr, *other);
                              });
      if (tells_time) timers.push_back(&attr);
      rules_.get(&attr, [&] {
        return Rule{static_cast<std::uint16_t>(rules_.values().size()), tells_time};
      });
    }
    counts_cycles_ = !timers.empty() && timers[0]->unit() == Attr::Unit::cycles;
    stacks_.append(bytes_in(std::vector<std::uint32_t>(2)));
  }

  void add(const Record& record, const Origin& origin, std::uint64_t settled) {
    if (record.type() == PERF_RECORD_SAMPLE) [[likely]] {
      return add_sample(record, origin);
    }
    try {
      add_news(record, origin, settled);
    } catch (const Error&) {
      lose_damaged(origin);
    }
  }

  Index finish() {
    add_last_gaps();
    for (Lane& lane : lanes_.values()) {
      end_block(lane);
      std::ranges::stable_sort(lane.cpu->gaps, {}, &CpuRows::Gap::from);
    }
    const std::span<Row> rows = items_in<Row>(rows_);
    if (renumbered_ > same_numbered_) leave_namespace(rows);
    index_.rows = rows;
    index_.stacks = items_in<std::uint32_t>(stacks_);
    index_.ticks = items_in<Tick>(ticks_);
    if (counts_cycles_) index_.ns_per_period = cycle_time();
    if (throttles_ != 0) {
      file_.problems.warn(fmt::format(
          "{}: the kernel paused sampling {} times, so some time on a CPU has no sample\nRecord "
          "with a lower -F.",
          file_.path, format_count(throttles_)));
    }
    return std::move(index_);
  }

 private:
  struct Rule {
    std::uint16_t type;
    bool tells_time;
  };
  struct Lane {
    CpuRows* cpu;
    std::vector<Row> pending;
    std::uint64_t latest = 0;
  };
  struct Task {
    std::uint32_t record = UINT32_MAX;  // its latest, in Index::threads
    bool is_alive = false;
    std::int32_t outer_tid = kNoThread;  // as tracepoints number it
    std::uint64_t last_tick = 0;
  };

  Lane& lane_of(std::int32_t cpu) {
    return lanes_.get(cpu, [&] { return Lane{&index_.cpus[cpu]}; });
  }

  void end_block(Lane& lane) {
    if (lane.pending.empty()) return;
    lane.cpu->blocks.push_back({rows_.size() / sizeof(Row),
                                static_cast<std::uint32_t>(lane.pending.size()),
                                lane.pending.front().time});
    lane.cpu->count += lane.pending.size();
    rows_.append(bytes_in(lane.pending));
    lane.pending.clear();
  }

  void add_row(const Origin& origin, Bytes data, std::size_t type, StackAt stack = 0) {
    Lane& lane = lane_of(origin.cpu);
    lane.pending.push_back({origin.time, data.data(), stack, origin.tid,
                            static_cast<std::uint16_t>(data.size()),
                            static_cast<std::uint16_t>(type)});
    lane.latest = origin.time;
    if (lane.pending.size() == kRowsInBlock) end_block(lane);
  }

  void add_own_row(const Record& record, const Origin& origin, OwnType type) {
    index_.has_own.at(static_cast<std::size_t>(type)) = true;
    task_of(origin.pid, origin.tid, origin.time);
    add_row(origin, record.bytes, file_.header.attrs.size() + static_cast<std::size_t>(type));
  }

  Task& task_at(std::int32_t tid) {
    return tasks_.get(tid, [] { return Task(); });
  }

  ThreadRecord& add_record(Task& task, ThreadRecord record) {
    task.record = index_.threads.size();
    return index_.threads.emplace_back(std::move(record));
  }

  static ThreadRecord record_for(std::int32_t pid, std::int32_t tid, std::uint64_t time) {
    if (tid < 0 || tid > kLargestTid) tid = 0;
    pid = std::max(pid, 0);
    return {Ticks{time}, static_cast<std::uint32_t>(tid), pid, pid, tid};
  }

  Task& task_of(std::int32_t pid, std::int32_t tid, std::uint64_t time) {
    Task& task = task_at(tid);
    if (task.record == UINT32_MAX) [[unlikely]] {
      add_record(task, record_for(pid, tid, time));
      task.is_alive = true;
      processes_.count_threads(pid, 1);
    }
    return task;
  }

  void add_sample(const Record& record, Origin origin) {
    const Attr& attr = *origin.attr;
    std::optional<SampleParts> parts;
    try {
      parts.emplace(record, attr);
    } catch (const Error&) {
      return lose_damaged(origin);
    }
    const bool is_tracepoint = attr.is_tracepoint();
    if (attr.is_dummy() || (is_tracepoint && parts->raw.size() < kevent::kCommonSize))
      return lose_damaged(origin);
    Task& task = task_of(origin.pid, origin.tid, origin.time);
    const auto word_at = [&](std::uint32_t at, std::uint64_t otherwise) {
      return at != 0 ? record.at<std::uint64_t>(at) : otherwise;
    };
    const SampleFields fields{word_at(attr.sample.ip, 0), word_at(attr.sample.period, attr.period)};
    StackAt stack = 0;
    if (!is_tracepoint || attr.has_stacks()) {
      constexpr std::size_t kFieldWords = sizeof fields / sizeof(PlaceId);
      stack = stacks_.size() / sizeof(PlaceId) + kFieldWords;
      stack_.resize(kFieldWords + 2);
      std::memcpy(stack_.data(), &fields, sizeof fields);
      processes_.append_stack(record, origin, *parts, stack_);
      stack_[kFieldWords] = stack_.size() - kFieldWords - 2;
      stack_[kFieldWords + 1] = task.record;
      stacks_.append(bytes_in(stack_));
    }
    const Rule& rule = rules_.get(&attr, [] { return Rule(); });
    if (rule.tells_time && origin.tid > 0) add_tick({origin.time, stack}, fields.period, task);
    if (is_tracepoint) {
      const auto tid = load<std::int32_t>(&parts->raw[kevent::kPidOffset], record.order);
      if (origin.tid > 0) ++(tid == origin.tid ? same_numbered_ : renumbered_);
      origin.tid = task.outer_tid = std::max(tid, kNoThread);
    }
    const bool has_address = word_at(attr.sample.address, 0) != 0;
    add_row(origin,
            is_tracepoint ? parts->raw
            : has_address ? record.bytes
                          : Bytes(),
            rule.type, stack);
  }

  void add_tick(const Tick& tick, std::uint64_t period, Task& task) {
    constexpr std::size_t kMostRates = 1 << 16;
    constexpr double kShortestCycle = 0.1, kLongestCycle = 2;
    ticks_.append({reinterpret_cast<const std::uint8_t*>(&tick), sizeof tick});
    if (!counts_cycles_ || period == 0 || cycle_times_.size() == kMostRates) return;
    const double ns = static_cast<double>(tick.time - std::exchange(task.last_tick, tick.time)) /
                      static_cast<double>(period);
    if (ns >= kShortestCycle && ns <= kLongestCycle) cycle_times_.push_back(ns);
  }

  // Two samples of a thread are closest where it ran all the time between them.
  double cycle_time() {
    if (cycle_times_.empty()) {
      if (ticks_.size() != 0) {
        file_.problems.warn(
            fmt::format("{}: its samples do not show how long a cycle is, so their times assume "
                        "3 GHz\n`perf record -e cpu-clock` measures time itself.",
                        file_.path));
      }
      return 1.0 / 3;
    }
    const auto low = cycle_times_.begin() + static_cast<std::ptrdiff_t>(cycle_times_.size() / 10);
    std::ranges::nth_element(cycle_times_, low);
    return *low;
  }

  void add_name(const Record& record, const Origin& origin) {
    constexpr std::size_t kLongestComm = 64;
    ByteReader in = record.body();
    const auto pid = in.read<std::int32_t>();
    const auto tid = in.read<std::int32_t>();
    Task& task = task_of(pid, tid, origin.time);
    ThreadRecord named = record_for(pid, tid, origin.time);
    named.comm = up_to_nul(in.take(in.remaining())).substr(0, kLongestComm);
    named.reused_at = index_.threads[task.record].reused_at;
    add_record(task, std::move(named));
    if ((record.misc() & PERF_RECORD_MISC_COMM_EXEC) != 0) processes_.exec(pid);
  }

  void add_birth_or_death(const Record& record, const Origin& origin) {
    ByteReader in = record.body();
    const auto pid = in.read<std::int32_t>(), parent_pid = in.read<std::int32_t>();
    const auto tid = in.read<std::int32_t>(), parent_tid = in.read<std::int32_t>();
    Task& task = task_at(tid);
    if (record.type() == PERF_RECORD_EXIT) {
      if (std::exchange(task.is_alive, false)) processes_.count_threads(pid, -1);
      // Its counters are gone before its last switch.
      if (follows_threads_) add_own_row(record, origin, OwnType::exit);
      return;
    }
    ThreadRecord born = record_for(pid, tid, origin.time);
    // perf makes these up for the threads that were there before it.
    if ((record.misc() & PERF_RECORD_MISC_FORK_EXEC) == 0 && origin.time != 0) {
      if (const std::uint32_t parent = task_at(parent_tid).record; parent != UINT32_MAX)
        born.comm = index_.threads[parent].comm;
      if (task.record != UINT32_MAX && !task.is_alive) born.reused_at = born.from;
      if (pid != parent_pid) processes_.fork(parent_pid, pid);
    }
    add_record(task, std::move(born));
    if (!std::exchange(task.is_alive, true) || pid != parent_pid) processes_.count_threads(pid, 1);
  }

  void add_news(const Record& record, const Origin& origin, std::uint64_t settled) {
    constexpr std::uint16_t kFilteredOut = 1 << 15;  // by the user's BPF filter
    ByteReader in = record.body();
    switch (record.type()) {
      case PERF_RECORD_MMAP:
      case PERF_RECORD_MMAP2:
        return processes_.add_mapping(record, origin.time);
      case PERF_RECORD_COMM:
        return add_name(record, origin);
      case PERF_RECORD_FORK:
      case PERF_RECORD_EXIT:
        return add_birth_or_death(record, origin);
      case PERF_RECORD_SWITCH:
      case PERF_RECORD_SWITCH_CPU_WIDE:
        follows_threads_ = record.type() == PERF_RECORD_SWITCH;
        return add_own_row(record, origin,
                           (record.misc() & PERF_RECORD_MISC_SWITCH_OUT) != 0 ? OwnType::switch_out
                                                                              : OwnType::switch_in);
      case PERF_RECORD_LOST: {
        in.take(8);
        const auto count = in.read<std::uint64_t>();
        dropped_ += count;
        // Without a CPU, nothing says which of the earlier records were from the same ring.
        const std::uint64_t from = origin.cpu != kNoCpu ? lane_of(origin.cpu).latest : settled;
        return add_gap(origin.cpu, {from, origin.time, count, LossReason::full});
      }
      case PERF_RECORD_LOST_SAMPLES:
        if ((record.misc() & kFilteredOut) != 0) return;
        if (origin.time != 0)
          return add_gap(origin.cpu, {origin.time, origin.time, in.read<std::uint64_t>()});
        // perf's own totals, which repeat what the kernel has told.
        total_dropped_ += in.read<std::uint64_t>();
        return;
      case PERF_RECORD_THROTTLE:
        ++throttles_;
        return;
      case PERF_RECORD_KSYMBOL: {
        const auto start = in.read<std::uint64_t>();
        const std::uint64_t end = start + in.read<std::uint32_t>();
        in.take(4);
        return places_.kernel.add_symbol(up_to_nul(in.take(in.remaining())), {start, end});
      }
      default:
        return;
    }
  }

  void add_gap(std::int32_t cpu, CpuRows::Gap gap) {
    gap.from = std::max(gap.from, std::min(file_.first_time, file_.last_time));
    gap.until = std::max(gap.until, gap.from);
    lane_of(cpu).cpu->gaps.push_back(gap);
  }

  [[gnu::noinline]] void lose_damaged(const Origin& origin) {
    if (!std::exchange(has_damage_, true)) {
      file_.problems.damaged(fmt::format(
          "{}: the record at {} ns is damaged\nIt and any others like it count as lost.",
          file_.path, origin.time));
    }
    add_gap(origin.cpu, {origin.time, origin.time, 1, LossReason::damaged});
  }

  void add_last_gaps() {
    if (file_.overwritten_until != 0)
      add_gap(kNoCpu, {0, file_.overwritten_until, std::nullopt, LossReason::overwritten});
    for (const PerfFile::Hole& hole : file_.holes)
      add_gap(kNoCpu, {hole.from, hole.until, std::nullopt, LossReason::damaged, hole.is_final});
    if (total_dropped_ <= dropped_) return;
    // The kernel tells of a loss only before the next record, and none may have come. Some kernels
    // also count samples that they skip along the way.
    const bool has_only_samples = index_.has_own == decltype(index_.has_own){} &&
                                  std::ranges::none_of(file_.header.attrs, &Attr::is_tracepoint);
    add_gap(kNoCpu, {has_only_samples ? 0 : file_.settled_at_end, file_.last_time,
                     total_dropped_ - dropped_, LossReason::full});
  }

  // perf ran in a pid namespace. Tracepoints have the kernel's own numbers, so all get those.
  void leave_namespace(std::span<Row> rows) {
    const auto outer = [this](std::int32_t tid) {
      const std::int32_t found = tid > 0 ? task_at(tid).outer_tid : kNoThread;
      return found <= kLargestTid ? found : kNoThread;
    };
    const std::deque<Attr>& attrs = file_.header.attrs;
    for (Row& row : rows) {
      if (row.type >= attrs.size() || !attrs[row.type].is_tracepoint()) row.tid = outer(row.tid);
    }
    for (ThreadRecord& thread : index_.threads) {
      const ThreadRecord numbers = record_for(outer(thread.pid), outer(thread.tid), 0);
      thread = {thread.from, numbers.key, numbers.vpid,    numbers.pid,
                numbers.tid, thread.comm, thread.reused_at};
    }
  }

  PerfFile& file_;
  Places& places_;
  Processes processes_;
  Spill &rows_, &stacks_, &ticks_;
  Index index_;
  FlatMap<Rule> rules_;  // by attr
  FlatMap<Lane> lanes_;  // by CPU
  FlatMap<Task> tasks_;
  std::vector<PlaceId> stack_;
  std::vector<double> cycle_times_;
  bool counts_cycles_ = false, follows_threads_ = false, has_damage_ = false;
  std::uint64_t dropped_ = 0, total_dropped_ = 0, throttles_ = 0;
  std::uint64_t same_numbered_ = 0, renumbered_ = 0;
};

}  // namespace

Index build_index(PerfFile& file, Places& places) {
  Indexer indexer(file, places);
  file.for_each_record([&](const Record& record, const Origin& origin, std::uint64_t settled) {
    indexer.add(record, origin, settled);
  });
  return indexer.finish();
}

}  // namespace weft::perf
