#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "timeline/selected_source.h"
#include "timeline/threads.h"

// Who sent which bytes to whom, over sockets and pipes.
namespace weft {

// One call that sent or received. A stream is one direction of a connection.
struct Transfer {
  enum class Role : std::uint8_t { neither, client, server };

  std::int64_t ts = 0;  // when a send began, or a receive ended
  // The thread's last wait for input before it. They are equal if there was none.
  std::int64_t wait_begin = 0;
  std::int64_t wait_end = 0;
  std::uint64_t stream = 0;
  const Thread* thread = nullptr;
  std::uint32_t offset = 0;  // of its first byte; it wraps around
  std::uint32_t size = 0;    // a send's may be unknown: it lasts up to the next one's offset
  std::uint32_t machine = 0;
  Role role = Role::neither;  // of this end
  bool is_send = false;
  bool waited_alone = false;  // for this stream and no other

  std::uint64_t way_back() const { return stream ^ 1; }
  std::uint64_t connection() const { return stream | 1; }
  bool is_local() const { return (stream & 2) != 0; }  // it crosses no network
  bool shares_thread(const Transfer& other) const {
    return machine == other.machine && thread->shown_tid() == other.thread->shown_tid();
  }
};

// The bound on the difference of two machines' times, if one is known.
std::optional<std::int64_t> error_between(const Timeline& timeline, std::size_t one,
                                          std::size_t other, std::int64_t ts);
// How much earlier than its cause an event of another machine may seem to be.
std::int64_t clock_slack(const Timeline& timeline, std::int64_t ts);

// Whether the helper library or a kernel recorded any.
bool has_traffic(const Timeline& timeline);

// The transfers of all machines between two times, as many as fit in a bounded memory.
class Traffic {
 public:
  using Transfers = std::vector<const Transfer*>;  // in time order
  struct Match {
    const Transfer* transfer = nullptr;
    bool is_certain = false;
  };
  struct Focus {
    std::size_t machine;
    std::int32_t tid;
  };

  // If there are too many, it keeps only the connections of `focus`, or else ends early.
  Traffic(const Timeline& timeline, ThreadDirectory& directory, std::int64_t from, std::int64_t to,
          const Progress& progress, std::optional<Focus> focus = std::nullopt);
  Traffic(const Traffic&) = delete;

  std::int64_t until() const { return until_; }
  bool has_all(std::int64_t from, std::int64_t to) const {
    return !is_focused_ && from >= from_ && to <= until_;
  }
  const std::vector<Transfer>& all() const { return transfers_; }
  std::span<const Transfer* const> of_thread(std::size_t machine, std::int32_t tid,
                                             std::int64_t from, std::int64_t to) const;
  std::span<const Transfer* const> receives_on(std::uint64_t stream, std::int64_t from,
                                               std::int64_t to) const;

  // The send that had this byte of a receive, counted from its first.
  Match sender_of(const Transfer& receive, std::uint32_t byte) const;
  // The receive that took a send's first byte.
  Match receiver_of(const Transfer& send) const;

  // "TCP 10.0.0.1:4012 to 10.0.0.2:5432", from the transfer's own end; empty if it is not TCP. It
  // may read a second's events.
  std::string endpoints_of(const Transfer& transfer) const;

 private:
  struct Way {
    Transfers sends;
    Transfers receives;
    bool is_doubtful = false;
  };

  void read(ThreadDirectory& directory, std::int64_t to, std::optional<Focus> focus);
  void align(Way& way);
  std::int64_t slack_of(const Transfer& transfer) const { return transfer.is_local() ? 0 : slack_; }

  const Timeline& timeline_;
  const Progress& progress_;
  const std::int64_t from_;
  const std::int64_t slack_;
  std::int64_t until_;
  bool is_focused_ = false;
  bool saw_loss_ = false;
  bool is_kernels_ = false;
  std::vector<Transfer> transfers_;
  std::unordered_map<std::uint64_t, Way> ways_;
  std::map<std::pair<std::size_t, std::int32_t>, Transfers> by_thread_;
  std::map<std::uint64_t, std::string> names_;  // by the stream that the first end sends on
};

}  // namespace weft
