#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "capture/live_feed.h"
#include "capture/options.h"
#include "capture/peers/peer.h"
#include "timeline/timeline.h"

namespace weft {

// The peers of a live session. Each has a thread that only receives; all else is the session's.
class LivePeers {
 public:
  // Reaches every peer, and throws if one cannot be. `timeline` and `problems` must outlive it.
  LivePeers(const RecordOptions& options, const Manifest& host, const PeerMaker& make_peer,
            Timeline& timeline, Problems& problems, const Pause& pause);
  ~LivePeers();

  // Gives each peer a machine and two parts, and appends their feeds. Returns when each is tracing
  // or has failed. Throws if one refuses, or if no machine is left. The clock must outlive this.
  void start(const LiveClock& clock, std::vector<LiveFeed*>& feeds, const Pause& pause);
  // Between rounds: takes in what has come, and any better estimate of a clock.
  void collect();

  void stop();
  // Waits no longer for those that have been silent since `ts`.
  void give_up_on_silent(std::int64_t ts);
  // Whether collect() has taken in all that will ever come.
  bool have_ended() const;

  std::map<std::size_t, std::string> architectures() const;  // by machine, where known
  std::vector<std::string> remarks() const;

 private:
  struct Member;

  // Throws the failure of a peer that is not ready, if that `is_fatal`.
  void wait_for(bool (*is_ready)(Member&), bool (*is_fatal)(Member&), const Pause& pause);
  void add_to_timeline(Member& member, std::vector<LiveFeed*>& feeds);
  void improve_estimate(Member& member);
  void collect(Member& member);
  void end(Member& member, const std::string& failure);

  Timeline& timeline_;
  Problems& problems_;
  const bool traces_host_;
  const LiveClock* clock_ = nullptr;
  std::vector<std::unique_ptr<Member>> members_;
  std::int64_t next_estimate_at_ = 0;
};

}  // namespace weft
