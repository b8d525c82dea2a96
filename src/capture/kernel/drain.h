#pragma once

#include <cstdint>
#include <mutex>
#include <string>
#include <vector>

#include "capture/kernel/options.h"
#include "capture/kernel/setup.h"
#include "capture/kernel/spool.h"
#include "ftrace/pollers.h"

namespace weft {

class KernelRelay;

// Moves every CPU's sub-buffers from the kernel to a spool or a relay.
class KernelDrain {
 public:
  // `limits` has, for each buffer, the most bytes to keep of one CPU; 0 or absent for no limit.
  KernelDrain(const KernelSetup& setup, KernelSpool& spool, std::vector<std::uint64_t> limits = {});
  KernelDrain(const KernelSetup& setup, KernelRelay& relay);
  ~KernelDrain();

  // Goes on from where a killed recorder's spool ends. Tracing must be off.
  void resume(const KernelSpool::Listing& listing);

  // Moves full sub-buffers as they come, until `pollers` stops.
  void keep_draining(ftrace::Pollers& pollers, const KernelOptions& options);
  // Moves all that is there now, part-filled sub-buffers too. While the pollers run, only
  // with a relay.
  void drain_all();

  std::vector<std::string> cpu_stats() const;
  // Each has a dropped_line() for those that did not reach the disk.
  std::vector<std::string> cpu_stats_after_failure(const KernelSpool::Listing& listing) const;

 private:
  class Cpu;
  std::vector<Cpu> cpus_;
  bool is_relayed_ = false;
  std::mutex relaying_;
};

// The size of one CPU's part of a buffer.
std::uint64_t ring_bytes(const ftrace::Instance& instance);

}  // namespace weft
