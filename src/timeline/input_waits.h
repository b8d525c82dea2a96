#pragma once

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <string_view>

// Which system calls separate a thread's turns. A turn is its work between two waits for input.
namespace weft {

enum class WaitKind : std::uint8_t {
  none,     // whatever time it takes is part of the turn
  lock,     // likewise, and it may last for ever
  sleep,    // likewise, and the thread chose its length
  input,    // ends a turn, and the next begins when it returns
  reading,  // the same, but only if the thread sleeps interruptibly in it
  futex,    // its arguments decide, by wait_kind_of_futex()
  idle,     // ends a turn if the thread sleeps interruptibly in it, and begins none
};

// Takes the names of libseccomp, ftrace and LTTng.
inline WaitKind wait_kind_of(std::string_view call) {
  if (call.ends_with("_time64") || call.ends_with("_time32")) call.remove_suffix(7);
  const auto is_among = [call](std::initializer_list<std::string_view> names) {
    return std::ranges::find(names, call) != names.end();
  };
  if (is_among({"epoll_wait", "epoll_pwait", "epoll_pwait2", "poll", "ppoll", "select",
                "_newselect", "pselect6", "accept", "accept4", "io_uring_enter", "io_getevents",
                "io_pgetevents", "msgrcv", "mq_timedreceive"})) {
    return WaitKind::input;
  }
  if (call.starts_with("recv") || is_among({"read", "readv", "preadv2", "splice", "tee", "ioctl",
                                            "socketcall", "futex_wait", "futex_waitv"})) {
    return WaitKind::reading;
  }
  // A call that is restarted or has no name may be any of the others.
  if (is_among({"wait4", "waitid", "waitpid", "pause", "sigsuspend", "rt_sigsuspend",
                "rt_sigtimedwait", "semop", "semtimedop", "restart_syscall", "unknown"})) {
    return WaitKind::idle;
  }
  if (is_among({"nanosleep", "clock_nanosleep"})) return WaitKind::sleep;
  if (is_among({"flock", "fcntl", "fcntl64"})) return WaitKind::lock;
  return call == "futex" ? WaitKind::futex : WaitKind::none;
}

// By the second and third arguments, as glibc uses them.
inline WaitKind wait_kind_of_futex(std::uint32_t operation, std::uint32_t value) {
  constexpr std::uint32_t kWait = 0, kLockPi = 6, kWaitBitset = 9, kWaitRequeuePi = 11;
  constexpr std::uint32_t kLockPi2 = 13, kPrivate = 128, kContended = 2, kHighestTid = 1 << 22;
  const std::uint32_t command = operation % kPrivate;
  if (command == kLockPi || command == kLockPi2 || (command == kWait && value == kContended))
    return WaitKind::lock;
  if (command != kWait && command != kWaitBitset && command != kWaitRequeuePi)
    return WaitKind::none;
  // A join waits for the kernel to clear the other thread's id, and is never private.
  const bool joins = (operation & kPrivate) == 0 && value > kContended && value <= kHighestTid;
  return joins ? WaitKind::idle : WaitKind::reading;
}

}  // namespace weft
