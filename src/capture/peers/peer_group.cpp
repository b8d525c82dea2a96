#include "capture/peers/peer_group.h"

#include <algorithm>
#include <set>

#include "capture/session/machine.h"
#include "capture/session/subjects.h"
#include "ftrace/cpu_buffer.h"

namespace weft {

PeerThread::PeerThread(const PeerPlan& plan, const PeerMaker& make_peer)
    : options(plan.options), peer_(make_peer(plan)) {
  // Each peer may take a descriptor for each of its CPUs, and all peers share one limit.
  ftrace::make_room_for_buffers(ring::kMostCpus);
  launch([this] { identity = peer_->connect(); });
}

PeerThread::~PeerThread() {
  if (!is_idle_) peer_->abandon();
  if (thread_.joinable()) thread_.join();
}

void PeerThread::launch(std::function<void()> work) {
  if (thread_.joinable()) thread_.join();
  is_idle_ = false;
  thread_ = std::thread([this, work = std::move(work)] {
    try {
      work();
    } catch (const std::exception& error) {
      failure_ = *error.what() != '\0' ? error.what() : "it gave no reason";
      is_refusal_ = dynamic_cast<const PeerRefusal*>(&error) != nullptr;
    }
    is_idle_ = true;
  });
}

void PeerThread::run(PeerReceiver& receiver) {
  receiver_ = &receiver;
  launch([this] { peer_->run(*receiver_); });
}

PeerGroup::PeerGroup(const Stage& stage, bool is_live) : stage_(stage) {
  const RecordOptions& options = stage.options;
  PeerPlan plan{.clock = stage.subjects.manifest().clock,
                .insists_on_clock = !options.clock.empty(),
                .trace_id = random_token(),
                .tsync_interval_ms = options.tsync_interval_ms,
                .traces_own_kernel = options.kernel.wanted(),
                .is_live = is_live};
  for (const PeerOptions& peer : options.peers) {
    plan.options = peer;
    plan.options.program.when_full = options.program.when_full;
    plan.options.kernel.file = options.kernel.file;
    plan.options.kernel.file.all_formats |= peer.kernel.file.all_formats;
    threads_.emplace_back(plan, stage.make_peer);
  }
  wait(&PeerThread::has_failed);
  give_names();
}

// All at once, so that they end side by side.
PeerGroup::~PeerGroup() {
  for (const PeerThread& thread : threads_) {
    if (!thread.is_idle()) thread.peer().abandon();
  }
}

void PeerGroup::wait(bool (PeerThread::*is_fatal)() const) const {
  const Pause pause = stage_.pause(false);
  for (bool waits = true; waits;) {
    waits = false;
    for (const PeerThread& thread : threads_) {
      const bool is_idle = thread.is_idle();
      if (thread.has_started()) continue;
      if (is_idle && (thread.*is_fatal)()) fail("{}: {}", thread.options.title(), thread.failure());
      waits |= !is_idle;
    }
    if (waits && !pause()) fail("interrupted while waiting for a peer");
  }
}

// The user's come first; another that is taken gets a number.
void PeerGroup::give_names() {
  std::set<std::string> taken{stage_.subjects.manifest().host};
  const auto claim = [&taken](PeerIdentity& identity, const std::string& wanted) {
    const std::string stem = peer_name_from(wanted);
    std::string& name = identity.machine.host = stem;
    for (int number = 2; !taken.insert(name).second; ++number)
      name = peer_name_from(fmt::format("{}-{}", stem.substr(0, 48), number));
  };
  for (PeerThread& thread : threads_) {
    if (!thread.options.name.empty()) claim(thread.identity, thread.options.name);
  }
  for (PeerThread& thread : threads_) {
    PeerIdentity& identity = thread.identity;
    if (thread.options.name.empty())
      claim(identity, identity.name.empty() ? identity.machine.host : identity.name);
  }
}

void PeerGroup::await_start() const {
  wait(&PeerThread::has_refused);
  if (!stage_.options.records_this_machine() &&
      std::ranges::none_of(threads_, &PeerThread::has_started))
    wait(&PeerThread::has_failed);
}

void PeerGroup::ask_to_stop() const {
  for (const PeerThread& thread : threads_) thread.peer().stop();
}

}  // namespace weft
