#pragma once

#include <atomic>
#include <functional>
#include <list>
#include <memory>
#include <string>
#include <thread>

#include "capture/source.h"

namespace weft {

// A peer, and the thread that does its waiting, so that none holds up the session or another peer.
class PeerThread {
 public:
  // Begins to reach the peer.
  PeerThread(const PeerPlan& plan, const PeerMaker& make_peer);
  // Abandons the peer if it is still at work.
  ~PeerThread();

  Peer& peer() const { return *peer_; }
  // Once it has been reached: has it deliver to `receiver`, which must outlive this.
  void run(PeerReceiver& receiver);

  bool has_started() const { return receiver_ != nullptr && receiver_->has_started(); }
  bool is_idle() const { return is_idle_; }
  bool has_failed() const { return is_idle_ && !failure_.empty(); }
  bool has_refused() const { return is_idle_ && is_refusal_; }
  // Empty unless it has failed.
  std::string failure() const { return is_idle_ ? failure_ : ""; }

  const PeerOptions options;
  PeerIdentity identity;  // once it has been reached

 private:
  // Once any earlier work is done. What `work` throws becomes the failure.
  void launch(std::function<void()> work);

  std::unique_ptr<Peer> peer_;
  PeerReceiver* receiver_ = nullptr;
  std::thread thread_;
  // These two are the thread's, until it sets is_idle_.
  std::string failure_;
  bool is_refusal_ = false;
  std::atomic<bool> is_idle_ = true;
};

// The peers of a recording or of a live session.
class PeerGroup {
 public:
  // Reaches every peer, and throws if one cannot be. Each identity's host is then a name that is
  // fit for a directory, and unlike the other machines'.
  PeerGroup(const Stage& stage, bool is_live);
  ~PeerGroup();

  auto begin() { return threads_.begin(); }
  auto end() { return threads_.end(); }

  // Once each runs: returns when it is tracing or has failed. Throws if one refuses, or if no
  // machine is left.
  void await_start() const;
  void ask_to_stop() const;

 private:
  // Until each has started or is idle. Throws the failure of one that has not, if that `is_fatal`.
  void wait(bool (PeerThread::*is_fatal)() const) const;
  void give_names();

  const Stage& stage_;
  std::list<PeerThread> threads_;
};

}  // namespace weft
