#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

#include "remote/frame.h"
#include "remote/link.h"
#include "remote/sync/channel.h"

namespace weft::remote {

// One side of a connection between two wefts. Any thread may send. Nothing is queued: a sender
// waits for the link, so a slow reader fills the peer's rings, where losses are counted.
class Connection final : public sync::Channel {
 public:
  using Clock = std::chrono::steady_clock;

  // Both sides say every second that they are alive, and give up on a silence this long.
  static constexpr Timeout kLongestSilence{10'000};

  struct Listener {
    // Gets all but the connection's own messages, on its thread. An exception ends the connection.
    std::function<void(const Message&)> on_message;
    std::function<void()> on_end;
  };

  // Greets. The threads that it starts block the signals that the caller does.
  Connection(Link link, Timeout for_greeting, Listener listener);
  ~Connection() override;

  // Ahead of any bulk. The payload fits one frame.
  void send_urgent(Kind kind, Bytes payload = {});
  // In order. The payload is `head` and then `body`.
  void send_bulk(Kind kind, Bytes head = {}, Bytes body = {});
  // How long a send waits for another side that is alive, but takes nothing.
  void set_patience(Timeout patience) { patience_ = patience; }

  // Ends every wait. The first reason is kept.
  void close(const std::string& reason);
  // Why it is over, if it is.
  std::optional<std::string> ending() const;
  bool was_greeted() const { return was_greeted_; }
  // As FrameDecoder::last_line(), once it is over.
  std::string line_before_greeting() const;
  std::uint64_t bytes_received() const { return bytes_received_; }

  void send(std::string_view message) override { send_urgent(Kind::sync, bytes_of(message)); }
  std::optional<std::string> receive(std::chrono::nanoseconds timeout) override;
  void hold_bulk(bool hold) override { send_urgent(hold ? Kind::hold_bulk : Kind::release_bulk); }
  std::chrono::nanoseconds time_queued() const override { return Clock::now() - last_arrival_; }

 private:
  struct SyncMessage {
    std::string bytes;
    Clock::time_point arrived;
  };

  void read_until_end(FrameDecoder& decoder, Timeout for_greeting);
  void dispatch(const Message& message, Clock::time_point arrived);
  void keep_alive();
  void wait_out_hold(std::unique_lock<std::mutex>& lock);
  void write_frame(std::unique_lock<std::mutex>& lock, std::initializer_list<Bytes> pieces);
  void throw_if_over() const;

  const Link link_;
  const Listener listener_;
  std::atomic<Timeout> patience_{3 * kLongestSilence};
  std::atomic<bool> was_greeted_ = false;
  std::atomic<std::uint64_t> bytes_received_ = 0;
  Clock::time_point last_arrival_;

  std::mutex bulk_mutex_;  // held for a whole message
  mutable std::mutex mutex_;
  std::condition_variable may_write_;
  std::condition_variable has_mail_;
  std::condition_variable has_ended_;
  std::optional<std::string> ending_;
  std::string line_before_greeting_;
  std::deque<SyncMessage> mail_;
  bool is_writing_ = false;
  int urgent_senders_ = 0;
  bool is_held_ = false;
  Clock::time_point hold_credit_from_{};

  std::thread reader_;
  std::thread heart_;
};

}  // namespace weft::remote
