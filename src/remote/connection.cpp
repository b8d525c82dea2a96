#include "remote/connection.h"

#include <algorithm>

#include "base/error.h"

namespace weft::remote {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kReadSize = 256 << 10;
constexpr std::size_t kMostMail = 1024;

// Probes may keep bulk waiting for 200 ms at a stretch, and for a quarter of the time.
constexpr auto kLongestHold = 200ms;
constexpr int kTimeForEachHeld = 4;

}  // namespace

Connection::Connection(Link link, Timeout for_greeting, Listener listener)
    : link_(std::move(link)), listener_(std::move(listener)) {
  try {
    link_.write({bytes_of(encode_greeting())}, for_greeting);
  } catch (const Error&) {
    // The reader finds out too, after whatever the other side said last.
  }
  reader_ = std::thread([this, for_greeting] {
    FrameDecoder decoder;
    try {
      read_until_end(decoder, for_greeting);
    } catch (const std::exception& error) {
      {
        const std::lock_guard lock(mutex_);
        line_before_greeting_ = decoder.last_line();
      }
      close(error.what());
    }
    listener_.on_end();
  });
  heart_ = std::thread([this] { keep_alive(); });
}

Connection::~Connection() {
  close("the connection was closed");
  reader_.join();
  heart_.join();
}

void Connection::close(const std::string& reason) {
  const std::lock_guard lock(mutex_);
  if (!ending_) ending_ = reason;
  link_.interrupt();
  for (std::condition_variable* waiters : {&may_write_, &has_mail_, &has_ended_})
    waiters->notify_all();
}

std::optional<std::string> Connection::ending() const {
  const std::lock_guard lock(mutex_);
  return ending_;
}

std::string Connection::line_before_greeting() const {
  const std::lock_guard lock(mutex_);
  return line_before_greeting_;
}

void Connection::throw_if_over() const {
  if (ending_) throw Error(*ending_);
}

void Connection::read_until_end(FrameDecoder& decoder, Timeout for_greeting) {
  std::vector<std::uint8_t> buffer(kReadSize);
  for (Clock::time_point deadline = Clock::now() + for_greeting;;) {
    const Timeout left = std::max(0ms, std::chrono::ceil<Timeout>(deadline - Clock::now()));
    Bytes input(buffer.data(), link_.read_some(buffer, left));
    const Clock::time_point arrived = Clock::now();
    const bool is_silent = input.empty();
    bytes_received_ += input.size();
    while (const std::optional<Message> message = decoder.next(input)) dispatch(*message, arrived);
    was_greeted_ = decoder.has_greeting();
    if (was_greeted_ && !is_silent) {
      deadline = Clock::now() + kLongestSilence;
    } else if (left == 0ms) {
      fail("it {} for {} s", was_greeted_ ? "was silent" : "did not answer",
           (was_greeted_ ? kLongestSilence : for_greeting) / 1s);
    }
  }
}

void Connection::dispatch(const Message& message, Clock::time_point arrived) {
  was_greeted_ = true;
  if (message.kind == Kind::sync) {
    if (message.payload.size() > kMaxMessage) fail("it sent a clock probe that is too long");
    {
      const std::lock_guard lock(mutex_);
      if (mail_.size() == kMostMail) mail_.pop_front();
      mail_.push_back({std::string(as_text(message.payload)), arrived});
    }
    has_mail_.notify_one();
  } else if (message.kind == Kind::hold_bulk || message.kind == Kind::release_bulk) {
    const std::lock_guard lock(mutex_);
    is_held_ = message.kind == Kind::hold_bulk;
    may_write_.notify_all();
  } else if (message.kind != Kind::alive) {
    listener_.on_message(message);
  }
}

std::optional<std::string> Connection::receive(std::chrono::nanoseconds timeout) {
  std::unique_lock lock(mutex_);
  has_mail_.wait_for(lock, std::min<std::chrono::nanoseconds>(timeout, 24h),
                     [this] { return !mail_.empty() || ending_; });
  if (mail_.empty()) {
    throw_if_over();
    return std::nullopt;
  }
  SyncMessage message = std::move(mail_.front());
  mail_.pop_front();
  last_arrival_ = message.arrived;
  return std::move(message.bytes);
}

void Connection::keep_alive() {
  try {
    for (;;) {
      {
        std::unique_lock lock(mutex_);
        if (has_ended_.wait_for(lock, 1s, [this] { return ending_.has_value(); })) return;
      }
      send_urgent(Kind::alive);
    }
  } catch (const Error&) {
    // The connection has its reason.
  }
}

void Connection::write_frame(std::unique_lock<std::mutex>& lock,
                             std::initializer_list<Bytes> pieces) {
  throw_if_over();
  is_writing_ = true;
  lock.unlock();
  std::optional<std::string> failure;
  try {
    link_.write(pieces, patience_);
  } catch (const Error& error) {
    failure = error.what();
  }
  lock.lock();
  if (failure) {
    // What the other side sent before it went is still worth reading.
    has_ended_.wait_for(lock, 2s, [this] { return ending_.has_value(); });
    lock.unlock();
    close(*failure);
    lock.lock();
    throw_if_over();
  }
  is_writing_ = false;
  may_write_.notify_all();
}

void Connection::send_urgent(Kind kind, Bytes payload) {
  const auto header = encode_frame_header(kind, payload.size(), false);
  std::unique_lock lock(mutex_);
  ++urgent_senders_;
  may_write_.wait(lock, [this] { return !is_writing_ || ending_; });
  --urgent_senders_;
  write_frame(lock, {header, payload});
}

// Credit grows with the time since hold_credit_from_, and waiting moves that forward.
void Connection::wait_out_hold(std::unique_lock<std::mutex>& lock) {
  const Clock::time_point now = Clock::now();
  hold_credit_from_ = std::max(hold_credit_from_, now - kLongestHold * kTimeForEachHeld);
  const Clock::duration credit = (now - hold_credit_from_) / kTimeForEachHeld;
  may_write_.wait_for(lock, credit, [this] { return !is_held_ || ending_; });
  is_held_ = false;
  hold_credit_from_ += std::min(credit, Clock::now() - now) * kTimeForEachHeld;
}

void Connection::send_bulk(Kind kind, Bytes head, Bytes body) {
  if (head.size() + body.size() > kLargestMessage)
    fail("a message is too long for weft's protocol");
  const std::lock_guard whole_message(bulk_mutex_);
  do {
    const Bytes first = head.first(std::min(head.size(), kLargestFrame));
    const Bytes second = body.first(std::min(body.size(), kLargestFrame - first.size()));
    head = head.subspan(first.size());
    body = body.subspan(second.size());
    const auto header =
        encode_frame_header(kind, first.size() + second.size(), !head.empty() || !body.empty());
    std::unique_lock lock(mutex_);
    if (is_held_) wait_out_hold(lock);
    may_write_.wait(lock, [this] { return (!is_writing_ && urgent_senders_ == 0) || ending_; });
    write_frame(lock, {header, first, second});
  } while (!head.empty() || !body.empty());
}

}  // namespace weft::remote
