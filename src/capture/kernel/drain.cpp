#include "capture/kernel/drain.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "base/error.h"
#include "base/process.h"
#include "capture/kernel/losses.h"
#include "capture/kernel/reader.h"
#include "capture/kernel/relay.h"
#include "ftrace/cpu_buffer.h"

namespace weft {
namespace {

constexpr std::size_t kBatchBytes = 1 << 20;
constexpr long kMostThreads = 32;

// splice cannot join two files, so sub-buffers pass through a pipe. It is empty between batches.
struct BatchPipe : Pipe {
  // A smaller one only makes smaller batches.
  BatchPipe() { ::fcntl(writer.get(), F_SETPIPE_SZ, kBatchBytes); }

  std::vector<std::uint8_t> take(std::size_t size) const {
    std::vector<std::uint8_t> bytes(size);
    if (::read(reader.get(), bytes.data(), size) != static_cast<ssize_t>(size)) {
      fail_errno("cannot read kernel events from a pipe");
    }
    return bytes;
  }

  void move_to(const File& file, std::size_t size) const {
    while (size != 0) {
      const ssize_t moved = TEMP_FAILURE_RETRY(
          ::splice(reader.get(), nullptr, file.fd(), nullptr, size, SPLICE_F_MOVE));
      // Some file systems have no splice.
      if (moved < 0 && errno == EINVAL) return file.write(take(size));
      if (moved <= 0) fail_errno("cannot write {}", file.path());
      size -= moved;
    }
  }
};

}  // namespace

class KernelDrain::Cpu {
 public:
  Cpu(const KernelSetup::Buffer& buffer, unsigned cpu, std::string name, std::uint64_t ring_size)
      : name_(std::move(name)),
        layout_(buffer.layout()),
        buffer_(buffer.instance, cpu, layout_.size),
        ring_subbuffers_(ring_size / (layout_.size - layout_.data_offset) + 3),
        ledger_(layout_),
        knows_overruns_(buffer_.stats().read == 0) {}

  // One of these two comes first.
  void spool_in(KernelSpool& spool, std::uint64_t limit) {
    stream_ = &spool.add_stream(name_, limit, layout_.size);
  }
  void relay_to(std::function<void(Bytes)> relay) { relay_ = std::move(relay); }

  const ftrace::CpuBuffer& buffer() const { return buffer_; }

  void resume(const KernelSpool::Listing& listing) {
    spooled_ = events_on_disk(listing);
    const ftrace::CpuStats stats = buffer_.stats();
    const std::uint64_t gone = stats.read + stats.overrun;
    ledger_.resume(stats.overrun, gone - std::min(gone, spooled_));
    knows_overruns_ = true;
  }

  // Returns the number of sub-buffers moved.
  std::size_t move_full(const BatchPipe& pipe) {
    const std::uint64_t room = relay_ ? kBatchBytes : stream_->room();
    const std::size_t size =
        buffer_.splice(pipe.writer.get(), std::min<std::uint64_t>(kBatchBytes, room));
    if (size == 0) return 0;
    const ftrace::CpuStats stats = buffer_.stats();
    if (relay_ || needs_counts(stats)) {
      write(pipe.take(size), stats);
    } else {
      pipe.move_to(stream_->tail(spooled_), size);
      wrote(size, stats);
    }
    return size / layout_.size;
  }

  // Both loops are bounded, since the kernel may write as fast as this reads.
  void move_all(const BatchPipe& pipe) {
    for (std::size_t total = 0, moved = 1; moved != 0 && total < ring_subbuffers_; total += moved) {
      moved = move_full(pipe);
    }
    constexpr int kMostReads = 4;
    std::vector<std::uint8_t> last;
    for (int reads = 0; reads < kMostReads && buffer_.read(last); ++reads) {
      write(last, buffer_.stats());
      last.clear();
    }
  }

  // Part of the write that failed may be on disk, so spooled_ will not do.
  std::uint64_t unspooled(const KernelSpool::Listing& listing) const {
    const ftrace::CpuStats stats = buffer_.stats();
    const std::uint64_t taken = stats.read + stats.overrun + stats.entries;
    return taken - std::min(taken, events_on_disk(listing));
  }

 private:
  std::uint64_t events_on_disk(const KernelSpool::Listing& listing) const {
    const auto found = listing.find(name_);
    return found == listing.end() ? 0 : events_to_end_of(found->second.back(), layout_);
  }

  bool needs_counts(const ftrace::CpuStats& stats) const {
    return knows_overruns_ && ledger_.owes(stats.overrun);
  }

  void write(std::vector<std::uint8_t> subbuffers, const ftrace::CpuStats& stats) {
    if (needs_counts(stats)) subbuffers = ledger_.settle(subbuffers, stats.overrun);
    if (relay_) return relay_(subbuffers);
    stream_->tail(spooled_).write(subbuffers);
    wrote(subbuffers.size(), stats);
  }

  void wrote(std::size_t size, const ftrace::CpuStats& stats) {
    stream_->grew(size);
    spooled_ = stats.read + ledger_.counted();
  }

  std::string name_;
  kevent::SubbufferLayout layout_;
  ftrace::CpuBuffer buffer_;
  KernelSpool::Stream* stream_ = nullptr;
  std::function<void(Bytes)> relay_;
  std::uint64_t ring_subbuffers_;
  LossLedger ledger_;
  bool knows_overruns_;        // false if an earlier reader may have seen some of the gaps
  std::uint64_t spooled_ = 0;  // events that the stream holds, or counts as lost
};

std::uint64_t ring_bytes(const ftrace::Instance& instance) {
  const auto kb = [](const std::string& text) { return std::strtoull(text.c_str(), nullptr, 10); };
  // It reads "X" if the CPUs differ, and none can then be larger than their sum.
  const std::uint64_t each = kb(instance.setting("buffer_size_kb"));
  return 1024 * (each != 0 ? each : kb(instance.read("buffer_total_size_kb")));
}

KernelDrain::KernelDrain(const KernelSetup& setup, KernelSpool& spool,
                         std::vector<std::uint64_t> limits) {
  limits.resize(setup.buffers.size());
  ftrace::make_room_for_buffers((setup.buffers.size() + 1) * setup.cpu_count);
  for (std::size_t index = 0; index < setup.buffers.size(); ++index) {
    const std::uint64_t ring_size = ring_bytes(setup.buffers[index].instance);
    for (unsigned cpu = 0; cpu < setup.cpu_count; ++cpu) {
      cpus_.emplace_back(setup.buffers[index], cpu, KernelSetup::stream_name(index, cpu), ring_size)
          .spool_in(spool, limits[index]);
    }
  }
}

KernelDrain::KernelDrain(const KernelSetup& setup, KernelRelay& relay) : is_relayed_(true) {
  ftrace::make_room_for_buffers((setup.buffers.size() + 1) * setup.cpu_count);
  for (std::uint32_t index = 0; index < setup.buffers.size(); ++index) {
    const KernelSetup::Buffer& buffer = setup.buffers[index];
    for (unsigned cpu = 0; cpu < setup.cpu_count; ++cpu) {
      cpus_.emplace_back(buffer, cpu, "", buffer.ring_bytes)
          .relay_to([&relay, index, cpu](Bytes subbuffers) { relay.pass(index, cpu, subbuffers); });
    }
  }
}

KernelDrain::~KernelDrain() = default;

void KernelDrain::resume(const KernelSpool::Listing& listing) {
  for (Cpu& cpu : cpus_) cpu.resume(listing);
}

void KernelDrain::keep_draining(ftrace::Pollers& pollers, const KernelOptions& options) {
  const std::size_t threads =
      is_relayed_ ? 1 : std::clamp(::sysconf(_SC_NPROCESSORS_ONLN), 1L, kMostThreads);
  for (std::size_t first = 0; first < std::min(threads, cpus_.size()); ++first) {
    ftrace::Pollers::Job job{.priority = options.priority};
    if (const std::uint64_t us = options.interval_us.value_or(0); us != 0) {
      job.interval = std::chrono::microseconds(us);
    }
    for (std::size_t i = first; i < cpus_.size(); i += threads) {
      job.fds.push_back(cpus_[i].buffer().fd());
    }
    job.work = [this, first, threads, pipe = std::make_shared<BatchPipe>()] {
      std::unique_lock lock(relaying_, std::defer_lock);
      if (is_relayed_) lock.lock();
      std::size_t moved = 0;
      for (std::size_t i = first; i < cpus_.size(); i += threads)
        moved += cpus_[i].move_full(*pipe);
      return moved != 0;
    };
    pollers.add(std::move(job));
  }
}

void KernelDrain::drain_all() {
  const std::lock_guard lock(relaying_);
  const BatchPipe pipe;
  for (Cpu& cpu : cpus_) cpu.move_all(pipe);
}

std::vector<std::string> KernelDrain::cpu_stats() const {
  std::vector<std::string> texts;
  texts.reserve(cpus_.size());
  for (const Cpu& cpu : cpus_) texts.push_back(cpu.buffer().stats_text());
  return texts;
}

std::vector<std::string> KernelDrain::cpu_stats_after_failure(
    const KernelSpool::Listing& listing) const {
  std::vector<std::string> texts;
  texts.reserve(cpus_.size());
  for (const Cpu& cpu : cpus_) {
    texts.push_back(cpu.buffer().stats_text() + dropped_line(cpu.unspooled(listing)));
  }
  return texts;
}

}  // namespace weft
