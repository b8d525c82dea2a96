#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "capture/peers/peer.h"
#include "capture/peers/peer_summary.h"

namespace weft {

// The peers of a recording. Each has a thread, so none holds up the recorder or another peer.
class PeerSet {
 public:
  // Reaches every peer, and throws if one cannot be. `host.max_size` is for each machine.
  PeerSet(const RecordOptions& options, const Manifest& host, std::string directory,
          const PeerMaker& make_peer, const Pause& pause);
  ~PeerSet();

  // Returns when each is tracing or has failed. Throws if one refuses, or if no machine is left.
  void start(const Pause& pause);
  // Between saves: stops the peers that wait for it, tells of those that have failed, and keeps
  // peers.json fresh in case the recorder is killed.
  void service();
  // Why peers want the flight recorder to save.
  std::vector<std::string> take_triggers();
  bool all_ended() const;

  // A save: the peers send their history while the recorder writes its own. After ask_for_save(),
  // finish_save() must be called.
  void ask_for_save(const std::string& draft, std::uint32_t number);
  std::vector<PeerRecord> finish_save(const Pause& pause);

  void ask_to_stop();
  // Waits for the rest of their data, and finishes their directories.
  std::vector<PeerSummary> finish(const Pause& pause);
  // Whether the disk refused some of a peer's events.
  bool has_failed_to_write() const { return has_failed_to_write_; }

 private:
  struct Member;
  using Members = std::vector<std::unique_ptr<Member>>;

  // Abandons those that are not ready when `pause` gives up.
  void wait_for(const std::function<bool(const Member&)>& is_ready, const Pause& pause);
  void throw_first_failure(bool (*counts)(const Member&)) const;
  void write_list();

  const std::string directory_;
  const bool records_host_;
  Members members_;
  std::int64_t next_list_at_ = 0;
  bool has_failed_to_write_ = false;
};

// Finishes the peers' directories of a recording whose recorder was killed.
std::vector<PeerSummary> recover_peers(const std::string& directory);

// Calls join_peers(), and returns its remarks.
std::vector<std::string> join_summaries(const std::string& directory, const RecordingClock& clock,
                                        const std::vector<PeerSummary>& peers);

}  // namespace weft
