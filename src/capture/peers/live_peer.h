#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "capture/kernel/live_kernel_gaps.h"
#include "capture/kernel/live_kernel_trace.h"
#include "capture/kernel/live_subbuffers.h"
#include "capture/peers/live_hold.h"
#include "capture/peers/live_inbox.h"
#include "capture/peers/live_peer_feed.h"

namespace weft {

// Turns one peer's mail into two live feeds. It trusts nothing in the mail.
class LivePeer {
 public:
  // Sets the two traces. They and the clock must outlive it.
  LivePeer(const Manifest& machine, const LiveClock& clock, std::unique_ptr<Trace>& kernel,
           std::unique_ptr<Trace>& programs);

  LiveInbox& inbox() { return inbox_; }
  LiveFeed& kernel_feed() { return kernel_feed_; }
  LiveFeed& program_feed() { return program_feed_; }
  LiveShift& shift() { return time_.shift; }

  // Between rounds: takes the mail, and moves the watermark. Without an estimate of the peer's
  // clock, its first time is taken to be now. Throws an Error at mail that makes no sense.
  void collect();
  // Nothing more will come. `is_whole` says that nothing is missing either.
  void end(bool is_whole);

  std::int64_t heard_at() const { return heard_at_; }
  const std::string& architecture() const { return architecture_; }  // empty if unknown
  const std::vector<std::string>& remarks() const { return remarks_; }

 private:
  void open_kernel(const KernelSetup& setup);
  void add_subbuffers(LiveInbox::Subbuffers subbuffers);
  void add_stated_losses(const std::vector<std::string>& cpu_stats);
  LivePackets& source_of(RingId id);
  void guess_shift();
  std::uint64_t unread_bytes() const;
  void move_watermark(bool is_full);

  const Scale own_scale_;
  LiveInbox inbox_;
  LivePeerTime time_;
  LiveKernelTrace* kernel_ = nullptr;
  ctf::MemoryTrace* programs_ = nullptr;
  std::string kallsyms_;
  std::string printk_formats_;
  std::string architecture_;
  std::uint64_t packet_bytes_ = 0;
  LivePeerFeed kernel_feed_{time_};
  LivePeerFeed program_feed_{time_};
  std::vector<LiveSubbuffers*> cpus_;  // each of the first buffer, then of the next
  std::vector<LiveKernelGaps*> gaps_;  // likewise
  std::map<std::uint32_t, LivePackets*> rings_;
  std::vector<std::string> remarks_;

  PeerTicks caught_up_{};
  PeerTicks newest_{};  // of all that it has sent
  std::int64_t heard_at_ = 0;
  LiveHold hold_;
  bool has_ended_ = false;
};

}  // namespace weft
