#pragma once

#include <map>
#include <memory>

#include "capture/programs/drain.h"
#include "capture/programs/thread_log.h"
#include "capture/source.h"

namespace weft {

namespace ctf {
class MemoryTrace;
}

// Program events, live. A ring is read when the merge asks for more of it.
//
// The watermark is a floor that was published a grace period ago. A writer that is preempted
// meets the floor when it restarts, and takes a new time; the grace is for one that had just
// passed that check. A writer without rseq has no check, so its ring holds the watermark while it
// is inside a step.
//
// A prompt reader has a shorter grace. A hypervisor that stops a CPU is likely to catch it inside a
// commit only if it writes much, so a ring that was flooded holds the watermark for the longer one.
class LivePrograms final : public LiveFeed, public ActiveSource, private PacketSink {
 public:
  LivePrograms(const Stage& stage, ToReader& reader);
  ~LivePrograms() override;

  std::vector<LiveSource*> take_sources() override;
  std::vector<ThreadRecord> take_threads() override;
  std::vector<ThreadRecord> recent_threads() override { return threads_.recent(); }
  std::int64_t watermark() override;
  std::int64_t hurry() override;
  std::int64_t await_events() override;

  // Without `flush`, takes a bounded amount out of the rings, which may be too small to wait for
  // the watermark.
  void service(bool flush) override;
  void stop() override { segment_.close(); }
  void finish(Outcome& outcome) override;

 private:
  class Ring;

  void describe(const Catalog& catalog) override;
  void append(RingId ring, const PacketContent& packet) override;
  Ring& source_of(RingId id);
  bool set_alarm() const;
  bool is_alarm_set() const;

  const Stage& stage_;
  const ToReader& reader_;
  const SegmentFile& segment_;
  const LiveClock& clock_;
  ctf::MemoryTrace* trace_ = nullptr;
  Catalog catalog_;
  ThreadLog threads_;
  Drain drain_;
  std::size_t described_ = 0;  // of the catalog
  std::map<std::uint32_t, std::unique_ptr<Ring>> rings_;
  std::vector<LiveSource*> new_sources_;

  std::int64_t grace_;
  std::int64_t floor_ = 0;
  std::int64_t published_at_ = 0;
  std::int64_t watermark_ = 0;
  std::int64_t next_look_ = 0;
  std::int64_t alert_until_ = 0;
  bool has_news_ = false;  // since await_events()
  bool is_asleep_ = false;
  bool was_woken_ = true;  // by the event that ended the last sleep
  std::uint64_t queued_bytes_ = 0;
  Totals totals_;
  std::uint64_t byte_count_ = 0;
};

}  // namespace weft
