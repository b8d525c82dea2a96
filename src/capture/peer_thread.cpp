#include "capture/peer_thread.h"

namespace weft {

PeerThread::~PeerThread() {
  if (!is_idle_) peer_->abandon();
  if (thread_.joinable()) thread_.join();
}

void PeerThread::launch(std::function<void(Peer&)> work) {
  if (thread_.joinable()) thread_.join();
  is_idle_ = false;
  thread_ = std::thread([this, work = std::move(work)] {
    try {
      work(*peer_);
    } catch (const std::exception& error) {
      failure_ = error.what();
    }
    is_idle_ = true;
  });
}

}  // namespace weft
