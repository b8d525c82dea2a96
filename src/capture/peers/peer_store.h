#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "capture/kernel/spool.h"
#include "capture/peers/peer.h"
#include "capture/programs/user_trace.h"
#include "capture/session/disk_reserve.h"

namespace weft {

// One peer's directory in a recording. The recorder chooses every file's name, and the files are
// valid at every moment, as its own are. The peer's thread calls it as a sink, and the recorder's
// thread calls the rest. It trusts no kernel data: what makes no sense is an Error.
class PeerStore final : public PeerReceiver {
 public:
  PeerStore(std::string directory, Manifest machine, PeerOptions options);

  bool waits_to_be_stopped() const { return wants_stop_; }
  std::vector<std::string> take_triggers();
  std::vector<std::string> remarks() const;
  // Why the disk took no more program events.
  std::optional<std::string> disk_failure() const;
  // Whether it has reported a loss of unknown size, such as a process that could not join.
  bool has_lost_uncounted() const { return has_lost_uncounted_; }

  // The next history goes to `directory`. end_save() or drop_save() must follow.
  void begin_save(const std::string& directory, std::uint32_t number);
  bool has_history() const { return has_history_; }
  Totals end_save();
  void drop_save();
  // Once nothing more can come.
  Totals finish(bool is_whole);

  void clock_changed(const RecordingClock& clock) override;
  void describe(std::uint32_t id, const Description& description) override;
  void joined_from_other_namespace() override;
  void packet(RingId ring, const PacketContent& packet) override;
  void threads(std::span<const ThreadRecord> records) override;
  void samples(Bytes chunk) override;
  void caught_up(PeerTicks /*time*/) override {}
  void history_complete() override { has_history_ = true; }
  void wants_save(const std::string& trigger) override;
  void wants_stop() override { wants_stop_ = true; }
  void remark(const std::string& text) override;

  void kernel_setup(const KernelSetup& setup) override;
  void kernel_subbuffers(std::uint32_t buffer, std::uint32_t cpu, Bytes subbuffers) override;
  void kernel_tasks(std::span<const dat::TaskName> tasks) override;
  void kernel_symbols(std::string_view kallsyms, std::string_view printk_formats) override;
  void kernel_ending(const KernelEnding& ending) override;

 private:
  struct Buffer {
    kevent::SubbufferLayout layout;
    std::uint64_t limit;
  };
  struct Cpu {
    KernelSpool::Stream* stream = nullptr;
    std::uint64_t events = 0;  // kept or lost
  };

  // Returns with the lock held, if the disk has room for `bytes` more from the peer.
  std::unique_lock<std::mutex> admit(std::uint64_t bytes);
  UserTrace& trace();
  KernelSpool& spool();
  void append_symbols(std::string_view kallsyms, std::string_view printk_formats);
  Totals write_out(bool is_whole);
  void leave_save();

  const std::string directory_;
  const std::string spool_directory_;
  const PeerOptions options_;
  const std::uint64_t share_;  // of the disk, for each kind of event
  std::atomic<bool> has_history_ = false;
  std::atomic<bool> wants_stop_ = false;
  std::atomic<bool> has_lost_uncounted_ = false;

  mutable std::mutex mutex_;
  std::string target_;  // the directory, or a save's
  Manifest manifest_;
  std::optional<DiskReserve> reserve_;  // unless --max-size has set the limit
  std::optional<UserTrace> trace_;
  std::map<std::uint32_t, Description> descriptions_;
  std::vector<std::uint32_t> order_;  // of descriptions_, as they came
  bool has_other_namespaces_ = false;
  std::uint64_t thread_lines_ = 0;
  std::optional<KernelSpool> spool_;
  std::vector<Buffer> buffers_;
  std::uint32_t cpu_count_ = 0;
  std::vector<Cpu> cpus_;  // each of the first buffer, then of the next
  KernelSpool::Stream* tasks_ = nullptr;
  std::uint64_t symbol_bytes_ = 0;

  // Apart, so that the recorder's loop never waits for a peer's write to the disk.
  mutable std::mutex news_mutex_;
  std::vector<std::string> triggers_;
  std::vector<std::string> remarks_;
};

// Finishes the directory that a killed recorder's PeerStore left.
Totals recover_peer(const std::string& directory);

}  // namespace weft
