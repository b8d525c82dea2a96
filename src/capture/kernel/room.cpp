#include "capture/kernel/room.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/error.h"
#include "base/units.h"
#include "capture/kernel/drain.h"
#include "capture/kernel/reader.h"
#include "capture/session/disk_reserve.h"
#include "ftrace/cpu_buffer.h"

namespace weft {
namespace {

const char* const kEndingBallast = "/ballast-ending";
const char* const kFileBallast = "/ballast-file";
// For the names of some thousand tasks, and for a CPU's statistics.
constexpr std::uint64_t kBytesForTasks = 48 << 10;
constexpr std::uint64_t kBytesForCpu = 512;

std::uint64_t size_of(const KernelSpool::Segment& segment) {
  return File(segment.path, O_RDONLY | O_NOFOLLOW).size();
}

// Returns whether it had any sub-buffer. The first segment stays, since its name holds a count.
bool cut_tail(std::vector<KernelSpool::Segment>& segments, std::uint64_t unit) {
  std::uint64_t total = 0;
  for (const KernelSpool::Segment& segment : segments) total += size_of(segment) / unit;
  std::uint64_t left = (total + 9) / 10;
  for (;; segments.pop_back()) {
    const File last(segments.back().path, O_WRONLY | O_NOFOLLOW);
    const std::uint64_t held = last.size() / unit;
    if (held >= left) {
      last.resize((held - left) * unit);
      return total != 0;
    }
    left -= held;
    remove_tree(last.path());
  }
}

// For the names of the living tasks, and the CPUs' last figures.
constexpr std::uint64_t kBesidesEvents = 1 << 20;

// An upper bound: not every kernel counts the bytes in a buffer correctly.
std::uint64_t bytes_held(const ftrace::Instance& instance, const kevent::SubbufferLayout& layout) {
  if (!instance.exists()) return 0;
  // The reader has a sub-buffer of its own, and a loss may need another for its count.
  constexpr std::uint64_t kExtra = 3;
  const std::uint64_t in_ring = ring_bytes(instance) / (layout.size - layout.data_offset);
  std::uint64_t subbuffers = 0;
  for (unsigned cpu = 0, count = instance.cpu_count(); cpu < count; ++cpu) {
    const std::uint64_t events = ftrace::CpuStats::of(instance, cpu).entries;
    if (events != 0) subbuffers += std::min(events, in_ring) + kExtra;
  }
  return subbuffers * layout.size;
}

// Unlike the free space, this knows of quotas and of the blocks that are kept for root.
bool can_allocate(const std::string& directory, std::uint64_t bytes) {
  const File trial(directory + "/room", O_RDWR | O_CREAT | O_NOFOLLOW);
  ::unlink(trial.path().c_str());
  const int code = ::posix_fallocate(trial.fd(), 0, static_cast<off_t>(bytes));
  return code != ENOSPC && code != EDQUOT;
}

}  // namespace

void hold_room(const std::string& spool, const KernelSetup& setup) {
  const std::uint64_t ending =
      kBytesForTasks + kBytesForCpu * setup.buffers.size() * setup.cpu_count;
  hold_ballast(spool + kEndingBallast, ending);
  hold_ballast(spool + kFileBallast, ending + encode_setup(setup).size());
}

void release_room_for_ending(const std::string& spool) {
  ::unlink((spool + kEndingBallast).c_str());
}

void release_room_for_file(const std::string& spool) {
  ::unlink((spool + kFileBallast).c_str());
}

bool drop_newest_events(const std::string& spool, const KernelSetup& setup, KernelEnding& ending) {
  KernelSpool::Listing listing = KernelSpool::list(spool);
  ending.cpu_stats.resize(setup.buffers.size() * setup.cpu_count);
  bool has_dropped = false;
  for (std::size_t index = 0; index < ending.cpu_stats.size(); ++index) {
    const std::size_t buffer = index / setup.cpu_count;
    auto& segments = listing[KernelSetup::stream_name(buffer, index % setup.cpu_count)];
    if (segments.empty()) continue;
    const kevent::SubbufferLayout layout = setup.buffers[buffer].layout();
    const std::uint64_t before = events_to_end_of(segments.back(), layout);
    has_dropped |= cut_tail(segments, layout.size);
    const std::uint64_t after = events_to_end_of(segments.back(), layout);
    ending.cpu_stats[index] += dropped_line(before - std::min(before, after));
  }
  try {
    save_ending(spool, ending);
  } catch (const SystemError&) {
    // The old counts are too low now. Without any, a recovery marks a loss of unknown size.
    forget_ending(spool);
  }
  return has_dropped;
}

void check_room_for_kernel_buffers(const std::string& spool) {
  if (!is_kernel_spool(spool) || load_ending(spool)) return;
  const std::optional<KernelSetup> setup = load_setup(spool);
  if (!setup || !setup->is_this_boot()) return;
  std::uint64_t held = 0;
  if (!setup->task_instance.empty())
    held = bytes_held(ftrace::Instance(setup->task_instance), setup->buffers[0].layout());
  for (const KernelSetup::Buffer& buffer : setup->buffers)
    held += bytes_held(buffer.instance, buffer.layout());
  if (held == 0 || can_allocate(spool, held + kBesidesEvents)) return;
  fail(
      "the disk lacks room for the events in the kernel's buffers, so they stay there\nFree {}, "
      "or move the recording to another disk, and run `weft recover` again.",
      format_size(held + kBesidesEvents));
}

}  // namespace weft
