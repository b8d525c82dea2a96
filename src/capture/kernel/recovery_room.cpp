#include "capture/kernel/recovery_room.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/error.h"
#include "base/file.h"
#include "base/units.h"
#include "capture/kernel/drain.h"
#include "capture/kernel/setup.h"
#include "ftrace/cpu_buffer.h"

namespace weft {
namespace {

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
