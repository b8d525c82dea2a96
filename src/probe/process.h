#pragma once

#include <pthread.h>

#include <cerrno>

#include "probe/rooms.h"
#include "ring/control.h"
#include "ring/counter.h"
#include "ring/segment.h"

// Which recording the process is in.
//
// Everything in this library may run in a signal handler, or in the child of a threaded parent. So
// nothing waits for a lock or allocates, and an address that was once mapped stays mapped: a
// preempted thread may still hold it.
namespace weft::probe {

// For a variable that every program's start sets. The loader has already written to this section,
// where a page of zeros would cost two page faults.
#define WEFT_SET_AT_LOAD [[gnu::section(".data")]]

class ErrnoKeeper {
 public:
  ErrnoKeeper() = default;
  ErrnoKeeper(const ErrnoKeeper&) = delete;
  ~ErrnoKeeper() { errno = saved_; }

 private:
  int saved_ = errno;
};

// A ring as this process writes to it. The fast path reads nothing else about the recording.
struct alignas(64) Lane {
  ring::View view;
  std::int32_t cpu;        // or -1 for a pool ring
  std::uint64_t first_id;  // Session::first_id
  std::int32_t clock;
  std::uint32_t index;
};

// One joined segment. It does not change while anyone can see it.
struct Session {
  ring::Layout layout;
  std::uint8_t* base;
  Lane* lanes;
  Room room;
  // Added to an event's id in weft_site_::id; no two sessions of a process share any such sum.
  std::uint64_t first_id;
  uid_t user;  // who the process was when it joined
  char path[64];
  char main_path[64];  // differs if this segment is an annex

  ring::Header& header() const { return *reinterpret_cast<ring::Header*>(base); }
  bool is_open() const {
    return header().generation.load(std::memory_order_relaxed) == layout.token;
  }
  std::uint64_t now() const;
  const Lane& lane(std::uint32_t index, std::int32_t cpu = -1) const;
};

// Zeros in a forked child (MADV_WIPEONFORK).
struct Volatile {
  // Changes with the session and at a fork, and so outdates what threads remember.
  std::atomic<std::uint64_t> epoch;
  alignas(64) std::atomic<bool> changing;  // a thread is joining or leaving
  std::atomic<std::uint64_t> identity;  // the pid's thread_word, and above it the session's serial
  alignas(64) std::atomic<std::uint32_t> users[3];  // of each of Process::sessions
  alignas(64) std::atomic<std::uint32_t> samplers;  // threads that are inside the sampler
  std::atomic<std::uint32_t> life;                  // differs from that of every ancestor
};

// Copies of the library in plug-ins share this with the copies that came before them.
struct Process {
  std::uint64_t magic;
  const ring::ControlPage* control;  // or null
  Volatile* wiped;
  bool kernel_wipes;
  std::atomic<Session*> session;
  std::atomic<std::uint64_t> serial;
  std::atomic<std::uint64_t> control_generation;  // the last at which no request was for us
  std::atomic<std::uint32_t> pid_namespace;       // the index that a child inherits
  std::atomic<std::uint64_t> clock_offset;        // ring::namespace_offset of the session's clock
  // The one that is joined at load, then two that later ones use in turn: a writer that passed its
  // last check just before a detach is long gone when its addresses come round again.
  Session sessions[3];
  std::uint32_t turns;
  std::uint32_t room_count;
  Room rooms[48];  // also those that a Session has outgrown
};

// Null until the library has started, and in a program that cannot be traced.
[[gnu::visibility("hidden")]] extern Process* process;
// Volatile::epoch, or a word that matches no thread's.
[[gnu::visibility("hidden")]] extern const std::atomic<std::uint64_t>* current_epoch;

// Only for a process that has joined a recording with this clock.
inline std::uint64_t recording_time(std::int32_t clock) {
  if (clock == ring::kCycleCounter) [[likely]]
    return ring::read_cycles();
  return ring::read_clock(clock) - process->clock_offset.load(std::memory_order_relaxed);
}

inline std::uint64_t Session::now() const {
  return recording_time(layout.clock);
}

struct Standing {
  bool settled = false;  // if not, another thread is busy joining: ask again next time
  std::uint64_t generation = 0;
};

// Joins or leaves a recording if it is time to, and points weft_generation_ at the word to watch.
Standing follow_recorders();

// These move the process to other rings of its recording: if it is no longer the user that it
// joined as, or if the rings are too large for its new limit on address space.
void follow_user();
void follow_address_limit();

// Whether the program's calls of setuid come to this library: not if it is static, or comes after
// libc. Root's process then has to look for itself.
extern constinit bool sees_user_changes;
bool may_miss_user_changes();

// Holds the current session, if there is one, against reuse.
class SessionUse {
 public:
  SessionUse();
  SessionUse(const SessionUse&) = delete;
  ~SessionUse();

  explicit operator bool() const { return session_ != nullptr; }
  const Session& operator*() const { return *session_; }
  const Session* operator->() const { return session_; }
  bool is_current() const { return current_epoch->load(std::memory_order_relaxed) == epoch_; }
  std::uint64_t epoch() const { return epoch_; }

 private:
  const Session* session_ = nullptr;
  std::atomic<std::uint32_t>* users_ = nullptr;
  std::uint64_t epoch_ = 0;
};

// The inode of the process's pid namespace, or 0 without /proc.
std::uint64_t own_pid_namespace();

bool is_vfork_child();
// False if libc cannot tell.
bool is_single_threaded();

// 0 if the thread has ended.
int tid_of(pthread_t thread);

}  // namespace weft::probe
