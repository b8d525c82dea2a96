#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "capture/live_feed.h"
#include "capture/peers/live_shift.h"

namespace weft {

// What a peer's two feeds and their sources share.
struct LivePeerTime {
  const LiveClock& clock;
  LiveShift shift;
  std::int64_t watermark = 0;
  std::string damage;  // what a source could not read

  std::int64_t at(std::int32_t cpu, std::int64_t raw) {
    return clock.at(static_cast<std::uint64_t>(shift.convert(cpu, static_cast<PeerTicks>(raw))));
  }
};

// A peer's program events, or its kernel's. Its LivePeer fills it.
class LivePeerFeed final : public LiveFeed {
 public:
  explicit LivePeerFeed(LivePeerTime& time) : time_(time) {}

  // Makes a source that reads as a `Raw` does, with corrected times. Its own clock must be kRaw.
  template <class Raw, class... Arguments>
  Raw& add_source(Arguments&&... arguments) {
    auto source = std::make_unique<Corrected<Raw>>(*this, std::forward<Arguments>(arguments)...);
    Raw& added = *source;
    new_sources_.push_back(&added);
    sources_.push_back(std::move(source));
    return added;
  }
  static const LiveClock kRaw;

  // With the peer's own time.
  void add_thread(ThreadRecord record);

  std::vector<LiveSource*> take_sources() override { return std::exchange(new_sources_, {}); }
  std::vector<ThreadRecord> take_threads() override;
  std::vector<ThreadRecord> recent_threads() override;
  std::int64_t watermark() override { return time_.watermark; }
  std::int64_t hurry() override { return INT64_MAX; }

 private:
  template <class Raw>
  class Corrected final : public Raw {
   public:
    template <class... Arguments>
    explicit Corrected(LivePeerFeed& feed, Arguments&&... arguments)
        : Raw(std::forward<Arguments>(arguments)...), feed_(feed) {}

    bool read(Batch& batch, std::size_t limit) override {
      try {
        if (is_broken_ || !feed_.time_.shift.is_known() || !Raw::read(batch, limit)) return false;
      } catch (const Error& error) {
        feed_.time_.damage = error.what();
        is_broken_ = true;
        return false;
      }
      feed_.correct(batch, this->stream);
      return true;
    }

   private:
    LivePeerFeed& feed_;
    bool is_broken_ = false;
  };
  struct Known {
    ThreadRecord record;
    std::uint64_t seen = 0;
  };

  void correct(Batch& batch, const Stream& stream);
  void forget_quiet_threads();

  LivePeerTime& time_;
  std::vector<std::unique_ptr<LiveSource>> sources_;
  std::vector<LiveSource*> new_sources_;
  std::vector<ThreadRecord> new_threads_;
  // A peer does not say which of its threads have ended, so those seen last are kept.
  std::map<std::uint32_t, Known> threads_;
  std::uint64_t sightings_ = 0;
};

}  // namespace weft
