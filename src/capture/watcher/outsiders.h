#pragma once

#include <map>
#include <memory>
#include <set>
#include <vector>

#include "capture/watcher/thread_files.h"
#include "recording/samples.h"

namespace weft {

// Finds the turns of attached processes that have no libweft, and of their descendants, by looking
// at every thread about once a millisecond. A turn must be seen twice, so only slow ones are.
//
// A thread that has slept where no look saw it may have been waiting for input, so that ends its
// turn too. A long turn can therefore come out as several, but several never as one, unless the
// thread is so busy that it does not sleep between them.
//
// A process with libweft tells of its own spans, but not of those that were open before it joined.
// So its threads are followed too, for as long as they stay in the turn that weft found them in.
class Outsiders {
 public:
  struct Turn {
    Activity who;
    std::int64_t begin = 0;
    std::int64_t end = 0;  // or the last look
    bool has_ended = false;
  };

  Outsiders(const std::vector<pid_t>& attached, std::string segment, std::size_t most_threads);

  bool has(pid_t pid) const { return processes_.contains(pid) || insiders_.contains(pid); }
  std::int64_t due_time() const {
    return processes_.empty() && threads_.empty() ? INT64_MAX : due_;
  }
  // Looks, if that is due. Returns the open turns, and those that have ended since the last call.
  std::vector<Turn> look(std::int64_t now);
  void make_due() { due_ = 0, next_search_ = 1; }
  std::vector<Turn> open_turns(bool with_doubtful) const;
  // The threads that have not run at all since weft attached.
  std::vector<pid_t> sleepers() const;
  bool has_left_some_out() const { return has_left_some_out_; }

 private:
  enum class Seen : std::uint8_t { listening, idle, awake, blocked, gone };
  struct Thread {
    Thread(pid_t its_pid, pid_t tid) : pid(its_pid), files(tid) {}
    bool is_busy() const { return seen == Seen::awake || seen == Seen::blocked; }

    const pid_t pid;
    ThreadFiles files;
    ThreadFiles::Times times;
    Seen seen = Seen::gone;
    bool has_loop = false;  // it has waited for input, so a sleep is not all that it does
    // It began while weft watched, so it may serve one connection. Its first sleep then counts as
    // a turn, once it has gone on to anything but another.
    bool is_newborn = false;
    std::optional<std::int64_t> first_sleep;  // the count of its sleeps then
    std::optional<Turn> first_turn;  // that had that sleep, while another may be about to follow
    std::int64_t looked_at = 0;
    std::int64_t sleeps = 0;
    std::uint64_t switches_in = 0;  // when those were counted
    int looks_in_turn = 0;
    Turn turn;
  };

  void find_threads();
  void drop_working_insiders();
  Seen see(Thread& thread);
  void follow(Thread& thread, std::int64_t now, std::vector<Turn>& ended);

  const std::string segment_;
  const std::size_t most_threads_;
  std::set<pid_t> processes_;
  std::set<pid_t> insiders_;  // they have libweft
  std::map<pid_t, Thread> threads_;
  std::map<pid_t, std::optional<ThreadFiles::Times>> first_times_;
  std::int64_t due_ = 0;
  std::int64_t next_search_ = 0;
  bool has_left_some_out_ = false;
};

}  // namespace weft
