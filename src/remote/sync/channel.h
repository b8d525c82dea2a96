#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

namespace weft::sync {

// Carries whole messages, of at most kMaxMessage bytes, in order. One thread at a time uses it.
// Calls throw an Error once the connection is over.
//
// A message's delay becomes error, so it should overtake bulk data, and take the same path in both
// directions.
class Channel {
 public:
  static constexpr std::size_t kMaxMessage = 1024;

  virtual ~Channel() = default;
  virtual void send(std::string_view message) = 0;
  // Nothing if the time passes first.
  virtual std::optional<std::string> receive(std::chrono::nanoseconds timeout) = 0;

  // How long the message that receive() last returned has been on this machine. The time
  // is taken off the round trip, so it must not be overstated.
  virtual std::chrono::nanoseconds time_queued() const { return {}; }
  // Brackets a burst of probes, during which the other side should send no bulk data.
  virtual void hold_bulk(bool /*hold*/) {}
};

}  // namespace weft::sync
