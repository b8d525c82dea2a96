#include "capture/peers/peer_spool.h"

#include <fcntl.h>

#include "base/error.h"
#include "capture/kernel/task_log.h"
#include "dat/limits.h"

namespace weft {
namespace {

constexpr const char* kKallsymsFile = "/kallsyms";
constexpr const char* kPrintkFormatsFile = "/printk-formats";
constexpr std::uint64_t kMostSymbolBytes = 64 << 20;
// Writing the file holds the tasks in memory.
constexpr std::uint64_t kMostTaskBytes = 128 << 20;
constexpr std::size_t kMostStreams = 8192;
constexpr std::uint32_t kSmallestSubbuffer = 1 << 10;

std::uint64_t events_in(Bytes subbuffers, const kevent::SubbufferLayout& layout) {
  std::uint64_t count = 0;
  for (; !subbuffers.empty(); subbuffers = subbuffers.subspan(layout.size)) {
    kevent::RecordCursor cursor(subbuffers.first(layout.size), layout);
    count += cursor.lost().value_or(0);
    for (kevent::Record record; cursor.next(record);) ++count;
    if (cursor.damaged()) fail("it sent kernel events that are damaged");
  }
  return count;
}

void append_to(const std::string& path, std::string_view text) {
  File(path, O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW).write(bytes_of(text));
}

}  // namespace

PeerSpool::PeerSpool(std::string directory, KernelOptions options, bool flight_recorder,
                     std::uint64_t budget)
    : directory_(std::move(directory)),
      options_(std::move(options)),
      flight_recorder_(flight_recorder),
      budget_(budget) {}

KernelSpool& PeerSpool::spool() {
  if (!spool_) fail("it sent kernel events without saying what they are");
  return *spool_;
}

void PeerSpool::kernel_setup(const KernelSetup& setup) {
  const std::size_t streams = setup.buffers.size() * setup.cpu_count;
  if (!buffers_.empty() || streams == 0 || streams > kMostStreams)
    fail("it described its kernel's buffers wrongly");
  for (const KernelSetup::Buffer& buffer : setup.buffers) {
    const kevent::SubbufferLayout layout = buffer.layout();
    if (layout.size < kSmallestSubbuffer || layout.size > dat::kLargestSubbuffer)
      fail("it has sub-buffers of {} bytes", layout.size);
    buffers_.push_back({layout, limit_for_cpu(options_, flight_recorder_, buffer.ring_bytes)});
  }
  KernelSetup kept = setup;
  kept.file = options_.file;
  make_directory(directory_);
  save_setup(directory_, kept);
  cpu_count_ = setup.cpu_count;
  cpus_.resize(streams);
  spool_.emplace(directory_, budget_, streams + 1);
  const std::uint64_t task_limit = limit_for_tasks(buffers_[0].limit, cpu_count_);
  tasks_ = &spool_->add_stream(
      kTaskStream, task_limit != 0 ? std::min(task_limit, kMostTaskBytes) : kMostTaskBytes, 1);
  kernel_symbols(setup.kallsyms, setup.printk_formats);
}

void PeerSpool::kernel_subbuffers(std::uint32_t buffer, std::uint32_t cpu, Bytes subbuffers) {
  if (buffer >= buffers_.size() || cpu >= cpu_count_ ||
      subbuffers.size() % buffers_[buffer].layout.size != 0)
    fail("it sent kernel events that fit none of its buffers");
  const auto& [layout, limit] = buffers_[buffer];
  auto& [stream, events] = cpus_[buffer * cpu_count_ + cpu];
  if (stream == nullptr)
    stream = &spool().add_stream(KernelSetup::stream_name(buffer, cpu), limit, layout.size);
  while (!subbuffers.empty()) {
    const Bytes piece =
        subbuffers.first(std::min<std::uint64_t>(subbuffers.size(), stream->room()));
    const std::uint64_t count = events_in(piece, layout);
    stream->tail(events).write(piece);
    stream->grew(piece.size());
    events += count;
    subbuffers = subbuffers.subspan(piece.size());
  }
}

void PeerSpool::kernel_tasks(std::span<const dat::TaskName> tasks) {
  spool();
  spool_tasks(*tasks_, tasks);
}

void PeerSpool::kernel_symbols(std::string_view kallsyms, std::string_view printk_formats) {
  spool();
  symbol_bytes_ += kallsyms.size() + printk_formats.size();
  if (symbol_bytes_ > kMostSymbolBytes) fail("it sent more symbols than any kernel has");
  append_to(directory_ + kKallsymsFile, kallsyms);
  append_to(directory_ + kPrintkFormatsFile, printk_formats);
}

void PeerSpool::kernel_ending(const KernelEnding& ending) {
  spool();
  if (ending.cpu_stats.size() > cpus_.size()) fail("it sent figures of CPUs that it does not have");
  save_ending(directory_, ending);
}

std::unique_ptr<KernelCapture> open_peer_spool(const std::string& directory, bool is_whole) {
  std::optional<KernelSetup> setup =
      is_kernel_spool(directory) ? load_setup(directory) : std::nullopt;
  if (!setup) return nullptr;
  setup->kallsyms = try_read_file(directory + kKallsymsFile).value_or("");
  setup->printk_formats = try_read_file(directory + kPrintkFormatsFile).value_or("");
  KernelEnding ending = load_ending(directory).value_or(KernelEnding{});
  ending.is_cut_short = !is_whole;
  return KernelCapture::of_peer(std::move(*setup), directory, std::move(ending));
}

}  // namespace weft
