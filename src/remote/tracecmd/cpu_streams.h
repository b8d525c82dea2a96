#pragma once

#include <initializer_list>
#include <vector>

#include "capture/kernel/sink.h"
#include "remote/tracecmd/connection.h"

namespace weft::remote::tracecmd {

// Reads an agent's data connections, which carry bare sub-buffers, and gives a sink whole ones. It
// holds less than one of each CPU.
class CpuStreams {
 public:
  CpuStreams(std::vector<Connection> cpus, std::size_t subbuffer_size, KernelSink& sink);

  // Waits for data, or for one of `others` to be readable. Returns whether a stream had anything.
  bool read_some(std::initializer_list<int> others, Timeout timeout);
  void take_what_has_come();
  // Throws if a stream stalls, or ends inside a sub-buffer.
  void read_to_ends(const Flag& cancel);

 private:
  struct Stream {
    std::optional<Connection> connection;  // nothing after its end
    std::vector<std::uint8_t> part;        // of a sub-buffer
  };

  void read(std::uint32_t cpu);

  std::vector<Stream> streams_;
  std::size_t subbuffer_size_;
  KernelSink& sink_;
  std::vector<std::uint8_t> batch_;
};

}  // namespace weft::remote::tracecmd
