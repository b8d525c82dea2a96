#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string>
#include <thread>

#include "capture/peers/peer.h"

namespace weft {

// A peer, and the thread that does its waiting.
class PeerThread {
 public:
  explicit PeerThread(std::unique_ptr<Peer> peer);
  // Abandons the peer if it is still at work.
  ~PeerThread();

  Peer& peer() const { return *peer_; }
  // Once any earlier work is done. What `work` throws becomes the failure.
  void launch(std::function<void(Peer&)> work);

  bool is_idle() const { return is_idle_; }
  bool has_failed() const { return is_idle_ && !failure_.empty(); }
  bool has_refused() const { return is_idle_ && is_refusal_; }
  // Empty unless it has failed.
  std::string failure() const { return is_idle_ ? failure_ : ""; }

 private:
  std::unique_ptr<Peer> peer_;
  std::thread thread_;
  // These two are the thread's, until it sets is_idle_.
  std::string failure_;
  bool is_refusal_ = false;
  std::atomic<bool> is_idle_ = true;
};

}  // namespace weft
