#include "ftrace/pollers.h"

#include <poll.h>
#include <pthread.h>
#include <sys/syscall.h>

#include <csignal>

#include "base/error.h"
#include "base/sandbox.h"

namespace weft::ftrace {

void Pollers::add(Job job) {
  const sched_param parameters{.sched_priority = job.priority};
  if (job.priority != 0) require_call(SYS_sched_setscheduler, "sched_setscheduler", "-r");
  sigset_t all;
  sigset_t before;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  threads_.emplace_back([this, job = std::move(job)] {
    try {
      run(job);
    } catch (const std::exception& error) {
      record_failure(error.what());
    }
  });
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);

  const pthread_t thread = threads_.back().native_handle();
  ::pthread_setname_np(thread, "weft-kernel");
  if (parameters.sched_priority == 0) return;
  if (const int code = ::pthread_setschedparam(thread, SCHED_FIFO, &parameters); code != 0) {
    refuse_priority(code);
  }
}

void refuse_priority(int code) {
  fail("{}\nIt takes CAP_SYS_NICE, and under systemd no RestrictRealtime=.",
       SystemError(code, "-r: cannot get a real-time priority").what());
}

void Pollers::run(const Job& job) const {
  using Clock = std::chrono::steady_clock;
  const timespec interval{job.interval.count() / 1'000'000,
                          job.interval.count() % 1'000'000 * 1000};
  std::vector<pollfd> watched(1 + job.fds.size(), {stopping_.fd(), POLLIN, 0});
  for (Clock::time_point watch_all_at;;) {
    if (const Clock::time_point now = Clock::now(); now >= watch_all_at) {
      for (std::size_t i = 0; i < job.fds.size(); ++i) watched[1 + i].fd = job.fds[i];
      watch_all_at = now + std::chrono::milliseconds(250);
    }
    if (::ppoll(watched.data(), watched.size(), &interval, nullptr) < 0 && errno != EINTR) {
      fail_errno("cannot wait for kernel events");
    }
    if (watched[0].revents != 0) return;
    bool woken = false;
    for (pollfd& entry : watched) {
      woken |= (entry.revents & POLLIN) != 0;
      // That CPU is offline, for now.
      if ((entry.revents & POLLERR) != 0) entry.fd = -1;
    }
    // A tiny buffer can be at its mark with no full sub-buffer.
    if (!job.work() && woken) ::poll(watched.data(), 1, 1);
  }
}

void Pollers::stop() {
  stopping_.raise();
  for (std::thread& thread : threads_) thread.join();
  threads_.clear();
}

std::optional<std::string> Pollers::failure() const {
  return failed_.load(std::memory_order_acquire) ? std::optional(failure_) : std::nullopt;
}

void Pollers::record_failure(std::string message) {
  std::call_once(first_failure_, [&] {
    failure_ = std::move(message);
    failed_.store(true, std::memory_order_release);
  });
}

}  // namespace weft::ftrace
