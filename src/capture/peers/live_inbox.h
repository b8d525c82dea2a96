#pragma once

#include <condition_variable>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "capture/peers/peer.h"
#include "capture/programs/live_packets.h"

namespace weft {

// Hands what a peer delivers, on its own thread, to a live session's. When too much is waiting, it
// makes the peer wait, whose rings then fill as the recorder's own would.
class LiveInbox final : public PeerReceiver {
 public:
  struct Subbuffers {
    std::uint32_t buffer;
    std::uint32_t cpu;
    std::vector<std::uint8_t> bytes;
  };
  // All that has come since the last take().
  struct Mail {
    std::optional<KernelSetup> setup;
    std::string kallsyms;
    std::string printk_formats;
    std::string tsdl;
    std::vector<std::pair<RingId, LivePackets::Queued>> packets;
    std::vector<Subbuffers> subbuffers;
    std::vector<ThreadRecord> threads;
    std::vector<dat::TaskName> tasks;
    std::vector<std::string> cpu_stats;
    std::vector<std::string> remarks;
    std::optional<PeerTicks> caught_up;
    std::uint64_t bytes = 0;  // about what it takes in memory; 0 if nothing came
    bool had_to_wait = false;
  };

  static constexpr std::uint64_t kMostBytes = 32 << 20;

  // `unread` is how much of earlier mail is still held. It counts towards the limit.
  Mail take(std::uint64_t unread);
  // Makes the peer's calls throw, now and later.
  void close();

 private:
  void clock_changed(const RecordingClock&) override {}
  void describe(std::uint32_t id, const Description& description) override;
  void joined_from_other_namespace() override {}
  void packet(RingId ring, const PacketContent& packet) override;
  void threads(std::span<const ThreadRecord> records) override;
  void caught_up(PeerTicks time) override;
  void history_complete() override {}
  void wants_save(const std::string&) override {}
  void wants_stop() override {}
  void remark(const std::string& text) override;
  void kernel_setup(const KernelSetup& setup) override;
  void kernel_subbuffers(std::uint32_t buffer, std::uint32_t cpu, Bytes subbuffers) override;
  void kernel_tasks(std::span<const dat::TaskName> tasks) override;
  void kernel_symbols(std::string_view kallsyms, std::string_view printk_formats) override;
  void kernel_ending(const KernelEnding& ending) override;

  // Waits for room, and returns with the lock held.
  std::unique_lock<std::mutex> admit(std::uint64_t bytes);

  std::mutex mutex_;
  std::condition_variable has_room_;
  Mail mail_;
  std::uint64_t unread_ = 0;
  std::uint64_t symbol_bytes_ = 0;
  bool has_setup_ = false;
  bool is_closed_ = false;
};

}  // namespace weft
