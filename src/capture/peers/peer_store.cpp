#include "capture/peers/peer_store.h"

#include <fcntl.h>

#include "capture/kernel/kernel_capture.h"
#include "capture/kernel/task_log.h"
#include "capture/programs/recover.h"
#include "capture/session/finishing.h"
#include "recording/samples.h"
#include "recording/thread_history.h"

namespace weft {
namespace {

constexpr std::size_t kMostNews = 32;
constexpr std::uint64_t kThreadLineSize = 128;
constexpr const char* kKallsymsFile = "/kallsyms";
constexpr const char* kPrintkFormatsFile = "/printk-formats";
constexpr std::uint64_t kMostSymbolBytes = 64 << 20;
// Writing the file holds the tasks in memory.
constexpr std::uint64_t kMostTaskBytes = 128 << 20;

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

// A stopped capture, or null if the spool has nothing. Without `is_whole`, every CPU ends in a loss
// of unknown size.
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

Totals add_kernel_and_manifest(const std::string& spool, bool is_whole, bool is_last,
                               const std::string& directory, Manifest manifest, Totals totals) {
  if (const std::unique_ptr<KernelCapture> kernel = open_peer_spool(spool, is_whole)) {
    const std::string path = directory + kKernelFile;
    totals += is_last ? kernel->write_last(path, manifest.clock, totals.lowest)
                      : kernel->write(path, manifest.clock, totals.lowest);
  } else {
    manifest.has_kernel = false;  // it ended before it described its kernel
  }
  write_finished_manifest(directory, manifest, totals);
  return totals;
}

std::uint64_t thin_out_threads(const std::string& directory, std::uint64_t most) {
  std::size_t bad_lines = 0;
  const std::vector<ThreadRecord> kept = latest_names(read_threads(directory, bad_lines), most);
  replace_threads(directory, kept);
  return kept.size();
}

}  // namespace

PeerStore::PeerStore(std::string directory, Manifest machine, PeerOptions options)
    : directory_(std::move(directory)),
      spool_directory_(directory_ + kKernelSpool),
      options_(std::move(options)),
      share_(disk_share(machine)),
      target_(directory_),
      manifest_(std::move(machine)) {
  make_directory(directory_);
  write_manifest(directory_, manifest_);
  if (share_ == 0) reserve_.emplace(directory_, spool_directory_);
}

std::unique_lock<std::mutex> PeerStore::admit(std::uint64_t bytes) {
  std::unique_lock lock(mutex_);
  if (reserve_ && bytes != 0) reserve_->admit(bytes);
  return lock;
}

UserTrace& PeerStore::trace() {
  if (!trace_) trace_.emplace(target_, manifest_, streams_share(share_));
  trace_->describe(descriptions_, order_, has_other_namespaces_);
  return *trace_;
}

void PeerStore::clock_changed(const RecordingClock& clock) {
  const std::lock_guard lock(mutex_);
  // The anchor is part of the trace's uuid.
  if (!manifest_.has_programs) manifest_.clock = clock;
  manifest_.clock.scale = clock.scale;
  try {
    if (target_ == directory_) write_manifest(directory_, manifest_);
    if (trace_) trace_->write_metadata();
  } catch (const SystemError&) {
    // A full disk is reported when it costs an event.
  }
}

void PeerStore::describe(std::uint32_t id, const Description& description) {
  const std::lock_guard lock(mutex_);
  if (descriptions_.emplace(id, description).second) order_.push_back(id);
}

void PeerStore::joined_from_other_namespace() {
  const std::lock_guard lock(mutex_);
  has_other_namespaces_ = true;
}

void PeerStore::packet(RingId ring, const PacketContent& packet) {
  const auto lock = admit(sizeof(PacketHeader) + packet.size);
  trace().append(ring, packet);
  if (packet.events == 0 && packet.lost == 0) has_lost_uncounted_ = true;
}

void PeerStore::threads(std::span<const ThreadRecord> records) {
  const auto lock = admit(records.size() * kThreadLineSize);
  try {
    append_threads(target_, records);
    thread_lines_ += records.size();
    const std::uint64_t most = threads_share(share_) / kThreadLineSize;
    if (share_ != 0 && thread_lines_ > most) thread_lines_ = thin_out_threads(target_, most / 2);
  } catch (const SystemError& error) {
    trace().note_failure(error.what());
  }
}

void PeerStore::samples(Bytes chunk) {
  const auto lock = admit(chunk.size());
  try {
    if (!append_samples(target_, chunk, samples_share(share_)) &&
        std::ranges::count(remarks(), kSamplesDropped) == 0) {
      remark(kSamplesDropped);
    }
  } catch (const SystemError& error) {
    trace().note_failure(error.what());
  }
}

void PeerStore::wants_save(const std::string& trigger) {
  const std::lock_guard lock(news_mutex_);
  if (triggers_.size() < kMostNews) triggers_.push_back(trigger);
}

void PeerStore::remark(const std::string& text) {
  const std::lock_guard lock(news_mutex_);
  if (remarks_.size() < kMostNews) remarks_.push_back(text);
}

std::vector<std::string> PeerStore::take_triggers() {
  const std::lock_guard lock(news_mutex_);
  return std::exchange(triggers_, {});
}

std::vector<std::string> PeerStore::remarks() const {
  const std::lock_guard lock(news_mutex_);
  return remarks_;
}

std::optional<std::string> PeerStore::disk_failure() const {
  const std::lock_guard lock(mutex_);
  return trace_ ? trace_->failure() : std::nullopt;
}

KernelSpool& PeerStore::spool() {
  if (!spool_) fail("it sent kernel events without saying what they are");
  return *spool_;
}

void PeerStore::kernel_setup(const KernelSetup& setup) {
  const std::lock_guard lock(mutex_);
  const bool is_flight_recorder = options_.program.when_full == ring::WhenFull::overwrite;
  const std::size_t streams = setup.buffers.size() * setup.cpu_count;
  if (!buffers_.empty()) fail("it described its kernel's buffers twice");
  setup.check_buffers();
  for (const KernelSetup::Buffer& buffer : setup.buffers) {
    buffers_.push_back(
        {buffer.layout(), limit_for_cpu(options_.kernel, is_flight_recorder, buffer.ring_bytes)});
  }
  KernelSetup kept = setup;
  kept.file = options_.kernel.file;
  make_directory(spool_directory_);
  save_setup(spool_directory_, kept);
  cpu_count_ = setup.cpu_count;
  cpus_.resize(streams);
  spool_.emplace(spool_directory_, share_, streams + 1);
  const std::uint64_t task_limit = limit_for_tasks(buffers_[0].limit, cpu_count_);
  tasks_ = &spool_->add_stream(
      kTaskStream, task_limit != 0 ? std::min(task_limit, kMostTaskBytes) : kMostTaskBytes, 1);
  append_symbols(setup.kallsyms, setup.printk_formats);
}

void PeerStore::kernel_subbuffers(std::uint32_t buffer, std::uint32_t cpu, Bytes subbuffers) {
  const auto lock = admit(subbuffers.size());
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

void PeerStore::kernel_tasks(std::span<const dat::TaskName> tasks) {
  const auto lock = admit(tasks.size() * kThreadLineSize);
  spool();
  spool_tasks(*tasks_, tasks);
}

void PeerStore::kernel_symbols(std::string_view kallsyms, std::string_view printk_formats) {
  const auto lock = admit(kallsyms.size() + printk_formats.size());
  spool();
  append_symbols(kallsyms, printk_formats);
}

void PeerStore::append_symbols(std::string_view kallsyms, std::string_view printk_formats) {
  symbol_bytes_ += kallsyms.size() + printk_formats.size();
  if (symbol_bytes_ > kMostSymbolBytes) fail("it sent more symbols than any kernel has");
  append_to(spool_directory_ + kKallsymsFile, kallsyms);
  append_to(spool_directory_ + kPrintkFormatsFile, printk_formats);
}

void PeerStore::kernel_ending(const KernelEnding& ending) {
  const std::lock_guard lock(mutex_);
  spool();
  if (ending.cpu_stats.size() > cpus_.size()) fail("it sent figures of CPUs that it does not have");
  save_ending(spool_directory_, ending);
}

Totals PeerStore::write_out(bool is_whole) {
  Totals totals;
  if (manifest_.has_programs || trace_) {
    if (!is_whole) trace().mark_cut_short();
    totals = trace().finish();
  }
  return add_kernel_and_manifest(spool_directory_, is_whole, target_ == directory_, target_,
                                 manifest_, totals);
}

void PeerStore::begin_save(const std::string& directory, std::uint32_t number) {
  const std::lock_guard lock(mutex_);
  make_directory(directory);
  has_history_ = false;
  trace_.reset();
  target_ = directory;
  manifest_.save_number = number;
}

Totals PeerStore::end_save() {
  const std::lock_guard lock(mutex_);
  const Totals totals = write_out(has_history_);
  if (const auto failure = trace_ ? trace_->failure() : std::nullopt) throw Error(*failure);
  leave_save();
  return totals;
}

void PeerStore::drop_save() {
  const std::lock_guard lock(mutex_);
  if (target_ != directory_) leave_save();
}

void PeerStore::leave_save() {
  trace_.reset();
  target_ = directory_;
  manifest_.save_number = 0;
  thread_lines_ = 0;
}

Totals PeerStore::finish(bool is_whole) {
  const std::lock_guard lock(mutex_);
  const Totals totals = write_out(is_whole);
  remove_tree(spool_directory_);
  return totals;
}

Totals recover_peer(const std::string& directory) {
  const Manifest manifest = read_manifest(directory);
  Totals totals;
  if (manifest.finished) {
    totals.events = manifest.events;
    for (int reason = 0; reason < kLossReasons; ++reason) {
      const auto lost = manifest.lost.find(std::string(name_of(static_cast<LossReason>(reason))));
      if (lost != manifest.lost.end()) totals.lost[reason] = lost->second;
    }
  } else {
    mend_samples(directory);
    if (manifest.has_programs) {
      totals = recover_program_events(nullptr, directory, manifest, disk_share(manifest));
    }
    totals = add_kernel_and_manifest(directory + kKernelSpool, false, false, directory, manifest,
                                     totals);
  }
  remove_tree(directory + kKernelSpool);
  return totals;
}

}  // namespace weft
