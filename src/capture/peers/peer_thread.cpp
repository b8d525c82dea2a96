#include "capture/peers/peer_thread.h"

#include "ftrace/cpu_buffer.h"

namespace weft {

// Each peer may take a descriptor for each of its CPUs, and all peers share one limit.
PeerThread::PeerThread(std::unique_ptr<Peer> peer) : peer_(std::move(peer)) {
  ftrace::make_room_for_buffers(ring::kMostCpus);
}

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
      failure_ = *error.what() != '\0' ? error.what() : "it gave no reason";
      is_refusal_ = dynamic_cast<const PeerRefusal*>(&error) != nullptr;
    }
    is_idle_ = true;
  });
}

}  // namespace weft
