#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"
#include "ftrace/instance.h"

namespace weft::ftrace {

// per_cpu/cpuN/stats, counted from when the buffer was last emptied.
struct CpuStats {
  std::uint64_t entries = 0;  // not yet read
  std::uint64_t overrun = 0;  // overwritten
  std::uint64_t dropped = 0;  // refused, by a full buffer or by writers nested all round it
  std::uint64_t read = 0;

  static CpuStats parse(std::string_view text);
  static CpuStats of(const Instance& instance, unsigned cpu);
};

// Takes sub-buffers out of one CPU's buffer, and never blocks. A CPU that has not been online has
// no buffer, and reads as empty.
class CpuBuffer {
 public:
  CpuBuffer(const Instance& instance, unsigned cpu, std::size_t subbuffer_size);

  // For poll. It reports POLLERR while the CPU has no buffer.
  int fd() const { return data_.fd(); }

  // Moves full sub-buffers into an empty pipe without copying them. Returns the number of bytes.
  std::size_t splice(int pipe, std::size_t most_bytes) const;
  // Appends one sub-buffer, even the one being filled. Returns false if there is no event.
  bool read(std::vector<std::uint8_t>& subbuffers) const;

  std::string stats_text() const;
  CpuStats stats() const { return CpuStats::parse(stats_text()); }

 private:
  File data_;
  File stats_;
  std::size_t subbuffer_size_;
};

// Raises the limit on open files, if it leaves no room for this many CpuBuffers and their output.
void make_room_for_buffers(std::size_t count);

}  // namespace weft::ftrace
