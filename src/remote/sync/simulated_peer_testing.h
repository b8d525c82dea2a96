#pragma once

#include <deque>
#include <functional>
#include <thread>

#include "capture/session/machine.h"
#include "remote/sync/channel.h"
#include "remote/sync/messages.h"

namespace weft::sync {

// An agent with any number of CPUs at the end of a slow link, for tests and benchmarks. It runs
// in the thread that uses the channel. Times are CLOCK_MONOTONIC's nanoseconds.
class SimulatedPeer final : public Channel {
 public:
  Description description{.clock = "mono", .protocols = {"ptp"}};
  std::int64_t one_way_ns = 0;
  std::int64_t work_ns = 0;  // for each answer
  std::function<std::uint64_t(std::uint32_t cpu, std::int64_t time)> read_clock =
      [](std::uint32_t, std::int64_t time) { return time; };
  // May change an answer, or empty it so that it is lost, or throw.
  std::function<void(std::string& answer)> meddle = [](std::string&) {};

  void send(std::string_view question) override {
    busy_until_ = std::max(busy_until_, monotonic_ns() + one_way_ns) + work_ns;
    std::string answer = encode(static_cast<Kind>(question[0]), description);
    if (is_kind(question, Kind::kProbe)) {
      ProbeMessage probe = decode_probe(question);
      if (probe.cpu == ProbeMessage::kAnyCpu) probe.cpu = 0;
      probe.time = read_clock(probe.cpu, busy_until_);
      answer = encode(probe);
    }
    meddle(answer);
    if (!answer.empty()) answers_.emplace_back(busy_until_ + one_way_ns, answer);
  }

  std::optional<std::string> receive(std::chrono::nanoseconds timeout) override {
    const std::chrono::nanoseconds wait =
        answers_.empty() ? timeout.max()
                         : std::chrono::nanoseconds{answers_.front().first - monotonic_ns()};
    std::this_thread::sleep_for(std::min(wait, timeout));
    if (wait > timeout) return std::nullopt;
    std::string answer = std::move(answers_.front().second);
    answers_.pop_front();
    return answer;
  }

 private:
  std::int64_t busy_until_ = 0;
  std::deque<std::pair<std::int64_t, std::string>> answers_;
};

}  // namespace weft::sync
