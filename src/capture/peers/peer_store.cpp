#include "capture/peers/peer_store.h"

#include "capture/kernel/writing.h"
#include "capture/programs/program_capture.h"
#include "capture/session/finishing.h"
#include "recording/thread_history.h"

namespace weft {
namespace {

constexpr std::size_t kMostNews = 32;
constexpr std::uint64_t kThreadLineSize = 128;

Totals add_kernel_and_manifest(const std::string& spool, bool is_whole, bool is_last,
                               const std::string& directory, Manifest manifest, Totals totals) {
  if (const std::unique_ptr<KernelCapture> kernel = open_peer_spool(spool, is_whole)) {
    const std::string path = directory + kKernelFile;
    totals += is_last ? write_last_kernel_events(*kernel, path, manifest.clock, totals)
                      : write_kernel_events(*kernel, path, manifest.clock, totals);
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

PeerStore::PeerStore(std::string directory, Manifest machine, const PeerOptions& options)
    : directory_(std::move(directory)),
      share_(disk_share(machine)),
      target_(directory_),
      manifest_(std::move(machine)),
      spool_(directory_ + kKernelSpool, options.kernel,
             options.program.when_full == ring::WhenFull::overwrite, share_) {
  make_directory(directory_);
  write_manifest(directory_, manifest_);
  if (share_ == 0) reserve_.emplace(directory_, directory_ + kKernelSpool);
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
}

void PeerStore::threads(std::span<const ThreadRecord> records) {
  const auto lock = admit(records.size() * kThreadLineSize);
  try {
    append_threads(target_, records);
    thread_lines_ += records.size();
    const std::uint64_t most = (share_ - streams_share(share_)) / kThreadLineSize;
    if (share_ != 0 && thread_lines_ > most) thread_lines_ = thin_out_threads(target_, most / 2);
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

void PeerStore::kernel_setup(const KernelSetup& setup) {
  const std::lock_guard lock(mutex_);
  spool_.kernel_setup(setup);
}

void PeerStore::kernel_subbuffers(std::uint32_t buffer, std::uint32_t cpu, Bytes subbuffers) {
  const auto lock = admit(subbuffers.size());
  spool_.kernel_subbuffers(buffer, cpu, subbuffers);
}

void PeerStore::kernel_tasks(std::span<const dat::TaskName> tasks) {
  const auto lock = admit(tasks.size() * kThreadLineSize);
  spool_.kernel_tasks(tasks);
}

void PeerStore::kernel_symbols(std::string_view kallsyms, std::string_view printk_formats) {
  const auto lock = admit(kallsyms.size() + printk_formats.size());
  spool_.kernel_symbols(kallsyms, printk_formats);
}

void PeerStore::kernel_ending(const KernelEnding& ending) {
  const std::lock_guard lock(mutex_);
  spool_.kernel_ending(ending);
}

Totals PeerStore::write_out(bool is_whole) {
  Totals totals;
  if (manifest_.has_programs || trace_) {
    if (!is_whole) trace().mark_cut_short();
    totals = trace().finish();
  }
  return add_kernel_and_manifest(directory_ + kKernelSpool, is_whole, target_ == directory_,
                                 target_, manifest_, totals);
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
  remove_tree(directory_ + kKernelSpool);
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
