#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/file.h"

namespace weft {

// What /proc tells of one thread. Reading it neither stops nor wakes the thread. It stays with that
// thread even if its id is used again, and gives nothing once it has ended.
class ThreadFiles {
 public:
  // A running thread's CPU time moves only at the kernel's ticks, and a wait for the CPU is added
  // when it ends.
  struct Times {
    std::int64_t cpu_ns = 0;
    std::int64_t queued_ns = 0;
    std::uint64_t switches_in = 0;

    bool operator==(const Times&) const = default;
  };
  struct Status {
    std::string comm;
    char state = '?';  // as ps shows it
    std::uint64_t minor_faults = 0;
    std::uint64_t major_faults = 0;
    std::uint64_t stack_start = 0;  // changes with exec; 0 if it is hidden
    int cpu = -1;
    bool is_real_time = false;
  };
  struct Call {
    enum class Kind : std::uint8_t { refused, running, outside, inside };

    Kind kind = Kind::refused;
    long number = -1;
    std::array<std::uint64_t, 6> arguments{};
    std::uint64_t sp = 0;
    std::uint64_t pc = 0;
    bool is_32_bit = false;  // such a program numbers its calls differently
  };

  explicit ThreadFiles(pid_t tid);

  pid_t tid() const { return tid_; }
  std::optional<Times> times();
  std::optional<Status> status();
  Call call();
  std::int64_t sleeps() const;  // how often it has gone to sleep
  // Any of its files; empty if it cannot be read.
  std::string text_of(const char* name, std::size_t most = 1 << 20) const;
  // Whether it lives, and maps a file whose name has `name` in it or hides its mappings.
  bool may_map(const std::string& name);
  // Where a link such as "fd/3" leads; empty if that cannot be read.
  std::string link(const std::string& name) const;

 private:
  std::string_view read(const char* name, Fd& file);

  pid_t tid_;
  Fd directory_;
  Fd times_;
  Fd status_;
  Fd call_;
  std::array<char, 640> buffer_;
};

// Copies as much as there is of another process's memory, and returns how much.
std::size_t read_memory(pid_t tid, std::uint64_t address, void* into, std::size_t size);

}  // namespace weft
