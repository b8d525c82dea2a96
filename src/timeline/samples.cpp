#include "timeline/samples.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "base/error.h"
#include "base/path.h"
#include "formats/stacks.h"
#include "recording/python.h"
#include "timeline/timeline.h"

namespace weft {
namespace {

// A thread whose id in the kernel is not known gets 0.
void give_outer_ids(SampleChunk& chunk, const std::vector<ThreadRecord>& threads) {
  const auto record_of = [&](std::int32_t tid) {
    const auto found =
        std::ranges::find(threads, static_cast<std::uint32_t>(tid), &ThreadRecord::key);
    return found != threads.end() ? *found : ThreadRecord{};
  };
  for (Activity& activity : chunk.activities) {
    const ThreadRecord own = record_of(activity.tid);
    activity.pid = own.pid;
    activity.tid = own.tid;
    if (activity.other_tid != 0) activity.other_tid = record_of(activity.other_tid).tid;
  }
}

}  // namespace

SampleFile::SampleFile(std::string its_path, Problems& its_problems)
    : path(std::move(its_path)), problems(its_problems), mapping(path) {
  Bytes rest = mapping.bytes();
  while (const std::optional<StoredChunk> chunk = take_chunk(rest)) chunks.push_back(*chunk);
  if (rest.empty()) return;
  problems.damaged(
      fmt::format("{} is damaged or cut short at byte {}\nThe later samples are missing.", path,
                  mapping.bytes().size() - rest.size()));
}

bool Sample::sleeps_through(std::int64_t span_begin, std::int64_t span_end) const {
  constexpr std::int64_t kRounding = 100;
  return activity.state == Activity::State::blocked &&
         wrapping_difference(span_begin, begin) > kRounding &&
         wrapping_difference(end, span_end) > kRounding;
}

std::int64_t Sample::ns_between(std::int64_t from, std::int64_t to) const {
  if (activity.state == Activity::State::on_cpu) return end > from && end <= to ? end - begin : 0;
  return end > from && begin < to ? std::min(end, to) - std::max(begin, from) : 0;
}

std::vector<Frame> Sample::stack() const {
  std::vector<Frame> frames;
  frames.reserve(activity.stack.size());
  for (const std::uint32_t frame : activity.stack) frames.push_back(chunk.frames[frame]);
  return frames;
}

bool has_samples(const Part& part) {
  const TraceStacks* stacks = part.trace->stacks();
  return (stacks != nullptr && stacks->has_samples()) ||
         std::ranges::any_of(part.samples, [](const auto& file) { return !file->chunks.empty(); });
}

void read_sample_chunks(const Timeline& timeline, const Part& part, std::int64_t from,
                        std::int64_t to, const std::function<void(const SampleChunk&)>& visit) {
  if (const TraceStacks* stacks = part.trace->stacks())
    stacks->read_samples(part.time, from, to, visit);
  const auto time_of = [&](std::uint64_t ticks) { return timeline.time_of(Ticks{ticks}, part); };
  // The saves of one recorder repeat its chunks.
  std::set<std::pair<std::uint64_t, std::uint64_t>> in_earlier_files;
  for (const std::shared_ptr<const SampleFile>& file : part.samples) {
    std::vector<std::pair<std::uint64_t, std::uint64_t>> read;
    for (const StoredChunk& stored : file->chunks) {
      if (time_of(stored.last) < from || time_of(stored.first) > to ||
          in_earlier_files.contains({stored.first, stored.last})) {
        continue;
      }
      read.emplace_back(stored.first, stored.last);
      SampleChunk chunk;
      try {
        chunk = decode_samples(stored);
      } catch (const Error& error) {
        file->problems.damaged(fmt::format(
            "{}: the chunk at byte {} is damaged: {}\nIts samples are missing.", file->path,
            stored.bytes.data() - file->mapping.bytes().data(), error.what()));
      }
      if (part.has_inner_samples) give_outer_ids(chunk, part.threads);
      visit(chunk);
    }
    in_earlier_files.insert(read.begin(), read.end());
  }
}

void read_samples(const Timeline& timeline, const Part& part, std::int64_t from, std::int64_t to,
                  const std::function<void(const Sample&)>& visit, Marks marks) {
  read_sample_chunks(timeline, part, from, to, [&](const SampleChunk& chunk) {
    for_each_sample(
        chunk, [&](std::uint64_t ticks) { return timeline.time_of(Ticks{ticks}, part); },
        [&](const Sample& sample) {
          if (sample.end >= from && sample.begin <= to) visit(sample);
        },
        marks);
  });
}

std::string_view name_of(Activity::State state) {
  constexpr std::array kNames = {"running", "runnable", "blocked", "on_cpu", "holding", "turn"};
  return kNames.at(static_cast<std::size_t>(state));
}

std::string_view name_of(Activity::Reason reason) {
  constexpr std::array kNames = {"",      "minor_fault", "major_fault", "throttled", "preempted",
                                 "mutex", "rwlock",      "join",        "stopped",   "unfinished"};
  return kNames.at(static_cast<std::size_t>(reason));
}

std::string summary_of(const Activity& activity) {
  constexpr std::array kReasons = {"",
                                   "minor page fault",
                                   "major page fault",
                                   "throttled",
                                   "preempted",
                                   "blocked on a mutex",
                                   "blocked on a read-write lock",
                                   "blocked joining a thread",
                                   "stopped",
                                   "unfinished"};
  if (activity.target == kGil) return "blocked on the GIL";
  if (activity.reason != Activity::Reason::none)
    return kReasons.at(static_cast<std::size_t>(activity.reason));
  return activity.syscall.empty() ? std::string(name_of(activity.state))
                                  : "blocked in " + activity.syscall;
}

}  // namespace weft
